#pragma once

// How often each symbol occurs in a chunk.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "uniquant/cpu/trellis_kernels.hpp"
#include "uniquant/entropy/mixing_coder.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant::detail::trellis {

/// What a chunk's header codes. The numbers are part of the file format.
enum class Field : std::uint8_t { Setting, Root, Gap, Outlier, Exponent };

using Counts = std::array<std::uint32_t, symbols>;

constexpr std::size_t symbol_of(int odd, int token) {
  return static_cast<std::size_t>(256 * odd) + static_cast<std::size_t>(128 + token);
}

inline Counts count_symbols(std::span<const std::uint16_t> all) {
  // Apart, since a counter would wait for its own last increment.
  std::array<Counts, 4> parts{};
  for (std::size_t i = 0; i < all.size(); i += parts.size()) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < parts.size(); ++k) ++parts[k][all[i + k]];
  }
  for (std::size_t i = 0; i < symbols; ++i) parts[0][i] += parts[1][i] + parts[2][i] + parts[3][i];
  return parts[0];
}

/// The largest token that is worth a place in the table, where even the rarest takes a 4096th of
/// the odds. Those beyond it are listed as outliers.
inline int widest_token(const Counts& counts, std::size_t total) {
  int widest = token_limit - 1;
  std::int64_t gain = 0;
  std::int64_t best = 0;
  for (int token = widest; token > 1; --token) {
    for (const std::size_t symbol :
         {symbol_of(0, token), symbol_of(0, -token), symbol_of(1, token), symbol_of(1, -token)}) {
      if (counts[symbol] != 0) {
        gain += static_cast<std::int64_t>(total) - (std::int64_t{counts[symbol]} << 16);
      }
    }
    if (gain < best) continue;
    best = gain;
    widest = token - 1;
  }
  return widest;
}

/// Counts are kept as half their roots, so that each is about as precise as chance made it.
class SymbolTable {
 public:
  SymbolTable() = default;

  SymbolTable(const Counts& counts, int widest) : widest_(widest) {
    for (std::size_t i = 0; i < symbols; ++i) {
      if (counts[i] != 0) {
        roots_[i] = static_cast<std::uint32_t>(std::max((sqrt(Real(counts[i])) / 2).nearest(), 1));
      }
    }
  }

  void code(MixingCoder& coder) {
    widest_ = static_cast<int>(coder.plain(static_cast<std::uint32_t>(widest_), 7));
    std::uint32_t last = 0;
    for (int size = 0; size <= widest_; ++size) {
      for (const int odd : {1, 0}) {
        for (const int token : {size, -size}) {
          std::uint32_t& root = roots_[symbol_of(odd, token)];
          const auto context =
              static_cast<std::uint32_t>(size == 0 ? 9 : std::min(width_of(last), 3));
          last = root = coder.change({Field::Root, {context}}, root, last);
          rans::require(root < 1 << 12);
          if (size == 0) break;
        }
      }
    }
  }

  /// See `encode_symbols`.
  [[nodiscard]] std::array<std::int32_t, symbols> intervals() const {
    std::array<std::int32_t, symbols> result{};
    for_each_interval([&](int odd, int token, int start, int size) {
      result[symbol_of(odd, token)] = start | size << 16;
    });
    return result;
  }

  /// See `Codes`.
  void fill_slots(const Kernels& kernels, std::int32_t* slots) const {
    for_each_interval([&](int odd, int token, int start, int size) {
      kernels.count_up((size - 1) | token * (1 << 24), 1 << 12, static_cast<std::size_t>(size),
                       slots + (odd << rans::precision) + start);
    });
  }

 private:
  template <std::invocable<int, int, int, int> Take>
  void for_each_interval(const Take& take) const {
    for (const int odd : {0, 1}) {
      const auto own = std::span(roots_).subspan(symbol_of(odd, -128), 256);
      std::uint64_t total = 0;
      std::uint64_t spare = rans::certain;
      for (const std::uint64_t root : own) {
        total += root * root;
        spare -= root == 0 ? 0 : 1;
      }
      if (total == 0) take(odd, 0, 0, rans::certain);
      std::uint64_t sum = 0;
      for (int i = 0, start = 0, seen = 0; const std::uint64_t root : own) {
        if (++i; root == 0) continue;
        sum += root * root;
        const int end = ++seen + static_cast<int>((2 * sum * spare + total) / (2 * total));
        take(odd, i - 129, start, end - start);
        start = end;
      }
    }
  }

  int widest_ = 0;
  Counts roots_{};
};

}  // namespace uniquant::detail::trellis

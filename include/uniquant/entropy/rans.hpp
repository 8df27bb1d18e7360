#pragma once

// The entropy coder of all codecs: range asymmetric numeral systems (Duda, 2013), with 12-bit
// probabilities and a 31-bit state that is refilled 16 bits at a time. cpu/kernels/rans.inl runs
// the same steps on many streams at once.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "uniquant/error.hpp"

namespace uniquant::detail::rans {

inline constexpr int precision = 12;
inline constexpr std::uint32_t certain = 1 << precision;

/// The least state, which is also the encoder's first and so the decoder's last.
inline constexpr std::uint32_t floor = 1 << 15;

/// Symbols are encoded last to first, so they wait in blocks. Two states take turns, since
/// each waits for its divisions, and a block starts with both.
inline constexpr std::size_t block_symbols = 1 << 16;

/// A symbol's part of [0, certain).
struct Interval {
  std::uint16_t start;
  std::uint16_t size;
};

[[noreturn, gnu::cold]] inline void throw_impossible() {
  throw Malformed("its codes are impossible");
}

/// For what a decoder has read.
inline void require(bool is_possible) {
  if (!is_possible) throw_impossible();
}

class Encoder {
 public:
  void put(Interval symbol) {
    if (count_ == waiting_.size()) make_room();
    waiting_[count_++] = symbol;
  }

  [[nodiscard]] std::vector<std::uint8_t> finish() {
    if (count_ != 0) flush();
    return std::move(bytes_);
  }

 private:
  [[gnu::noinline]] void make_room() {
    if (count_ == block_symbols) return flush();
    waiting_.resize(count_ == 0 ? block_symbols / 64 : 4 * count_);
  }

  void flush() {
    std::vector<std::uint16_t> words(count_ + 4);
    std::size_t first = words.size();
    std::uint32_t state = floor;
    std::uint32_t other = floor;
    for (std::size_t i = count_; i-- > 0;) {
      const auto [start, size] = waiting_[i];
      std::swap(state, other);
      const std::uint32_t spills = state >> (31 - precision) >= size ? 1 : 0;
      words[first - 1] = static_cast<std::uint16_t>(state);
      first -= spills;
      state >>= 16 * spills;
      state += state / size * (certain - size) + start;
    }
    for (const std::uint32_t half : {other, other >> 16, state, state >> 16}) {
      words[--first] = static_cast<std::uint16_t>(half);
    }
    const auto* const block = reinterpret_cast<const std::uint8_t*>(&words[first]);
    bytes_.insert(bytes_.end(), block, block + 2 * (words.size() - first));
    count_ = 0;
  }

  std::vector<Interval> waiting_;
  std::size_t count_ = 0;
  std::vector<std::uint8_t> bytes_;
};

/// Throws Malformed.
class Decoder {
 public:
  explicit Decoder(std::span<const std::uint8_t> bytes = {}) : bytes_(bytes) {}

  /// A point in the next symbol's interval, which `take` must then be given.
  [[nodiscard]] std::uint32_t peek() {
    if (left_ == 0) start_block();
    return state_ % certain;
  }

  void take(Interval symbol) {
    state_ = symbol.size * (state_ >> precision) + state_ % certain - symbol.start;
    if (state_ < floor) state_ = state_ << 16 | next_word();
    std::swap(state_, other_);
    --left_;
  }

  void finish() const { require(is_between_blocks() && bytes_.empty()); }

 private:
  [[nodiscard]] bool is_between_blocks() const { return state_ == floor && other_ == floor; }

  [[gnu::noinline]] void start_block() {
    require(is_between_blocks());
    for (std::uint32_t* const state : {&state_, &other_}) {
      *state = next_word() << 16;
      *state |= next_word();
    }
    left_ = block_symbols;
  }

  std::uint32_t next_word() {
    std::uint16_t word = 0;
    require(bytes_.size() >= sizeof word);
    std::memcpy(&word, bytes_.data(), sizeof word);
    bytes_ = bytes_.subspan(sizeof word);
    return word;
  }

  std::span<const std::uint8_t> bytes_;
  std::uint32_t state_ = floor;
  std::uint32_t other_ = floor;
  std::size_t left_ = 0;
};

}  // namespace uniquant::detail::rans

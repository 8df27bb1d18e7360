#pragma once

// Codes as they are stored, a few at a time in registers.

#include <cstdint>

#include "uniquant/pack/reference.hpp"

namespace uniquant::detail::gpu {

/// The bits in which four ranks differ from their stored codes. Ranks are never negative, so they
/// join without being masked.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline std::uint32_t sign_flips(const F& format) {
  const auto one = static_cast<std::uint32_t>(-scalar::lowest_code(format));
  const std::uint32_t two = one | one << format.bits;
  return two | two << 2 * format.bits;
}

/// The `i`-th of four codes that fill a word from its low bit.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline int code_in(const F& format, std::uint32_t quartet, int i) {
  const std::uint32_t rank = (quartet ^ sign_flips(format)) >> i * format.bits;
  return static_cast<int>(rank & ((1U << format.bits) - 1)) + scalar::lowest_code(format);
}

/// Joins the codes of eight values into `bits` bytes.
class Octet {
 public:
  template <AnyFormat F>
  UNIQUANT_HOST_DEVICE void set(const F& format, int i, int rank) {
    std::uint32_t& quartet = i < 4 ? low_ : high_;
    const std::uint32_t weight = 1U << i % 4 * format.bits;
#ifdef __CUDA_ARCH__  // one instruction, where the compiler would shift and then join
    asm("mad.lo.u32 %0, %1, %2, %0;" : "+r"(quartet) : "r"(rank), "r"(weight));
#else
    quartet += static_cast<std::uint32_t>(rank) * weight;
#endif
  }

  template <AnyFormat F>
  [[nodiscard]] UNIQUANT_HOST_DEVICE std::uint64_t fields(const F& format) const {
    const std::uint32_t flips = sign_flips(format);
    return (low_ ^ flips) | std::uint64_t{high_ ^ flips} << 4 * format.bits;
  }

 private:
  std::uint32_t low_ = 0;
  std::uint32_t high_ = 0;
};

/// Four octets of 3, 5, 6 or 7 bits are whole words. These are the words that start in one of them.
struct QuadWords {
  int skip;  ///< The octet's bytes before the first.
  int count;
  std::uint32_t first;
  std::uint32_t second;

  /// `next` is the start of the following octet.
  UNIQUANT_HOST_DEVICE static QuadWords of(int bits, int place, std::uint64_t own,
                                           std::uint32_t next) {
    const int skip = -place * bits & 3;
    const std::uint64_t from_skip = own >> 8 * skip;
    const int own_bits = 8 * (bits - skip);
    const std::uint64_t words = from_skip | std::uint64_t{next} << own_bits;
    return {skip, (own_bits + 31) / 32, static_cast<std::uint32_t>(words),
            static_cast<std::uint32_t>(words >> 32)};
  }
};

}  // namespace uniquant::detail::gpu

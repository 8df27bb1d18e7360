#pragma once

// Division by numbers that are known before a launch. A GPU has no instruction for it.

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/tuning.hpp"
#include "uniquant/pack/layout.hpp"

namespace uniquant::detail::gpu {

/// std::min, which device code cannot call.
template <std::integral T>
[[nodiscard]] UNIQUANT_HOST_DEVICE constexpr T least(T a, T b) noexcept {
  return a < b ? a : b;
}

struct Division {
  std::size_t quotient;
  std::size_t remainder;
};

/// Divides numbers below 2^63 by multiplying with a reciprocal that was rounded up.
class Divisor {
 public:
  constexpr explicit Divisor(std::size_t value) noexcept
      : value_(value),
        shift_(static_cast<int>(std::bit_width(value - 1))),
        reciprocal_(static_cast<std::size_t>(((Wide{1} << (63 + shift_)) + value - 1) / value)) {}

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t value() const noexcept { return value_; }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Division divide(std::size_t number) const noexcept {
    const auto quotient = static_cast<std::size_t>(Wide{number << 1} * reciprocal_ >> 64) >> shift_;
    return {quotient, number - quotient * value_};
  }

 private:
  using Wide = __uint128_t;

  std::size_t value_;
  int shift_;
  std::size_t reciprocal_;
};

/// Divides offsets into a tile. Any divisor beyond a tile's length acts as `limit` does.
class OffsetDivisor {
 public:
  static constexpr std::uint32_t limit = 2 * tuning::tile_values;

  constexpr explicit OffsetDivisor(std::size_t value) noexcept
      : value_(static_cast<std::uint32_t>(least<std::size_t>(value, limit))),
        reciprocal_(static_cast<std::uint32_t>(ceil_div(std::size_t{1} << 31, value_))) {}

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::uint32_t value() const noexcept {
    return value_;
  }

  /// For numbers below twice the limit.
  [[nodiscard]] UNIQUANT_HOST_DEVICE std::uint32_t quotient(std::uint32_t number) const noexcept {
#ifdef __CUDA_ARCH__
    return __umulhi(2 * number, reciprocal_);
#else
    return static_cast<std::uint32_t>(2 * std::uint64_t{number} * reciprocal_ >> 32);
#endif
  }

 private:
  std::uint32_t value_;
  std::uint32_t reciprocal_;
};

}  // namespace uniquant::detail::gpu

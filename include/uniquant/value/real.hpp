#pragma once

#include <bit>
#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "uniquant/value/scalar.hpp"

namespace uniquant::detail {

inline std::int32_t bits_in(float value) { return scalar::as_bits(value); }
inline float float_from(std::int32_t bits) { return scalar::as_floats(bits); }
inline bool is_finite(float value) { return (bits_in(value) & magnitude_bits) <= largest_float; }
inline int exponent_of(float value) { return ((bits_in(value) & magnitude_bits) >> 23) - 127; }

/// To the nearest float with so many bits after its leading one. Ties go away from zero.
inline float with_mantissa(float value, int bits) {
  const std::uint32_t unit = std::uint32_t{1} << (23 - bits);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + unit / 2) & ~(unit - 1));
}

/// Golden-ratio steps round a circle of 2^32, so each point keeps away from the earlier ones.
constexpr std::uint32_t scattered(std::size_t number) {
  return static_cast<std::uint32_t>(number * 0x9e37'79b9);
}

/// A double whose every operation is rounded as it is written. No compiler flag can fuse, reorder
/// or approximate them, so it may decide stored bytes.
class Real {
 public:
  Real(double value = 0) : value_(value) {}  // NOLINT(*-explicit-*)

  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] float narrow() const { return static_cast<float>(pinned(value_)); }

  /// Ties to even, for magnitudes below 2^31.
  [[nodiscard]] std::int32_t nearest() const {
    return static_cast<std::int32_t>(std::bit_cast<std::int64_t>((*this + 0x1.8p52).value_));
  }

  friend Real operator+(Real a, Real b) { return pinned(pinned(a.value_) + pinned(b.value_)); }
  friend Real operator-(Real a, Real b) { return pinned(pinned(a.value_) - pinned(b.value_)); }
  friend Real operator*(Real a, Real b) { return pinned(pinned(a.value_) * pinned(b.value_)); }
  friend Real operator/(Real a, Real b) { return pinned(pinned(a.value_) / pinned(b.value_)); }
  friend Real sqrt(Real a) { return pinned(std::sqrt(pinned(a.value_))); }
  friend Real abs(Real a) { return std::abs(a.value_); }
  friend Real square(Real a) { return a * a; }
  friend bool operator<(Real a, Real b) { return a.value_ < b.value_; }
  friend bool operator>(Real a, Real b) { return b < a; }

  Real& operator+=(Real other) { return *this = *this + other; }

 private:
  static double pinned(double value) {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
    asm volatile("" : "+x"(value));
    return value;
#else
    const volatile double stored = value;
    return stored;
#endif
  }

  double value_;
};

inline float finite_or_zero(Real value) { return is_finite(value.narrow()) ? value.narrow() : 0; }

}  // namespace uniquant::detail

#pragma once

// From a pack's extent to its codes, in one thread.

#include <cstdint>

#include "uniquant/pack/reference.hpp"

namespace uniquant::detail::gpu {

/// Tags for whether both the values and their scale have 16 bits.
struct NarrowOperands {};
struct AnyOperands {};

/// Gives what `scalar::encode` does. A GPU divides with a reciprocal and one correction; this finds
/// the reciprocal once for a pack instead of once for each value.
class alignas(16) Encoder {
 public:
  Encoder() = default;

  UNIQUANT_HOST_DEVICE explicit Encoder(const Parameters& parameters)
      : boost_(scalar::magnitude_of(parameters.scale) > power_of_two<0> ? 0x1p-64F : 0x1p64F),
        divisor_(scalar::multiply(scalar::divisor_of(parameters.scale), boost_)),
        reciprocal_(scalar::divide(1, divisor_)),
        zero_point_(parameters.zero_point) {}

  template <AnyFormat F>
  [[nodiscard]] UNIQUANT_HOST_DEVICE int rank(const F& format, float value,
                                              AnyOperands /*operands*/ = {}) const {
    const float dividend = scalar::multiply(value, boost_);
    const float estimate = scalar::multiply(dividend, reciprocal_);
    const float rest = scalar::multiply_add(estimate, -divisor_, dividend);
    return scalar::rank_of(format, scalar::multiply_add(rest, reciprocal_, estimate),
                           zero_point(format));
  }

  /// The quotient of two 16-bit numbers is a tie, or at least 2^-12 from one. Adding `grid` rounds
  /// it to 14 binary places, which takes the reciprocal's error off a tie and moves nothing onto
  /// one. It is even, so ties still go to even.
  template <AnyFormat F>
  [[nodiscard]] UNIQUANT_HOST_DEVICE int rank(const F& format, float value,
                                              NarrowOperands /*operands*/) const {
    constexpr int grid = 768;
    const float raised = scalar::multiply_add(value, scalar::multiply(reciprocal_, boost_), grid);
    return scalar::rank_of(format, raised, zero_point(format) - grid);
  }

 private:
  template <AnyFormat F>
  [[nodiscard]] UNIQUANT_HOST_DEVICE int zero_point(const F& format) const {
    return StaticFormat<F> && format.scheme == Scheme::Symmetric ? 0 : zero_point_;
  }

  /// Moves the division so far from both ends of float's range that the rest is exact.
  float boost_;
  float divisor_;
  float reciprocal_;
  int zero_point_;
};

}  // namespace uniquant::detail::gpu

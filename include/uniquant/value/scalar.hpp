#pragma once

// The vector primitives with one lane: what the pack arithmetic runs on as the plain definition,
// on the host and on a GPU.

#include <cstdint>
#include <cstring>

#include "uniquant/value/float_bits.hpp"

#ifdef __CUDACC__
#define UNIQUANT_HOST_DEVICE __host__ __device__
#else
#define UNIQUANT_HOST_DEVICE
#endif

namespace uniquant::detail::scalar {

using Floats = float;
using Ints = std::int32_t;

UNIQUANT_HOST_DEVICE inline Ints as_bits(Floats value) {
  Ints bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

UNIQUANT_HOST_DEVICE inline Floats as_floats(Ints bits) {
  Floats value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

UNIQUANT_HOST_DEVICE inline Ints splat(std::int32_t value) { return value; }
UNIQUANT_HOST_DEVICE inline Floats splat(float value) { return value; }
UNIQUANT_HOST_DEVICE inline Ints min(Ints a, Ints b) { return a < b ? a : b; }
UNIQUANT_HOST_DEVICE inline Ints max(Ints a, Ints b) { return a > b ? a : b; }
UNIQUANT_HOST_DEVICE inline Ints select(bool mask, Ints a, Ints b) { return mask ? a : b; }

UNIQUANT_HOST_DEVICE inline Ints max_unsigned(Ints a, Ints b) {
  return static_cast<std::uint32_t>(a) > static_cast<std::uint32_t>(b) ? a : b;
}

/// The correctly rounded quotient, whatever the compiler's flags.
UNIQUANT_HOST_DEVICE inline Floats divide(Floats dividend, Floats divisor) {
#ifdef __CUDA_ARCH__
  return __fdiv_rn(dividend, divisor);
#else
  // Or -ffast-math would share a reciprocal, or join divisions into an approximate vector one.
  const volatile Floats hidden = divisor;
  const volatile Floats quotient = dividend / hidden;
  return quotient;
#endif
}

/// The nearest integer, ties to even, for magnitudes below 2^22.
UNIQUANT_HOST_DEVICE inline Ints round_to_ints(Floats value) {
  return as_bits(value + as_floats(rounding_shift)) - rounding_shift;
}

/// level * step, where level 0 gives +0 whatever the sign of the step.
UNIQUANT_HOST_DEVICE inline Floats scaled(Ints level, Floats step) {
  return as_floats(level == 0 ? 0 : as_bits(static_cast<Floats>(level) * step));
}

/// The bits of the nearest half, ties to even; infinity past its range.
UNIQUANT_HOST_DEVICE inline Ints to_half(Floats value) {
  const Ints sign = (as_bits(value) >> 16) & 0x8000;
  const Ints magnitude = min(as_bits(value) & magnitude_bits, power_of_two<16>);
  if (magnitude < power_of_two<-14>) {  // beside 0.5, a float's last bit weighs as a half's least
    return sign | (as_bits(as_floats(magnitude) + 0.5F) - power_of_two<-1>);
  }
  return sign | ((magnitude - power_of_two<-15> + 0xfff + ((magnitude >> 13) & 1)) >> 13);
}

UNIQUANT_HOST_DEVICE inline Floats from_half(Ints bits) {
  const Ints magnitude = bits & 0x7fff;
  Ints wide = (magnitude << 13) + power_of_two<-15>;
  if (magnitude < 0x400) wide = as_bits(static_cast<Floats>(magnitude) * 0x1p-24F);
  if (magnitude >= 0x7c00) wide += power_of_two<-15>;
  return as_floats(wide | ((bits & 0x8000) << 16));
}

}  // namespace uniquant::detail::scalar

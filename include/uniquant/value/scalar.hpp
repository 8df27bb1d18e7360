#pragma once

// The vector primitives with one lane: what the pack arithmetic runs on as the plain definition,
// on the host and on a GPU. There, float operations are spelled in PTX, which --use_fast_math can
// neither fuse nor make flush subnormals.

#include <cstdint>
#include <cstring>

#include "uniquant/value/float_bits.hpp"
#include "uniquant/value/host_device.hpp"

namespace uniquant::detail::scalar {

using Floats = float;
using Ints = std::int32_t;

/// Under -ffast-math, clang takes any float that is passed or returned for finite, and would
/// simplify tests of its bits.
UNIQUANT_HOST_DEVICE inline Ints opaque(Ints bits) {
#if defined(__clang__) && __FINITE_MATH_ONLY__ && !defined(__CUDA_ARCH__)
  asm("" : "+r"(bits));
#endif
  return bits;
}

UNIQUANT_HOST_DEVICE inline Ints as_bits(Floats value) {
  Ints bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return opaque(bits);
}

UNIQUANT_HOST_DEVICE inline Floats as_floats(Ints bits) {
  Floats value = 0;
  bits = opaque(bits);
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

UNIQUANT_HOST_DEVICE inline Floats add(Floats a, Floats b) {
#ifdef __CUDA_ARCH__
  asm("add.rn.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return a + b;
#endif
}

UNIQUANT_HOST_DEVICE inline Floats multiply(Floats a, Floats b) {
#ifdef __CUDA_ARCH__
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return a * b;
#endif
}

/// a * b + c, rounded once.
UNIQUANT_HOST_DEVICE inline Floats multiply_add(Floats a, Floats b, Floats c) {
#ifdef __CUDA_ARCH__
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(a) : "f"(a), "f"(b), "f"(c));
  return a;
#else
  return __builtin_fmaf(a, b, c);
#endif
}

/// The correctly rounded quotient, whatever the compiler's flags.
UNIQUANT_HOST_DEVICE inline Floats divide(Floats dividend, Floats divisor) {
#ifdef __CUDA_ARCH__
  asm("div.rn.f32 %0, %1, %2;" : "=f"(dividend) : "f"(dividend), "f"(divisor));
  return dividend;
#else
  // Or -ffast-math would share a reciprocal, or join divisions into an approximate vector one.
  const volatile Floats hidden = divisor;
  const volatile Floats quotient = dividend / hidden;
  return quotient;
#endif
}

/// The nearest integer, ties to even, for magnitudes below 2^22.
UNIQUANT_HOST_DEVICE inline Ints round_to_ints(Floats value) {
  return as_bits(add(value, as_floats(rounding_shift))) - rounding_shift;
}

/// level * step, where zero is +0 whatever the signs.
UNIQUANT_HOST_DEVICE inline Floats scaled(Ints level, Floats step) {
#ifdef __CUDA_ARCH__
  // Most GPUs convert integers at a quarter of the rate at which they add.
  const Floats converted =
      add(as_floats(level + rounding_shift), as_floats(rounding_shift | sign_bit));
  return multiply_add(converted, step, 0);
#else
  const Ints product = as_bits(static_cast<Floats>(level) * step);
  return as_floats(product == sign_bit ? 0 : product);
#endif
}

/// The bits of the nearest half, ties to even; infinity past its range.
UNIQUANT_HOST_DEVICE inline Ints to_half(Floats value) {
#ifdef __CUDA_ARCH__
  std::uint16_t bits = 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const Ints sign = (as_bits(value) >> 16) & 0x8000;
  const Ints magnitude = min(as_bits(value) & magnitude_bits, power_of_two<16>);
  if (magnitude < power_of_two<-14>) {  // beside 0.5, a float's last bit weighs as a half's least
    return sign | (as_bits(as_floats(magnitude) + 0.5F) - power_of_two<-1>);
  }
  return sign | ((magnitude - power_of_two<-15> + 0xfff + ((magnitude >> 13) & 1)) >> 13);
#endif
}

UNIQUANT_HOST_DEVICE inline Floats from_half(Ints bits) {
#ifdef __CUDA_ARCH__
  Floats value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<std::uint16_t>(bits)));
  return value;
#else
  const Ints magnitude = bits & 0x7fff;
  Ints wide = (magnitude << 13) + power_of_two<-15>;
  if (magnitude < 0x400) wide = as_bits(static_cast<Floats>(magnitude) * 0x1p-24F);
  if (magnitude >= 0x7c00) wide += power_of_two<-15>;
  return as_floats(wide | ((bits & 0x8000) << 16));
#endif
}

}  // namespace uniquant::detail::scalar

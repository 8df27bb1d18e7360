#pragma once

#include <bit>
#include <cstdint>

// Floats are compared and classified by their bits, which no compiler flag can reinterpret:
// -ffast-math deletes a test for NaN, but not an integer comparison.
namespace uniquant::detail {

inline constexpr std::int32_t sign_bit = INT32_MIN;
inline constexpr std::int32_t magnitude_bits = INT32_MAX;
inline constexpr std::int32_t largest_float = 0x7f7f'ffff;
inline constexpr std::int32_t largest_bfloat16 = 0x7f7f'0000;
inline constexpr std::int32_t largest_half = 0x477f'e000;
inline constexpr std::int32_t not_a_number = 0x7fc0'0000;
inline constexpr std::int32_t exponent_one = 1 << 23;

/// Clang warns of the standard library's under -ffast-math.
inline constexpr float infinity = std::bit_cast<float>(largest_float + 1);

/// The bits of 2^exponent, for a normal float.
template <int Exponent>
inline constexpr std::int32_t power_of_two = (127 + Exponent) * exponent_one;

inline constexpr std::int32_t smallest_normal = power_of_two<-126>;

/// Adding 1.5 * 2^23 leaves a small float's nearest even integer in the low bits of the sum.
inline constexpr std::int32_t rounding_shift = power_of_two<23> + exponent_one / 2;

}  // namespace uniquant::detail

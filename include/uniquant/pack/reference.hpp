#pragma once

// The plain definition of a format, one value at a time. Every kernel gives these results.

#include <cstddef>
#include <cstdint>

#include "uniquant/error.hpp"
#include "uniquant/pack/format.hpp"
#include "uniquant/value/scalar.hpp"

namespace uniquant {

namespace detail::scalar {

#include "uniquant/pack/arithmetic.inl"

UNIQUANT_HOST_DEVICE inline bool is_finite(float value) {
  return magnitude_of(value) <= largest_float;
}

UNIQUANT_HOST_DEVICE inline bool is_nan(float value) {
  return magnitude_of(value) > largest_float + 1;
}

/// The value of a bfloat16, a half or a float in the low bits of a word.
UNIQUANT_HOST_DEVICE inline float from_bits(ScalarType type, std::uint32_t bits) {
  if (type == ScalarType::Float16) return from_half(static_cast<Ints>(bits));
  return as_floats(static_cast<Ints>(type == ScalarType::BFloat16 ? bits << 16 : bits));
}

/// The reverse, for a value that the type holds.
UNIQUANT_HOST_DEVICE inline std::uint32_t to_bits(ScalarType type, float value) {
  if (type == ScalarType::Float16) return static_cast<std::uint32_t>(to_half(value));
  return static_cast<std::uint32_t>(as_bits(value)) >> (type == ScalarType::BFloat16 ? 16 : 0);
}

/// What NonFinite::Replace makes of a value, given the extent of its pack's finite values.
UNIQUANT_HOST_DEVICE inline float replaced(float value, const Extent& extent) {
  if (is_finite(value)) return value;
  if (is_nan(value)) return 0;
  return as_floats(as_bits(value) < 0 ? reach_below(extent) | sign_bit : reach_above(extent));
}

template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline int lowest_code(const F& format) {
  return format.scheme == Scheme::Symmetric ? -(1 << (format.bits - 1)) : 0;
}

template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline int highest_code(const F& format) {
  return lowest_code(format) + (1 << format.bits) - 1;
}

/// The code for value / scale, counted from the lowest. For quotients below 2^22.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline int rank_of(const F& format, float quotient, int zero_point) {
  const int rank = round_to_ints(quotient) + (zero_point - lowest_code(format));
  return max(min(rank, (1 << format.bits) - 1), 0);
}

template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline int encode(const F& format, float value, float scale, int zero_point) {
  // Limited while still a float: a conversion that overflows would flip the sign.
  const float quotient = saturate(ScalarType::Float16, divide(value, divisor_of(scale)));
  return lowest_code(format) + rank_of(format, quotient, zero_point);
}

UNIQUANT_HOST_DEVICE inline float decode(const Decoder& decoder, int code) {
  return saturate(ScalarType::Float32, scaled(code - decoder.origin, decoder.step));
}

/// Reads one field of a densely packed array, which fills each byte from its low bit.
UNIQUANT_HOST_DEVICE inline int read_field(const std::uint8_t* fields, std::size_t index,
                                           int bits) {
  const std::size_t first_bit = index * static_cast<std::size_t>(bits);
  const int shift = static_cast<int>(first_bit % 8);
  int window = fields[first_bit / 8];
  if (shift + bits > 8) window |= fields[first_bit / 8 + 1] << 8;
  return (window >> shift) & ((1 << bits) - 1);
}

/// Writes the low bits of `value` to a field that holds zero.
UNIQUANT_HOST_DEVICE inline void write_field(std::uint8_t* fields, std::size_t index, int bits,
                                             int value) {
  const std::size_t first_bit = index * static_cast<std::size_t>(bits);
  const int shift = static_cast<int>(first_bit % 8);
  const int window = (value & ((1 << bits) - 1)) << shift;
  fields[first_bit / 8] |= static_cast<std::uint8_t>(window);
  if (shift + bits > 8) fields[first_bit / 8 + 1] |= static_cast<std::uint8_t>(window >> 8);
}

template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline int read_code(const F& format, const std::uint8_t* codes,
                                          std::size_t index) {
  const int field = read_field(codes, index, format.bits);
  return field > highest_code(format) ? field - (1 << format.bits) : field;
}

template <AnyFormat F>
void check_parameters(const F& format, float scale, int zero_point) {
  if (!is_finite(scale) || magnitude_of(scale) < smallest_normal) {
    throw OptionError("a given scale must be finite, and neither zero nor subnormal");
  }
  if (format.scheme == Scheme::Asymmetric && as_bits(scale) < 0) {
    throw OptionError("an asymmetric format's scale must be positive");
  }
  const int highest = format.scheme == Scheme::Symmetric ? 0 : highest_code(format);
  if (zero_point < 0 || zero_point > highest) {
    throw OptionError("this format's zero point must be 0 to ", highest, ", not ", zero_point);
  }
}

}  // namespace detail::scalar

/// What is stored for a pack.
struct Parameters {
  float scale;
  int zero_point;

  /// A pack that the format cannot hold gets a scale of NaN, so that it never decodes to numbers.
  template <AnyFormat F>
  UNIQUANT_HOST_DEVICE static Parameters of(const F& format, const detail::scalar::Extent& extent) {
    const float scale = detail::scalar::scale_of(format, extent);
    const bool fits =
        detail::scalar::max(detail::scalar::peak_of(extent), detail::scalar::magnitude_of(scale)) <=
        detail::largest_float;
    if (!fits) return {detail::scalar::as_floats(detail::not_a_number), 0};
    return {scale, detail::scalar::zero_point_of(format, extent, scale)};
  }

  friend bool operator==(const Parameters&, const Parameters&) = default;
};

/// clamp(round-half-even(value / scale) + zero_point): ONNX's QuantizeLinear, for one value.
template <StaticFormat F>
[[nodiscard]] int quantize_value(float value, float scale, int zero_point = 0) {
  detail::scalar::check_parameters(F{}, scale, zero_point);
  if (!detail::scalar::is_finite(value)) throw ValueError("the value is NaN or infinite", 0);
  return detail::scalar::encode(F{}, value, scale, zero_point);
}

/// (code - zero_point) * scale, limited to float's range.
[[nodiscard]] inline float dequantize_value(int code, float scale, int zero_point = 0) {
  return detail::scalar::decode({scale, zero_point}, code);
}

}  // namespace uniquant

// The arithmetic that decides every stored byte, written once over the primitives of the namespace
// that includes it: one lane in pack/reference.hpp, and one pack per lane in cpu/targets.hpp.
//
// Nothing here leaves the compiler a choice. No product feeds a sum (it could be fused), divisions
// go through `divide`, and comparisons are on bits.

/// What a scale needs to know of a pack's values. As integers, floats of one sign order by
/// magnitude, so two maxima find both ends, and NaN and infinity cannot hide.
struct Extent {
  Ints low;   ///< The unsigned maximum: the most negative value, if there is one.
  Ints high;  ///< The signed maximum: the most positive value, if there is one.
};

UNIQUANT_HOST_DEVICE inline Extent extent_of(Floats values) {
  return {as_bits(values), as_bits(values)};
}

UNIQUANT_HOST_DEVICE inline Extent merge(const Extent& a, const Extent& b) {
  return {max_unsigned(a.low, b.low), max(a.high, b.high)};
}

/// The bits of the distance from zero down to the smallest value.
UNIQUANT_HOST_DEVICE inline Ints reach_below(const Extent& extent) {
  return max(extent.low ^ sign_bit, splat(0));
}

/// The bits of the distance from zero up to the largest value.
UNIQUANT_HOST_DEVICE inline Ints reach_above(const Extent& extent) {
  return max(extent.high, splat(0));
}

/// The bits of the largest magnitude: over `largest_float` if any value is NaN or infinite.
UNIQUANT_HOST_DEVICE inline Ints peak_of(const Extent& extent) {
  return max(reach_below(extent), reach_above(extent));
}

UNIQUANT_HOST_DEVICE inline Ints magnitude_of(Floats values) {
  return as_bits(values) & magnitude_bits;
}

/// The nearest bfloat16, ties to even. Not for NaN.
UNIQUANT_HOST_DEVICE inline Floats round_to_bfloat16(Floats values) {
  const Ints bits = as_bits(values);
  return as_floats((bits + 0x7fff + ((bits >> 16) & 1)) & ~0xffff);
}

/// The nearest value that `type` holds, ties to even; infinity past its range.
UNIQUANT_HOST_DEVICE inline Floats round_to(ScalarType type, Floats values) {
  if (type == ScalarType::BFloat16) return round_to_bfloat16(values);
  return type == ScalarType::Float16 ? from_half(to_half(values)) : values;
}

/// Limits magnitudes, infinity included, to the largest finite value of `type` and of float.
UNIQUANT_HOST_DEVICE inline Floats saturate(ScalarType type, Floats values) {
  std::int32_t largest = largest_float;
  if (type == ScalarType::BFloat16) largest = largest_bfloat16;
  if (type == ScalarType::Float16) largest = largest_half;
  return as_floats(min(magnitude_of(values), splat(largest)) | (as_bits(values) & sign_bit));
}

/// The scale as it is stored, for a pack of finite values. Infinite if a half cannot hold it.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Floats scale_of(const F& format, const Extent& extent) {
  const Ints below = reach_below(extent);
  const Ints above = reach_above(extent);
  Floats step{};
  Ints sign = splat(0);
  if (format.scheme == Scheme::Symmetric) {
    // The largest magnitude takes the most negative code, so that no level goes unused.
    step = as_floats(max(below, above)) *
           as_floats(splat(power_of_two<1> - format.bits * exponent_one));
    sign = select(above > below, splat(sign_bit), sign);
  } else {
    // Large ends are halved, with the divisor, so that their sum cannot overflow.
    const Ints halve =
        select(min(below, above) > splat(power_of_two<0>), splat(exponent_one), splat(0));
    const Floats steps = splat(static_cast<float>((1 << format.bits) - 1));
    step = divide(as_floats(below - halve) + as_floats(above - halve),
                  as_floats(as_bits(steps) - halve));
  }
  const Ints rounded = as_bits(round_to(format.scale_type, step));
  return as_floats(select(splat(smallest_normal) > rounded, splat(0), rounded | sign));
}

/// What values are divided by. A scale of zero belongs to values so small that 1 maps them to zero.
UNIQUANT_HOST_DEVICE inline Floats divisor_of(Floats scale) {
  return as_floats(select(as_bits(scale) == splat(0), splat(power_of_two<0>), as_bits(scale)));
}

/// The code that stands for zero.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Ints zero_point_of(const F& format, const Extent& extent,
                                               Floats scale) {
  if (format.scheme == Scheme::Symmetric) return splat(0);
  const Ints steps = round_to_ints(divide(as_floats(reach_below(extent)), divisor_of(scale)));
  return min(steps, splat((1 << format.bits) - 1));
}

/// Decodes a code as (code - origin) * step.
struct Decoder {
  Floats step;
  Ints origin;
};

template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Decoder decoder_of(const F& format, Floats scale, Ints zero_point,
                                               bool literal, bool balanced) {
  const Ints sign = as_bits(scale) & sign_bit;
  Decoder decoder{literal ? as_floats(sign | power_of_two<0>) : scale, zero_point};
  if (!balanced) {
    // The offset is added after the scale's sign is applied, so it takes that sign here.
    const std::int32_t offset = format.scheme == Scheme::Symmetric ? 1 << (format.bits - 1) : 0;
    decoder.origin = select(sign == splat(0), splat(-offset), splat(offset));
  }
  return decoder;
}

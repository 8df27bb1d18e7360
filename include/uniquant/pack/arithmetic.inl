// The arithmetic that decides every stored byte, written once over the primitives of the namespace
// that includes it: one lane in pack/reference.hpp, and one pack per lane in cpu/targets.hpp.
//
// Nothing here leaves the compiler a choice. No product feeds a sum (it could be fused), floats go
// through `add`, `multiply` and `divide`, and comparisons are on bits.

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

/// What values are divided by. A scale of zero belongs to values so small that 1 maps them to zero.
UNIQUANT_HOST_DEVICE inline Floats divisor_of(Floats scale) {
  return as_floats(select(as_bits(scale) == splat(0), splat(power_of_two<0>), as_bits(scale)));
}

/// The bits of a step as `type` stores it; zero if it is subnormal.
UNIQUANT_HOST_DEVICE inline Ints stored_step(ScalarType type, Floats step) {
  const Ints rounded = as_bits(round_to(type, step));
  return select(splat(smallest_normal) > rounded, splat(0), rounded);
}

/// The whole number of steps that is nearest to a reach.
UNIQUANT_HOST_DEVICE inline Ints steps_in(Ints reach, Floats scale) {
  return round_to_ints(divide(as_floats(reach), divisor_of(scale)));
}

/// The largest magnitude takes the most negative code, so that no level goes unused.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Floats symmetric_scale(const F& format, Ints below, Ints above) {
  const Floats fraction = as_floats(splat(power_of_two<1> - format.bits * exponent_one));
  const Ints step =
      stored_step(format.scale_type, multiply(as_floats(max(below, above)), fraction));
  return as_floats(select(above > below, select(step > splat(0), step | sign_bit, step), step));
}

/// The range, which includes zero, over the number of steps.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Floats asymmetric_scale(const F& format, Ints below, Ints above) {
  // Large ends are halved, and the number of steps with them, so that their sum cannot overflow.
  const Ints halve =
      select(min(below, above) > splat(power_of_two<0>), splat(exponent_one), splat(0));
  const Floats range = add(as_floats(below - halve), as_floats(above - halve));
  const std::int32_t steps = (1 << format.bits) - 1;
  const Floats all = as_floats(as_bits(splat(static_cast<float>(steps))) - halve);
  const Ints step = stored_step(format.scale_type, divide(range, all));
  if (format.scale_type == ScalarType::Float32) return as_floats(step);

  // A 16-bit scale that was rounded up can round both ends inward, and do so again each time the
  // result is quantized. A range that is already one step short therefore keeps the step it has.
  const Floats fewer = as_floats(as_bits(splat(static_cast<float>(steps - 1))) - halve);
  const Ints wider = stored_step(format.scale_type, divide(range, fewer));
  const Ints spanned = steps_in(below, as_floats(step)) + steps_in(above, as_floats(step));
  const auto is_exact = as_bits(multiply(as_floats(wider), fewer)) == as_bits(range);
  return as_floats(select(splat(steps) > spanned, select(is_exact, wider, step), step));
}

/// The scale as it is stored, for a pack of finite values. Infinite if a half cannot hold it.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Floats scale_of(const F& format, const Extent& extent) {
  return format.scheme == Scheme::Symmetric
             ? symmetric_scale(format, reach_below(extent), reach_above(extent))
             : asymmetric_scale(format, reach_below(extent), reach_above(extent));
}

/// The code that stands for zero.
template <AnyFormat F>
UNIQUANT_HOST_DEVICE inline Ints zero_point_of(const F& format, const Extent& extent,
                                               Floats scale) {
  if (format.scheme == Scheme::Symmetric) return splat(0);
  return min(steps_in(reach_below(extent), scale), splat((1 << format.bits) - 1));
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

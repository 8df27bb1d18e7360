// From extents to scales, and from values to codes.

/// Turns values into codes, for one pack in all lanes or for one pack in each.
///
/// Dividing takes as long as everything else together, so where it gives the same codes, values are
/// multiplied by a reciprocal of 48 bits instead. A tie, (k + 1/2) * scale, is a float when the
/// scale has at most 11 bits. Any other float's quotient is then at least 2^-36 of itself away from
/// rounding to k + 1/2, far more than the product's error of 2^-46.
struct Encoder {
  Floats high;  ///< The reciprocal's leading part, or the divisor.
  Floats low;
  Ints offset;
};

/// Past this scale the reciprocal's low part would underflow.
inline constexpr std::int32_t largest_inverted_scale = power_of_two<100>;

template <AnyFormat F>
constexpr bool may_multiply(const F& format) {
  return has_fma && format.scale_type != ScalarType::Float32;
}

inline void invert_divisors(Encoders& encoders, std::size_t packs) {
  for (std::size_t i = 0; i < packs; i += lanes) {
    const auto divisor = load<Floats>(encoders.high.data() + i);
    const Floats high = divide(splat(1.0F), divisor);
    const Floats rest = multiply_add(high, as_floats(as_bits(divisor) ^ sign_bit), splat(1.0F));
    store(encoders.high.data() + i, high);
    store(encoders.low.data() + i, rest * high);
  }
}

/// Also stores the scales and zero points. False if a value or a scale is not finite.
template <AnyFormat F>
[[gnu::flatten]] bool derive_encoders(const FormatSpec& spec, const Extents& extents,
                                      std::size_t packs, Encoders& encoders, std::uint8_t* scales,
                                      std::uint8_t* zero_points) {
  const F format = format_as<F>(spec);
  const std::size_t scale_size = size_of(format.scale_type);
  PerPack<std::uint8_t> staged_zero_points;
  Ints largest_scale = splat(0);
  for (std::size_t i = 0; i < packs; i += lanes) {
    const Extent extent = load_extent(extents, i);
    if (any_above(peak_of(extent), largest_float)) return false;
    const Floats scale = scale_of(format, extent);
    largest_scale = max(largest_scale, magnitude_of(scale));
    store(encoders.high.data() + i, divisor_of(scale));
    if (i + lanes <= packs) {
      store_as(format.scale_type, scales + i * scale_size, scale);
    } else {
      store_few(format.scale_type, scales + i * scale_size, scale, packs - i);
    }
    if (format.scheme == Scheme::Asymmetric) {
      const Ints zero_point = zero_point_of(format, extent, scale);
      store(encoders.offset.data() + i, zero_point - code_bias(format));
      store_bytes(staged_zero_points.data() + i, std::array{(zero_point << 24) >> 24}, 128);
    }
  }
  if (format.scheme == Scheme::Asymmetric) {
    std::memcpy(zero_points, staged_zero_points.data(), packs);
  }
  encoders.divide = !may_multiply(format) || any_above(largest_scale, largest_inverted_scale);
  if (!encoders.divide) invert_divisors(encoders, packs);
  return !encoders.divide || !any_above(largest_scale, largest_float);
}

/// Encodes `Vectors` vectors from `first` on.
template <std::size_t Vectors, AnyFormat F, class EncoderAt>
void encode_vectors(const F& format, bool divides, const std::uint8_t* values, std::size_t first,
                    const EncoderAt& encoder_at, std::uint8_t* codes) {
  std::array<Ints, Vectors> levels;  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (std::size_t k = 0; k < Vectors; ++k) {
    const Encoder encoder = encoder_at(first + k * lanes);
    const Floats x = load_floats(values, first + k * lanes);
    levels[k] = round_to_ints(divides ? divide(x, encoder.high)
                                      : multiply_add(x, encoder.high, x * encoder.low));
    if (format.scheme == Scheme::Asymmetric) levels[k] = wrapping_add(levels[k], encoder.offset);
  }
  store_bytes(codes + first, levels, 1 << (format.bits - 1));
}

/// The codes past the end of a run are overwritten by the next one, or never used.
template <AnyFormat F, class EncoderAt>
void encode_run(const F& format, bool divides, const std::uint8_t* values, std::size_t count,
                const EncoderAt& encoder_at, Lookahead ahead, std::uint8_t* codes) {
  std::size_t i = 0;
  for (; i + block <= count; i += block) {
    prefetch(ahead.after(i).address);
    encode_vectors<block / lanes>(format, divides, values, i, encoder_at, codes);
  }
  if (i < count) prefetch(ahead.after(i).address);
  for (; i < count; i += lanes) encode_vectors<1>(format, divides, values, i, encoder_at, codes);
}

template <AnyFormat F>
[[gnu::flatten]] void encode_packs(const FormatSpec& spec, const Encoders& encoders,
                                   const std::uint8_t* values, const Bounds& bounds,
                                   Lookahead ahead, std::uint8_t* codes) {
  const F format = format_as<F>(spec);
  const bool divides = !may_multiply(format) || encoders.divide;
  const std::size_t packs = bounds.packs;
  const auto encode = [&](bool divide, std::size_t pack, std::size_t start, std::size_t length) {
    const Encoder encoder{splat(encoders.high.data()[pack]), splat(encoders.low.data()[pack]),
                          splat(encoders.offset.data()[pack])};
    encode_run(
        format, divide, values + start * sizeof(float), length,
        [&](std::size_t) { return encoder; }, ahead.after(start), codes + start);
  };
  if constexpr (constexpr std::size_t fixed = fixed_pack_size<F>; fixed != 0) {
    if (bounds.full_size == fixed && divides != may_multiply(format)) {
      for (std::size_t i = 0; i < packs; ++i) encode(!may_multiply(format), i, i * fixed, fixed);
      return;
    }
  }
  for (std::size_t i = 0; i < packs; ++i) encode(divides, i, bounds.start(i), bounds.length(i));
}

template <AnyFormat F>
[[gnu::flatten]] void encode_columns(const FormatSpec& spec, const Encoders& encoders,
                                     ConstRows values, const Band& rows, Lookahead ahead,
                                     MutableRows codes) {
  const F format = format_as<F>(spec);
  const bool divides = !may_multiply(format) || encoders.divide;
  const Band band = rows;  // a copy, which stores to `codes` cannot change
  const auto encoder_at = [&](std::size_t column) {
    return Encoder{load<Floats>(encoders.high.data() + column),
                   load<Floats>(encoders.low.data() + column),
                   load<Ints>(encoders.offset.data() + column)};
  };
  for (std::size_t row = 0; row < band.rows; ++row) {
    encode_run(format, divides, values[row], band.width, encoder_at,
               ahead.after(2 * row * band.pitch), codes[row]);
  }
}

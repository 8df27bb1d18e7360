// From extents to scales, and from values to codes.

/// Turns values into codes, for one pack in all lanes or for one pack in each.
///
/// Dividing makes quantizing a fifth slower, so wherever it gives the same codes, values are
/// multiplied by a reciprocal of 48 bits instead. A tie, (k + 1/2) * scale, is a float when the
/// scale has at most 11 bits. Any other float's quotient is then at least 2^-36 of itself away from
/// rounding to k + 1/2, far more than the product's error of 2^-46.
/// A float scale takes one operation more: a product with its reciprocal, corrected by the rest.
struct Encoder {
  Floats high;  ///< The reciprocal or its leading part, or the divisor.
  Floats low;   ///< The reciprocal's other part, or the negated divisor.
  Ints offset;

  [[nodiscard]] Floats quotient(Quotient way, Floats x) const {
    if (way == Quotient::Split) return multiply_add(x, high, x * low);
    if (way == Quotient::Divided) return divide(x, high);
    const Floats estimate = x * high;
    return multiply_add(multiply_add(estimate, low, x), high, estimate);
  }
};

/// The way for all but extreme scales.
template <AnyFormat F>
constexpr Quotient usual_quotient(const F& format) {
  if (!has_fma) return Quotient::Divided;
  return format.scale_type == ScalarType::Float32 ? Quotient::Corrected : Quotient::Split;
}

/// One of two ways, of which the compiler knows both.
template <AnyFormat F>
Quotient quotient_for(const F& format, const Encoders& encoders) {
  return encoders.quotient == Quotient::Divided ? Quotient::Divided : usual_quotient(format);
}

/// Run-time formats add an offset of zero, which costs less than asking for the scheme.
template <AnyFormat F>
inline constexpr bool adds_offset =
    !requires { requires StaticFormat<F> && F::scheme == Scheme::Symmetric; };

/// Replaces divisors with what the fastest exact way needs of them.
template <AnyFormat F>
[[gnu::flatten, gnu::noinline]] void invert_divisors(const FormatSpec& spec, Encoders& encoders,
                                                     std::size_t packs) {
  const Quotient way = usual_quotient(format_as<F>(spec));
  Ints extreme = splat(0);
  for (std::size_t i = 0; i < packs; i += lanes) {
    const Ints magnitude = magnitude_of(load<Floats>(encoders.high.data() + i));
    extreme = max(extreme, magnitude - largest_inverted_scale);
    if (way == Quotient::Corrected) {
      extreme = max(extreme, splat(smallest_inverted_scale) - magnitude);
    }
  }
  encoders.quotient = any_above(extreme, 0) ? Quotient::Divided : way;
  if (encoders.quotient == Quotient::Divided) return;
  for (std::size_t i = 0; i < packs; i += lanes) {
    const auto divisor = load<Floats>(encoders.high.data() + i);
    const Floats high = divide(splat(1.0F), divisor);
    const Floats negated = as_floats(as_bits(divisor) ^ sign_bit);
    store(encoders.high.data() + i, high);
    store(encoders.low.data() + i,
          way == Quotient::Split ? multiply_add(high, negated, splat(1.0F)) * high : negated);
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
    const Ints zero_point = zero_point_of(format, extent, scale);
    if (adds_offset<F>) store(encoders.offset.data() + i, zero_point - code_bias(format));
    if (format.scheme == Scheme::Asymmetric) {
      store_bytes(staged_zero_points.data() + i, std::array{(zero_point << 24) >> 24}, 128);
    }
  }
  if (format.scheme == Scheme::Asymmetric) {
    std::memcpy(zero_points, staged_zero_points.data(), packs);
  }
  invert_divisors<F>(spec, encoders, packs);
  return !any_above(largest_scale, largest_float);
}

/// Encodes `Vectors` vectors, the k-th with encoder_of(k).
template <std::size_t Vectors, AnyFormat F, class EncoderOf>
void encode_vectors(const F& format, Quotient way, const std::uint8_t* values,
                    const EncoderOf& encoder_of, std::uint8_t* codes) {
  std::array<Ints, Vectors> levels;  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (std::size_t k = 0; k < Vectors; ++k) {
    const Encoder encoder = encoder_of(k);
    const Floats x = load_floats(values, k * lanes);
    levels[k] = round_to_ints(encoder.quotient(way, x));
    if (adds_offset<F>) levels[k] = wrapping_add(levels[k], encoder.offset);
  }
  store_bytes(codes, levels, 1 << (format.bits - 1));
}

/// A pack's last vector or block may run into the next pack, whose codes then replace those.
template <AnyFormat F>
[[gnu::flatten]] void encode_packs(const FormatSpec& spec, const Encoders& encoders,
                                   const std::uint8_t* values, const Bounds& bounds,
                                   const Lookahead& start_ahead, std::uint8_t* codes) {
  const F format = format_as<F>(spec);
  Lookahead ahead = start_ahead.from(0);
  const Quotient way = quotient_for(format, encoders);
  const std::size_t packs = bounds.packs;
  const std::size_t width = bounds.start(packs);
  const auto encode = [&](Quotient own_way, std::size_t pack, std::size_t i, std::size_t length) {
    const Encoder encoder{splat(encoders.high.data()[pack]), splat(encoders.low.data()[pack]),
                          splat(encoders.offset.data()[pack])};
    const auto same = [&](std::size_t) { return encoder; };
    std::size_t done = 0;
    for (; done + block <= length || (done + block / 2 < length && i + block <= width);
         done += block, i += block) {
      prefetch_block(ahead, done);
      encode_vectors<block / lanes>(format, own_way, values + i * sizeof(float), same, codes + i);
    }
    if (done < length) prefetch(ahead.at(done));
    for (; done < length; done += lanes, i += lanes) {
      encode_vectors<1>(format, own_way, values + i * sizeof(float), same, codes + i);
    }
    ahead = ahead.from(length);
  };
  std::size_t pack = 0;
  if_fixed_size<F>(bounds, [&](auto size) {
    if (way != usual_quotient(format)) return;
    for (; pack < packs; ++pack) encode(usual_quotient(format), pack, pack * size, size);
  });
  if constexpr (requires { requires StaticFormat<F> && F::pack_size == Dynamic; }) {
    for (; way == usual_quotient(format) && pack < packs; ++pack) {
      encode(usual_quotient(format), pack, bounds.start(pack), bounds.length(pack));
    }
  }
  for (; pack < packs; ++pack) encode(way, pack, bounds.start(pack), bounds.length(pack));
}

/// Goes down a few columns at a time, with their encoders in registers. The last vector of a row
/// may run into the next row, so the columns after the last block come first, from the right.
template <AnyFormat F>
[[gnu::flatten]] void encode_columns(const FormatSpec& spec, const Encoders& encoders,
                                     std::size_t first_pack, ConstRows values, const Band& band,
                                     const Lookahead& start_ahead, MutableRows codes) {
  const Lookahead ahead = start_ahead.from(0);
  const F format = format_as<F>(spec);
  const Quotient way = quotient_for(format, encoders);
  const std::size_t rows = band.rows;
  const auto encode = [&]<std::size_t Vectors>(std::size_t column) {
    std::array<Encoder, Vectors> held;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (std::size_t k = 0; k < Vectors; ++k) {
      const std::size_t pack = first_pack + column + k * lanes;
      held[k] = {load<Floats>(encoders.high.data() + pack),
                 load<Floats>(encoders.low.data() + pack),
                 load<Ints>(encoders.offset.data() + pack)};
    }
    for (std::size_t row = 0; row < rows; ++row) {
      prefetch_block(ahead.from(column, row), 0);
      encode_vectors<Vectors>(
          format, way, values[row] + column * sizeof(float), [&](std::size_t k) { return held[k]; },
          codes[row] + column);
    }
  };
  const std::size_t blocks_end = band.width / block * block;
  for (std::size_t end = ceil_div(band.width, lanes) * lanes; end > blocks_end; end -= lanes) {
    encode.template operator()<1>(end - lanes);
  }
  for (std::size_t column = 0; column < blocks_end; column += block) {
    encode.template operator()<block / lanes>(column);
  }
}

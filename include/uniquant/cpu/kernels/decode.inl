// From scales and codes to values.

/// Up to this scale, no code decodes past float's range.
inline constexpr std::int32_t largest_safe_scale = power_of_two<118>;

/// False if a scale is NaN or infinite, which no quantizer writes.
template <AnyFormat F>
[[gnu::flatten]] bool load_decoders(const FormatSpec& spec, const std::uint8_t* scales,
                                    const std::uint8_t* zero_points, std::size_t packs,
                                    bool literal, bool balanced, Decoders& decoders) {
  const F format = format_as<F>(spec);
  const std::size_t scale_size = size_of(format.scale_type);
  const bool symmetric = format.scheme == Scheme::Symmetric;
  PerPack<std::uint8_t> staged_zero_points;
  if (!symmetric) std::memcpy(staged_zero_points.data(), zero_points, packs);
  Ints largest_scale = splat(0);
  for (std::size_t i = 0; i < packs; i += lanes) {
    const Floats scale = i + lanes <= packs
                             ? load_as(format.scale_type, scales + i * scale_size)
                             : load_few(format.scale_type, scales + i * scale_size, packs - i);
    const Ints zero_point =
        symmetric ? splat(0) : load_bytes<1>(staged_zero_points.data() + i)[0] & 0xff;
    const Decoder decoder = decoder_of(format, scale, zero_point, literal, balanced);
    store(decoders.step.data() + i, decoder.step);
    store(decoders.origin.data() + i, decoder.origin - code_bias(format));
    largest_scale = max(largest_scale, magnitude_of(scale));
  }
  decoders.centered = symmetric && balanced;
  decoders.may_overflow = any_above(largest_scale, largest_safe_scale);
  return !decoders.may_overflow || !any_above(largest_scale, largest_float);
}

/// Decodes `Vectors` vectors from `first` on.
template <std::size_t Vectors, class DecoderAt>
void decode_vectors(const std::uint8_t* codes, std::size_t first, const DecoderAt& decoder_at,
                    bool streamed, std::uint8_t* values) {
  const auto levels = load_bytes<Vectors>(codes + first);
  std::array<Floats, Vectors> decoded;  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (std::size_t k = 0; k < Vectors; ++k) {
    const Decoder decoder = decoder_at(first + k * lanes);
    decoded[k] = scaled(levels[k] - decoder.origin, decoder.step);
  }
  std::uint8_t* const to = values + first * sizeof(float);
  if (has_streaming && streamed) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < Vectors; ++k) stream(to + k * sizeof(Floats), decoded[k]);
  } else {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < Vectors; ++k) store(to + k * sizeof(Floats), decoded[k]);
  }
}

/// A run's last vector or block may pass its end, but not `room` rounded up to a vector. The next
/// run replaces those values.
template <class DecoderAt>
void decode_run(const std::uint8_t* codes, std::size_t count, std::size_t room,
                const DecoderAt& decoder_at, bool streamed, std::uint8_t* values) {
  std::size_t i = 0;
  for (; i + block <= count || (!streamed && i + block / 2 < count && i + block <= room);
       i += block) {
    decode_vectors<block / lanes>(codes, i, decoder_at, streamed, values);
  }
  for (; i < count; i += lanes) decode_vectors<1>(codes, i, decoder_at, streamed, values);
}

template <AnyFormat F>
[[gnu::flatten]] void decode_packs(const Decoders& decoders, const std::uint8_t* codes,
                                   const Bounds& bounds, bool streamed, std::uint8_t* values) {
  const std::size_t packs = bounds.packs;
  const std::size_t width = bounds.start(packs);
  const auto decode = [&](bool centered, bool stream, std::size_t pack, std::size_t start,
                          std::size_t length) {
    const Decoder decoder{splat(decoders.step.data()[pack]),
                          splat(centered ? 0 : decoders.origin.data()[pack])};
    decode_run(
        codes + start, length, width - start, [&](std::size_t) { return decoder; }, stream,
        values + start * sizeof(float));
  };
  std::size_t pack = 0;
  if_fixed_size<F>(bounds, [&](auto size) {
    if (!adds_offset<F> && !decoders.centered) return;
    for (; pack < packs; ++pack) decode(!adds_offset<F>, streamed, pack, pack * size, size);
  });
  for (; pack < packs; ++pack) {
    decode(false, streamed, pack, bounds.start(pack), bounds.length(pack));
  }
}

[[gnu::flatten]] inline void decode_columns(const Decoders& decoders, std::size_t first_pack,
                                            ConstRows codes, const Band& rows, bool streamed,
                                            MutableRows values) {
  const Band band = rows;  // a copy, which stores to `values` cannot change
  const auto decoder_at = [&](std::size_t column) {
    return Decoder{load<Floats>(decoders.step.data() + first_pack + column),
                   load<Ints>(decoders.origin.data() + first_pack + column)};
  };
  if (band.width <= lanes && !streamed) {
    for (std::size_t row = 0; row < band.rows; ++row) {
      decode_vectors<1>(codes[row], 0, decoder_at, false, values[row]);
    }
    return;
  }
  for (std::size_t row = 0; row < band.rows; ++row) {
    decode_run(codes[row], band.width, band.width, decoder_at, streamed, values[row]);
  }
}

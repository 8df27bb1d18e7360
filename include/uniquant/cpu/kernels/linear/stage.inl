// Rounding activations, block by block.

inline constexpr std::size_t block_vectors = linear::block_inputs / lanes;

/// Rounds a block of values to signed codes.
inline std::array<Ints, block_vectors> round_block(const linear::Rounding& rounding,
                                                   const std::uint8_t* values, float inverse) {
  std::array<Ints, block_vectors> codes;  // NOLINT(*-member-init)
  repeat<block_vectors>([&](std::size_t k) {
    const Floats quotients = load_floats(values, k * lanes) * splat(inverse);
    if (rounding.kind == Activations::Kind::Calibrated) {
      const Ints unclipped = round_to_ints(saturate(ScalarType::Float16, quotients));
      codes[k] = max(min(unclipped + rounding.zero_point, splat(127)), splat(-128));
    } else {
      codes[k] = round_to_ints(quotients);
    }
  });
  return codes;
}

/// Stages whole blocks of floats, `pitch` apart. Blocks of floats are rounded as codes would be,
/// unless the activations are floats. False if a value is not finite.
template <class Block>
[[gnu::flatten]] bool stage_blocks(const linear::Rounding& given, ConstRows all_values,
                                   std::size_t blocks, Block* staged, std::size_t pitch) {
  const linear::Rounding rounding = given;  // a copy, which stores cannot change
  for (std::size_t first = 0; first < blocks; first += lanes) {
    const std::size_t count = std::min(lanes, blocks - first);
    const ConstRows values = all_values.from(first);
    Block* const to = staged + first * pitch;
    std::array<Ints, lanes> each;  // NOLINT(*-member-init)
    for (std::size_t i = 0; i < lanes; ++i) {
      const std::uint8_t* const from = values[std::min(i, count - 1)];
      Ints peak = splat(power_of_two<-119>);  // which keeps the scale normal
      repeat<block_vectors>(
          [&](std::size_t k) { peak = max(peak, magnitude_of(load_floats(from, k * lanes))); });
      each[i] = peak;
    }
    const Ints peaks = reduce_each<max>(each);
    if (any_above(peaks, largest_float)) return false;

    const Floats scale = rounding.kind == Activations::Kind::Calibrated
                             ? splat(rounding.scale)
                             : as_floats(peaks) * splat(1.0F / 127);
    std::array<float, 2 * lanes> scales;  // NOLINT(*-member-init): and then their inverses
    store(scales.data(), scale);
    store(scales.data() + lanes, divide(splat(1.0F), divisor_of(scale)));
    for (std::size_t i = 0; i < count; ++i) {
      Block& block_to = to[i * pitch];
      const auto codes = round_block(rounding, values[i], scales[lanes + i]);
      if constexpr (std::same_as<Block, linear::CodedBlock>) {
        store_bytes(block_to.codes.data(), codes, 128);
        block_to.scale = scales[i];
        each[i] = splat(0);
        repeat<block_vectors>([&](std::size_t k) { each[i] = each[i] - codes[k]; });
      } else if (rounding.kind == Activations::Kind::Float) {
        std::memcpy(&block_to, values[i], sizeof block_to);
      } else {
        repeat<block_vectors>([&](std::size_t k) {
          store(&block_to[k * lanes], scaled(codes[k] - rounding.zero_point, splat(scales[i])));
        });
      }
    }
    if constexpr (std::same_as<Block, linear::CodedBlock>) {
      const Floats sums = to_floats(reduce_each<wrapping_add>(each)) * scale;
      store(scales.data(), sums * splat(rounding.weights_zero_point));
      for (std::size_t i = 0; i < count; ++i) to[i * pitch].offset = scales[i];
    }
  }
  return true;
}

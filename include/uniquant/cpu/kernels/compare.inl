// Error statistics.

/// Squares are summed as doubles, which cannot overflow.
[[gnu::flatten]] inline ErrorStats compare(const std::uint8_t* original,
                                           const std::uint8_t* decoded, std::size_t count) {
  SquareSum signal;
  SquareSum noise;
  Ints largest = splat(0);
  Ints zeroed = splat(0);
  const auto take = [&](std::size_t i, Ints mask) {
    const Floats before = as_floats(as_bits(load_floats(original, i)) & mask);
    const Floats after = as_floats(as_bits(load_floats(decoded, i)) & mask);
    signal.add(before);
    noise.add(before - after);
    largest = max(largest, magnitude_of(before - after));
    zeroed = zeroed - ((magnitude_of(before) > splat(0)) & (magnitude_of(after) == splat(0)));
  };
  const std::size_t whole = count / lanes * lanes;
  for (std::size_t i = 0; i < whole; i += lanes) take(i, splat(-1));
  if (whole < count) take(whole, first_lanes(count - whole));

  std::int32_t largest_bits = 0;
  std::int32_t zeroed_count = 0;
  for (std::size_t i = 0; i < lanes; ++i) {
    largest_bits = std::max(largest_bits, largest[i]);
    zeroed_count += zeroed[i];
  }
  return {count, signal.total(), noise.total(),
          static_cast<double>(scalar::as_floats(largest_bits)),
          static_cast<std::size_t>(zeroed_count)};
}

// Finding the extents of packs.

inline Extent load_extent(const Extents& extents, std::size_t pack) {
  return {load<Ints>(extents.low.data() + pack), load<Ints>(extents.high.data() + pack)};
}

inline void store_extent(Extents& extents, std::size_t pack, const Extent& extent) {
  store(extents.low.data() + pack, extent.low);
  store(extents.high.data() + pack, extent.high);
}

inline Extent measure_block(const std::uint8_t* values, std::size_t first) {
  Extent extent = extent_of(load_floats(values, first));
#pragma GCC unroll 4
  for (std::size_t i = lanes; i < block; i += lanes) {
    extent = merge(extent, extent_of(load_floats(values, first + i)));
  }
  return extent;
}

/// The extent of a run, still spread over the lanes. Zero is in every extent, so it pads.
inline Extent measure_run(const std::uint8_t* values, std::size_t count, Lookahead ahead) {
  prefetch(ahead.address);
  std::size_t i = count < block ? 0 : block;
  Extent extent = i == 0 ? extent_of(splat(0.0F)) : measure_block(values, 0);
  for (; i + block <= count; i += block) {
    prefetch(ahead.after(i).address);
    extent = merge(extent, measure_block(values, i));
  }
  for (; i < count; i += lanes) {
    const Ints mask = first_lanes(std::min(lanes, count - i));
    extent = merge(extent, extent_of(as_floats(as_bits(load_floats(values, i)) & mask)));
  }
  return extent;
}

inline scalar::Extent measure_range(const std::uint8_t* values, std::size_t count,
                                    Lookahead ahead) {
  const Extent extent = measure_run(values, count, ahead);
  scalar::Extent result{};
  for (std::size_t i = 0; i < lanes; ++i) {
    result = scalar::merge(result, {extent.low[i], extent.high[i]});
  }
  return result;
}

/// Reduces `lanes` packs together, for a third of the work of reducing each across its own vector.
template <AnyFormat F>
[[gnu::flatten]] void measure_packs(const std::uint8_t* values, const Bounds& bounds,
                                    Lookahead ahead, Extents& extents) {
  constexpr std::size_t fixed = fixed_pack_size<F>;
  std::array<Ints, lanes> low;   // NOLINT(*-member-init)
  std::array<Ints, lanes> high;  // NOLINT(*-member-init)
  const std::size_t packs = bounds.packs;
  std::size_t first = 0;
  if constexpr (fixed != 0 && fixed <= 2 * block) {
    for (; bounds.full_size == fixed && first + lanes <= packs; first += lanes) {
#pragma GCC unroll 16
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        const std::size_t start = (first + lane) * fixed;
        const Extent extent = measure_run(values + start * sizeof(float), fixed, ahead.after(start));
        low[lane] = extent.low;
        high[lane] = extent.high;
      }
      store_extent(extents, first, {reduce_each<max_unsigned>(low), reduce_each<max>(high)});
    }
  }
  for (; first < packs; first += lanes) {
    std::array<Ints, lanes> listed_low;   // NOLINT(*-member-init)
    std::array<Ints, lanes> listed_high;  // NOLINT(*-member-init)
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const std::size_t pack = first + lane;
      const Extent extent = pack < packs
                                ? measure_run(values + bounds.start(pack) * sizeof(float),
                                              bounds.length(pack), ahead.after(bounds.start(pack)))
                                : extent_of(splat(0.0F));
      listed_low[lane] = extent.low;
      listed_high[lane] = extent.high;
    }
    store_extent(extents, first,
                 {reduce_each<max_unsigned>(listed_low), reduce_each<max>(listed_high)});
  }
}

/// Merges a band into the extents of its columns.
[[gnu::flatten]] inline void measure_columns(ConstRows values, const Band& band, Lookahead ahead,
                                             Extents& extents) {
  const std::size_t rows = band.rows;
  const std::size_t width = band.width;
  const std::size_t pitch = band.pitch;
  std::size_t column = 0;
  for (; column + block <= width; column += block) {
    std::array<Extent, block / lanes> extent;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (std::size_t i = 0; i < extent.size(); ++i) {
      extent[i] = load_extent(extents, column + i * lanes);
    }
    for (std::size_t row = 0; row < rows; ++row) {
      prefetch(ahead.after(2 * row * pitch + column).address);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < extent.size(); ++i) {
        extent[i] = merge(extent[i], extent_of(load_floats(values[row], column + i * lanes)));
      }
    }
#pragma GCC unroll 4
    for (std::size_t i = 0; i < extent.size(); ++i) {
      store_extent(extents, column + i * lanes, extent[i]);
    }
  }
  for (; column < width; column += lanes) {
    Extent extent = load_extent(extents, column);
    for (std::size_t row = 0; row < rows; ++row) {
      extent = merge(extent, extent_of(load_floats(values[row], column)));
    }
    const Ints mask = first_lanes(std::min(lanes, width - column));
    store_extent(extents, column, {extent.low & mask, extent.high & mask});
  }
}

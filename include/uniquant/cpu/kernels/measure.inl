// Finding the extents of packs.

inline Extent load_extent(const Extents& extents, std::size_t pack) {
  return {load<Ints>(extents.low.data() + pack), load<Ints>(extents.high.data() + pack)};
}

inline void store_extent(Extents& extents, std::size_t pack, const Extent& extent) {
  store(extents.low.data() + pack, extent.low);
  store(extents.high.data() + pack, extent.high);
}

/// The extent of a block, whose vectors start no later than `last`: measuring twice does no harm.
inline Extent measure_block(const std::uint8_t* values, std::size_t first, std::size_t last) {
  Extent extent = extent_of(load_floats(values, std::min(first, last)));
#pragma GCC unroll 4
  for (std::size_t i = lanes; i < block; i += lanes) {
    extent = merge(extent, extent_of(load_floats(values, std::min(first + i, last))));
  }
  return extent;
}

/// The extent of a run, still spread over the lanes. Zero is in every extent, so it pads.
inline Extent measure_run(const std::uint8_t* values, std::size_t count, Lookahead ahead) {
  prefetch(ahead.address);
  if (count < lanes) {
    return extent_of(as_floats(as_bits(load_floats(values, 0)) & first_lanes(count)));
  }
  const std::size_t last_block = (count - 1) / block * block;
  Extent extent = measure_block(values, last_block, count - lanes);
  for (std::size_t i = 0; i < last_block; i += block) {
    prefetch_block(ahead, i + block);
    extent = merge(extent, measure_block(values + i * sizeof(float), 0, block));
  }
  return extent;
}

/// Reduces `lanes` packs together, for a third of the work of reducing each across its own vector.
template <AnyFormat F>
[[gnu::flatten]] void measure_packs(const std::uint8_t* values, const Bounds& bounds,
                                    const Lookahead& start_ahead, Extents& extents) {
  const std::size_t packs = bounds.packs;
  Lookahead ahead = start_ahead.from(0);
  std::size_t first = 0;
  if_fixed_size<F>(bounds, [&](auto size) {
    const auto measure_next = [&](std::size_t count) {
      std::array<Ints, lanes> low;   // NOLINT(*-member-init)
      std::array<Ints, lanes> high;  // NOLINT(*-member-init)
#pragma GCC unroll 16
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        const std::size_t start = (first + lane) * size;
        const Extent extent = lane < count
                                  ? measure_run(values + start * sizeof(float), size, ahead)
                                  : extent_of(splat(0.0F));
        ahead = ahead.from(size);
        low[lane] = extent.low;
        high[lane] = extent.high;
      }
      store_extent(extents, first, {reduce_each<max_unsigned>(low), reduce_each<max>(high)});
      first += lanes;
    };
    if constexpr (decltype(size)::value <= block) {
      while (first + lanes <= packs) measure_next(lanes);
      if (first < packs) measure_next(packs - first);
    }
  });
  for (; first < packs; first += lanes) {
    std::array<Ints, lanes> low;   // NOLINT(*-member-init)
    std::array<Ints, lanes> high;  // NOLINT(*-member-init)
#pragma GCC unroll 16
    for (std::size_t lane = 0; lane < lanes; ++lane) low[lane] = high[lane] = splat(0);
    for (std::size_t lane = 0; lane < std::min(lanes, packs - first); ++lane) {
      const std::size_t pack = first + lane;
      const Extent extent = measure_run(values + bounds.start(pack) * sizeof(float),
                                        bounds.length(pack), start_ahead.from(bounds.start(pack)));
      low[lane] = extent.low;
      high[lane] = extent.high;
    }
    store_extent(extents, first, {reduce_each<max_unsigned>(low), reduce_each<max>(high)});
  }
}

/// Merges a band into the extents of its columns.
[[gnu::flatten]] inline void measure_columns(ConstRows values, const Band& band,
                                             const Lookahead& start_ahead, Extents& extents,
                                             std::size_t first_pack) {
  const Lookahead ahead = start_ahead.from(0);
  const std::size_t rows = band.rows;
  const std::size_t width = band.width;
  std::size_t column = 0;
  for (; column + block <= width; column += block) {
    std::array<Extent, block / lanes> extent;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (std::size_t i = 0; i < extent.size(); ++i) {
      extent[i] = load_extent(extents, first_pack + column + i * lanes);
    }
    for (std::size_t row = 0; row < rows; ++row) {
      prefetch_block(ahead.from(column, row), 0);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < extent.size(); ++i) {
        extent[i] = merge(extent[i], extent_of(load_floats(values[row], column + i * lanes)));
      }
    }
#pragma GCC unroll 4
    for (std::size_t i = 0; i < extent.size(); ++i) {
      store_extent(extents, first_pack + column + i * lanes, extent[i]);
    }
  }
  for (; column < width; column += lanes) {
    Extent extent = load_extent(extents, first_pack + column);
    for (std::size_t row = 0; row < rows; ++row) {
      extent = merge(extent, extent_of(load_floats(values[row], column)));
    }
    const Ints mask = first_lanes(std::min(lanes, width - column));
    store_extent(extents, first_pack + column, {extent.low & mask, extent.high & mask});
  }
}

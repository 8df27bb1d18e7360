// The ends of values, and the search for a pack's best scale.

struct LaneEnds {
  Extent extent;
  Ints nearest;

  static LaneEnds of(Floats values) { return {extent_of(values), as_bits(values)}; }

  void add(Floats values) {
    extent = merge(extent, extent_of(values));
    nearest = min(nearest, as_bits(values));
  }

  void add_to(Ends& ends, std::size_t lane) const {
    ends = {scalar::max_unsigned(ends.low, extent.low[lane]),
            scalar::max(ends.high, extent.high[lane]), scalar::min(ends.nearest, nearest[lane])};
  }
};

/// Merges some values into `ends`. If they are fewer than a vector, it must be readable.
[[gnu::flatten]] inline void find_ends(const std::uint8_t* values, std::size_t count,
                                       Lookahead ahead, Ends& ends) {
  LaneEnds own = LaneEnds::of(load_floats(values, count < lanes ? 0 : count - lanes));
  LaneEnds other = own;
  std::size_t i = 0;
  for (; i + block <= count; i += block) {
    prefetch_block(ahead, i);
#pragma GCC unroll 2
    for (std::size_t k = 0; k < block; k += 2 * lanes) {
      own.add(load_floats(values, i + k));
      other.add(load_floats(values, i + k + lanes));
    }
  }
  for (; i + lanes <= count; i += lanes) own.add(load_floats(values, i));
  own = {merge(own.extent, other.extent), min(own.nearest, other.nearest)};
  for (std::size_t lane = 0; lane < std::min(lanes, count); ++lane) own.add_to(ends, lane);
}

/// Merges each column of a band into its own `ends`.
[[gnu::flatten]] inline void find_column_ends(ConstRows values, const Band& band, Ends* ends) {
  for (std::size_t column = 0; column < band.width; column += lanes) {
    LaneEnds own = LaneEnds::of(load_floats(values[0], column));
    for (std::size_t row = 1; row < band.rows; ++row) own.add(load_floats(values[row], column));
    for (std::size_t lane = 0; lane < std::min(lanes, band.width - column); ++lane) {
      own.add_to(ends[column + lane], lane);
    }
  }
}

/// Puts `lanes` consecutive packs side by side.
[[gnu::flatten]] inline void transpose(const std::uint8_t* packs, std::size_t size,
                                       float* columns) {
  const std::size_t pitch = size * sizeof(float);
  std::size_t row = 0;
#ifdef EIGEN_VECTORIZE
  using Quad = Eigen::internal::find_best_packet<float, 4>::type;
  for (; row + 4 <= size; row += 4) {
#pragma GCC unroll 4
    for (std::size_t lane = 0; lane < lanes; lane += 4) {
      Eigen::internal::PacketBlock<Quad, 4> square;  // NOLINT(*-member-init)
#pragma GCC unroll 4
      for (std::size_t i = 0; i < 4; ++i) {
        std::memcpy(&square.packet[i], packs + (lane + i) * pitch + row * sizeof(float),
                    sizeof(Quad));
      }
      Eigen::internal::ptranspose(square);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < 4; ++i) {
        std::memcpy(columns + (row + i) * lanes + lane, &square.packet[i], sizeof(Quad));
      }
    }
  }
#endif
  for (; row < size; ++row) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      columns[row * lanes + lane] = load<float>(packs + lane * pitch + row * sizeof(float));
    }
  }
}

/// Keeps the compiler from fusing or reordering the operations on either side, so that sums, and
/// with them the scales that win, are the same on every machine.
template <class V>
V rounded(V values) {
  if constexpr (requires { values.packet; }) {
    EIGEN_OPTIMIZATION_BARRIER(values.packet)
  } else {
    asm("" : "+v"(values));
  }
  return values;
}

/// a * b + c, rounded once on every machine.
inline Floats fused(Floats a, Floats b, Floats c) {
  if constexpr (has_fma) return multiply_add(a, b, c);
  std::array<float, lanes> results{};
  for (std::size_t i = 0; i < lanes; ++i) {
    const auto lane_of = [i](Floats values) { return scalar::as_floats(as_bits(values)[i]); };
    results[i] = scalar::multiply_add(lane_of(a), lane_of(b), lane_of(c));
  }
  return load<Floats>(&results);
}

/// A scale that is being tried for one pack in each lane.
struct Trial {
  Floats below;
  Floats above;
  Floats scale;
  Ints zero_point;
  Floats error;

  static Trial of(const FormatSpec& format, Floats below, Floats above) {
    const Extent extent{as_bits(below) | sign_bit, as_bits(above)};
    const Floats scale = scale_of(format, extent);
    return {below, above, scale, zero_point_of(format, extent, scale), splat(0.0F)};
  }

  void keep_better(const Trial& other) {
    const Ints wins =
        (as_bits(error) > magnitude_of(other.error)) & (magnitude_of(other.scale) > splat(0));
    below = as_floats(select(wins, as_bits(other.below), as_bits(below)));
    above = as_floats(select(wins, as_bits(other.above), as_bits(above)));
    scale = as_floats(select(wins, as_bits(other.scale), as_bits(scale)));
    zero_point = select(wins, other.zero_point, zero_point);
    error = as_floats(select(wins, as_bits(other.error), as_bits(error)));
  }
};

/// Finds the squared errors, in steps of `unit` so that they cannot overflow. Several at a time,
/// since each sum waits for the one before.
template <bool Symmetric, std::size_t Count>
void measure_trials(const FormatSpec& format, const float* columns, std::size_t rows, Floats unit,
                    std::array<Trial, Count>& trials) {
  const Floats shift = as_floats(splat(rounding_shift));
  const Ints lowest = splat(rounding_shift + scalar::lowest_code(format));
  const Ints highest = splat(rounding_shift + scalar::highest_code(format));
  std::array<Floats, Count> reciprocals;  // NOLINT(*-member-init)
  std::array<Floats, Count> sums;         // NOLINT(*-member-init)
#pragma GCC unroll 5
  for (std::size_t k = 0; k < Count; ++k) {
    reciprocals[k] = divide(splat(1.0F), divisor_of(trials[k].scale));
    sums[k] = splat(0.0F);
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const auto values = load<Floats>(columns + row * lanes);
#pragma GCC unroll 5
    for (std::size_t k = 0; k < Count; ++k) {
      const Ints origin = Symmetric ? splat(0) : trials[k].zero_point;
      const Ints nearest = as_bits(fused(values, reciprocals[k], shift));
      const Ints level = max(min(nearest, highest - origin), lowest - origin);
      const Floats miss = fused(values, reciprocals[k], rounded(shift - as_floats(level)));
      sums[k] = rounded(fused(miss, miss, sums[k]));
    }
  }
#pragma GCC unroll 5
  for (std::size_t k = 0; k < Count; ++k) {
    const Floats ratio = divide(divisor_of(trials[k].scale), unit);
    trials[k].error = rounded(sums[k] * rounded(ratio * ratio));
  }
}

template <bool Symmetric>
Trial search(const FormatSpec& format, const float* columns, std::size_t rows, const Extent& extent,
             std::span<const SearchRound> rounds) {
  const Trial plain =
      Trial::of(format, as_floats(reach_below(extent)), as_floats(reach_above(extent)));
  const Floats unit = divisor_of(plain.scale);
  Trial best = plain;
  // Min/max is measured along with the first four, as alone it would take nearly as long.
  const auto attempt = [&]<std::size_t Count>(const Trial& start, const SearchRound& round,
                                              std::size_t first) {
    std::array<Trial, Count> trials;  // NOLINT(*-member-init)
    trials.back() = plain;
#pragma GCC unroll 4
    for (std::size_t k = 0; k < 4; ++k) {
      const float factor = round.factors[first + k];
      trials[k] = Trial::of(
          format,
          saturate(ScalarType::Float32, start.below * splat(round.moves_below ? factor : 1.0F)),
          saturate(ScalarType::Float32, start.above * splat(round.moves_above ? factor : 1.0F)));
    }
    measure_trials<Symmetric>(format, columns, rows, unit, trials);
    // More than the sums' rounding, so that min/max is left only for a real gain.
    if (Count > 4) best.error = trials.back().error * splat(1 - 0x1p-10F);
#pragma GCC unroll 4
    for (std::size_t k = 0; k < 4; ++k) best.keep_better(trials[k]);
  };
  attempt.template operator()<5>(plain, rounds[0], 0);
  for (std::size_t r = 0; r < rounds.size(); ++r) {
    const Trial start = r == 0 ? plain : best;
    for (std::size_t i = r == 0 ? 4 : 0; i < rounds[r].factors.size() && rounds[r].factors[i] != 0;
         i += 4) {
      attempt.template operator()<4>(start, rounds[r], i);
    }
  }
  return best;
}

/// For `lanes` packs side by side, padded with zeros. A pack that min/max cannot hold gets NaN.
/// With a `centered_reach`, scales are positive, and start from the peak times that.
[[gnu::flatten]] inline void search_packs(const FormatSpec& format, float centered_reach,
                                          const float* columns, std::size_t rows,
                                          std::span<const SearchRound> rounds, Parameters* found) {
  Extent extent = extent_of(splat(0.0F));
#pragma GCC unroll 4
  for (std::size_t row = 0; row < rows; ++row) {
    extent = merge(extent, extent_of(load<Floats>(columns + row * lanes)));
  }
  const Ints peak = peak_of(extent);
  if (centered_reach != 0) {
    extent = {
        as_bits(saturate(ScalarType::Float32, as_floats(peak) * splat(centered_reach))) | sign_bit,
        splat(0)};
  }
  const Ints unfit = max(peak, magnitude_of(scale_of(format, extent))) > splat(largest_float);
  const Trial best = format.scheme == Scheme::Symmetric
                         ? search<true>(format, columns, rows, extent, rounds)
                         : search<false>(format, columns, rows, extent, rounds);
  const Ints scales = select(unfit, splat(not_a_number), as_bits(best.scale));
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    found[lane] = {scalar::as_floats(scales[lane]), best.zero_point[lane]};
  }
}

inline constexpr CalibrationKernels calibration{
    {lanes, widen}, find_ends, find_column_ends, transpose, search_packs};

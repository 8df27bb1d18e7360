// Between values and the trellis's integers. Without `factors`, they are all 1.

#include "uniquant/cpu/kernels/viterbi.inl"
// It needs the trellis's states.
#include "uniquant/cpu/kernels/rans.inl"

/// The bits of the largest magnitude.
inline std::int32_t peak_bits(const float* values, std::size_t count, const float* factors) {
  const auto size_at = [=](std::size_t i) {
    return magnitude_of(factors == nullptr ? load<Floats>(values + i)
                                           : load<Floats>(values + i) * load<Floats>(factors + i));
  };
  Ints peaks = splat(0);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) peaks = max(peaks, size_at(i));
  peaks = max(peaks, size_at(i) & first_lanes(count - i));
  std::int32_t peak = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) peak = std::max<std::int32_t>(peak, peaks[lane]);
  return peak;
}

/// The mask changes nothing, but keeps -ffast-math from moving this product into the next.
inline Floats factors_at(float factor, const float* factors, std::size_t i) {
  if (factors == nullptr) return splat(factor);
  return as_floats(as_bits(splat(factor) * load<Floats>(factors + i)) & magnitude_bits);
}

inline void take_aims(const float* values, std::size_t count, float factor, const float* factors,
                      std::int32_t* aims) {
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto own = load<Floats>(values + i);
    const Ints aim = truncate(own * factors_at(factor, factors, i));
    store(aims + i, select(magnitude_of(own) == splat(0), splat(trellis::exact_zero), aim));
  }
}

/// Moves each aim against its drift, by `pull` 32768ths of it.
inline void steer(const std::int32_t* aims, const std::int32_t* drift, std::int32_t pull,
                  std::size_t count, std::int32_t* steered) {
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto own = load<Ints>(aims + i);
    const Ints limited = max(min(load<Ints>(drift + i), splat(1 << 15)), splat(-(1 << 15)));
    const Ints push = (limited * splat(pull) + (1 << 14)) >> 15;
    store(steered + i, own - (push & ((own == splat(trellis::exact_zero)) ^ -1)));
  }
}

inline void add_errors(const std::int32_t* aims, const std::int32_t* choices, std::size_t count,
                       std::int32_t* drift) {
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto own = load<Ints>(aims + i);
    const Ints counts =
        ((own == splat(trellis::exact_zero)) ^ -1) & first_lanes(std::min(lanes, count - i));
    const Ints reached = (load<Ints>(choices + i) & counts) >> 1 << trellis::aim_bits;
    store(drift + i, load<Ints>(drift + i) + (reached - (own & counts)));
  }
}

inline void scale_levels(const float* levels, std::size_t count, float factor, const float* factors,
                         std::uint8_t* values) {
  for (std::size_t i = 0; i < count; i += lanes) {
    store(values + i * sizeof(float),
          saturate(ScalarType::Float32, load<Floats>(levels + i) * factors_at(factor, factors, i)));
  }
}

inline void count_up(std::int32_t first, std::int32_t step, std::size_t count, std::int32_t* to) {
  static constexpr std::array<std::int32_t, trellis::streams> ramp{0, 1, 2,  3,  4,  5,  6,  7,
                                                                   8, 9, 10, 11, 12, 13, 14, 15};
  Ints numbers = wrapping_add(load<Ints>(&ramp) * splat(step), splat(first));
  for (std::size_t i = 0; i < count; i += lanes) {
    store(to + i, numbers);
    numbers = wrapping_add(numbers, splat(step * static_cast<int>(lanes)));
  }
}

inline constexpr trellis::Kernels trellis_kernels{
    widen,        narrow,      peak_bits,      take_aims,     steer,        add_errors, search,
    take_symbols, find_beyond, encode_symbols, decode_values, scale_levels, count_up};

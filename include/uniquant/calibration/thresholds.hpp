#pragma once

// From the distribution of some values to the range that a format should cover.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "uniquant/calibration/histogram.hpp"
#include "uniquant/config/types.hpp"
#include "uniquant/pack/layout.hpp"

namespace uniquant {

/// The scale and zero point that cover a range, and zero. The scale is NaN if the format cannot.
[[nodiscard]] inline Parameters parameters_for(const Range& range, const FormatSpec& format) {
  namespace scalar = detail::scalar;
  return Parameters::of(format,
                        scalar::merge(scalar::extent_of(range.min), scalar::extent_of(range.max)));
}

namespace detail {

using Distribution = std::span<const Bin>;

inline double total_of(Distribution bins) {
  double total = 0;
  for (const Bin& bin : bins) total += bin.count;
  return total;
}

inline float percentile_of(Distribution bins, float percent) {
  double left = total_of(bins) * percent / 100;
  for (const Bin& bin : bins) {
    if (left <= bin.count) {
      return static_cast<float>(std::fma(bin.high - bin.low, left / bin.count, bin.low));
    }
    left -= bin.count;
  }
  return static_cast<float>(bins.back().high);
}

/// The squared error of rounding to the format's real levels.
inline double squared_error(Distribution bins, const Range& range, const FormatSpec& format) {
  const auto [scale, zero_point] = parameters_for(range, format);
  if (!scalar::is_finite(scale) || scale == 0) return HUGE_VAL;
  const double lowest = scalar::lowest_code(format) - zero_point;
  const double highest = scalar::highest_code(format) - zero_point;
  const auto level_of = [&](double x) { return std::floor(std::clamp(x, lowest, highest) + 0.5); };
  double sum = 0;
  for (const Bin& bin : bins) {
    const double from = bin.low / scale;
    const double to = bin.high / scale;
    const double steps = level_of(to) - level_of(from);
    const double a = from - level_of(from);
    const double b = to - level_of(to);
    sum += bin.count * (steps == 0 ? (a * a + a * b + b * b) / 3
                                   : (steps / 12 + (b * b * b - a * a * a) / 3) / (to - from));
  }
  return sum * scale * scale;
}

/// Whether each bin holds one of the range's levels, as for pixels or values that were quantized
/// before. That range may then have no error at all.
inline bool may_be_exact(Distribution bins, const Range& range, const FormatSpec& format) {
  constexpr double slack = 1e-3;
  const double step = std::abs(scalar::divisor_of(parameters_for(range, format).scale));
  return std::all_of(bins.begin(), bins.end(), [&](const Bin& bin) {
    return std::ceil(bin.low / step - slack) <= bin.high / step + slack;
  });
}

/// Narrows both ends in coarse steps, and then refines each in turn.
inline Range least_error_range(Distribution bins, const Range& all, const FormatSpec& format) {
  if (may_be_exact(bins, all, format)) return all;
  Range best = all;
  // Where values lie within a bin is not known, so min/max is left only for a clear gain.
  double least = 0.97 * squared_error(bins, all, format);
  const auto consider = [&](const Range& from, float below, float above) {
    const Range range{std::clamp(from.min < 0 ? from.min * below : from.min, all.min, all.max),
                      std::clamp(from.max > 0 ? from.max * above : from.max, all.min, all.max)};
    if (const double error = squared_error(bins, range, format); error < least) {
      least = error;
      best = range;
    }
  };
  float shrunk = 1;
  for (int i = 0; i < 44; ++i) {
    shrunk *= 0.9F;
    consider(all, shrunk, shrunk);
  }
  for (const float step : {0.7F, 0.7F, 0.85F, 0.92F, 0.96F, 0.98F, 0.99F}) {
    const Range from = best;
    for (const float factor : {step, 1 / step}) {
      consider(from, factor, factor);
      consider(from, factor, 1);
      consider(from, 1, factor);
    }
  }
  return best;
}

/// Magnitudes in `count` bins of equal width up to `peak`. Zeros are left out: every range keeps
/// them exact, and a ReLU's would outweigh all else.
inline std::vector<double> linear_counts(Distribution bins, double peak, std::size_t count) {
  std::vector<double> counts(count);
  const double per_unit = static_cast<double>(count) / peak;
  for (const Bin& bin : bins) {
    const double from = std::min(std::abs(bin.low), std::abs(bin.high)) * per_unit;
    const double to = std::max(std::abs(bin.low), std::abs(bin.high)) * per_unit;
    if (to == 0) continue;
    const std::size_t first = std::min(static_cast<std::size_t>(from), count - 1);
    // Spreading a few values over many bins would make up a density.
    if (to - from <= 0 || bin.count <= to - from) {
      counts[first] += bin.count;
      continue;
    }
    for (std::size_t i = first; i < count && static_cast<double>(i) < to; ++i) {
      const auto edge = static_cast<double>(i);
      counts[i] += bin.count * (std::min(to, edge + 1) - std::max(from, edge)) / (to - from);
    }
  }
  return counts;
}

/// Whether there are values enough for two bins of four in each level.
inline bool has_density(std::size_t count, const FormatSpec& format) {
  return count >= std::size_t{4} << format.bits;
}

inline Range within(const Range& all, double threshold) {
  const auto limit = static_cast<float>(std::min<double>(threshold, FLT_MAX));
  return {std::clamp(-limit, all.min, all.max), std::clamp(limit, all.min, all.max)};
}

/// Less the bins over four times as far out as the 99.99th percentile. Beside those, all other
/// values would fall into one bin of equal width.
inline Distribution without_outliers(Distribution bins) {
  const double limit = 4.0 * std::max(-percentile_of(bins, 0.01F), percentile_of(bins, 99.99F));
  while (limit > 0 && bins.front().high < -limit) bins = bins.subspan(1);
  while (limit > 0 && bins.back().low > limit) bins = bins.first(bins.size() - 1);
  return bins;
}

/// The lowest threshold that at most doubles the squared error. Divergence alone would cut off the
/// tail of values that crowd near zero, as a SiLU's or a softmax's do.
inline double lowest_safe_threshold(Distribution bins, const Range& all, const FormatSpec& format) {
  const double limit = 2 * squared_error(bins, all, format);
  double threshold = std::max(-all.min, all.max);
  for (int i = 0; i < 27 && squared_error(bins, within(all, 0.9 * threshold), format) <= limit;
       ++i) {
    threshold *= 0.9;
  }
  return threshold;
}

/// The threshold whose levels lose the least information: TensorRT's criterion, from running sums.
inline Range least_divergence_range(Distribution bins, const FormatSpec& format) {
  if (has_density(static_cast<std::size_t>(total_of(bins)), format)) bins = without_outliers(bins);
  const Range all{static_cast<float>(bins.front().low), static_cast<float>(bins.back().high)};
  const bool uses_all_codes = format.scheme == Scheme::Asymmetric && (all.min >= 0 || all.max <= 0);
  const std::size_t groups = std::size_t{1} << (uses_all_codes ? format.bits : format.bits - 1);
  const auto size = static_cast<std::size_t>(std::min(total_of(bins) / 4, 2048.0));
  const double peak = std::max(-all.min, all.max);
  if (size < 2 * groups || all.min == all.max) return all;  // too few values to have a density

  const std::vector<double> counts = linear_counts(bins, peak, size);
  const auto weighted_log = [](double weight, double x) {
    return weight > 0 ? weight * std::log(x) : 0;
  };
  struct Sums {
    double count = 0;
    double used = 0;
    double information = 0;
  };
  std::vector<Sums> before(size + 1);
  for (std::size_t i = 0; i < size; ++i) {
    before[i + 1] = {before[i].count + counts[i], before[i].used + (counts[i] > 0 ? 1 : 0),
                     before[i].information + weighted_log(counts[i], counts[i])};
  }
  const double total = before[size].count;
  std::size_t best = size;
  double least = HUGE_VAL;
  const double lowest = lowest_safe_threshold(bins, all, format) / peak * static_cast<double>(size);
  for (std::size_t kept = size; kept >= groups + 4 && static_cast<double>(kept) >= lowest;
       kept -= ceil_div(size, 512)) {
    if (counts[kept - 1] <= 0) continue;
    const double clipped = total - before[kept].count;
    const double last = counts[kept - 1] + clipped;
    double divergence = before[kept - 1].information + weighted_log(last, last) +
                        weighted_log(total, before[kept].count / total);
    for (std::size_t group = 0; group < groups; ++group) {
      const Sums& from = before[ceil_div(group * kept, groups)];
      const Sums& to = before[ceil_div((group + 1) * kept, groups)];
      const double mass = to.count - from.count;
      if (mass > 0) {
        divergence -=
            weighted_log(mass + (group + 1 == groups ? clipped : 0), mass / (to.used - from.used));
      }
    }
    if (divergence < least - 1e-9 * total) {
      least = divergence;
      best = kept;
    }
  }
  return within(all, peak * static_cast<double>(best) / static_cast<double>(size));
}

/// A range of only zero would wipe out the values beyond it.
inline Range unless_zero(const Range& clipped, const Range& all) {
  return clipped.min == 0 && clipped.max == 0 ? all : clipped;
}

/// For a method that needs the distribution.
inline Range choose_range(const CalibrationMethod& method, const Histogram& histogram,
                          const Range& all, const FormatSpec& format) {
  using enum CalibrationMethod::Kind;
  const std::vector<Bin> bins = histogram.bins(all);
  if (method.kind == Mse) return least_error_range(bins, all, format);
  if (method.kind == Entropy) return least_divergence_range(bins, format);
  return unless_zero({percentile_of(bins, method.lower), percentile_of(bins, method.upper)}, all);
}

}  // namespace detail

}  // namespace uniquant

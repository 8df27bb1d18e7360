#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>

#include "uniquant/value/real.hpp"

namespace uniquant::detail::trellis {

/// Looks for a positive float, such as a step, at which something has a size in a range. The size
/// falls, but for chance, by at most about a bit a value for each doubling.
struct SizeSearch {
  Real least_size;
  Real most_size;
  Real values;
  float finest;
  float coarsest;

  /// Returns the last that it has tried. That is in the range, or else the best that is not above
  /// it, or else `coarsest`.
  template <std::invocable<float> SizeAt>
  float run(float guess, const SizeAt& size_at) const {
    // A float's bits are its logarithm, roughly.
    struct Trial {
      std::int32_t bits;
      Real size;
    };
    const Real aim = (least_size + most_size) / 2;
    const auto limited = [&](Real bits) {
      return std::clamp<Real>(bits, bits_in(finest), bits_in(coarsest)).nearest();
    };
    std::optional<Trial> over;
    std::optional<Trial> under;
    Real boldness = 1;
    std::int32_t bits = limited(bits_in(guess));
    for (int trials = 0; trials < most_trials; ++trials) {
      const Trial trial{bits, size_at(float_from(bits))};
      const bool is_over = trial.size > most_size;
      if ((!is_over && !(trial.size < least_size)) || bits == bits_in(is_over ? coarsest : finest))
        return float_from(bits);
      std::optional<Trial>& side = is_over ? over : under;
      if (side) boldness = abs(trial.size - aim) > abs(side->size - aim) / 3 ? boldness * 3 : 1;
      side = trial;
      if (!over || !under) {
        bits = limited(bits + boldness * (trial.size - aim) * 8 / values * exponent_one);
        continue;
      }
      const Real part = (over->size - aim) / (over->size - under->size);
      bits = limited(over->bits + Real(under->bits - over->bits) * (boldness > 3 ? 0.5 : part));
    }
    const float best = under ? float_from(under->bits) : coarsest;
    size_at(best);
    return best;
  }

  static constexpr int most_trials = 24;
};

}  // namespace uniquant::detail::trellis

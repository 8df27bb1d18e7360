#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>

#include "uniquant/value/real.hpp"

namespace uniquant::detail::trellis {

/// Looks for a positive float, such as a step, at which something has a size in a range. The size
/// usually falls by a bit a value for each doubling, but jumps about for values on a grid.
struct SizeSearch {
  Real least_size;
  Real most_size;
  Real values;
  float finest;
  float coarsest;
  int most_trials = 24;

  /// What should take so many bytes off the size. A float's bits are its logarithm, roughly.
  [[nodiscard]] float corrected(float tried, Real excess) const {
    const Real bits = bits_in(tried) + excess * 8 / values * exponent_one;
    return float_from(std::clamp<Real>(bits, bits_in(finest), bits_in(coarsest)).nearest());
  }

  /// Returns the last that it has tried. That is in the range, or else the finest that it has found
  /// below it, or else `coarsest`.
  template <std::invocable<float> SizeAt>
  float run(  // NOLINT(modernize-use-nodiscard): the last trial may be all that is wanted
      float guess, const SizeAt& size_at) const {
    struct Trial {
      float tried = 0;
      Real excess;
    };
    const Real aim = (least_size + most_size) / 2;
    std::optional<Trial> over;
    std::optional<Trial> under;
    Real boldness = 1;
    float tried = corrected(guess, 0);
    for (int trials = 0; trials < most_trials; ++trials) {
      const Real size = size_at(tried);
      const bool is_over = size > most_size;
      if ((!is_over && !(size < least_size)) ||
          bits_in(tried) == bits_in(is_over ? coarsest : finest)) {
        return tried;
      }
      std::optional<Trial>& side = is_over ? over : under;
      if (side) boldness = abs(size - aim) > abs(side->excess) / 3 ? boldness * 3 : 1;
      side = {tried, size - aim};
      if (!over || !under) {
        tried = corrected(tried, boldness * side->excess);
        continue;
      }
      // Each trial now lies between those two, so `under` only gets finer.
      const Real part =
          trials % 2 == 1 && trials > 2 ? 0.5 : over->excess / (over->excess - under->excess);
      tried = float_from(
          (bits_in(over->tried) + part * (bits_in(under->tried) - bits_in(over->tried))).nearest());
    }
    const float best = under ? under->tried : coarsest;
    size_at(best);
    return best;
  }
};

}  // namespace uniquant::detail::trellis

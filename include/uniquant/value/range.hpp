#pragma once

// What calibration sees of values: their range, and the bins of a histogram.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "uniquant/error.hpp"
#include "uniquant/value/scalar.hpp"

namespace uniquant {

/// The least and the greatest of some values. It starts empty.
struct Range {
  float min = detail::infinity;
  float max = -detail::infinity;

  friend constexpr bool operator==(const Range&, const Range&) = default;
};

/// A tensor's elements seen as a row-major (outer, count, inner) array with `count` channels.
struct Channels {
  std::size_t outer = 1;
  std::size_t count = 1;
  std::size_t inner = 1;
};

/// Bins of equal width over a range. Values beyond it count in the bins at its ends.
class Bins {
 public:
  static constexpr int max_count = 8192;

  enum class Of : std::uint8_t { Values, Magnitudes };

  Bins(int count, const Range& range, Of what = Of::Values)
      : count_(count),
        mask_(what == Of::Values ? ~0 : detail::magnitude_bits),
        half_min_(range.min / 2),
        half_width_(range.max / 2 - half_min_) {
    if (count < 1 || count > max_count) {
      throw OptionError("a histogram has 1 to ", max_count, " bins, not ", count);
    }
    const std::int32_t width = detail::scalar::as_bits(half_width_);
    if (width < 0 || width > detail::largest_float) {
      throw OptionError("a histogram needs a finite, rising range, not ", range.min, " to ",
                        range.max);
    }
    if (width == 0) half_width_ = std::numeric_limits<float>::min();
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE int count() const noexcept { return count_; }

  /// floor((value - min) / (max - min) * count), in floats and the same on every machine. Halving
  /// keeps the differences finite.
  [[nodiscard]] UNIQUANT_HOST_DEVICE int index_of(float value) const noexcept {
    using namespace detail::scalar;
    const float offset = multiply_add(as_floats(as_bits(value) & mask_), 0.5F, -half_min_);
    const Ints share = max(min(as_bits(divide(offset, half_width_)), detail::power_of_two<0>), 0);
    return min(static_cast<int>(multiply(as_floats(share), static_cast<float>(count_))),
               count_ - 1);
  }

 private:
  int count_;
  std::int32_t mask_;
  float half_min_;
  float half_width_;
};

}  // namespace uniquant

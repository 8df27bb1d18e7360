#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "uniquant/value/float_bits.hpp"

namespace uniquant {

/// How far decoded values are from their originals. Add two to cover both sets of values.
struct ErrorStats {
  std::size_t count = 0;
  double signal_energy = 0;  ///< The sum of the squared originals.
  double error_energy = 0;   ///< The sum of the squared differences.
  double max_error = 0;      ///< The largest absolute difference.
  std::size_t zeroed = 0;    ///< Values that were not zero and now are.

  [[nodiscard]] double mse() const noexcept {
    return count == 0 ? 0 : error_energy / static_cast<double>(count);
  }

  /// Signal to quantization noise in decibels; infinite if nothing changed.
  [[nodiscard]] double sqnr() const noexcept {
    if (error_energy == 0) return static_cast<double>(detail::infinity);
    return 10 * std::log10(signal_energy / error_energy);
  }

  ErrorStats& operator+=(const ErrorStats& other) noexcept {
    count += other.count;
    signal_energy += other.signal_energy;
    error_energy += other.error_energy;
    max_error = std::max(max_error, other.max_error);
    zeroed += other.zeroed;
    return *this;
  }
};

}  // namespace uniquant

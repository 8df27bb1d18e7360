#pragma once

// The slow path, taken after a kernel has met a value that its format cannot hold.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/tensor/quantized.hpp"
#include "uniquant/tensor/value_error.hpp"
#include "uniquant/tensor/view.hpp"

namespace uniquant::detail {

inline float element_at(const Source& source, std::size_t index) {
  return read_element(source.type, source.address(index));
}

/// The extent of each pack's finite values.
[[gnu::cold]] inline std::vector<scalar::Extent> finite_extents(const Source& source,
                                                                const Layout& layout) {
  std::vector<scalar::Extent> extents(layout.pack_count());
  for (std::size_t i = 0; i < layout.size(); ++i) {
    const float value = element_at(source, i);
    scalar::Extent& extent = extents[layout.pack_of(i)];
    if (scalar::is_finite(value)) extent = scalar::merge(extent, scalar::extent_of(value));
  }
  return extents;
}

/// A copy as NonFinite::Replace defines it, in which every pack keeps its extent.
[[gnu::cold]] inline std::vector<float> replace_non_finite(const Source& source,
                                                           const Layout& layout) {
  const DefaultFloatEnvironment environment;
  const std::vector<scalar::Extent> extents = finite_extents(source, layout);
  std::vector<float> values(layout.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = scalar::replaced(element_at(source, i), extents[layout.pack_of(i)]);
  }
  return values;
}

inline Problem non_finite_problem(const Source& source, std::size_t index) {
  if (scalar::is_nan(element_at(source, index))) return Problem::NotANumber;
  std::uint64_t bits = 0;
  std::memcpy(&bits, source.address(index), size_of(source.type));
  const bool finite_double = source.type == ScalarType::Float64 && (bits >> 52 & 0x7ff) != 0x7ff;
  return finite_double ? Problem::BeyondFloat : Problem::Infinite;
}

/// Names the first value that is not finite, or else the peak of the first scale that overflows.
[[gnu::cold]] inline ValueError find_bad_value(const TensorView& view, const FormatSpec& format,
                                               const Layout& layout) {
  const DefaultFloatEnvironment environment;
  const Source source = elements_of(view);
  for (std::size_t i = 0; i < layout.size(); ++i) {
    if (scalar::is_finite(element_at(source, i))) continue;
    return value_error(non_finite_problem(source, i), view.shape, view.order, i);
  }
  const std::vector<scalar::Extent> extents = finite_extents(source, layout);
  std::size_t index = 0;
  for (; index + 1 < layout.size(); ++index) {
    const scalar::Extent& extent = extents[layout.pack_of(index)];
    if (scalar::magnitude_of(element_at(source, index)) == scalar::peak_of(extent) &&
        !scalar::is_finite(scalar::scale_of(format, extent))) {
      break;
    }
  }
  return value_error(Problem::ScaleOverflow, view.shape, view.order, index);
}

}  // namespace uniquant::detail

#pragma once

#include <cstddef>

#include "uniquant/pack/format.hpp"
#include "uniquant/pack/layout.hpp"

namespace uniquant {

/// The bytes in each array of a quantized tensor.
struct ArraySizes {
  std::size_t codes;
  std::size_t scales;
  std::size_t zero_points;

  constexpr ArraySizes(const FormatSpec& format, const Layout& layout) noexcept
      : codes(packed_size(layout.size(), format.bits)),
        scales(layout.pack_count() * size_of(format.scale_type)),
        zero_points(format.scheme == Scheme::Asymmetric ? layout.pack_count() : 0) {}
};

namespace detail {

/// The three arrays of a quantized tensor. Zero points take a byte each.
template <class Byte>
struct Packed {
  FormatSpec format;
  Layout layout;
  Byte* codes;
  Byte* scales;
  Byte* zero_points;

  [[nodiscard]] constexpr Byte* scales_from(std::size_t pack) const noexcept {
    return scales + pack * size_of(format.scale_type);
  }

  [[nodiscard]] constexpr Byte* zero_points_from(std::size_t pack) const noexcept {
    return format.scheme == Scheme::Symmetric ? nullptr : zero_points + pack;
  }
};

}  // namespace detail

}  // namespace uniquant

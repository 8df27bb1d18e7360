#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "uniquant/pack/format.hpp"
#include "uniquant/pack/layout.hpp"
#include "uniquant/pack/reference.hpp"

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

/// One element as a float; a double past float's range becomes infinite.
inline float read_element(ScalarType type, const std::uint8_t* address) noexcept {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  return type == ScalarType::Float64 ? static_cast<float>(std::bit_cast<double>(bits))
                                     : scalar::from_bits(type, static_cast<std::uint32_t>(bits));
}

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

  [[nodiscard]] Parameters parameters(std::size_t pack) const noexcept {
    std::uint16_t narrow = 0;
    std::uint32_t bits = 0;
    if (format.scale_type == ScalarType::Float32) {
      std::memcpy(&bits, scales_from(pack), sizeof bits);
    } else {
      std::memcpy(&narrow, scales_from(pack), sizeof narrow);
    }
    return {scalar::from_bits(format.scale_type, bits | narrow),
            format.scheme == Scheme::Symmetric ? 0 : zero_points[pack]};
  }

  /// With a scale that the format's type holds.
  void set(std::size_t pack, const Parameters& parameters) const noexcept {
    const std::uint32_t bits = scalar::to_bits(format.scale_type, parameters.scale);
    std::memcpy(scales_from(pack), &bits, 2);
    if (format.scale_type == ScalarType::Float32) std::memcpy(scales_from(pack), &bits, 4);
    if (format.scheme == Scheme::Asymmetric) {
      zero_points[pack] = static_cast<std::uint8_t>(parameters.zero_point);
    }
  }
};

}  // namespace detail

}  // namespace uniquant

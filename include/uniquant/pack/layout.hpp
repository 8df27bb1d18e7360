#pragma once

#include <cstddef>

#include "uniquant/value/host_device.hpp"

namespace uniquant {

namespace detail {

[[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t ceil_div(std::size_t a,
                                                                  std::size_t b) noexcept {
  return a / b + (a % b == 0 ? 0 : 1);
}

}  // namespace detail

/// A tensor's elements seen as a row-major (outer, axis, inner) array, cut into packs along `axis`.
/// The last pack of the axis may be short. Packs are numbered as an array of the shape
/// (outer, packs_per_axis(), inner), like the scales of ONNX's blocked quantization.
struct Layout {
  std::size_t outer = 1;
  std::size_t axis = 0;
  std::size_t inner = 1;
  std::size_t pack_size = 0;  ///< Zero is unset, which every call refuses.

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t size() const noexcept {
    return outer * axis * inner;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t packs_per_axis() const noexcept {
    return pack_size == 0 ? 0 : detail::ceil_div(axis, pack_size);
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t pack_count() const noexcept {
    return outer * packs_per_axis() * inner;
  }

  /// The pack that holds an element.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t pack_of(
      std::size_t element) const noexcept {
    const std::size_t row = element / inner;
    return (row / axis * packs_per_axis() + row % axis / pack_size) * inner + element % inner;
  }

  /// A pack's first element. The others follow `inner` apart.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t start_of(
      std::size_t pack) const noexcept {
    const std::size_t slab = pack / inner;
    return (slab / packs_per_axis() * axis + slab % packs_per_axis() * pack_size) * inner +
           pack % inner;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t length_of(
      std::size_t pack) const noexcept {
    const std::size_t left = axis - pack / inner % packs_per_axis() * pack_size;
    return left < pack_size ? left : pack_size;
  }

  friend constexpr bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace uniquant

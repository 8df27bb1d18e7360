#pragma once

#include <cstddef>

namespace uniquant {

namespace detail {

[[nodiscard]] constexpr std::size_t ceil_div(std::size_t a, std::size_t b) noexcept {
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
  std::size_t pack_size = 2;

  [[nodiscard]] constexpr std::size_t size() const noexcept { return outer * axis * inner; }

  [[nodiscard]] constexpr std::size_t packs_per_axis() const noexcept {
    return detail::ceil_div(axis, pack_size);
  }

  [[nodiscard]] constexpr std::size_t pack_count() const noexcept {
    return outer * packs_per_axis() * inner;
  }

  /// The pack that holds an element.
  [[nodiscard]] constexpr std::size_t pack_of(std::size_t element) const noexcept {
    const std::size_t row = element / inner;
    return (row / axis * packs_per_axis() + row % axis / pack_size) * inner + element % inner;
  }

  friend constexpr bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace uniquant

#pragma once

// Tensors as addresses and sizes, with the user's types erased.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/tiling.hpp"
#include "uniquant/pack/packed.hpp"

namespace uniquant::detail {

/// Floating-point elements at any address, in lines of `line` that start `stride` elements apart.
/// A dense tensor is one line; a block of a matrix has one per row or column.
template <class Byte>
struct Elements {
  Byte* data = nullptr;
  ScalarType type = ScalarType::Float32;
  std::size_t line = 0;
  std::size_t stride = line;

  [[nodiscard]] constexpr bool is_dense() const noexcept { return line == stride; }

  [[nodiscard]] constexpr Byte* address(std::size_t index) const noexcept {
    return data + (is_dense() ? index : index / line * stride + index % line) * size_of(type);
  }

  /// The elements from `index` to the end of its line.
  [[nodiscard]] constexpr std::size_t room(std::size_t index) const noexcept {
    return line - (is_dense() ? index : index % line);
  }

  /// The bytes from one row of a band to the next.
  [[nodiscard]] constexpr std::size_t row_bytes(const Band& band) const noexcept {
    return (is_dense() ? band.pitch : stride) * size_of(type);
  }

  /// Whether each row of the band lies in one line, with `slack` more elements after it.
  [[nodiscard]] constexpr bool holds(const Band& band, std::size_t slack) const noexcept {
    return room(band.first + (band.rows - 1) * band.pitch) >= band.width + slack;
  }

  /// Calls action(address, count, offset in the band) for each unbroken run of a band's elements.
  template <std::invocable<Byte*, std::size_t, std::size_t> Action>
  void for_each_run(const Band& band, const Action& action) const {
    const Band runs = band.joined();
    for (std::size_t row = 0; row < runs.rows; ++row) {
      for (std::size_t done = 0; done < runs.width;) {
        const std::size_t index = runs.first + row * runs.pitch + done;
        const std::size_t count = std::min(runs.width - done, room(index));
        action(address(index), count, row * runs.width + done);
        done += count;
      }
    }
  }
};

using Source = Elements<const std::uint8_t>;
using Sink = Elements<std::uint8_t>;

/// Where the rows of a band are: in the user's memory, or in a kernel's stage.
template <class Byte>
struct Rows {
  Byte* data;
  std::size_t stride;

  constexpr Byte* operator[](std::size_t row) const noexcept { return data + row * stride; }
  [[nodiscard]] constexpr Rows from(std::size_t row) const noexcept {
    return {(*this)[row], stride};
  }
};

}  // namespace uniquant::detail

#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ostream>
#include <ranges>
#include <type_traits>

#include "uniquant/error.hpp"
#include "uniquant/pack/layout.hpp"

namespace uniquant {

/// Which axis varies fastest in memory: the last (RowMajor) or the first (ColMajor).
enum class Order : std::uint8_t { RowMajor, ColMajor };

/// As the axis of the packs: all elements in stored order, as if the tensor were a vector.
inline constexpr int all_axes = INT32_MIN;

/// The axes [first, last) of a shape.
struct Axes {
  std::size_t first;
  std::size_t last;

  friend bool operator==(const Axes&, const Axes&) = default;
};

/// A tensor's extents, held without allocating.
class Shape {
 public:
  static constexpr std::size_t max_rank = 16;

  // Only the extents in use are touched: all 16 would take much of a small call's time.
  // NOLINTBEGIN(*-member-init)
  Shape() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero them
  Shape(const Shape& other) noexcept { *this = other; }
  Shape& operator=(const Shape& other) noexcept {  // NOLINT(*-unhandled-self-assignment)
    rank_ = other.rank_;
    for (std::size_t i = 0; i < max_rank && i < rank_; ++i) extents_[i] = other.extents_[i];
    return *this;
  }
  ~Shape() = default;

  // NOLINTBEGIN(*-explicit-*): a shape is written as {rows, cols}, or given as a vector
  template <std::integral... Extents>
    requires(sizeof...(Extents) <= max_rank)
  Shape(Extents... extents) {
    ((extents_[rank_++] = checked(extents)), ...);
  }

  template <std::ranges::input_range Extents>
    requires std::integral<std::ranges::range_value_t<Extents>>
  Shape(const Extents& extents) : Shape(std::ranges::begin(extents), std::ranges::end(extents)) {}
  // NOLINTEND(*-explicit-*)

  template <std::input_iterator Iterator>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) {
      if (rank_ == max_rank) throw OptionError("a tensor has at most 16 axes");
      extents_[rank_++] = checked(*first);
    }
  }

  // NOLINTEND(*-member-init)

  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  [[nodiscard]] const std::size_t* begin() const noexcept { return extents_.data(); }
  [[nodiscard]] const std::size_t* end() const noexcept { return extents_.data() + rank_; }
  std::size_t operator[](std::size_t axis) const noexcept {
    return axis < rank_ ? extents_[axis] : 0;
  }

  /// The product of the extents of the axes [first, last).
  [[nodiscard]] std::size_t count(std::size_t first, std::size_t last) const noexcept {
    std::size_t product = 1;
    for (; first < last; ++first) product *= (*this)[first];
    return product;
  }

  /// The number of elements.
  [[nodiscard]] std::size_t count() const noexcept { return count(0, rank_); }

  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    std::size_t equal = 0;
    while (equal < a.rank_ && a[equal] == b[equal]) ++equal;
    return a.rank_ == b.rank_ && equal == a.rank_;
  }

 private:
  template <std::integral Extent>
  static std::size_t checked(Extent extent) {
    if constexpr (std::is_signed_v<Extent>) {
      if (extent < 0) throw OptionError("an extent cannot be negative");
    }
    return static_cast<std::size_t>(extent);
  }

  std::array<std::size_t, max_rank> extents_;
  std::size_t rank_ = 0;
};

/// Prints "[3, 4]".
[[gnu::cold]] inline std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '[';
  for (std::size_t i = 0; i < shape.rank(); ++i) stream << (i == 0 ? "" : ", ") << shape[i];
  return stream << ']';
}

namespace detail {

/// The layout of packs along an axis, which counts from the end if it is negative.
[[gnu::noinline]] inline Layout layout_of(const Shape& shape, Order order, int axis,
                                          std::size_t pack_size) {
  const auto rank = static_cast<int>(shape.rank());
  if (axis == all_axes || (rank == 0 && axis == -1)) return {1, shape.count(), 1, pack_size};
  if (axis < -rank || axis >= rank) {
    throw OptionError("a tensor of the shape ", shape, " has no axis ", axis);
  }
  const auto index = static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
  const std::size_t before = shape.count(0, index);
  const std::size_t after = shape.count(index + 1, shape.rank());
  return order == Order::RowMajor ? Layout{before, shape[index], after, pack_size}
                                  : Layout{after, shape[index], before, pack_size};
}

/// The coordinates of an element.
inline Shape position_of(const Shape& shape, Order order, std::size_t index) {
  std::array<std::size_t, Shape::max_rank> position{};
  for (std::size_t i = 0; i < shape.rank(); ++i) {
    const std::size_t axis = order == Order::ColMajor ? i : shape.rank() - 1 - i;
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return {position.data(), position.data() + shape.rank()};
}

}  // namespace detail

}  // namespace uniquant

#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>

#include "uniquant/pack/packed.hpp"
#include "uniquant/tensor/shape.hpp"

namespace uniquant {

/// All that there is to know of a quantized tensor but its arrays, wherever those are.
class TensorDescription {
 public:
  explicit TensorDescription(const FormatSpec& format) noexcept : format_(format) {}

  TensorDescription(const FormatSpec& format, const Shape& shape, Order order, int axis)
      : format_(format), shape_(shape), order_(order), axis_(axis) {
    validate(format);
    layout_ = detail::layout_of(shape, order, axis, static_cast<std::size_t>(format.pack_size));
  }

  [[nodiscard]] const FormatSpec& format() const noexcept { return format_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] Order order() const noexcept { return order_; }
  /// The axis of the packs, as it was given.
  [[nodiscard]] int axis() const noexcept { return axis_; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] std::size_t size() const noexcept { return layout_.size(); }
  [[nodiscard]] std::size_t pack_count() const noexcept { return layout_.pack_count(); }
  [[nodiscard]] ArraySizes sizes() const noexcept { return {format_, layout_}; }

  /// The three arrays together.
  [[nodiscard]] std::size_t size_bytes() const noexcept {
    const auto [codes, scales, zero_points] = sizes();
    return codes + scales + zero_points;
  }

  [[nodiscard]] double bits_per_value() const noexcept {
    return size() == 0 ? 0 : 8 * static_cast<double>(size_bytes()) / static_cast<double>(size());
  }

 protected:
  TensorDescription& description() noexcept { return *this; }

  /// Leaves no elements, but the rank and so the axis.
  [[gnu::cold]] void clear() {
    const std::array<std::size_t, Shape::max_rank> zeros{};
    shape_ = {zeros.data(), zeros.data() + std::max<std::size_t>(shape_.rank(), 1)};
    layout_.axis = 0;
  }

  /// Becomes `next` once `allocate` has made room for it, or else empty.
  template <std::invocable<const ArraySizes&> Allocate>
  void become(const TensorDescription& next, const Allocate& allocate) {
    try {
      allocate(next.sizes());
    } catch (...) {
      clear();
      throw;
    }
    *this = next;
  }

 private:
  FormatSpec format_;
  Shape shape_{0U};
  Order order_ = Order::RowMajor;
  int axis_ = -1;
  Layout layout_;
};

}  // namespace uniquant

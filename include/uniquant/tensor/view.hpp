#pragma once

// How the library sees a user's tensor, and the adapters for ranges and raw memory.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <type_traits>
#include <vector>

#include "uniquant/cpu/elements.hpp"
#include "uniquant/tensor/buffer.hpp"
#include "uniquant/tensor/shape.hpp"

namespace uniquant {

/// Elements in someone else's memory, at any address, aligned or not.
template <class Void>
struct BasicTensorView {
  Void* data = nullptr;
  ScalarType type = ScalarType::Float32;
  Shape shape{};
  Order order = Order::RowMajor;
  /// For a block of a matrix: the elements from one row (column, if ColMajor) to the next.
  std::size_t outer_stride = 0;

  template <std::same_as<const void> Const>
    requires(!std::is_const_v<Void>)
  operator BasicTensorView<Const>() const {  // NOLINT(*-explicit-*): as a pointer converts to const
    return {data, type, shape, order, outer_stride};
  }
};

using TensorView = BasicTensorView<const void>;
using MutableTensorView = BasicTensorView<void>;

/// Adapts a family of tensor types. A specialization has:
///
///     Plain                             what `dequantize` returns for such a source
///     make(shape) -> Plain              a new tensor
///     read(tensor, action)              calls action(TensorView)
///     write(tensor, shape, order, fill) calls fill(MutableTensorView) with that element order
template <class T>
struct TensorTraits {};

template <class T>
concept Tensor = requires { typename TensorTraits<std::remove_cvref_t<T>>::Plain; };

namespace detail {

template <class T>
using TraitsOf = TensorTraits<std::remove_cvref_t<T>>;

template <class Void>
auto elements_of(const BasicTensorView<Void>& view) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::uint8_t, std::uint8_t>;
  Elements<Byte> elements{static_cast<Byte*>(view.data), view.type, view.shape.count()};
  if (view.outer_stride == 0) return elements;
  const std::size_t line = view.shape[view.order == Order::RowMajor ? 1 : 0];
  if (view.shape.rank() != 2 || view.outer_stride < line) {
    throw OptionError("an outer stride needs a matrix whose rows or columns do not overlap");
  }
  if (view.outer_stride != line) elements = {elements.data, view.type, line, view.outer_stride};
  return elements;
}

/// Whether both orders put the elements of this shape in the same sequence.
[[gnu::noinline]] inline bool is_vector(const Shape& shape) {
  return std::count_if(shape.begin(), shape.end(), [](std::size_t n) { return n != 1; }) <= 1;
}

/// Shapes match if they are equal, or are vectors of one length.
[[gnu::noinline]] inline void check_shapes(const Shape& expected, const Shape& given) {
  if (given == expected) return;
  if (!is_vector(expected) || !is_vector(given) || given.count() != expected.count()) {
    throw OptionError("expected a tensor of the shape ", expected, ", not ", given);
  }
}

/// Whether two views can be walked side by side. A vector stands for any tensor of its size.
inline void check_comparable(const TensorView& a, const TensorView& b) {
  if (is_vector(a.shape) || is_vector(b.shape)) {
    return check_shapes({a.shape.count()}, {b.shape.count()});
  }
  check_shapes(a.shape, b.shape);
  if (a.order != b.order) throw OptionError("one tensor is row-major and the other column-major");
}

/// Matrices and arrays that know their own shape are not taken as flat ranges.
template <class R>
concept ScalarRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                      Scalar<std::ranges::range_value_t<R>> &&
                      !requires(R range) { range.rows(); } && !requires(R range) { range.shape(); };

template <Scalar T>
std::vector<T> make_vector(const Shape& shape) {
  std::vector<T> values;
  values.reserve(shape.count());
  expect_to_fill(values.data(), shape.count() * sizeof(T));
  values.resize(shape.count());
  return values;
}

}  // namespace detail

/// A range is a vector as an input. As an output it takes any shape, in the source's element order.
template <detail::ScalarRange R>
struct TensorTraits<R> {
  using Value = std::ranges::range_value_t<R>;
  using Plain = std::vector<Value>;

  static Plain make(const Shape& shape) { return detail::make_vector<Value>(shape); }

  template <std::invocable<const TensorView&> Action>
  static void read(const R& range, const Action& action) {
    action({std::ranges::data(range), scalar_type_of<Value>, {std::ranges::size(range)}});
  }

  template <class Range, std::invocable<const MutableTensorView&> Fill>
  static void write(Range& range, const Shape& shape, Order order, const Fill& fill) {
    detail::check_shapes({shape.count()}, {std::ranges::size(range)});
    fill({std::ranges::data(range), scalar_type_of<Value>, shape, order});
  }
};

template <class Void>
struct TensorTraits<BasicTensorView<Void>> {
  using Plain = std::vector<float>;

  static Plain make(const Shape& shape) { return detail::make_vector<float>(shape); }

  template <std::invocable<const TensorView&> Action>
  static void read(const TensorView& view, const Action& action) {
    action(view);
  }

  template <std::invocable<const MutableTensorView&> Fill>
  static void write(const MutableTensorView& view, const Shape& shape, Order order,
                    const Fill& fill) {
    detail::check_shapes(shape, view.shape);
    if (view.order != order && !detail::is_vector(shape)) {
      throw OptionError("a view must have the element order of the quantized tensor");
    }
    fill(view);
  }
};

/// A contiguous range with a shape.
template <class R>
  requires detail::ScalarRange<R> && std::ranges::borrowed_range<R>
[[nodiscard]] auto reshaped(R&& range, const Shape& shape, Order order = Order::RowMajor) {
  using Element = std::remove_reference_t<std::ranges::range_reference_t<R>>;
  using View = std::conditional_t<std::is_const_v<Element>, TensorView, MutableTensorView>;
  detail::check_shapes({shape.count()}, {std::ranges::size(range)});
  return View{std::ranges::data(range), scalar_type_of<Element>, shape, order};
}

}  // namespace uniquant

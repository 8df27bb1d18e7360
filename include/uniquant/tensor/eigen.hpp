#pragma once

// Eigen's matrices, arrays, blocks, maps and expressions as tensors.

#include <concepts>

#include "uniquant/cpu/eigen.hpp"
#include "uniquant/pack/format.hpp"
#include "uniquant/tensor/view.hpp"

namespace uniquant {

static_assert(Dynamic == Eigen::Dynamic);

namespace detail {

// A Ref or VectorBlock derives from the base of another type, so T itself cannot be named here.
template <class Derived>
void as_dense(const Eigen::DenseBase<Derived>&);

template <class T>
concept EigenDense = requires(const T& object) { as_dense(object); } && Scalar<typename T::Scalar>;

}  // namespace detail

/// Objects whose rows or columns are contiguous are used where they lie. Others, and expressions,
/// go through a temporary.
template <detail::EigenDense T>
struct TensorTraits<T> {
  using Value = std::remove_const_t<typename T::Scalar>;
  using Plain = typename T::PlainObject;

  static Plain make(const Shape& shape) {
    Plain plain;
    const auto [rows, cols] = extents_for(shape);
    plain.resize(rows, cols);
    detail::expect_to_fill(plain.data(), shape.count() * sizeof(Value));
    return plain;
  }

  template <std::invocable<const TensorView&> Action>
  static void read(const T& object, const Action& action) {
    if constexpr (has_data) {
      if (has_contiguous_lines(object)) return action(view_of<TensorView>(object));
    }
    if constexpr (!std::same_as<T, Plain>) {
      const Plain plain = object;
      TensorTraits<Plain>::read(plain, action);
    }
  }

  /// Gives an empty matrix the shape; any other must have it.
  template <std::invocable<const MutableTensorView&> Fill>
  static void write(T& object, const Shape& shape, Order order, const Fill& fill) {
    if constexpr (std::same_as<T, Plain>) {
      if (object.size() == 0) object = make(shape);
    }
    detail::check_shapes(shape, shape_of(object));
    if constexpr (has_data) {
      if (has_contiguous_lines(object) && (order == own_order || detail::is_vector(shape))) {
        return fill(view_of<MutableTensorView>(object));
      }
    }
    detail::Buffer buffer(shape.count() * sizeof(Value));
    fill({buffer.data(), scalar_type_of<Value>, shape, order});
    copy(reinterpret_cast<const Value*>(buffer.data()), order, object);
  }

 private:
  static constexpr bool has_data = (int{T::Flags} & int{Eigen::DirectAccessBit}) != 0;
  static constexpr Order own_order = T::IsRowMajor ? Order::RowMajor : Order::ColMajor;

  static bool has_contiguous_lines(const T& object) {
    return object.innerStride() == 1 &&
           (object.outerSize() <= 1 || object.outerStride() >= object.innerSize());
  }

  static Shape shape_of(const T& object) {
    if (T::IsVectorAtCompileTime) return {object.size()};
    return {object.rows(), object.cols()};
  }

  static std::pair<Eigen::Index, Eigen::Index> extents_for(const Shape& shape) {
    const auto count = static_cast<Eigen::Index>(shape.count());
    std::pair<Eigen::Index, Eigen::Index> extents{count, 1};
    if (T::RowsAtCompileTime == 1) extents = {1, count};
    if (shape.rank() == 2 && !T::IsVectorAtCompileTime) extents = {shape[0], shape[1]};
    const auto fits = [](Eigen::Index extent, int fixed, int most) {
      return (fixed == Dynamic || fixed == extent) && (most == Dynamic || extent <= most);
    };
    if ((!detail::is_vector(shape) && (shape.rank() != 2 || T::IsVectorAtCompileTime)) ||
        !fits(extents.first, Plain::RowsAtCompileTime, Plain::MaxRowsAtCompileTime) ||
        !fits(extents.second, Plain::ColsAtCompileTime, Plain::MaxColsAtCompileTime)) {
      throw OptionError("this Eigen type cannot take the shape ", shape);
    }
    return extents;
  }

  template <class View, class Object>
  static View view_of(Object& object) {
    const auto stride = static_cast<std::size_t>(object.outerSize() > 1 ? object.outerStride() : 0);
    return {object.data(), scalar_type_of<Value>, shape_of(object), own_order, stride};
  }

  // Along the object's own lines, a few at a time, since `from` may be read across its lines.
  static void copy(const Value* from, Order order, T& object) {
    constexpr Eigen::Index side = 64;
    const Eigen::Index lines = T::IsRowMajor ? object.rows() : object.cols();
    const Eigen::Index length = T::IsRowMajor ? object.cols() : object.rows();
    const Eigen::Index line_step = order == own_order ? length : 1;
    const Eigen::Index step = order == own_order ? 1 : lines;
    for (Eigen::Index first_line = 0; first_line < lines; first_line += side) {
      for (Eigen::Index first = 0; first < length; first += side) {
        for (Eigen::Index line = first_line; line < std::min(first_line + side, lines); ++line) {
          for (Eigen::Index i = first; i < std::min(first + side, length); ++i) {
            (T::IsRowMajor ? object.coeffRef(line, i) : object.coeffRef(i, line)) =
                from[line * line_step + i * step];
          }
        }
      }
    }
  }
};

}  // namespace uniquant

#pragma once

/// xtensor's containers, views and expressions as tensors for <uniquant/quantize.hpp>.

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#endif

#include <vector>

#include "uniquant/quantize.hpp"

namespace uniquant {

namespace detail {

template <class T>
concept XtensorExpression = xt::is_xexpression<T>::value && Scalar<typename T::value_type>;

}  // namespace detail

/// Dense objects of either order are used where they lie. Others go through a temporary.
template <detail::XtensorExpression T>
struct TensorTraits<T> {
  using Value = std::remove_const_t<typename T::value_type>;
  using Plain = xt::xarray<Value, T::static_layout == xt::layout_type::column_major
                                      ? xt::layout_type::column_major
                                      : xt::layout_type::row_major>;

  static Plain make(const Shape& shape) {
    return Plain::from_shape(std::vector<std::size_t>(shape.begin(), shape.end()));
  }

  template <std::invocable<const TensorView&> Action>
  static void read(const T& tensor, const Action& action) {
    if constexpr (has_data) {
      for (const Order order : {own_order, other_order}) {
        if (is_dense(tensor, order)) return action(view_of<TensorView>(tensor, order));
      }
    }
    const Plain plain = tensor;  // NOLINT(*-copy-initialization): a Plain has returned above
    action(view_of<TensorView>(plain, own_order));
  }

  template <std::invocable<const MutableTensorView&> Fill>
  static void write(T& tensor, const Shape& shape, Order order, const Fill& fill) {
    detail::check_shapes(shape, shape_of(tensor));
    if constexpr (has_data) {
      if (is_dense(tensor, order)) return fill(view_of<MutableTensorView>(tensor, order));
    }
    std::vector<Value> values(shape.count());
    fill({values.data(), scalar_type_of<Value>, shape, order});
    if (order == Order::RowMajor) {
      std::copy(values.begin(), values.end(), tensor.template begin<xt::layout_type::row_major>());
    } else {
      std::copy(values.begin(), values.end(),
                tensor.template begin<xt::layout_type::column_major>());
    }
  }

 private:
  static constexpr bool has_data = xt::has_data_interface<T>::value && xt::has_strides<T>::value;
  static constexpr bool is_column_major = Plain::static_layout == xt::layout_type::column_major;
  static constexpr Order own_order = is_column_major ? Order::ColMajor : Order::RowMajor;
  static constexpr Order other_order = is_column_major ? Order::RowMajor : Order::ColMajor;

  template <class Object>
  static Shape shape_of(const Object& tensor) {
    return {tensor.shape().begin(), tensor.shape().end()};
  }

  static bool is_dense(const T& tensor, Order order) {
    const Shape shape = shape_of(tensor);
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      const std::size_t stride =
          order == Order::RowMajor ? shape.count(axis + 1, shape.rank()) : shape.count(0, axis);
      if (shape[axis] != 1 && static_cast<std::size_t>(tensor.strides()[axis]) != stride) {
        return false;
      }
    }
    return true;
  }

  template <class View, class Object>
  static View view_of(Object& tensor, Order order) {
    return {tensor.data() + tensor.data_offset(), scalar_type_of<Value>, shape_of(tensor), order};
  }
};

}  // namespace uniquant

#pragma once

// A user's vectors and matrices as the operands of a product.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "uniquant/cpu/linear_kernels.hpp"
#include "uniquant/tensor/eigen.hpp"

namespace uniquant::detail::linear {

/// Activations of any floating-point type.
struct Input : Columns<const std::uint8_t> {
  ScalarType type = ScalarType::Float32;

  [[nodiscard]] const std::uint8_t* address(std::size_t row, std::size_t column) const noexcept {
    return data + index(row, column) * static_cast<std::ptrdiff_t>(size_of(type));
  }
};

template <class T>
concept EigenInMemory = EigenDense<T> && (int{T::Flags} & int{Eigen::DirectAccessBit}) != 0;

template <class T, EigenInMemory Object>
Columns<T> columns_of(T* data, const Object& object) {
  return {data, static_cast<std::size_t>(object.rows()), static_cast<std::size_t>(object.cols()),
          object.rowStride(), object.colStride()};
}

template <class T, class Void>
Columns<T> columns_of(T* data, const BasicTensorView<Void>& view) {
  const Shape& shape = view.shape;
  if (shape.rank() == 1) return {data, shape[0], 1};
  if (shape.rank() != 2) throw OptionError("expected a vector or a matrix, not the shape ", shape);
  const bool by_rows = view.order == Order::RowMajor;
  const auto stride = static_cast<std::ptrdiff_t>(
      elements_of(view).is_dense() ? shape[by_rows ? 1 : 0] : view.outer_stride);
  return {data, shape[0], shape[1], by_rows ? stride : 1, by_rows ? 1 : stride};
}

/// Calls action(Input). Only an expression needs a temporary.
template <Tensor T, std::invocable<const Input&> Action>
void with_input(const T& x, const Action& action) {
  if constexpr (EigenInMemory<T>) {
    action({columns_of(reinterpret_cast<const std::uint8_t*>(x.data()), x),
            scalar_type_of<typename TensorTraits<T>::Value>});
  } else if constexpr (EigenDense<T>) {
    with_input(typename T::PlainObject(x), action);
  } else {
    TensorTraits<T>::read(x, [&](const TensorView& view) {
      action({columns_of(static_cast<const std::uint8_t*>(view.data), view), view.type});
    });
  }
}

/// Calls action(Columns<float>). An empty Eigen matrix gets the shape first.
template <class T, std::invocable<const Columns<float>&> Action>
void with_output(T& y, std::size_t rows, std::size_t count, const Action& action) {
  if constexpr (EigenDense<T>) {
    static_assert(EigenInMemory<T> && std::same_as<typename T::Scalar, float>,
                  "uniquant: a product goes into floats in memory");
    if constexpr (std::same_as<T, typename T::PlainObject>) {
      if (y.size() == 0) y = TensorTraits<T>::make({rows, count});
    }
    action(columns_of(y.data(), y));
  } else {
    const auto fill = [&](const MutableTensorView& view) {
      if (view.type != ScalarType::Float32) {
        throw OptionError("a product goes into float32, not ", name_of(view.type));
      }
      action(columns_of(static_cast<float*>(view.data), view));
    };
    if constexpr (std::same_as<std::remove_const_t<T>, MutableTensorView>) {
      fill(y);
    } else {
      if constexpr (ScalarRange<T>) {
        if (std::ranges::size(y) != rows * count) {
          throw OptionError("the product has ", rows * count, " values, but y has ",
                            std::ranges::size(y));
        }
      }
      TraitsOf<T>::write(y, count == 1 ? Shape{rows} : Shape{rows, count}, Order::ColMajor, fill);
    }
  }
}

/// Whether two operands that are not empty may share a byte. Exact for blocks of one matrix.
inline bool overlap(const Input& a, const Input& b) noexcept {
  const auto ends = [](const Input& m) {
    const auto first =
        m.address(m.row_step < 0 ? m.rows - 1 : 0, m.column_step < 0 ? m.count - 1 : 0);
    const auto last =
        m.address(m.row_step < 0 ? 0 : m.rows - 1, m.column_step < 0 ? 0 : m.count - 1);
    return std::pair(reinterpret_cast<std::intptr_t>(first),
                     reinterpret_cast<std::intptr_t>(last + size_of(m.type)));
  };
  const auto [a_first, a_end] = ends(a);
  const auto [b_first, b_end] = ends(b);
  if (a_end <= b_first || b_end <= a_first) return false;
  const std::ptrdiff_t pitch = std::max(a.row_step, a.column_step);
  if (a.type != b.type || a.row_step != b.row_step || a.column_step != b.column_step ||
      std::min(a.row_step, a.column_step) != 1) {
    return true;
  }
  // Both are short runs at one pitch, which may fall into each other's gaps.
  const auto run = [](const Input& m) {
    return static_cast<std::ptrdiff_t>(m.row_step == 1 ? m.rows : m.count);
  };
  const auto size = static_cast<std::ptrdiff_t>(size_of(a.type));
  const std::ptrdiff_t shift = ((b_first - a_first) / size % pitch + pitch) % pitch;
  return shift < run(a) || shift + run(b) > pitch;
}

}  // namespace uniquant::detail::linear

#pragma once

// What a `Linear` is made from.

#include <cstddef>
#include <optional>
#include <vector>

#include "uniquant/cpu/tiling.hpp"
#include "uniquant/tensor/quantized.hpp"
#include "uniquant/value/activations.hpp"

namespace uniquant::detail::linear {

/// How a tensor's elements form a matrix of outputs by inputs.
struct MatrixShape {
  std::size_t outputs = 0;
  std::size_t inputs = 0;
  Order order = Order::RowMajor;

  [[nodiscard]] constexpr std::size_t element(std::size_t output, std::size_t input) const {
    return order == Order::RowMajor ? output * inputs + input : input * outputs + output;
  }

  /// The elements of `count` whole outputs.
  [[nodiscard]] constexpr Band band(std::size_t first, std::size_t count) const {
    return order == Order::RowMajor ? Band{first * inputs, count * inputs}
                                    : Band{first, count, inputs, outputs};
  }
};

/// A layer as a file holds it: codes, or else floating-point numbers.
struct LayerWeights {
  MatrixShape shape;
  std::optional<Quantized<FormatSpec>> codes{};
  Buffer floats{};
  ScalarType float_type = ScalarType::Float32;
  std::vector<float> bias{};
  Activations activations{};
};

}  // namespace uniquant::detail::linear

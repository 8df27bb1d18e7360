#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/io/ordering.hpp"
#include "uniquant/tensor/shape.hpp"
#include "uniquant/value/activations.hpp"
#include "uniquant/value/scalar_type.hpp"

namespace uniquant {

/// What a tensor does in its model.
enum class Role : std::uint8_t {
  Kernel,
  Embedding,
  Bias,
  Normalization,  ///< Parameters and statistics.
  Activation,     ///< The slopes of a PReLU.
  Prequantized,   ///< Part of a layer that its framework has quantized.
  Metric,
  Optimizer,
  Leaves,  ///< Of all trees of a forest.
  Unknown,
};

[[nodiscard]] constexpr std::string_view name_of(Role role) noexcept {
  constexpr std::array names{"kernel",     "embedding",    "bias",   "normalization",
                             "activation", "prequantized", "metric", "optimizer",
                             "leaves",     "unknown"};
  return names[static_cast<std::size_t>(role)];
}

/// A tensor of a model, whose elements are in row-major order.
struct TensorInfo {
  std::string name;      ///< The file's own key: "layers/dense/vars/0".
  std::string layer;     ///< The name that the user gave its layer: "classifier".
  std::string variable;  ///< "kernel", "gamma", or the file's word or number for it.
  Role role = Role::Unknown;
  std::string dtype;  ///< As NumPy spells it: "float32", "bfloat16", "int64"; or "opaque".
  std::size_t element_size = 0;
  std::vector<std::size_t> shape;
  /// The axes that together number the output channels, if they are known.
  std::optional<Axes> channel_axes;
  /// Whether the role was inferred from shapes alone.
  bool role_is_guess = false;

  /// "classifier/kernel"
  [[nodiscard]] std::string label() const {
    return layer.empty() || variable.empty() ? layer + variable : layer + '/' + variable;
  }

  [[nodiscard]] std::size_t count(Axes axes) const {
    std::size_t product = 1;
    for (std::size_t axis = axes.first; axis < axes.last; ++axis) product *= shape[axis];
    return product;
  }

  [[nodiscard]] std::size_t count() const { return count({0, shape.size()}); }
  [[nodiscard]] std::size_t size_bytes() const { return count() * element_size; }

  /// Set if the elements are floating-point numbers that can be quantized.
  [[nodiscard]] std::optional<ScalarType> scalar_type() const {
    using enum ScalarType;
    for (const ScalarType type : {Float32, Float16, BFloat16, Float64}) {
      if (dtype == name_of(type) && element_size == size_of(type)) return type;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_guess() const { return role == Role::Unknown || role_is_guess; }

  [[nodiscard]] bool is_integer() const {
    return dtype.starts_with("int") || dtype.starts_with("uint");
  }
};

namespace detail {

/// 1 PiB: small enough that sizes in bits, and sums of a few, cannot overflow.
inline constexpr std::uint64_t max_size = std::uint64_t{1} << 50;

inline constexpr std::size_t max_rank = 64;  ///< NumPy's too.
inline constexpr const char* size_problem = "its size is impossible, or it has over 64 axes";

/// Whether a shape that came from a file can be multiplied out.
inline bool has_sane_size(const TensorInfo& tensor) {
  std::uint64_t size = tensor.element_size;
  if (size == 0 || size > max_size || tensor.shape.size() > max_rank) return false;
  for (const std::size_t extent : tensor.shape) {
    if (extent > max_size / size) return false;
    size *= extent == 0 ? 1 : extent;
  }
  return true;
}

/// Where a tensor's bytes belong in a restored model.
struct Place {
  std::size_t file = 0;
  std::uint64_t offset = 0;

  friend auto operator<=>(const Place&, const Place&) = default;
};

/// Optimizer state that was left out.
struct LeftOut {
  std::uint64_t tensors = 0;
  std::uint64_t bytes = 0;

  void add(std::uint64_t size, std::uint64_t count = 1) {
    tensors += count;
    bytes += size;
  }
};

/// The indices of tensors, in the order of their places.
template <class Placed>
std::vector<std::size_t> in_place_order(const std::vector<Placed>& tensors) {
  return order_by(tensors, &Placed::place);
}

}  // namespace detail

}  // namespace uniquant

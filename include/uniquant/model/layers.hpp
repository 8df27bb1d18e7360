#pragma once

// Stored tensors as the matrix and the bias of a layer.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/container/manifest.hpp"
#include "uniquant/linear/weights.hpp"

namespace uniquant::detail {

struct StoredLayer {
  const StoredTensor* matrix = nullptr;
  const StoredTensor* bias = nullptr;
};

/// Refuses a layer with other tensors, since leaving them out would change what it computes.
inline StoredLayer layer_of(std::string_view name,
                            const std::vector<const StoredTensor*>& members) {
  constexpr std::size_t most_listed = 8;
  StoredLayer layer;
  std::string labels;
  for (std::size_t i = 0; i < std::min(members.size(), most_listed); ++i) {
    (members[i]->info.role == Role::Bias ? layer.bias : layer.matrix) = members[i];
    labels += (i == 0 ? "" : ", ") + quote(members[i]->info.label());
  }
  if (layer.matrix == nullptr || members.size() != (layer.bias == nullptr ? 1U : 2U)) {
    throw OptionError("the layer ", quote(name), " is not one matrix and its bias; it has ", labels,
                      members.size() > most_listed ? " and more" : "");
  }
  return layer;
}

inline void check_is_matrix(const TensorInfo& info) {
  const bool may_be =
      info.role == Role::Kernel || info.role == Role::Embedding || info.role == Role::Unknown;
  if (may_be && info.shape.size() >= 2 && info.scalar_type()) return;
  throw OptionError("the tensor ", quote(info.label()),
                    " is not a matrix of floating-point weights (role: ", name_of(info.role), ")");
}

/// The output axes number the rows, and the other axes, in their order, the inputs.
inline linear::MatrixShape matrix_shape(const StoredLayer& layer, std::optional<Axes> output_axes) {
  const TensorInfo& info = layer.matrix->info;
  check_is_matrix(info);
  const auto refusal = [&](const auto&... reason) {
    return OptionError("the tensor ", quote(info.label()), reason...);
  };
  if (!output_axes) output_axes = info.channel_axes;
  if (!output_axes) throw refusal(" does not tell which axes are its outputs; set output_axes");
  const auto [first, last] = *output_axes;
  const std::size_t rank = info.shape.size();
  if (first >= last || last > rank) throw refusal(" has no axes from ", first, " up to ", last);
  const std::size_t before = info.count({0, first});
  const std::size_t outputs = info.count({first, last});
  const std::size_t after = info.count({last, rank});
  if (before > 1 && after > 1) {
    throw refusal(
        " has its outputs between other axes, as a transposed convolution has, and so is no "
        "matrix");
  }
  if (layer.bias != nullptr && layer.bias->info.count() != outputs) {
    throw refusal(" has ", outputs, " outputs, but its bias has ", layer.bias->info.count(),
                  " values; name the tensor itself to leave the bias out");
  }
  return {outputs, before * after, before > 1 ? Order::ColMajor : Order::RowMajor};
}

/// Only kernels have a record of them. Other matrices follow the config.
inline Activations activations_of(const StoredTensor& matrix, const Manifest& manifest) {
  const auto& config = manifest.origin.config;
  const bool is_quantized = matrix.codec->format() && (!config || config->quantize_activations);
  return matrix.activations.value_or(is_quantized ? Activations::RunTime : Activations::Float);
}

/// For a matrix without packs.
inline ScalarType type_to_hold(const StoredTensor& matrix, bool allow_expanding) {
  if (!allow_expanding && dynamic_cast<const ElementwiseCodec*>(matrix.codec.get()) == nullptr) {
    throw OptionError(
        "the tensor ", quote(matrix.info.label()), " is stored as ", quote(matrix.codec->name()),
        ", which must be expanded to floats to be multiplied; set allow_expanding, or "
        "quantize the model without a size target");
  }
  const ScalarType own = matrix.info.scalar_type().value_or(ScalarType::Float32);
  const ScalarType type = matrix.codec->stored_type().value_or(own);
  return type == ScalarType::Float64 ? ScalarType::Float32 : type;
}

}  // namespace uniquant::detail

#pragma once

// Stored tensors as the matrix and the bias of a layer.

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
inline StoredLayer layer_of(const std::vector<const StoredTensor*>& members) {
  StoredLayer layer;
  std::string labels;
  for (const StoredTensor* member : members) {
    (member->info.role == Role::Bias ? layer.bias : layer.matrix) = member;
    labels += (labels.empty() ? "" : ", ") + quote(member->info.label());
  }
  if (layer.matrix == nullptr || members.size() != (layer.bias == nullptr ? 1U : 2U)) {
    throw OptionError("the layer ", quote(members[0]->info.layer),
                      " is more than a matrix and a bias; name one of its tensors: ", labels);
  }
  return layer;
}

/// The output channels number the rows, and the other axes, in their order, the inputs.
inline linear::MatrixShape matrix_shape(const StoredTensor& matrix, const StoredTensor* bias) {
  const TensorInfo& info = matrix.info;
  const std::size_t rank = info.shape.size();
  const auto refusal = [&](const auto&... reason) {
    return OptionError("the tensor ", quote(info.label()), reason...);
  };
  if (info.role == Role::Prequantized) throw refusal(" was quantized by its own framework");
  if (rank < 2 || !info.scalar_type()) throw refusal(" is not a matrix of floating-point numbers");
  const auto [first, last] = info.channel_axes.value_or(Axes{rank - 1, rank});
  if (first != 0 && last != rank) throw refusal(" has its outputs between its inputs' axes");
  const std::size_t outputs = info.count({first, last});
  if (bias != nullptr && bias->info.count() != outputs) {
    throw refusal(" has ", outputs, " outputs, but its bias has ", bias->info.count(),
                  " values; name the tensor itself to leave the bias out");
  }
  return {outputs, info.count({0, first}) * info.count({last, rank}),
          first == 0 ? Order::RowMajor : Order::ColMajor};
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

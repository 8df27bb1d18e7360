#pragma once

// What each tensor is, in files that name their variables but not the classes of their layers.
// A name that is not conventional gives the role Unknown, which the policy treats with care.

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/adapters/name_words.hpp"
#include "uniquant/io/tensor_info.hpp"

namespace uniquant::detail {

using Variables = std::span<TensorInfo* const>;

/// How a format's usual framework lays out a kernel: TensorFlow, or PyTorch.
enum class AxisOrder : std::uint8_t { OutputsLast, OutputsFirst };

/// Whether `bias` has one value for each index of the last axes of `kernel`.
inline bool is_bias_of(const TensorInfo& bias, const TensorInfo& kernel) {
  return !bias.shape.empty() && bias.shape.size() < kernel.shape.size() &&
         std::equal(bias.shape.rbegin(), bias.shape.rend(), kernel.shape.rbegin());
}

/// A path without a separator names a layer, so that options can refer to it.
inline void set_layer_and_variable(TensorInfo& tensor, std::string_view path,
                                   std::string_view separators = "/") {
  const std::size_t last = path.find_last_of(separators);
  tensor.variable = last == std::string_view::npos ? "" : path.substr(last + 1);
  tensor.layer = path.substr(0, last);
}

/// Labels the variables of one layer.
class NamedLayer {
 public:
  NamedLayer(Variables variables, std::string_view class_name, AxisOrder order)
      : variables_(variables),
        kind_(class_name.empty() ? last_part(variables.front()->layer) : class_name),
        order_(order) {
    constexpr std::size_t most_biases = 16;
    for (const TensorInfo* variable : variables) {
      if (is_bias(words_of(*variable)) && biases_.size() < most_biases) biases_.push_back(variable);
    }
  }

  void label() const {
    const bool is_quantized = std::ranges::any_of(variables_, [](const TensorInfo* variable) {
      return (variable->is_integer() || variable->dtype.starts_with("float8")) &&
             variable->shape.size() >= 2 &&
             words_of(*variable).have({"weight", "kernel", "embeddings"});
    });
    for (TensorInfo* variable : variables_) {
      variable->role = is_quantized ? Role::Prequantized : role_of(*variable);
      if (variable->role == Role::Kernel) variable->channel_axes = axes_of(*variable);
      const bool is_torch_matrix = variable->role == Role::Unknown && variable->shape.size() == 2 &&
                                   order_ == AxisOrder::OutputsFirst;
      if (variable->role == Role::Embedding || is_torch_matrix) variable->channel_axes = Axes{0, 1};
    }
  }

 private:
  static Words words_of(const TensorInfo& variable) {
    return Words(variable.variable.empty() ? variable.layer : variable.variable);
  }

  static bool is_bias(const Words& words) {
    return words.have({" bias ", " biases "}) || (words.have({" b "}) && !words.have({" kernel "}));
  }

  [[nodiscard]] Role role_of(const TensorInfo& variable) const {
    const Words words = words_of(variable);
    const std::size_t rank = variable.shape.size();
    // Gains may have axes of one, to broadcast.
    const bool is_matrix =
        std::ranges::count(variable.shape, std::size_t{1}) + 2 <= std::ssize(variable.shape);
    const bool in_norm =
        !is_matrix && !words.have({" kernel "}) && kind_.have({"norm", " ln ", " bn "});
    if (in_norm || words.have({" gamma ", " beta ", " moving ", " running ", "norm ", " mean ",
                               " variance ", " std ", " cov "})) {
      return Role::Normalization;
    }
    if (is_bias(words)) return Role::Bias;
    if (words.have({" alpha "})) return Role::Activation;

    const bool is_plain = variable.variable == "weight";
    const auto is_its_shift = [&](const TensorInfo* bias) { return bias->shape == variable.shape; };
    if (is_plain && std::ranges::any_of(biases_, is_its_shift)) return Role::Normalization;
    if (rank < 2) return Role::Unknown;
    if (rank == 2 && (words.have({" embedding ", " embeddings "}) ||
                      (is_plain && kind_.have({"emb", " wte ", " wpe ", " shared "})))) {
      return Role::Embedding;
    }
    if (words.have({" kernel "})) return Role::Kernel;
    if (is_plain &&
        (rank >= 4 || kind_.have({"proj", "linear", "dense", "conv", "head", " fc "}))) {
      return Role::Kernel;
    }
    return words.have({" weight ", " weights ", " w ", " u "}) && (is_plain || is_matrix) &&
                   axes_by_bias(variable)
               ? Role::Kernel
               : Role::Unknown;
  }

  /// The places that a kernel's outputs may have, the likeliest first.
  [[nodiscard]] std::vector<Axes> candidates(const TensorInfo& kernel) const {
    const std::size_t rank = kernel.shape.size();
    const Words words = words_of(kernel);
    const bool is_transposed = rank > 2 && kind_.have({"transpose", "deconv"});
    const Axes first{0, 1};
    const Axes second{1, 2};
    if (order_ == AxisOrder::OutputsFirst && !words.have({" kernel "})) {
      return is_transposed ? std::vector{second} : std::vector{first, second};
    }
    const Axes last{rank - 1, rank};
    if (rank == 2) return {last};
    const Axes second_to_last{rank - 2, rank - 1};
    const Axes last_two{rank - 2, rank};
    if (words.have({"depthwise"}) || kind_.have({"depthwise"})) return {last_two};
    if (is_transposed) return {second_to_last};
    return {last, last_two, second_to_last, first};  // the first is Theano's
  }

  [[nodiscard]] std::optional<Axes> axes_by_bias(const TensorInfo& kernel) const {
    const std::size_t rank = kernel.shape.size();
    for (const TensorInfo* bias : biases_) {
      if (bias->shape.size() > 1 && is_bias_of(*bias, kernel)) {
        return Axes{rank - bias->shape.size(), rank};
      }
    }
    for (const Axes axes : candidates(kernel)) {
      for (const TensorInfo* bias : biases_) {
        if (bias->shape == std::vector{kernel.count(axes)}) return axes;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] Axes axes_of(const TensorInfo& kernel) const {
    return axes_by_bias(kernel).value_or(candidates(kernel).front());
  }

  Variables variables_;
  Words kind_;
  AxisOrder order_;
  std::vector<const TensorInfo*> biases_;
};

/// GPT-2's "Conv1D" keeps its outputs last, which a square one's bias cannot show. It follows the
/// layers of the same name that are not square.
inline void follow_transposed_namesakes(const std::vector<TensorInfo*>& tensors) {
  std::set<std::string_view> transposed;
  const auto is_matrix = [](const TensorInfo* tensor) {
    return tensor->role == Role::Kernel && tensor->shape.size() == 2;
  };
  for (const TensorInfo* tensor : tensors) {
    if (is_matrix(tensor) && tensor->channel_axes == Axes{1, 2}) {
      transposed.insert(last_part(tensor->layer));
    }
  }
  for (TensorInfo* tensor : tensors) {
    if (is_matrix(tensor) && tensor->shape[0] == tensor->shape[1] &&
        transposed.contains(last_part(tensor->layer))) {
      tensor->channel_axes = Axes{1, 2};
    }
  }
}

/// Gives roles to the tensors that have none. `classes` has those of such layers as the file tells.
inline void label_by_names(std::vector<TensorInfo*> tensors, AxisOrder order,
                           const std::map<std::string, std::string>& classes = {}) {
  std::erase_if(tensors, [](const TensorInfo* tensor) { return tensor->role != Role::Unknown; });
  sort_by(tensors, &TensorInfo::layer);
  for (auto first = tensors.begin(); first != tensors.end();) {
    const std::string& layer = (*first)->layer;
    const auto last = std::find_if(first, tensors.end(),
                                   [&](const TensorInfo* other) { return other->layer != layer; });
    const auto known = classes.find(layer);
    NamedLayer({first, last}, known == classes.end() ? "" : std::string_view(known->second), order)
        .label();
    first = last;
  }
  follow_transposed_namesakes(tensors);
}

}  // namespace uniquant::detail

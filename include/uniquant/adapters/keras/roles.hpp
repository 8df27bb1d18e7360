#pragma once

// What each variable of a Keras layer is. Files do not say: variables are numbered in the order of
// their creation, and absent ones (`use_bias=False`) leave no gap.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "uniquant/container/tensor_info.hpp"

namespace uniquant::detail::keras {

using Variables = std::span<TensorInfo* const>;

/// Where a kernel has its output channels.
enum class Channels : std::uint8_t { Last, SecondToLast, LastTwo, First, AllButFirst, LikeBias };

struct Kernel {
  std::string_view name;
  Channels channels;
};

/// The kernels of a built-in class, which a bias may follow; none for any other class.
inline std::vector<Kernel> kernels_of(std::string_view kind) {
  using enum Channels;
  const auto is_convolution = [&](std::string_view start, std::string_view end) {
    return kind.size() == start.size() + 1 + end.size() && kind.starts_with(start) &&
           kind.ends_with(end);
  };
  if (kind == "dense" || kind == "outputdense" || is_convolution("conv", "d"))
    return {{"kernel", Last}};
  if (is_convolution("conv", "dtranspose")) return {{"kernel", SecondToLast}};
  if (is_convolution("depthwiseconv", "d")) return {{"kernel", LastTwo}};
  if (is_convolution("separableconv", "d"))
    return {{"depthwise_kernel", LastTwo}, {"pointwise_kernel", Last}};
  if (kind == "querydense" || kind == "keydense" || kind == "valuedense")
    return {{"kernel", AllButFirst}};
  if (kind == "einsumdense") return {{"kernel", LikeBias}};
  if (kind == "embedding") return {{"embeddings", First}};
  if (kind.ends_with("cell")) return {{"kernel", Last}, {"recurrent_kernel", Last}};
  return {};
}

/// Whether `bias` has one value for each index of the last axes of `kernel`.
inline bool is_bias_of(const TensorInfo& bias, const TensorInfo& kernel) {
  return !bias.shape.empty() && bias.shape.size() < kernel.shape.size() &&
         std::equal(bias.shape.rbegin(), bias.shape.rend(), kernel.shape.rbegin());
}

inline std::optional<Axes> axes_of(Channels channels, const TensorInfo& kernel,
                                   const TensorInfo& last) {
  const std::size_t rank = kernel.shape.size();
  switch (channels) {
    case Channels::Last:
      return Axes{rank - 1, rank};
    case Channels::SecondToLast:
      return Axes{rank - 2, rank - 1};
    case Channels::LastTwo:
      return Axes{rank - 2, rank};
    case Channels::First:
      return Axes{0, 1};
    case Channels::AllButFirst:
      return Axes{1, rank};
    case Channels::LikeBias:
      break;
  }
  if (is_bias_of(last, kernel)) return Axes{rank - last.shape.size(), rank};
  return std::nullopt;
}

inline void label(TensorInfo& variable, Role role, std::string_view name) {
  variable.role = role;
  variable.variable = name;
}

/// Gives all variables a role, and names if there are as many.
inline void label_all(Variables variables, Role role,
                      const std::vector<std::string_view>& names = {}) {
  for (std::size_t i = 0; i < variables.size(); ++i) {
    variables[i]->role = role;
    if (names.size() == variables.size()) variables[i]->variable = names[i];
  }
}

/// False, and no change, unless the variables are these kernels and at most a bias.
inline bool label_kernels(Variables variables, const std::vector<Kernel>& kernels) {
  if (kernels.empty() || variables.size() < kernels.size() || variables.size() > kernels.size() + 1)
    return false;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (variables[i]->shape.size() < 2) return false;
  }
  const bool is_table = kernels[0].channels == Channels::First;
  if (variables.size() > kernels.size()) {
    if (is_table) return false;
    label(*variables.back(), Role::Bias, "bias");
  }
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    label(*variables[i], is_table ? Role::Embedding : Role::Kernel, kernels[i].name);
    variables[i]->channel_axes = axes_of(kernels[i].channels, *variables[i], *variables.back());
  }
  return true;
}

/// Optimizers start with their step count.
inline bool is_step_count(const TensorInfo& variable) {
  return variable.is_integer() && variable.shape.empty();
}

/// Keras's own int8 and int4 have an integer kernel; its float8 adds six scales and histories.
inline bool is_quantized_by_keras(std::string_view kind, Variables variables) {
  if (kernels_of(kind).empty() && kind != "reversibleembedding") {
    return variables[0]->dtype.ends_with("int8") && variables[0]->shape.size() >= 2;
  }
  return variables.size() >= 7 || std::any_of(variables.begin(), variables.end(),
                                              [](const TensorInfo* v) { return v->is_integer(); });
}

/// In a class that is not known, only a kernel followed by its bias is recognised.
inline void label_custom(Variables variables) {
  for (std::size_t i = 0; i + 1 < variables.size(); ++i) {
    if (variables[i]->role != Role::Unknown || !is_bias_of(*variables[i + 1], *variables[i]))
      continue;
    variables[i]->channel_axes = axes_of(Channels::LikeBias, *variables[i], *variables[i + 1]);
    variables[i + 1]->role = Role::Bias;
    if (variables.size() == 2) label_kernels(variables, {{"kernel", Channels::LikeBias}});
  }
}

/// Labels the variables of one layer, given in their order.
inline void assign_roles(std::string_view kind, Variables variables) {
  if (is_quantized_by_keras(kind, variables)) return label_all(variables, Role::Prequantized);
  if (label_kernels(variables, kernels_of(kind))) return;
  if (kind == "batchnormalization") {
    return label_all(variables, Role::Normalization,
                     {"gamma", "beta", "moving_mean", "moving_variance"});
  }
  if (kind == "normalization")
    return label_all(variables, Role::Normalization, {"mean", "variance", "count"});
  if (kind == "layernormalization" || kind == "groupnormalization") {
    return label_all(variables, Role::Normalization, {"gamma", "beta"});
  }
  if (kind.ends_with("normalization") || kind.ends_with("norm"))
    return label_all(variables, Role::Normalization);
  if (kind == "prelu") return label_all(variables, Role::Activation, {"alpha"});
  if (is_step_count(*variables[0]) && variables.size() > 1)
    return label_all(variables, Role::Optimizer);
  label_custom(variables);
}

}  // namespace uniquant::detail::keras

#pragma once

// What each variable of a Keras layer is. Files do not say: variables are numbered in the order of
// their creation, and absent ones (`use_bias=False`) leave no gap.

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "uniquant/adapters/named_roles.hpp"

namespace uniquant::detail::keras {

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
  if (kind == "dense" || kind == "outputdense" || is_convolution("conv", "d")) {
    return {{"kernel", Last}};
  }
  if (is_convolution("conv", "dtranspose")) return {{"kernel", SecondToLast}};
  if (is_convolution("depthwiseconv", "d")) return {{"kernel", LastTwo}};
  if (is_convolution("separableconv", "d")) {
    return {{"depthwise_kernel", LastTwo}, {"pointwise_kernel", Last}};
  }
  if (kind == "querydense" || kind == "keydense" || kind == "valuedense") {
    return {{"kernel", AllButFirst}};
  }
  if (kind == "einsumdense") return {{"kernel", LikeBias}};
  if (kind == "embedding") return {{"embeddings", First}};
  if (kind.ends_with("cell")) return {{"kernel", Last}, {"recurrent_kernel", Last}};
  return {};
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

/// In "ab,bcd->acd", the kernel's axes that the input lacks, if they lie together.
inline std::optional<Axes> einsum_outputs(std::string_view equation, std::size_t rank) {
  const std::string_view input = equation.substr(0, equation.find(','));
  const std::string_view both = equation.substr(0, equation.find("->"));
  if (both.size() != input.size() + 1 + rank) return std::nullopt;
  const std::string_view kernel = both.substr(input.size() + 1);
  const Axes axes{kernel.find_first_not_of(input), kernel.find_last_not_of(input) + 1};
  if (axes.last == 0 || kernel.find_first_of(input, axes.first) < axes.last) return std::nullopt;
  return axes;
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

/// Whether the variables are these kernels and at most a bias. A custom class may have a familiar
/// name and other variables.
inline bool fits(Variables variables, const std::vector<Kernel>& kernels) {
  if (kernels.empty() || variables.size() < kernels.size()) return false;
  const Variables matrices = variables.first(kernels.size());
  const auto is_matrix = [](const TensorInfo* variable) { return variable->shape.size() >= 2; };
  if (!std::all_of(matrices.begin(), matrices.end(), is_matrix)) return false;
  if (variables.size() == kernels.size()) return true;
  const std::vector<std::size_t>& bias = variables.back()->shape;
  const bool is_gru_bias = bias.size() == 2 && bias[0] == 2;
  return variables.size() == kernels.size() + 1 && kernels[0].channels != Channels::First &&
         (bias.size() < matrices.back()->shape.size() || is_gru_bias);
}

inline void label_kernels(Variables variables, const std::vector<Kernel>& kernels) {
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const bool is_table = kernels[i].channels == Channels::First;
    label(*variables[i], is_table ? Role::Embedding : Role::Kernel, kernels[i].name);
    variables[i]->channel_axes = axes_of(kernels[i].channels, *variables[i], *variables.back());
  }
  if (variables.size() > kernels.size()) label(*variables.back(), Role::Bias, "bias");
}

inline bool is_count(const TensorInfo& variable) {
  return variable.is_integer() && variable.shape.empty();
}

/// Keras's own int8 and int4 have a kernel of bytes; its float8 adds three scales, each followed by
/// a history.
inline bool is_quantized_by_keras(Variables variables) {
  const auto is_kernel = [](const TensorInfo* variable) {
    return variable->dtype.ends_with("int8") && variable->shape.size() >= 2;
  };
  if (std::any_of(variables.begin(), variables.end(), is_kernel)) return true;
  if (variables.size() != 7 && variables.size() != 8) return false;
  for (std::size_t i = 0; i < 6; ++i) {
    if (variables.last(6)[i]->shape.size() != i % 2) return false;
  }
  return true;
}

/// Normalization layers have variables of one shape, and the one that adapts has a count after
/// them.
inline bool is_normalization(std::string_view kind, Variables variables) {
  const bool adapts = variables.size() == 3 && is_count(*variables[2]);
  const auto has_first_shape = [&](const TensorInfo* variable) {
    return variable->shape == variables[0]->shape || variable->shape.empty();
  };
  return (adapts || kind.ends_with("normalization") || kind.ends_with("norm")) &&
         std::all_of(variables.begin(), variables.end(), has_first_shape);
}

inline std::vector<std::string_view> normalization_names(std::string_view kind) {
  if (kind == "batchnormalization") return {"gamma", "beta", "moving_mean", "moving_variance"};
  if (kind == "layernormalization" || kind == "groupnormalization") return {"gamma", "beta"};
  if (kind == "normalization") return {"mean", "variance", "count"};
  return {};
}

/// In a class that is not known, a tensor that is followed by its bias is taken for a kernel.
inline void label_custom(Variables variables) {
  for (std::size_t i = 0; i + 1 < variables.size(); ++i) {
    TensorInfo& kernel = *variables[i];
    TensorInfo& bias = *variables[i + 1];
    if (kernel.role != Role::Unknown || !is_bias_of(bias, kernel)) continue;
    label(kernel, Role::Kernel, variables.size() == 2 ? "kernel" : std::string(kernel.variable));
    label(bias, Role::Bias, variables.size() == 2 ? "bias" : std::string(bias.variable));
    kernel.role_is_guess = bias.role_is_guess = true;
    // With as many inputs as outputs, a convolution could be a transposed one.
    const std::size_t rank = kernel.shape.size();
    if (rank == 2 || bias.shape.size() > 1 || kernel.shape[rank - 1] != kernel.shape[rank - 2]) {
      kernel.channel_axes = axes_of(Channels::LikeBias, kernel, bias);
    }
  }
}

/// Labels the variables of one layer, given in their order.
inline void assign_roles(std::string_view kind, Variables variables) {
  if (is_quantized_by_keras(variables)) return label_all(variables, Role::Prequantized);
  if (const auto kernels = kernels_of(kind); fits(variables, kernels)) {
    return label_kernels(variables, kernels);
  }
  if (is_normalization(kind, variables)) {
    return label_all(variables, Role::Normalization, normalization_names(kind));
  }
  if (kind == "prelu") return label_all(variables, Role::Activation, {"alpha"});
  if (kind == "spectralnormalization" && variables.size() == 2 && variables[0]->shape.size() >= 2) {
    label_kernels(variables.first(1), {{"kernel", Channels::Last}});  // the wrapped layer's, again
    return label(*variables[1], Role::Normalization, "vector_u");
  }
  label_custom(variables);
}

}  // namespace uniquant::detail::keras

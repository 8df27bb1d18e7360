#pragma once

// What a call's options mean for a model of trees.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/manifest.hpp"
#include "uniquant/model/settings.hpp"
#include "uniquant/trees/quantizer.hpp"

namespace uniquant::detail {

inline bool names_layers(const QuantizationConfig& config) {
  return !config.skip_layers.empty() || !config.force_fp32_layers.empty() ||
         !config.overrides.empty();
}

inline void refuse_forest_options(const ModelOptions& options) {
  if (!options.max_margin_error && !options.prediction_only) return;
  throw OptionError(options.prediction_only ? "prediction_only" : "max_margin_error",
                    " is for trees, and this model is a network");
}

inline ForestRecipe forest_recipe(const ModelOptions& options) {
  using enum QuantizationPrecision;
  const QuantizationConfig config = config_for(options);
  if (names_layers(config) || options.min_sqnr || !options.calibration_data.empty() ||
      !options.activation_ranges.empty()) {
    throw OptionError(
        "trees have no layers, tensors or activations to set or calibrate; use "
        "max_margin_error, quant_size or precision");
  }
  if (options.target_bits || options.target_size) {
    throw OptionError(
        "size targets are for networks; most of a tree is exact, so use max_margin_error or "
        "prediction_only");
  }
  ForestRecipe recipe{.max_margin_error = options.max_margin_error};
  if (!config.quantize_weights) {
    recipe = {.mantissa_bits = 23, .statistics = Statistics::Exact};
  } else if (is_floating(config.qtype)) {
    recipe.mantissa_bits = config.qtype == QuantizationType::Fp16 ? 10 : 7;
  } else if (options.quant_size || options.precision == INT8 ||
             (options.config && options.precision != Mixed)) {
    recipe.bits = bits_of(config.qtype);
  }
  if (options.prediction_only) recipe.statistics = Statistics::None;
  if (const std::optional<double> bound = options.max_margin_error) {
    if (recipe.bits || recipe.mantissa_bits) {
      throw OptionError(
          "the options contradict each other: max_margin_error takes no quant_size, precision or "
          "type");
    }
    if (!is_finite(static_cast<float>(*bound)) || *bound < 0) {
      throw OptionError("max_margin_error must be a finite number, 0 or more, not ", *bound);
    }
  }
  return recipe;
}

inline std::string reason_for(const ForestRecipe& recipe) {
  if (recipe.bits) return text(*recipe.bits, " bits, with a scale for each tree");
  if (!recipe.mantissa_bits) return "within the bound";
  return recipe.mantissa_bits == 23 ? "exact"
                                    : text(*recipe.mantissa_bits + 1, " significant bits");
}

/// Rounds the forest, and adds it to the manifest.
inline void plan_forest(Forest forest, const std::vector<SourceTensor>& leaves,
                        const ModelOptions& options, const Workers& workers,
                        const std::function<void()>& pulse, Manifest& manifest) {
  const ForestRecipe recipe = forest_recipe(options);
  QuantizedForest quantized = ForestQuantizer::quantize(std::move(forest), recipe, workers, pulse);
  manifest.forest = quantized.report;
  if (leaves.empty()) return;
  const ErrorStats error = quantized.error;
  manifest.tensors.push_back({leaves[0].info,
                              leaves[0].place,
                              std::make_shared<TreeCodec>(std::move(quantized)),
                              reason_for(recipe),
                              error,
                              {}});
}

}  // namespace uniquant::detail

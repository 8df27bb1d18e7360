#pragma once

// From a call's options to what is asked of each layer. docs/configuration.md has the precedence.

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "uniquant/config.hpp"
#include "uniquant/model/layer_names.hpp"
#include "uniquant/model/options.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant {

/// The options' config or, if they have none, what their other settings amount to. Throws an
/// OptionError if any of them contradict each other.
[[nodiscard]] inline QuantizationConfig config_for(const ModelOptions& options) {
  using enum QuantizationPrecision;
  const auto& [bits, size, precision] =
      std::tie(options.quant_size, options.pack_size, options.precision);
  validate(FormatSpec{bits.value_or(4), size.value_or(32)});
  QuantizationConfig config = QuantizationConfig::for_networks();
  if (bits) config.qtype = static_cast<QuantizationType>(*bits - 2);
  if (precision == FP32) config.quantize_weights = config.quantize_activations = false;
  if (precision == FP16) config.qtype = QuantizationType::Fp16;
  if (precision == INT8) config.qtype = QuantizationType::Int8;
  if (precision == INT8) config.granularity = QuantizationGranularity::PerChannel;
  if (size) config.granularity = QuantizationGranularity::PerGroup(*size);
  config = options.config.value_or(config);
  validate(config);

  const auto refuse = [](const auto&... parts) {
    throw OptionError("the options contradict each other: ", parts...);
  };
  if (precision &&
      ((bits && precision != INT8) || (size && (precision == FP32 || precision == FP16)))) {
    refuse("the precision ", *precision, " takes no ", bits ? "quant_size" : "pack_size");
  }
  if (bits && *bits != bits_of(config.qtype)) {
    refuse("quant_size is ", *bits, ", but the type is ", config.qtype);
  }
  if (size && is_floating(config.qtype)) refuse("the type ", config.qtype, " takes no pack_size");
  if (size && config.granularity != QuantizationGranularity::PerGroup(*size)) {
    refuse("pack_size is ", *size, ", but the granularity is ", config.granularity);
  }
  if (precision && (precision == FP32 ? config.quantize_weights || config.quantize_biases
                                      : !config.quantize_weights)) {
    refuse("the precision is ", *precision, ", but the config ",
           precision == FP32 ? "quantizes weights or biases" : "quantizes no weights");
  }
  if ((precision == FP16 && config.qtype != QuantizationType::Fp16) ||
      (precision == INT8 && bits_of(config.qtype) != 8)) {
    refuse("the precision is ", *precision, ", but the type is ", config.qtype);
  }
  if (options.target_bits || options.target_size) {
    if (options.target_bits && options.target_size) refuse("give target_bits or target_size");
    if (bits || size || precision) {
      refuse("a size target takes no quant_size, pack_size or precision");
    }
    if (!config.quantize_weights || is_floating(config.qtype)) {
      refuse("a size target needs a config that quantizes weights to integers");
    }
    if (const double target = options.target_bits.value_or(4);
        !detail::is_finite(static_cast<float>(target)) || target < 1.5 || target > 8) {
      throw OptionError("target_bits must be from 1.5 to 8, not ", target);
    }
  }
  if (options.min_sqnr && precision != Mixed) refuse("min_sqnr needs the precision Mixed");
  const bool is_sane = options.min_sqnr.value_or(1) > 0 && options.min_sqnr.value_or(1) <= 200;
  if (options.min_sqnr && !is_sane) {
    throw OptionError("min_sqnr must be above 0 and at most 200 dB, not ", *options.min_sqnr);
  }
  if (!options.calibration_data.empty() || !options.activation_ranges.empty()) {
    if (!config.quantize_activations) {
      refuse("there are activations to calibrate, but quantize_activations is off");
    }
    if (config.qtype == QuantizationType::Dynamic || is_floating(config.qtype)) {
      refuse("there are activations to calibrate, but the type ", config.qtype,
             " stores no ranges");
    }
  }
  return config;
}

namespace detail {

/// What is asked of one layer.
struct Recipe {
  QuantizationType qtype = QuantizationType::Int4;
  QuantizationGranularity granularity = QuantizationGranularity::PerChannel;
  Scheme scheme = Scheme::Symmetric;
  CalibrationMethod calibration = CalibrationMethod::MinMax;
  bool weights = true;
  bool biases = false;
  bool activations = true;
  bool skipped = false;
  bool forced_to_float = false;
  bool has_own_type = false;  ///< Whether an override has named it.
};

class Settings {
 public:
  Settings(QuantizationConfig config, const SourceModel& model)
      : config_(std::move(config)),
        layers_(model),
        skipped_(layers_.matching(config_.skip_layers, "skip_layers")),
        forced_(layers_.matching(config_.force_fp32_layers, "force_fp32_layers")) {
    for (const LayerOverride& change : config_.overrides) {
      overridden_.push_back(layers_.matching(change.layer, "overrides"));
    }
  }

  [[nodiscard]] const QuantizationConfig& config() const noexcept { return config_; }
  [[nodiscard]] const LayerNames& layers() const noexcept { return layers_; }

  /// Tells which layer `output` has come to mean, if it was used so.
  [[nodiscard]] std::optional<std::string> note() const {
    const auto is_output = [](const std::string& name) { return name == "output"; };
    const bool is_used = std::ranges::any_of(config_.skip_layers, is_output) ||
                         std::ranges::any_of(config_.force_fp32_layers, is_output) ||
                         std::ranges::any_of(config_.overrides, is_output, &LayerOverride::layer);
    const std::string layer = is_used ? *layers_.matching("output", "").begin() : "output";
    if (layer == "output" || layer.starts_with("output/")) return std::nullopt;
    return "'output' is the layer " + quote(layer);
  }

  [[nodiscard]] Recipe recipe_for(const std::string& layer) const {
    Recipe recipe{config_.qtype,
                  config_.granularity,
                  config_.scheme,
                  config_.calibration,
                  config_.quantize_weights,
                  config_.quantize_biases,
                  config_.quantize_activations,
                  skipped_.contains(layer),
                  forced_.contains(layer)};
    for (std::size_t i = 0; i < overridden_.size(); ++i) {
      if (!overridden_[i].contains(layer)) continue;
      const LayerOverride& change = config_.overrides[i];
      recipe.qtype = change.qtype.value_or(recipe.qtype);
      recipe.granularity = change.granularity.value_or(recipe.granularity);
      recipe.calibration = change.calibration.value_or(recipe.calibration);
      recipe.has_own_type |= change.qtype.has_value();
    }
    return recipe;
  }

 private:
  QuantizationConfig config_;
  LayerNames layers_;
  LayerSet skipped_;
  LayerSet forced_;
  std::vector<LayerSet> overridden_;
};

}  // namespace detail

}  // namespace uniquant

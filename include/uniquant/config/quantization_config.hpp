#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "uniquant/config/types.hpp"

namespace uniquant {

/// What differs for the layers that a name or glob matches.
struct LayerOverride {
  std::string layer;
  std::optional<QuantizationType> qtype{};
  std::optional<QuantizationGranularity> granularity{};
  std::optional<CalibrationMethod> calibration{};

  friend bool operator==(const LayerOverride&, const LayerOverride&) = default;
};

/// What is quantized, and how. Each builder returns a copy. See docs/configuration.md.
struct QuantizationConfig {
  QuantizationType qtype = QuantizationType::Int8;
  QuantizationGranularity granularity = QuantizationGranularity::PerChannel;
  QuantizationScheme scheme = QuantizationScheme::Asymmetric;
  CalibrationMethod calibration = CalibrationMethod::MinMax;
  bool quantize_weights = true;
  bool quantize_activations = true;
  bool quantize_biases = false;
  std::vector<std::string> skip_layers;
  std::vector<std::string> force_fp32_layers;
  std::vector<LayerOverride> overrides;  ///< Later ones win.

  QuantizationConfig() = default;
  explicit QuantizationConfig(QuantizationType type) : qtype(type) {}

  /// What a network gets if no option says otherwise.
  [[nodiscard]] static QuantizationConfig for_networks() {
    return QuantizationConfig(QuantizationType::Int4)
        .with_granularity(QuantizationGranularity::PerGroup(32))
        .with_scheme(QuantizationScheme::Symmetric);
  }

  [[nodiscard]] QuantizationConfig with_granularity(QuantizationGranularity value) const {
    return with(&QuantizationConfig::granularity, value);
  }
  [[nodiscard]] QuantizationConfig with_scheme(QuantizationScheme value) const {
    return with(&QuantizationConfig::scheme, value);
  }
  [[nodiscard]] QuantizationConfig with_calibration(CalibrationMethod value) const {
    return with(&QuantizationConfig::calibration, value);
  }
  [[nodiscard]] QuantizationConfig skip_layer(std::string name) const {
    return adding(&QuantizationConfig::skip_layers, std::move(name));
  }
  [[nodiscard]] QuantizationConfig force_fp32_layer(std::string name) const {
    return adding(&QuantizationConfig::force_fp32_layers, std::move(name));
  }
  [[nodiscard]] QuantizationConfig with_override(LayerOverride change) const {
    return adding(&QuantizationConfig::overrides, std::move(change));
  }

  friend bool operator==(const QuantizationConfig&, const QuantizationConfig&) = default;

 private:
  template <class T>
  [[nodiscard]] QuantizationConfig with(T QuantizationConfig::* field, T value) const {
    QuantizationConfig copy = *this;
    copy.*field = value;
    return copy;
  }

  template <class T>
  [[nodiscard]] QuantizationConfig adding(std::vector<T> QuantizationConfig::* list, T item) const {
    QuantizationConfig copy = *this;
    (copy.*list).push_back(std::move(item));
    return copy;
  }
};

/// Throws an OptionError for a value out of range.
inline void validate(const QuantizationConfig& config) {
  validate(config.granularity);
  validate(config.calibration);
  for (const LayerOverride& change : config.overrides) {
    validate(change.granularity.value_or(config.granularity));
    validate(change.calibration.value_or(config.calibration));
  }
}

}  // namespace uniquant

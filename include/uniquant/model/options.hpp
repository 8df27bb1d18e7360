#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "uniquant/config/precision.hpp"
#include "uniquant/config/quantization_config.hpp"
#include "uniquant/tensor/device.hpp"
#include "uniquant/value/range.hpp"

namespace uniquant {

/// Bytes of tensors.
struct Progress {
  std::uint64_t done;
  std::uint64_t total;
};

/// Called from one thread at a time, not always the caller's. Returning false throws `Cancelled`.
using ProgressCallback = std::function<bool(Progress)>;

// Options are set with designated initializers, so their order is part of the interface.

struct ModelOptions {
  std::filesystem::path quant_directory{};  ///< Empty: the model's.
  std::string quant_name{};                 ///< Empty: the model's, less its suffix.
  std::optional<std::int64_t> pack_size{};  ///< An even number; 32 if unset.
  std::optional<int> quant_size{};          ///< 2 to 8 bits; 4 if unset.
  bool overwrite = false;
  bool keep_optimizer = false;     ///< Keeps its state, exact, instead of leaving it out.
  bool dry_run = false;            ///< Gives the same report, and writes nothing.
  int threads = 0;                 ///< 0 is one per core.
  std::filesystem::path output{};  ///< The exact path, instead of a directory and a name.
  ProgressCallback progress{};
  Device device{};  ///< The CPU, unless it is set. The output is the same.
  std::optional<QuantizationConfig> config{};
  std::optional<QuantizationPrecision> precision{};
  /// For the precision Mixed: the least signal to noise of each tensor, in dB. 30 if unset.
  std::optional<float> min_sqnr{};
  std::filesystem::path calibration_data{};  ///< A safetensors file of inputs, keyed by layer.
  std::map<std::string, Range>
      activation_ranges{};  ///< Of layers' inputs, as observers found them.
  /// For trees: the most that any row's margin may change. If unset, a bound that suits the model.
  std::optional<double> max_margin_error{};
  bool prediction_only = false;  ///< For trees: drops what SHAP and feature importance need.
  /// For networks: the size of the whole file, in bits for each parameter (1.5 to 8) or in bytes.
  std::optional<double> target_bits{};
  std::optional<std::uint64_t> target_size{};
};

struct SaveOptions {
  std::filesystem::path model_directory{};  ///< Empty: that of the .uniq file.
  std::string model_name{};                 ///< Empty: that of the .uniq file, and ".dequantized".
  bool overwrite = false;
  bool literal = false;  ///< See DequantizeOptions.
  bool balanced = true;
  int threads = 0;
  std::filesystem::path output{};
  ProgressCallback progress{};
  Device device{};  ///< The CPU, unless it is set. The output is the same.
};

}  // namespace uniquant

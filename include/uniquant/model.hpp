#pragma once

/// Whole models: to a small .uniq file and back, without their frameworks.
///
///     uniquant::quantize("net.keras");         // writes net.uniq
///     uniquant::dequantize_save("net.uniq");   // writes net.dequantized.keras
///
/// Sources are only read. An output appears whole or not at all.

#include <filesystem>

#include "uniquant/adapters/keras.hpp"
#include "uniquant/adapters/safetensors.hpp"
#include "uniquant/adapters/saved_model.hpp"
#include "uniquant/adapters/tf_checkpoint.hpp"
#include "uniquant/adapters/uni_quant.hpp"
#include "uniquant/adapters/xgboost.hpp"
#include "uniquant/model/embedding.hpp"
#include "uniquant/model/formats.hpp"
#include "uniquant/quantize.hpp"

namespace uniquant {

/// Checkpoints come last: they are the only models that names alone can point to.
inline ModelFormats all_formats() {
  return ModelFormats(adapters::keras, adapters::saved_model, adapters::safetensors,
                      adapters::xgboost, adapters::tf_checkpoint, adapters::uni_quant);
}

/// Writes a model as a .uniq file. Equal models and options give equal bytes.
inline Report quantize(const std::filesystem::path& model, const ModelOptions& options = {}) {
  return all_formats().quantize(model, options);
}

/// Opens a .uniq file.
[[nodiscard]] inline Model dequantize(const std::filesystem::path& path,
                                      const DequantizeOptions& options = {}) {
  return all_formats().dequantize(path, options);
}

/// Restores the model in a .uniq file, in the format that it came in. A name that ends in
/// .safetensors gets its tensors alone.
inline Model dequantize_save(const std::filesystem::path& path, const SaveOptions& options = {}) {
  return all_formats().dequantize_save(path, options);
}

/// Describes a .uniq file, or a model and what `quantize` plans for it.
[[nodiscard]] inline Report inspect(const std::filesystem::path& path) {
  return all_formats().inspect(path);
}

}  // namespace uniquant

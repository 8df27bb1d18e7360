#pragma once

/// Whole models: to a small .uniq file and back, without their frameworks.
///
///     uniquant::quantize("net.keras");         // writes net.uniq
///     uniquant::dequantize_save("net.uniq");   // writes net.dequantized.keras
///
/// Sources are only read. An output appears whole or not at all.

#include <filesystem>

#include "uniquant/adapters/table.hpp"
#include "uniquant/model/encoder.hpp"
#include "uniquant/model/options.hpp"
#include "uniquant/model/paths.hpp"
#include "uniquant/model/report.hpp"
#include "uniquant/model/stored_model.hpp"
#include "uniquant/quantize.hpp"

namespace uniquant {

/// Writes a model as a .uniq file. Equal models and options give equal bytes.
inline Report quantize(const std::filesystem::path& model, const ModelOptions& options = {}) {
  return detail::with_file_errors([&] {
    detail::ModelEncoder encoder(detail::adapter_for_model(model), model, options);
    const std::filesystem::path target = detail::output_path(
        model, {options.output, options.quant_directory, options.quant_name}, "", ".uniq");
    const std::uint64_t size = encoder.save(target);
    return detail::report_of(encoder.manifest(), model, target, size);
  });
}

/// Opens a .uniq file.
[[nodiscard]] inline Model dequantize(const std::filesystem::path& path,
                                      const DequantizeOptions& options = {}) {
  return Model(path, options);
}

/// Restores the model in a .uniq file, in the format that it came in.
inline Model dequantize_save(const std::filesystem::path& path, const SaveOptions& options = {}) {
  return detail::with_file_errors([&] {
    Model model(path, {options.literal, options.balanced, options.threads});
    const detail::Container& container = model.state_->container;
    const detail::Adapter& adapter = detail::adapter_for(model.report().format, path);
    model.saved_path_ =
        detail::output_path(path, {options.output, options.model_directory, options.model_name},
                            ".dequantized", adapter.suffix);
    detail::ModelRestorer(container, model.options_, options.progress, options.device)
        .save(adapter, model.saved_path_, options.overwrite);
    return model;
  });
}

/// Describes a .uniq file, or a model and what `quantize` plans for it, without reading the values.
[[nodiscard]] inline Report inspect(const std::filesystem::path& path) {
  return detail::with_file_errors([&] {
    if (!std::filesystem::is_directory(path) && detail::is_container(detail::Region::open(path))) {
      return Model(path).report();
    }
    const ModelOptions defaults;
    return detail::report_of(
        detail::ModelEncoder(detail::adapter_for_model(path), path, defaults).manifest(), path, {},
        0);
  });
}

}  // namespace uniquant

#pragma once

/// The calls of model.hpp for some formats only, and so without the others' libraries.
///
///     #include <uniquant/adapters/tf_checkpoint.hpp>
///     #include <uniquant/model/formats.hpp>
///
///     uniquant::ModelFormats(uniquant::adapters::tf_checkpoint).quantize("model.ckpt");

#include <array>
#include <filesystem>
#include <optional>
#include <vector>

#include "uniquant/model/encoder.hpp"
#include "uniquant/model/export.hpp"
#include "uniquant/model/options.hpp"
#include "uniquant/model/paths.hpp"
#include "uniquant/model/report.hpp"
#include "uniquant/model/stored_model.hpp"
#include "uniquant/model/unknown.hpp"

namespace uniquant {

class ModelFormats {
 public:
  /// Takes lists from the namespace `adapters`. The first adapter that recognises a model reads it.
  template <std::size_t... Sizes>
  explicit ModelFormats(const std::array<detail::Adapter, Sizes>&... lists) {
    (adapters_.insert(adapters_.end(), lists.begin(), lists.end()), ...);
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard): it is called for the file
  Report quantize(const std::filesystem::path& model, const ModelOptions& options = {}) const {
    return detail::with_file_errors([&] {
      std::optional<detail::ModelEncoder> encoder(std::in_place, reader_of(model), model, options);
      const std::filesystem::path target =
          detail::output_path(model, {options.output, options.quant_directory, options.quant_name},
                              "", ".uniq", adapters_);
      const std::uint64_t size = encoder->save(target);
      const detail::Manifest manifest = std::move(*encoder).manifest();
      encoder.reset();  // a report takes as much memory again
      return detail::report_of(manifest, model, target, size);
    });
  }

  [[nodiscard]] Model dequantize(const std::filesystem::path& path,
                                 const DequantizeOptions& options = {}) const {
    const detail::Region file = detail::Region::open(path);
    if (detail::is_lfs_pointer(file)) throw detail::file_error(path, detail::lfs_advice);
    for (const detail::Adapter& adapter : adapters_) {
      if (adapter.migrate == nullptr) continue;
      if (const auto content = adapter.migrate(file)) {
        return {detail::Container(file, *content), options};
      }
    }
    return {detail::Container(file), options};
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard): it is called for the file
  Model dequantize_save(const std::filesystem::path& path, const SaveOptions& options = {}) const {
    return detail::with_file_errors([&] {
      Model model = dequantize(path, {options.literal, options.balanced, options.threads});
      const std::string name = options.output.string() + options.model_name;
      const std::string_view own_suffix = suffix_of(model, name);
      const bool exports = own_suffix != detail::safetensors::suffix &&
                           detail::has_suffix(name, detail::safetensors::suffix);
      model.saved_path_ = detail::output_path(
          path, {options.output, options.model_directory, options.model_name}, ".dequantized",
          exports ? detail::safetensors::suffix : own_suffix, adapters_);
      detail::ModelRestorer restorer(model.state_->container, model.options_, options.progress,
                                     options.device);
      if (exports) {
        detail::export_tensors(model.state_->container, restorer, model.saved_path_,
                               options.overwrite);
      } else {
        restorer.save(writer_of(model), model.saved_path_, options.overwrite);
      }
      return model;
    });
  }

  [[nodiscard]] Report inspect(const std::filesystem::path& path) const {
    return detail::with_file_errors([&] {
      if (detail::is_file_that(path, detail::is_container)) {
        return std::move(dequantize(path).state_->report);
      }
      const ModelOptions defaults;
      const detail::Manifest manifest =
          detail::ModelEncoder(reader_of(path), path, defaults).manifest();
      return detail::report_of(manifest, path, {}, 0);
    });
  }

  /// What its framework expects a restored file of this name to end in; empty for a folder. Throws
  /// if the model cannot be restored.
  [[nodiscard]] std::string_view suffix_of(const Model& model, std::string_view name = {}) const {
    const detail::Adapter& adapter = writer_of(model);
    const bool is_other =
        !adapter.other_suffix.empty() && detail::has_suffix(name, adapter.other_suffix);
    return is_other ? adapter.other_suffix : adapter.suffix;
  }

 private:
  /// By content, whatever the name.
  [[nodiscard]] const detail::Adapter& reader_of(const std::filesystem::path& path) const {
    for (const detail::Adapter& adapter : adapters_) {
      if (adapter.recognises != nullptr && adapter.recognises(path)) return adapter;
    }
    throw detail::unknown_model(path);
  }

  [[nodiscard]] const detail::Adapter& writer_of(const Model& model) const {
    for (const detail::Adapter& adapter : adapters_) {
      if (adapter.format == model.report().format) return adapter;
    }
    throw detail::file_error(
        model.report().output,
        detail::TooNew("the model has the format ", detail::quote(model.report().format)).what());
  }

  std::vector<detail::Adapter> adapters_;
};

}  // namespace uniquant

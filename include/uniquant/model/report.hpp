#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/container/manifest.hpp"

namespace uniquant {

/// A tensor, and how it is stored.
struct TensorReport : TensorInfo {
  std::string codec;                 ///< "packs", "exact", or another of docs/container.md.
  std::optional<FormatSpec> format;  ///< Of packs.
  std::string reason;                ///< Why it has this codec.
  std::uint64_t stored_bytes = 0;
  std::optional<ErrorStats> error;                     ///< Of a tensor that was quantized.
  std::optional<ScalarType> stored_type;               ///< Of a cast.
  std::optional<QuantizationGranularity> granularity;  ///< Unless that is one scale for each pack.
  std::optional<Activations> activations;              ///< Of a kernel.
  std::optional<std::string> same_as;  ///< The name of an equal tensor, which is stored for both.
};

struct Report {
  std::filesystem::path source;  ///< Empty if the report was read from a .uniq file.
  std::filesystem::path output;  ///< The .uniq file; empty if a model was only inspected.
  std::string format;            ///< "keras", "tf-checkpoint", "safetensors", ...
  std::uint64_t source_bytes = 0;
  std::uint64_t output_bytes = 0;
  std::uint64_t left_out_tensors = 0;  ///< Of optimizer state.
  std::uint64_t left_out_bytes = 0;
  std::vector<std::string> notes;
  std::vector<TensorReport> tensors;
  std::optional<QuantizationConfig> config;  ///< That made the file.
  std::optional<QuantizationPrecision> precision;
  std::optional<float> min_sqnr;  ///< Of the precision Mixed.
  std::optional<ForestReport> forest;
  std::optional<std::uint64_t> target_bytes;

  /// The elements of all tensors but optimizer state and copies.
  [[nodiscard]] std::uint64_t parameters() const {
    std::uint64_t count = 0;
    for (const TensorReport& tensor : tensors) {
      count += tensor.role == Role::Optimizer || tensor.same_as ? 0 : tensor.count();
    }
    return count;
  }

  /// Counts the whole file.
  [[nodiscard]] double bits_per_parameter() const {
    return parameters() == 0
               ? 0
               : 8 * static_cast<double>(output_bytes) / static_cast<double>(parameters());
  }
};

/// The report as `uniquant --json` prints it. See docs/cli.md.
[[nodiscard]] inline std::string to_json(const Report& report) {
  std::string result;
  detail::JsonWriter json([&](std::string_view text) { result += text; });
  const auto write_tensor = [&](const TensorReport& tensor) {
    detail::write_info(json, tensor);
    json.field("codec", tensor.codec);
    if (tensor.format) detail::write_format(json, *tensor.format);
    if (tensor.stored_type) json.field("stored_type", name_of(*tensor.stored_type));
    detail::write_usage(json, tensor.granularity, tensor.activations);
    json.field("reason", tensor.reason);
    if (tensor.same_as) json.field("same_as", *tensor.same_as);
    json.field("source_bytes", tensor.size_bytes());
    if (!report.output.empty()) json.field("stored_bytes", tensor.stored_bytes);
    if (!tensor.error) return;
    json.field("sqnr_db", detail::Statistic{tensor.error->sqnr()});
    json.field("mse", detail::Statistic{tensor.error->mse()});
    json.field("max_error", detail::Statistic{tensor.error->max_error});
    json.field("zeroed", tensor.error->zeroed);
  };
  json.object([&] {
    json.field("format", report.format);
    if (!report.source.empty()) json.field("source", report.source.string());
    json.field("source_bytes", report.source_bytes);
    if (!report.output.empty()) {
      json.field("output", report.output.string());
      json.field("output_bytes", report.output_bytes);
      json.field("bits_per_parameter", detail::Statistic{report.bits_per_parameter()});
    }
    json.field("parameters", report.parameters());
    json.field("left_out_tensors", report.left_out_tensors);
    json.field("left_out_bytes", report.left_out_bytes);
    json.field("notes", report.notes);
    detail::write_origin(json,
                         {report.config, report.precision, report.min_sqnr, report.target_bytes});
    detail::write_forest(json, report.forest);
    json.key("tensors").objects(report.tensors, write_tensor);
  });
  json.finish();
  return result;
}

namespace detail {

inline Report report_of(const Manifest& manifest, const fs::path& source, const fs::path& output,
                        std::uint64_t output_bytes) {
  Report report{source,
                output,
                manifest.format,
                manifest.source_bytes,
                output_bytes,
                manifest.left_out.tensors,
                manifest.left_out.bytes,
                manifest.notes,
                {},
                manifest.origin.config,
                manifest.origin.precision,
                manifest.origin.min_sqnr,
                manifest.forest,
                manifest.origin.target_bytes};
  report.tensors.reserve(manifest.tensors.size());
  for (const StoredTensor& tensor : manifest.tensors) {
    report.tensors.push_back({tensor.info,
                              std::string(tensor.codec->name()),
                              tensor.codec->format(),
                              tensor.reason,
                              tensor.stored_bytes(),
                              tensor.error,
                              tensor.codec->stored_type(),
                              tensor.granularity,
                              tensor.activations,
                              {}});
    if (const std::optional<std::size_t> original = tensor.same_as) {
      report.tensors.back().same_as = manifest.tensors[*original].info.name;
    }
  }
  return report;
}

}  // namespace detail

}  // namespace uniquant

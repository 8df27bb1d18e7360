#pragma once

// quant.json, as docs/container.md specifies it, and writing it.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "uniquant/codecs/table.hpp"
#include "uniquant/config/json.hpp"
#include "uniquant/io/checksum.hpp"
#include "uniquant/io/tensor_info.hpp"

namespace uniquant::detail {

inline constexpr std::uint64_t format_version = 1;
inline constexpr const char* manifest_member = "quant.json";
inline constexpr const char* payload_member = "tensors.bin";
inline constexpr const char* skeleton_member = "skeleton.bin";

struct Chunk {
  Run run;
  std::uint64_t offset = 0;  ///< In the payload.
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

struct StoredTensor {
  TensorInfo info;
  Place place;
  std::shared_ptr<const Codec> codec;
  std::string reason;  ///< Why it has this codec.
  std::optional<ErrorStats> error;
  std::vector<Chunk> chunks;
  std::optional<QuantizationGranularity>
      granularity{};  ///< Unless that is one scale for each pack.
  std::optional<Activations> activations{};
  /// An earlier tensor whose codec and chunks this one shares.
  std::optional<std::size_t> same_as{};
  std::uint64_t tables_size = 0;

  [[nodiscard]] std::uint64_t stored_bytes() const {
    std::uint64_t size = tables_size;
    for (const Chunk& chunk : chunks) size += chunk.size;
    return same_as ? 0 : size;
  }

  /// Those that hold some of a run, which is not empty.
  [[nodiscard]] std::span<const Chunk> chunks_of(Run run) const {
    const auto holding = [&](std::size_t index) {
      return std::partition_point(chunks.begin(), chunks.end(), [&](const Chunk& chunk) {
        return chunk.run.first + chunk.run.count <= index;
      });
    };
    return {holding(run.first), holding(run.first + run.count - 1) + 1};
  }

  /// For a tensor whose codec is set.
  void cut_into_chunks() {
    chunks.clear();
    tables_size = codec->tables().size();
    for (std::size_t first = 0; first < info.count(); first += chunks.back().run.count) {
      chunks.push_back({{first, codec->chunk_length(first)}});
    }
  }
};

/// A file of the restored model: skeleton bytes around its tensors.
struct StoredFile {
  std::string name;
  std::uint64_t size;
};

/// The settings that made a file, if it tells them.
struct Origin {
  std::optional<QuantizationConfig> config;
  std::optional<QuantizationPrecision> precision;
  std::optional<float> min_sqnr;
  std::optional<std::uint64_t> target_bytes;  ///< Only in reports: it would change the size.
};

struct Manifest {
  std::string format;  ///< The adapter's.
  std::uint64_t source_bytes = 0;
  std::vector<std::string> source_fingerprints;
  LeftOut left_out;
  std::vector<std::string> notes;
  std::vector<StoredFile> files;
  std::vector<StoredTensor> tensors;  ///< In the model's order, which is the payload's.
  Origin origin;
  std::optional<ForestReport> forest;
};

inline constexpr const char* expansion_problem =
    "would restore to over 4,096 times the size of the .uniq file, plus 1 GiB";

/// Only tensors of one value, or thousands of copies of one tensor, come near that.
inline bool expands_too_far(const Manifest& manifest, std::uint64_t file_size) {
  std::uint64_t room = (std::uint64_t{1} << 30) + 4096 * file_size;
  return std::ranges::any_of(manifest.files, [&](const StoredFile& file) {
    return std::exchange(room, room - file.size) < file.size;
  });
}

inline void write_forest(JsonWriter& json, const std::optional<ForestReport>& forest) {
  if (!forest) return;
  json.key("forest").object([&] {
    json.field("trees", forest->trees);
    json.field("nodes", forest->nodes);
    json.field("outputs", forest->outputs);
    json.field("margin_error_bound", Statistic{forest->margin_error_bound});
    json.field("typical_margin_error", Statistic{forest->typical_margin_error});
    json.field("has_statistics", forest->has_statistics);
  });
}

inline void write_origin(JsonWriter& json, const Origin& origin) {
  if (origin.config) write_config(json.key("config"), *origin.config);
  if (origin.precision) json.field("precision", name_of(*origin.precision));
  if (origin.min_sqnr) json.field("min_sqnr", *origin.min_sqnr);
  if (origin.target_bytes) json.field("target_bytes", *origin.target_bytes);
}

inline void write_usage(JsonWriter& json, const std::optional<QuantizationGranularity>& granularity,
                        const std::optional<Activations>& activations) {
  if (granularity) write_field(json, *granularity);
  if (!activations) return;
  json.field("activations", name_of(activations->kind));
  if (activations->kind == Activations::Kind::Calibrated) {
    json.field("input_range", std::vector{activations->range.min, activations->range.max});
  }
}

/// The members that the manifest and the report share.
inline void write_info(JsonWriter& json, const TensorInfo& info) {
  json.field("name", info.name);
  json.field("layer", info.layer);
  json.field("variable", info.variable);
  json.field("role", name_of(info.role));
  if (info.role_is_guess) json.field("role_is_guess", true);
  json.field("dtype", info.dtype);
  json.field("shape", info.shape);
  if (info.channel_axes) {
    json.field("channel_axes", std::vector{info.channel_axes->first, info.channel_axes->last});
  }
}

inline void write_tensor(JsonWriter& json, const StoredTensor& tensor) {
  write_info(json, tensor.info);
  json.field("element_size", tensor.info.element_size);
  json.field("file", tensor.place.file);
  json.field("offset", tensor.place.offset);
  json.field("reason", tensor.reason);
  write_usage(json, tensor.granularity, tensor.activations);
  if (tensor.same_as) return json.field("same_as", *tensor.same_as);
  json.key("codec").object([&] {
    json.field("name", tensor.codec->name());
    tensor.codec->write(json);
  });
  if (const ByteSpan tables = tensor.codec->tables(); !tables.empty()) {
    json.key("tables").array([&] {
      json.value(tables.size());
      json.value(hexadecimal(checksum(tables)));
    });
  }
  if (tensor.error) {
    json.key("error").object([&] {
      json.field("signal_energy", Statistic{tensor.error->signal_energy});
      json.field("error_energy", Statistic{tensor.error->error_energy});
      json.field("max_error", Statistic{tensor.error->max_error});
      json.field("zeroed", tensor.error->zeroed);
    });
  }
  json.key("chunks").array([&] {
    for (const Chunk& chunk : tensor.chunks) {
      json.array([&] {
        json.value(chunk.run.count);
        json.value(chunk.size);
        json.value(hexadecimal(chunk.checksum));
      });
    }
  });
}

inline void write_manifest(const Manifest& manifest, const ByteSink& sink) {
  JsonWriter json([&](std::string_view text) { sink(bytes_of(text)); });
  json.object([&] {
    json.field("uniq_version", format_version);
    json.field("format", manifest.format);
    json.field("source_bytes", manifest.source_bytes);
    json.field("source_fingerprints", manifest.source_fingerprints);
    json.key("left_out").object([&] {
      json.field("tensors", manifest.left_out.tensors);
      json.field("bytes", manifest.left_out.bytes);
    });
    json.field("notes", manifest.notes);
    write_origin(json, manifest.origin);
    write_forest(json, manifest.forest);
    json.key("files").objects(manifest.files, [&](const StoredFile& file) {
      json.field("name", file.name);
      json.field("size", file.size);
    });
    json.key("tensors").objects(manifest.tensors,
                                [&](const StoredTensor& tensor) { write_tensor(json, tensor); });
  });
  json.finish();
}

}  // namespace uniquant::detail

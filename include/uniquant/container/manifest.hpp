#pragma once

// quant.json, as docs/container.md specifies it.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "uniquant/codecs/table.hpp"
#include "uniquant/config/json.hpp"
#include "uniquant/container/tensor_info.hpp"
#include "uniquant/io/output.hpp"

namespace uniquant::detail {

inline constexpr std::uint64_t format_version = 1;
inline constexpr const char* manifest_member = "quant.json";
inline constexpr const char* payload_member = "tensors.bin";
inline constexpr const char* skeleton_member = "skeleton.bin";

struct Chunk {
  Run run;
  std::uint64_t offset = 0;  ///< In the payload.
  std::uint64_t size = 0;
  std::string checksum;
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
};

/// A file of the restored model: skeleton bytes around its tensors.
struct StoredFile {
  std::string name;
  std::uint64_t size;
};

/// Optimizer state that was left out.
struct LeftOut {
  std::uint64_t tensors = 0;
  std::uint64_t bytes = 0;
};

/// The settings that made a file, if it tells them.
struct Origin {
  std::optional<QuantizationConfig> config;
  std::optional<QuantizationPrecision> precision;
  std::optional<float> min_sqnr;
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
};

inline void write_origin(JsonWriter& json, const Origin& origin) {
  if (origin.config) write_config(json.key("config"), *origin.config);
  if (origin.precision) json.field("precision", name_of(*origin.precision));
  if (origin.min_sqnr) json.field("min_sqnr", *origin.min_sqnr);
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
  json.key("codec").object([&] {
    json.field("name", tensor.codec->name());
    tensor.codec->write(json);
  });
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
        json.value(chunk.checksum);
      });
    }
  });
}

inline std::string to_json(const Manifest& manifest) {
  JsonWriter json;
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
    json.key("files").objects(manifest.files, [&](const StoredFile& file) {
      json.field("name", file.name);
      json.field("size", file.size);
    });
    json.key("tensors").objects(manifest.tensors,
                                [&](const StoredTensor& tensor) { write_tensor(json, tensor); });
  });
  return json.str();
}

/// Reads a manifest, and checks everything that decoding and restoring rely on.
class ManifestReader {
 public:
  explicit ManifestReader(std::uint64_t payload_size) : payload_size_(payload_size) {}

  Manifest read(Json json) {
    manifest_.format = json["format"].string();
    manifest_.source_bytes = json["source_bytes"].count();
    manifest_.source_fingerprints = strings(json["source_fingerprints"]);
    manifest_.left_out = {json["left_out"]["tensors"].count(), json["left_out"]["bytes"].count()};
    manifest_.notes = strings(json["notes"]);
    manifest_.origin = read_origin(json);
    read_files(json["files"]);
    for (const Json tensor : json["tensors"].items()) {
      const std::string name = tensor["name"].string();
      try {
        manifest_.tensors.push_back(read_tensor(tensor));
      } catch (const TooNew&) {
        throw;
      } catch (const Error& error) {
        throw Malformed("the tensor ", quote(name), ": ", error.what());
      }
    }
    if (payload_used_ != payload_size_) throw Malformed("the chunks do not fill ", payload_member);
    check_places();
    return std::move(manifest_);
  }

 private:
  static std::vector<std::string> strings(Json list) {
    std::vector<std::string> result;
    for (const Json item : list.items()) result.push_back(item.string());
    return result;
  }

  static TensorInfo read_info(Json json) {
    TensorInfo info{json["name"].string(),
                    json["layer"].string(),
                    json["variable"].string(),
                    json["role"].choice(Role::Unknown).value_or(Role::Unknown),
                    json["dtype"].string(),
                    json["element_size"].count(),
                    {},
                    {}};
    info.role_is_guess = json["role_is_guess"].is_true();
    for (const Json extent : json["shape"].items()) info.shape.push_back(extent.count());
    if (!has_sane_size(info)) throw Malformed("its size is impossible");
    if (json["channel_axes"].exists()) {
      const std::vector<Json> ends = json["channel_axes"].items(2);
      const Axes axes{ends[0].count(), ends[1].count()};
      if (axes.first >= axes.last || axes.last > info.shape.size()) {
        throw Malformed("its channel axes do not exist");
      }
      info.channel_axes = axes;
    }
    return info;
  }

  /// Only a record: one that a later release has written must not keep the file from opening.
  static Origin read_origin(Json json) try {
    Origin origin;
    if (json["config"].exists()) origin.config = read_config(json["config"], {});
    if (json["precision"].exists()) {
      origin.precision = json["precision"].choice(QuantizationPrecision::Mixed);
    }
    if (json["min_sqnr"].exists()) origin.min_sqnr = read_float(json["min_sqnr"]);
    return origin;
  } catch (const Error&) {
    return {};
  }

  static std::optional<Activations> read_activations(Json json) {
    using enum Activations::Kind;
    if (!json["activations"].exists()) return std::nullopt;
    Activations activations{json["activations"].choice(Calibrated).value_or(Float)};
    if (activations.kind != Calibrated) return activations;
    const std::vector<Json> ends = json["input_range"].items(2);
    activations.range = {read_float(ends[0]), read_float(ends[1])};
    if (!(activations.range.min <= activations.range.max)) {
      throw Malformed("its input range is impossible");
    }
    return activations;
  }

  void read_files(Json list) {
    std::set<std::string> names;
    for (const Json json : list.items()) {
      const StoredFile file{json["name"].string(), json["size"].count()};
      if (!stays_inside(file.name) || !names.insert(file.name).second || file.size > max_size) {
        throw Malformed("the file ", quote(file.name), " has an impossible name or size");
      }
      manifest_.files.push_back(file);
    }
    if (manifest_.files.empty()) throw Malformed("it lists no files");
  }

  StoredTensor read_tensor(Json json) {
    StoredTensor tensor;
    tensor.info = read_info(json);
    tensor.place = {json["file"].count(), json["offset"].count()};
    tensor.reason = json["reason"].string();
    if (json["granularity"].exists()) tensor.granularity = read_granularity(json["granularity"]);
    tensor.activations = read_activations(json);
    tensor.codec = read_codec(json["codec"], tensor.info);
    if (const Json error = json["error"]; error.exists()) {
      tensor.error = {tensor.info.count(), error["signal_energy"].number(),
                      error["error_energy"].number(), error["max_error"].number(),
                      error["zeroed"].count()};
    }
    std::size_t first = 0;
    for (const Json item : json["chunks"].items()) {
      const std::vector<Json> fields = item.items(3);
      const Chunk chunk{
          {first, fields[0].count()}, payload_used_, fields[1].count(), fields[2].string()};
      if (chunk.run.count == 0 || chunk.run.count > tensor.info.count() - first ||
          chunk.size > payload_size_ - payload_used_ ||
          !tensor.codec->accepts(chunk.run, chunk.size)) {
        throw Malformed("a chunk has a wrong size");
      }
      first += chunk.run.count;
      payload_used_ += chunk.size;
      tensor.chunks.push_back(chunk);
    }
    if (first != tensor.info.count()) throw Malformed("its chunks do not cover it");
    return tensor;
  }

  /// Tensors must lie apart, inside their files.
  void check_places() const {
    Place free;
    for (const std::size_t i : in_place_order(manifest_.tensors)) {
      const StoredTensor& tensor = manifest_.tensors[i];
      const Place end{tensor.place.file, tensor.place.offset + tensor.info.size_bytes()};
      if (end.file >= manifest_.files.size() || end.offset > manifest_.files[end.file].size ||
          (tensor.place < free && tensor.info.count() != 0)) {
        throw Malformed("the tensor ", quote(tensor.info.name), " has an impossible place");
      }
      free = std::max(free, end);
    }
  }

  std::uint64_t payload_size_;
  std::uint64_t payload_used_ = 0;
  Manifest manifest_;
};

}  // namespace uniquant::detail

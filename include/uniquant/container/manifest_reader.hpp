#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/container/manifest.hpp"

namespace uniquant::detail {

/// Reads a manifest, and checks everything that decoding and restoring rely on.
class ManifestReader {
 public:
  /// The text is parsed twice, so that only one tensor's JSON is held at a time, and so that the
  /// version is checked first wherever it stands. `payload` is asked for after that.
  static Manifest read(std::string_view text, std::uint64_t file_size,
                       const std::function<Region()>& payload) {
    std::size_t count = 0;
    const JsonDocument outline(text, {},
                               {"tensors", [&](const JsonDocument&, std::size_t) { ++count; }});
    const std::uint64_t version = Json(outline)["uniq_version"].count();
    if (version != format_version) throw TooNew("the file has format version ", version);
    ManifestReader reader(payload());
    reader.read_outline(Json(outline));
    if (expands_too_far(reader.manifest_, file_size)) throw Malformed("it ", expansion_problem);
    reader.manifest_.tensors.reserve(std::min(count, text.size() / shortest_tensor));
    const JsonDocument again(text, {},
                             {"tensors", [&](const JsonDocument& document, std::size_t node) {
                                reader.add_tensor(Json(document, node));
                              }});
    if (reader.payload_used_ != reader.payload_.size) {
      throw Malformed("the chunks do not fill ", payload_member);
    }
    reader.check_places();
    return std::move(reader.manifest_);
  }

 private:
  static constexpr std::size_t shortest_tensor = 100;  ///< In bytes of JSON.

  /// Of all copies together: over 500 billion values.
  static constexpr std::size_t most_copied_chunks = std::size_t{1} << 22;

  explicit ManifestReader(Region payload) : payload_(std::move(payload)) {}

  void read_outline(Json json) {
    manifest_.format = json["format"].string();
    manifest_.source_bytes = json["source_bytes"].count();
    manifest_.source_fingerprints = strings(json["source_fingerprints"]);
    manifest_.left_out = {json["left_out"]["tensors"].count(), json["left_out"]["bytes"].count()};
    manifest_.notes = strings(json["notes"]);
    manifest_.origin = read_origin(json);
    if (const Json forest = json["forest"]; forest.exists()) {
      manifest_.forest = {forest["trees"].count(),
                          forest["nodes"].count(),
                          forest["outputs"].count(),
                          forest["margin_error_bound"].number(),
                          forest["typical_margin_error"].number(),
                          forest["has_statistics"].flag()};
    }
    read_files(json["files"]);
    if (!json["tensors"].items().empty()) throw Malformed("a tensor is not an object");
  }

  void add_tensor(Json json) {
    const std::string name = json["name"].string();
    try {
      manifest_.tensors.push_back(read_tensor(json));
    } catch (const TooNew&) {
      throw;
    } catch (const Error& error) {
      throw Malformed("the tensor ", quote(name), ": ", error.what());
    }
  }

  static std::uint64_t read_checksum(Json json) {
    const std::string digits = json.string();
    std::uint64_t number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
    return number;  // which no chunk has, if the digits are damaged
  }

  std::string read_tables(const std::vector<Json>& fields) {
    std::string tables = payload_.peek(fields[0].count(), payload_used_);
    payload_used_ += tables.size();
    if (!checksums_match(checksum(bytes_of(tables)), read_checksum(fields[1]))) {
      throw Malformed("the checksum of its tables is wrong");
    }
    return tables;
  }

  void copy_earlier(StoredTensor& tensor, std::uint64_t index) {
    if (index >= manifest_.tensors.size()) throw Malformed("it is a copy of no earlier tensor");
    const StoredTensor& original = manifest_.tensors[index];
    copied_chunks_ += original.chunks.size();
    if (original.info.dtype != tensor.info.dtype || original.info.shape != tensor.info.shape ||
        original.info.element_size != tensor.info.element_size ||
        copied_chunks_ > most_copied_chunks) {
      throw Malformed("it differs from the tensor that it is a copy of, or copies are too many");
    }
    tensor.same_as = index;
    tensor.codec = original.codec;
    tensor.error = original.error;
    tensor.chunks = original.chunks;
  }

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
    if (!has_sane_size(info)) throw Malformed(size_problem);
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
      file_bytes_ += file.size;
    }
    if (manifest_.files.empty()) throw Malformed("it lists no files");
  }

  StoredTensor read_tensor(Json json) {
    StoredTensor tensor;
    tensor.info = read_info(json);
    tensor.place = {json["file"].count(), json["offset"].count()};
    check_place(tensor);
    tensor.reason = json["reason"].string();
    if (json["granularity"].exists()) tensor.granularity = read_granularity(json["granularity"]);
    tensor.activations = read_activations(json);
    if (json["same_as"].exists()) {
      copy_earlier(tensor, json["same_as"].count());
      return tensor;
    }
    const std::string tables = json["tables"].exists() ? read_tables(json["tables"].items(2)) : "";
    tensor.tables_size = tables.size();
    tensor.codec = read_codec(json["codec"], tensor.info, bytes_of(tables));
    if (const Json error = json["error"]; error.exists()) {
      tensor.error = {tensor.info.count(), error["signal_energy"].number(),
                      error["error_energy"].number(), error["max_error"].number(),
                      error["zeroed"].count()};
    }
    std::size_t first = 0;
    for (const Json item : json["chunks"].items()) {
      const std::vector<Json> fields = item.items(3);
      const Chunk chunk{
          {first, fields[0].count()}, payload_used_, fields[1].count(), read_checksum(fields[2])};
      if (chunk.run.count == 0 || chunk.run.count > tensor.info.count() - first ||
          chunk.size > payload_.size - payload_used_ ||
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

  /// Before its codec is read, which may take time by the tensor's size.
  void check_place(const StoredTensor& tensor) {
    const auto [file, offset] = tensor.place;
    tensor_bytes_ += tensor.info.size_bytes();
    if (file >= manifest_.files.size() || offset > manifest_.files[file].size ||
        tensor.info.size_bytes() > manifest_.files[file].size - offset ||
        tensor_bytes_ > file_bytes_) {
      throw Malformed("it has an impossible place");
    }
  }

  /// Tensors must lie apart.
  void check_places() const {
    Place free;
    for (const std::size_t i : in_place_order(manifest_.tensors)) {
      const StoredTensor& tensor = manifest_.tensors[i];
      const Place end{tensor.place.file, tensor.place.offset + tensor.info.size_bytes()};
      if (tensor.place < free && tensor.info.count() != 0) {
        throw Malformed("the tensor ", quote(tensor.info.name), " has an impossible place");
      }
      free = std::max(free, end);
    }
  }

  Region payload_;
  std::uint64_t payload_used_ = 0;
  std::uint64_t file_bytes_ = 0;
  std::uint64_t tensor_bytes_ = 0;
  std::size_t copied_chunks_ = 0;
  Manifest manifest_;
};

}  // namespace uniquant::detail

#pragma once

/// Keras models: a .keras ZIP, the same files in a folder, a .weights.h5 file or the index of
/// several, and the legacy .h5.

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/keras/legacy.hpp"
#include "uniquant/adapters/keras/weights.hpp"
#include "uniquant/adapters/shard_index.hpp"
#include "uniquant/io/json_writer.hpp"
#include "uniquant/io/zip.hpp"

namespace uniquant::detail::keras {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* weights_name = "model.weights.h5";

/// A model with its optimizer's state gone must not be compiled on loading, or Keras warns. The
/// text is spliced, because Python's JSON would not survive being written again.
inline std::string without_compile_configs(const std::string& config, const JsonDocument& parsed) {
  std::string result;
  std::size_t start = 0;
  for (const JsonDocument::Span span : parsed.watched()) {
    if (!Json(parsed, span.owner)["class_name"].exists()) continue;  // a layer's own setting
    result.append(config, start, span.begin - start).append(": null");
    start = span.end;
  }
  return result.append(config, start);
}

/// Builds a model from its files, whatever holds them. It has them all, with their whole content.
inline void split_files(SourceModel& model, const fs::path& path, const Region& weights,
                        const ReadOptions& options) {
  std::vector<SourceFile> files = std::exchange(model.files, {});
  const auto config_file = std::ranges::find(files, config_name, &SourceFile::name);
  if (config_file == files.end()) throw file_error(path, config_name, " is not a file");
  if (config_file->size > max_json_size) throw file_error(path, config_name, " is over 256 MiB");
  std::string config;
  config_file->skeleton([&](ByteSpan bytes) { config += text_of(bytes); });
  std::optional<JsonDocument> parsed;
  try {
    parsed.emplace(config, "compile_config");
  } catch (const Malformed& error) {
    throw file_error(path, config_name, " is damaged: ", error.what());
  }

  WeightsReader reader(model, options);
  for (SourceFile& file : files) {
    if (!stays_inside(file.name)) {
      throw file_error(path, quote(file.name), " is no safe name for a file");
    }
    if (file.name == weights_name) {
      reader.add(weights, path / weights_name, weights_name);
    } else {
      model.files.push_back(std::move(file));
    }
  }
  reader.label(path / weights_name, Json(*parsed));
  if (model.left_out.tensors != 0) config = without_compile_configs(config, *parsed);
  model.files[static_cast<std::size_t>(config_file - files.begin())] =
      SourceFile::of(config_name, std::move(config));
}

inline bool is_keras_zip(const fs::path& path) {
  if (!is_file_that(path, is_zip)) return false;
  const std::vector<ZipMember> members = ZipReader(Region::open(path)).list();
  return find_member(members, config_name) != nullptr &&
         find_member(members, weights_name) != nullptr;
}

inline SourceModel read_zip(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  const Region file = model.inputs.emplace_back(Region::open(path));
  const auto zip = std::make_shared<ZipReader>(file);
  const std::vector<ZipMember> members = zip->list();
  for (const ZipMember& member : members) {
    model.files.push_back({member.name, member.size,
                           [zip, member](const ByteSink& sink) { zip->extract(member, sink); }});
  }
  const ZipMember& weights = *find_member(members, weights_name);
  if (weights.stored) {
    model.verify = [file, weights](const ByteSink& sink) {
      ZipReader(file).extract(weights, sink);
    };
  }
  try {
    split_files(model, path, zip->region_of(weights), options);
  } catch (const FileError&) {
    if (model.verify) model.verify([](ByteSpan) {});  // a wrong checksum is the better explanation
    throw;
  }
  return model;
}

inline void write_zip(const RestoredFiles& files, Output& output) {
  output.write_file([&](const ByteSink& sink) {
    ZipWriter zip(sink);
    for (std::size_t i = 0; i < files.names.size(); ++i) {
      zip.add(files.names[i], files.sizes[i], ZipWriter::Method::Store,
              [&](const ByteSink& member) { files.write(i, member); });
    }
    zip.finish();
  });
}

inline bool is_keras_folder(const fs::path& path) {
  return fs::is_directory(path) && fs::exists(path / config_name) &&
         fs::exists(path / weights_name);
}

inline SourceModel read_folder(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  const Region weights = model.inputs.emplace_back(open_part(path / weights_name, "the weights"));
  model.files = {SourceFile::of(weights_name, weights)};
  SideFiles others(model, path);
  for (const char* name : {config_name, "assets", "metadata.json"}) others.add(name);
  others.note_others();
  split_files(model, path, weights, options);
  return model;
}

inline void write_folder(const RestoredFiles& files, Output& output) {
  // Keras opens whatever has this suffix as a ZIP file.
  const fs::path& target = output.target();
  if (target.extension() == ".keras" && !fs::is_directory(target)) return write_zip(files, output);
  write_all_files(files, output);
}

inline bool is_hdf5_file(const fs::path& path) { return is_file_that(path, hdf5::has_signature); }

inline SourceModel read_weights(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  WeightsReader reader(model, options);
  reader.add(model.inputs.emplace_back(Region::open(path)), path, weights_name);
  reader.label(path, Json());
  note_lone_shard(model, path, "_00000.weights.h0");
  model.is_ordered = false;
  return model;
}

inline bool is_shard_index(const fs::path& path) {
  return fs::is_directory(path) ? !names_ending(path, ".weights.json").empty()
                                : ShardIndex::leads_to(path, hdf5::has_signature);
}

/// Keras would look in the shards for each group that the index lists.
inline std::string index_without_optimizers(const ShardIndex& index, const WeightsReader& reader,
                                            const SourceModel& model) {
  std::uint64_t size = 0;
  for (const SourceTensor& tensor : model.tensors) size += tensor.info.size_bytes();
  JsonWriter json;
  json.object([&] {
    json.key("metadata").object([&] { json.field("total_size", size); });
    json.key("weight_map").object([&] {
      for (const auto& [group, shards, is_list] : index.items()) {
        if (reader.has_left_out(group)) continue;
        is_list ? json.field(group, shards) : json.field(group, shards.front());
      }
    });
  });
  return json.str();
}

inline SourceModel read_shards(const fs::path& path, const ReadOptions& options) {
  const ShardIndex index(
      fs::is_directory(path) ? only_one(path, names_ending(path, ".weights.json")) : path);
  SourceModel model;
  WeightsReader reader(model, options);
  for (const std::string& name : index.shards()) {
    const Region shard = model.inputs.emplace_back(index.open(name));
    reader.add(shard, shard.file->path(), name);
  }
  for (const auto& [group, shards, is_list] : index.items()) {
    if (!shards.empty() && !reader.has(group) && !reader.has_left_out(group)) {
      throw index.lacks(shards.front(), group);
    }
  }
  reader.label(path, Json());
  model.inputs.push_back(index.file());
  if (fs::is_directory(path)) SideFiles(model, path).note_others();
  model.files.push_back(
      model.left_out.tensors == 0
          ? SourceFile::of(index.name(), index.file())
          : SourceFile::of(index.name(), index_without_optimizers(index, reader, model)));
  model.is_ordered = false;
  return model;
}

}  // namespace uniquant::detail::keras

namespace uniquant::adapters {

inline constexpr auto keras = [] {
  using namespace detail::keras;  // NOLINT(google-build-using-namespace)
  return std::to_array<detail::Adapter>({
      {"keras", ".keras", is_keras_zip, read_zip, write_zip},
      {"keras-folder", "", is_keras_folder, read_folder, write_folder},
      {"keras-h5", ".h5", is_legacy, read_legacy, detail::write_one_file, nullptr, {}, {".hdf5"}},
      {"keras-weights", ".weights.h5", is_hdf5_file, read_weights, detail::write_one_file},
      {"keras-shards",
       "",
       is_shard_index,
       read_shards,
       detail::write_all_files,
       nullptr,
       {},
       {".weights.json"}},
  });
}();

}  // namespace uniquant::adapters

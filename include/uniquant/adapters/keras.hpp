#pragma once

// Keras models: a .keras ZIP, the same files in a folder, or a .weights.h5 file alone.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/keras/weights.hpp"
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

/// Builds a model from its files, whatever holds them. `files` lists all, with their whole content.
inline void add_files(SourceModel& model, const fs::path& path, std::vector<SourceFile> files,
                      const Region& weights, const ReadOptions& options) {
  SourceFile& config_file = *std::find_if(
      files.begin(), files.end(), [](const SourceFile& file) { return file.name == config_name; });
  if (config_file.size > max_json_size) throw file_error(path, config_name, " is over 256 MiB");
  std::string config;
  config_file.skeleton([&](ByteSpan bytes) { config += text_of(bytes); });
  std::optional<JsonDocument> parsed;
  try {
    parsed.emplace(config, "compile_config");
  } catch (const Malformed& error) {
    throw file_error(path, config_name, " is damaged: ", error.what());
  }

  hdf5::Parts parts = split_weights(weights, path / weights_name, Json(*parsed), options);
  if (!parts.left_out.empty()) config = without_compile_configs(config, *parsed);
  config_file.size = config.size();
  config_file.skeleton = [config = std::move(config)](const ByteSink& sink) {
    sink(bytes_of(config));
  };
  for (SourceFile& file : files) {
    if (!stays_inside(file.name)) {
      throw file_error(path, quote(file.name), " is no safe name for a file");
    }
    if (file.name == weights_name) {
      parts.add_to(model, weights_name);
    } else {
      model.files.push_back(std::move(file));
    }
  }
}

inline bool is_keras_zip(const fs::path& path) {
  if (fs::is_directory(path) || !is_zip(Region::open(path))) return false;
  const std::vector<ZipMember> members = ZipReader(Region::open(path)).list();
  return find_member(members, config_name) != nullptr &&
         find_member(members, weights_name) != nullptr;
}

inline SourceModel read_zip(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  const Region file = model.inputs.emplace_back(Region::open(path));
  const auto zip = std::make_shared<ZipReader>(file);
  const std::vector<ZipMember> members = zip->list();
  std::vector<SourceFile> files;
  files.reserve(members.size());
  for (const ZipMember& member : members) {
    files.push_back({member.name, member.size,
                     [zip, member](const ByteSink& sink) { zip->extract(member, sink); }});
  }
  const ZipMember& weights = *find_member(members, weights_name);
  if (weights.stored) {
    model.verify = [file, weights](const ByteSink& sink) {
      ZipReader(file).extract(weights, sink);
    };
  }
  try {
    add_files(model, path, std::move(files), zip->region_of(weights), options);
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

/// Keras's own files. Whatever else the folder holds is not the model's, and must not be shipped.
inline std::vector<std::string> model_files_in(const fs::path& folder) {
  std::vector<std::string> names;
  const auto add_asset = [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().lexically_relative(folder).generic_string();
    if (entry.is_symlink()) {
      throw file_error(entry.path(),
                       "is a link, which could lead out of the model; replace it with a copy");
    }
    if (valid_utf8(name) != name) throw file_error(entry.path(), "has a name that is not UTF-8");
    if (!entry.is_directory()) names.push_back(name);
  };
  if (fs::is_directory(folder / "assets")) {
    add_asset(fs::directory_entry(folder / "assets"));
    for (const auto& entry : fs::recursive_directory_iterator(folder / "assets")) add_asset(entry);
  }
  std::sort(names.begin(), names.end());
  names.insert(names.begin(), {weights_name, config_name});
  if (fs::exists(folder / "metadata.json")) names.emplace_back("metadata.json");
  return names;
}

inline SourceModel read_folder(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  std::vector<SourceFile> files;
  for (const std::string& name : model_files_in(path)) {
    const Region file = model.inputs.emplace_back(Region::open(path / name));
    files.push_back({name, file.size, [file](const ByteSink& sink) { file.copy_to(sink); }});
  }
  const auto is_other = [](const fs::directory_entry& entry) {
    const fs::path name = entry.path().filename();
    return name != weights_name && name != config_name && name != "metadata.json" &&
           name != "assets";
  };
  if (std::any_of(fs::directory_iterator(path), fs::directory_iterator(), is_other)) {
    model.notes.emplace_back("the folder has files that are not Keras's own, which are left out");
  }
  add_files(model, path, std::move(files), model.inputs.front(), options);
  return model;
}

inline void write_folder(const RestoredFiles& files, Output& output) {
  // Keras opens whatever has this suffix as a ZIP file.
  const fs::path& target = output.target();
  if (target.extension() == ".keras" && !fs::is_directory(target)) return write_zip(files, output);
  output.write_folder(files.names, files.write);
}

inline bool is_hdf5_file(const fs::path& path) {
  return !fs::is_directory(path) && hdf5::has_signature(Region::open(path));
}

inline SourceModel read_weights(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  const Region file = model.inputs.emplace_back(Region::open(path));
  split_weights(file, path, Json(), options).add_to(model, weights_name);
  model.is_ordered = false;
  return model;
}

inline void write_weights(const RestoredFiles& files, Output& output) {
  output.write_file([&](const ByteSink& sink) { files.write(0, sink); });
}

inline constexpr Adapter zip_adapter{"keras", ".keras", is_keras_zip, read_zip, write_zip};
inline constexpr Adapter folder_adapter{"keras-folder", "", is_keras_folder, read_folder,
                                        write_folder};
inline constexpr Adapter weights_adapter{"keras-weights", ".weights.h5", is_hdf5_file, read_weights,
                                         write_weights};

}  // namespace uniquant::detail::keras

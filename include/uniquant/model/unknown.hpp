#pragma once

// What to tell a user whose file no adapter recognises.

#include <string>

#include "uniquant/adapters/shard_index.hpp"
#include "uniquant/container/container.hpp"

namespace uniquant::detail {

inline constexpr const char* expected_models =
    "expected a Keras model, a TensorFlow checkpoint or SavedModel, safetensors, or an XGBoost "
    "model";

/// Empty if nothing is known of it.
inline std::string advice_for_file(const Region& file) {
  if (const std::string_view advice = advice_for_foreign(file); !advice.empty()) {
    return std::string(advice);
  }
  if (!is_zip(file)) return "";
  if (is_container(file)) return "is already a .uniq file";
  for (const ZipMember& member : ZipReader(file).list()) {
    if (member.name.ends_with("data.pkl")) return std::string(pickle_advice);
    if (member.name == "model.weights.npz") {
      return "holds its weights as .npz; save it again with weights_format=\"h5\"";
    }
    if (member.name.ends_with("/model.weights.h5") || member.name.ends_with("saved_model.pb") ||
        member.name.ends_with(".safetensors") || member.name.ends_with(".index")) {
      return "is a ZIP file of a model's folder; unzip it and name that folder";
    }
  }
  return text("is a ZIP file without config.json and model.weights.h5; ", expected_models);
}

inline FileError unknown_folder(const fs::path& folder) {
  for (const char* suffix : {".bin", ".pt", ".pth", ".ckpt", ".pkl", ".onnx", ".tflite", ".gguf"}) {
    for (const std::string& name : names_ending(folder, suffix)) {
      const std::string advice =
          fs::is_regular_file(folder / name) ? advice_for_file(Region::open(folder / name)) : "";
      if (!advice.empty()) return file_error(folder / name, advice);
    }
  }
  for (const char* suffix : {".keras", ".h5", ".hdf5", ".ubj"}) {
    for (const std::string& name : names_ending(folder, suffix)) {
      return file_error(folder, "is a folder; name the model in it, such as ", quote(name));
    }
  }
  for (const std::string& name : names_ending(folder, "")) {
    for (const char* sign : {"saved_model.pb", "config.json", "checkpoint"}) {
      if (std::error_code ignored; fs::exists(folder / name / sign, ignored)) {
        return file_error(folder, "has no model of its own; name a subfolder, such as ",
                          quote(name));
      }
    }
  }
  return file_error(folder, "is a folder without a model; ", expected_models);
}

inline FileError unknown_model(const fs::path& path) {
  if (fs::is_directory(path)) return unknown_folder(path);
  Region file = Region::open(path);
  if (ShardIndex::recognises(file)) {
    const ShardIndex index(path);
    file = index.open(*index.shards().begin());
  }
  const std::string advice = advice_for_file(file);
  return file_error(
      file.file->path(),
      advice.empty() ? text("is not a model in a known format; ", expected_models) : advice);
}

}  // namespace uniquant::detail

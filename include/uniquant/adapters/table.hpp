#pragma once

#include <array>
#include <string>

#include "uniquant/adapters/keras.hpp"
#include "uniquant/container/container.hpp"

namespace uniquant::detail {

inline constexpr std::array adapters{keras::zip_adapter, keras::folder_adapter,
                                     keras::weights_adapter};

/// What to tell a user whose file no adapter recognises.
inline std::string explain_unknown(const fs::path& path) {
  const std::string expected = "expected a .keras file, its unzipped folder, or a .weights.h5 file";
  if (fs::is_directory(path) && fs::exists(path / "saved_model.pb")) {
    return "is a SavedModel; " + expected;
  }
  if (fs::is_directory(path)) {
    return "is a folder without config.json and model.weights.h5; " + expected;
  }
  const Region file = Region::open(path);
  if (file.size == 0) return "is empty";
  if (file.peek(23) == "version https://git-lfs") return "is a Git LFS pointer; run git lfs pull";
  if (file.peek(4096).find("\"weight_map\"") != std::string::npos) {
    return "is the index of sharded weights; quantize each shard, or save the model as .keras";
  }
  if (is_container(file)) return "is already a .uniq file";
  if (!is_zip(file)) return "is not a model in a known format; " + expected;
  for (const ZipMember& member : ZipReader(file).list()) {
    if (member.name == "model.weights.npz") {
      return "holds its weights as .npz; save it again with weights_format=\"h5\"";
    }
    if (member.name.ends_with("/model.weights.h5")) {
      return "holds a model in a subfolder; unzip it and name that folder";
    }
  }
  return "is a ZIP file without config.json and model.weights.h5; " + expected;
}

/// By content, whatever the name.
inline const Adapter& adapter_for_model(const fs::path& path) {
  for (const Adapter& adapter : adapters) {
    if (adapter.recognises(path)) return adapter;
  }
  throw file_error(path, explain_unknown(path));
}

/// For the format that the .uniq file at `path` names.
inline const Adapter& adapter_for(std::string_view format, const fs::path& path) {
  for (const Adapter& adapter : adapters) {
    if (adapter.format == format) return adapter;
  }
  throw file_error(path, TooNew("the model has the format ", quote(format)).what());
}

}  // namespace uniquant::detail

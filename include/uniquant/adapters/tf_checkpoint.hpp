#pragma once

/// TensorFlow checkpoints, by name or by object. They need no HDF5.

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "uniquant/adapters/tensorflow/restore.hpp"
#include "uniquant/adapters/tensorflow/split.hpp"
#include "uniquant/adapters/tensorflow/state_file.hpp"

namespace uniquant::detail::tensorflow {

/// A path that leaves the folder may be another machine's, or lead to what this is a copy of.
inline fs::path index_named_by(const fs::path& state, const std::string& prefix) {
  const fs::path as_written = state.parent_path() / prefix;
  const fs::path beside = state.parent_path() / prefix.substr(prefix.find_last_of("/\\") + 1);
  const bool is_inside = stays_inside(fs::path(prefix).lexically_normal().string());
  for (const fs::path& candidate : {is_inside ? as_written : beside, beside, as_written}) {
    if (fs::exists(candidate.string() + ".index")) return candidate.string() + ".index";
    if (is_file_that(candidate, is_table)) return candidate;  // in the V1 format
  }
  return beside.string() + ".index";
}

/// From whatever a user may name: the index, the prefix, a data file, the graph, the state file or
/// the folder. The index may be missing, if the name leaves no doubt.
inline std::optional<fs::path> find_index(const fs::path& path) {
  if (is_file_that(path, is_table)) return path;
  if (!fs::exists(path) && fs::exists(path.string() + ".index")) return path.string() + ".index";
  const fs::path state = fs::is_directory(path) ? path / state_file_name : path;
  if (fs::is_regular_file(state)) {
    if (const auto prefix = latest_in(Region::open(state))) return index_named_by(state, *prefix);
  }
  if (fs::is_directory(path)) {
    const std::vector<std::string> names = names_ending(path, ".index");
    return names.empty() ? std::nullopt : std::optional(only_one(path, names));
  }
  const std::string suffix = path.extension().string();
  const fs::path index = fs::path(path).replace_extension(".index");
  const bool is_part = is_checkpoint_data_suffix(suffix) || suffix == ".index" ||
                       (suffix == ".meta" && fs::exists(index));
  return is_part && fs::exists(path) ? std::optional(index) : std::nullopt;
}

inline bool is_checkpoint(const fs::path& path) { return find_index(path).has_value(); }

inline SourceModel read_checkpoint(const fs::path& path, const ReadOptions& options) {
  const fs::path index = find_index(path).value_or(path);
  const std::string prefix = index.stem().string();
  SourceModel model = BundleSplitter::split(index, prefix, options);
  SideFiles(model, folder_of(index)).add(prefix + ".meta");
  model.files.push_back(SourceFile::of(state_file_name, state_for(prefix)));
  if (fs::is_directory(path)) {
    model.local_notes.push_back("the checkpoint is " + quote(index.string()));
  }
  return model;
}

inline constexpr Adapter checkpoint_adapter{
    "tf-checkpoint", "", is_checkpoint,      read_checkpoint, write_bundle,
    nullptr,         {}, {".index", ".meta"}};

}  // namespace uniquant::detail::tensorflow

namespace uniquant::adapters {

inline constexpr std::array tf_checkpoint{detail::tensorflow::checkpoint_adapter};

}  // namespace uniquant::adapters

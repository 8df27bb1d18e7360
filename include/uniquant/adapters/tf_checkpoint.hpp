#pragma once

/// TensorFlow checkpoints, by name or by object. They need no HDF5.

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "uniquant/adapters/tensorflow/restore.hpp"
#include "uniquant/adapters/tensorflow/state_file.hpp"

namespace uniquant::detail::tensorflow {

/// A state file may come from another machine, or from the folder that this one is a copy of.
inline fs::path index_named_by(const fs::path& state, const std::string& prefix) {
  const fs::path folder = state.parent_path();
  const fs::path beside = folder / (prefix.substr(prefix.find_last_of("/\\") + 1) + ".index");
  const fs::path as_written = folder / (prefix + ".index");
  if (fs::exists(beside) || !fs::exists(as_written)) {
    const fs::path version_1 = fs::path(beside).replace_extension();
    return !fs::exists(beside) && is_file_that(version_1, is_table) ? version_1 : beside;
  }
  return as_written;
}

/// From whatever a user may name: the index, the prefix, a data file, the graph, the state file or
/// the folder. The index may be missing, if the name leaves no doubt.
inline std::optional<fs::path> find_index(const fs::path& path) {
  if (is_file_that(path, is_table)) return path;
  if (const fs::path index = path.string() + ".index";
      path.has_filename() && fs::is_regular_file(index)) {
    if (!fs::exists(path)) return index;
  }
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
  const bool is_part =
      is_shard_suffix(suffix) || suffix == ".index" || (suffix == ".meta" && fs::exists(index));
  return is_part && fs::exists(path) ? std::optional(index) : std::nullopt;
}

inline bool is_checkpoint(const fs::path& path) { return find_index(path).has_value(); }

inline SourceModel read_checkpoint(const fs::path& path, const ReadOptions& options) {
  const fs::path index = find_index(path).value_or(path);
  const std::string prefix = index.stem().string();
  SourceModel model = BundleSplitter::split(index, prefix, options);
  SideFiles(model, folder_of(index)).add(prefix + ".meta");
  model.files.push_back(SourceFile::of(state_file_name, state_for(prefix)));
  return model;
}

inline constexpr Adapter checkpoint_adapter{"tf-checkpoint", "", is_checkpoint, read_checkpoint,
                                            write_bundle};

}  // namespace uniquant::detail::tensorflow

namespace uniquant::adapters {

inline constexpr std::array tf_checkpoint{detail::tensorflow::checkpoint_adapter};

}  // namespace uniquant::adapters

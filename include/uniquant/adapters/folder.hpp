#pragma once

// What the adapters for models of several files share.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/foreign.hpp"

namespace uniquant::detail {

/// Whether a path is a file, and passes a test of its content.
template <std::predicate<const Region&> Test>
bool is_file_that(const fs::path& path, const Test& test) {
  return fs::is_regular_file(path) && test(Region::open(path));
}

inline std::string with_zeros(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c >= '0' && c <= '9'; }, '0');
  return name;
}

/// Of a TensorFlow checkpoint. Nothing in such a file tells what it is.
inline bool is_checkpoint_data_suffix(const std::string& suffix) {
  return with_zeros(suffix) == ".data-00000-of-00000";
}

inline void check_utf8(const fs::path& path, const std::string& stored_name) {
  if (valid_utf8(stored_name) != stored_name) {
    throw file_error(path, "has a name that is not UTF-8");
  }
}

/// Opens a file that a model needs. `what` is for the error: "the shard".
inline Region open_part(const fs::path& path, std::string_view what) {
  if (!fs::exists(path)) {
    throw file_error(path, "is missing; it is ", what,
                     " of this model, so download or copy it too");
  }
  check_utf8(path, path.filename().string());
  Region file = Region::open(path);
  if (is_lfs_pointer(file)) throw file_error(path, lfs_advice);
  return file;
}

/// The names in a folder that end so, in order.
inline std::vector<std::string> names_ending(const fs::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename().string();
    if (has_suffix(name, suffix) && !name.starts_with('.')) names.push_back(std::move(name));
  }
  sort_by(names, std::identity());
  return names;
}

/// Refuses a path below a model's folder that leads through a link, which could bring any file
/// into the output. Only those of Hugging Face's download cache are safe: from its `snapshots` to
/// its `blobs`.
inline void refuse_links(const fs::path& folder, const fs::path& path) {
  const auto is_cached = [&](const fs::path& link) {
    if (!fs::is_regular_file(link)) return false;
    const fs::path blobs = fs::canonical(link).parent_path();
    const fs::path own = fs::canonical(folder).lexically_relative(blobs.parent_path());
    return blobs.filename() == "blobs" && *own.begin() == "snapshots";
  };
  fs::path reached = folder;
  for (const fs::path& part : path.lexically_relative(folder)) {
    reached /= part;
    if (fs::is_symlink(reached) && !is_cached(reached)) {
      throw file_error(reached,
                       "is a link, which could lead out of the model; replace it with a copy");
    }
  }
}

/// Adds the files around a model's weights, which come back unchanged. Whatever else the folder
/// holds is not the model's, and must not be shipped.
class SideFiles {
 public:
  SideFiles(SourceModel& model, fs::path folder) : model_(model), folder_(std::move(folder)) {}

  /// A file, or all that a subfolder holds, if it exists.
  void add(const std::string& name) {
    if (!fs::exists(fs::symlink_status(folder_ / name))) return;
    std::set<fs::path> paths{folder_ / name};
    if (fs::is_directory(fs::symlink_status(folder_ / name))) {
      paths = {fs::recursive_directory_iterator(folder_ / name), {}};
    }
    for (const fs::path& path : paths) {
      refuse_links(folder_, path);
      if (fs::is_directory(path)) continue;
      const std::string relative = path.lexically_relative(folder_).generic_string();
      check_utf8(path, relative);
      model_.files.push_back(
          SourceFile::of(relative, model_.inputs.emplace_back(open_part(path, "a part"))));
    }
    known_.insert(fs::path(name).begin()->string());
  }

  /// Notes what the folder holds besides the model's inputs and these names.
  void note_others(std::initializer_list<std::string> expected = {}) {
    known_.insert(expected);
    for (const Region& input : model_.inputs) known_.insert(input.file->path().filename().string());
    constexpr std::size_t most = 8;
    std::string others;
    std::size_t count = 0;
    for (const std::string& name : names_ending(folder_, "")) {
      if (known_.contains(name) || name.ends_with(".uniq") || ++count > most) continue;
      others += (count == 1 ? "" : ", ") + quote(name);
    }
    if (count == 0) return;
    model_.local_notes.push_back(text("not known as the model's own, and so left out: ", others,
                                      count > most ? " and more" : ""));
  }

 private:
  SourceModel& model_;
  fs::path folder_;
  std::set<std::string> known_;
};

/// The one of some candidates in a folder.
inline fs::path only_one(const fs::path& folder, const std::vector<std::string>& names) {
  if (names.size() > 1) {
    throw file_error(folder, "holds several models, such as ", quote(names[0]), " and ",
                     quote(names[1]), "; name one of them");
  }
  return folder / names.at(0);
}

}  // namespace uniquant::detail

#pragma once

// Output that appears whole or not at all: written under a temporary name, synced, then renamed.

#include <sys/file.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "uniquant/io/file_writer.hpp"

namespace uniquant::detail {

struct OutputRules {
  bool overwrite = false;
  /// What the output is made from. These are never replaced, and new files get the permissions that
  /// they all have, before the umask, so that a private model stays private.
  std::vector<Region> inputs;
  /// If set, throws for any other existing file that even `overwrite` must not replace.
  std::function<void(const fs::path&)> protect{};
};

/// One file, or several in one folder. Unless it is committed, nothing remains of it.
class Output {
 public:
  Output(fs::path target, OutputRules rules)
      : target_(std::move(target)), rules_(std::move(rules)) {
    for (const Region& input : rules_.inputs) permissions_ &= input.file->permissions();
  }

  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  ~Output() {
    std::error_code ignored;
    if (!stage_.empty()) fs::remove_all(stage_, ignored);
    // Only those that are still empty go.
    for (const fs::path& folder : new_folders_) ::rmdir(folder.c_str());
  }

  [[nodiscard]] const fs::path& target() const noexcept { return target_; }

  /// Writes the target itself.
  void write_file(const Content& content) {
    check_replaceable(target_);
    open_stage(folder_of(target_));
    write(stage_ / "file", target_, content);
  }

  /// Makes the target a folder with these files. Its other files are left alone.
  void write_folder(const std::vector<std::string>& names,
                    const std::function<void(std::size_t, const ByteSink&)>& content) {
    const bool exists = fs::exists(status_of(target_));
    if (exists && !fs::is_directory(status_of(target_))) {
      throw file_error(target_, "is a file, but this model is a folder of several");
    }
    for (const std::string& name : names) {
      check_replaceable(target_ / name);
      for (fs::path above = fs::path(name).parent_path(); !above.empty();
           above = above.parent_path()) {
        check_subfolder(target_ / above);
      }
    }
    for (const std::string& name : names) add_replaced(name);
    may_swap_ = exists && can_be_swapped();
    open_stage(exists && !may_swap_ ? target_ : folder_of(target_));
    new_folder_ = !exists;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const fs::path staged = stage_ / "folder" / names[i];
      create_folders(staged.parent_path());
      write(staged, target_ / names[i], [&](const ByteSink& sink) { content(i, sink); });
    }
  }

  /// Counts a file of the target folder as replaced by nothing.
  void remove_from_folder(const std::string& name) {
    check_replaceable(target_ / name);
    if (!fs::exists(status_of(target_ / name))) return;
    obsolete_.push_back(target_ / name);
    add_replaced(name);
  }

  void commit() {
    for (const fs::path& folder : new_folders_) {
      sync_folder(folder);
      sync_folder(folder_of(folder));
    }
    if (new_folder_) {
      if (std::rename((stage_ / "folder").c_str(), target_.c_str()) == 0) {
        return sync_folder(folder_of(target_));
      }
      // Another run may have made it meanwhile.
      if (const int code = errno; !fs::is_directory(status_of(target_))) {
        throw system_error(target_, "write", code);
      }
    }
    const std::unique_ptr<File> lock = files_.size() > 1 ? lock_folder() : nullptr;
    if (lock) {
      for (const auto& [staged, target] : files_) check_replaceable(target);
      if (may_swap_ && can_be_swapped() && swap_folders()) return;
    }
    for (const auto& [staged, target] : files_) create_folders(folder_of(target));
    for (const auto& [staged, target] : files_) publish(staged, target);
    for (const fs::path& path : obsolete_) fs::remove(path);
    for (const auto& [staged, target] : files_) sync_folder(folder_of(target));
  }

 private:
  static fs::file_status status_of(const fs::path& path) {
    std::error_code ignored;  // a path that cannot be examined fails when it is written
    return fs::status(path, ignored);
  }

  static fs::file_status status_of_link(const fs::path& path) {
    std::error_code ignored;
    return fs::symlink_status(path, ignored);
  }

  static FileError exists_error(const fs::path& path) {
    return file_error(path,
                      "already exists; choose another name, or allow overwriting (--overwrite)");
  }

  // Some file systems cannot sync a folder, and the data is safe by then.
  static void sync_folder(const fs::path& folder) {
    const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    ::fsync(descriptor);
    ::close(descriptor);
  }

  void check_replaceable(const fs::path& path) const {
    const fs::file_status status = status_of(path);
    if (!fs::exists(status)) {
      if (!rules_.overwrite && fs::is_symlink(status_of_link(path))) throw exists_error(path);
      return;
    }
    if (!fs::is_regular_file(status)) throw file_error(path, "exists, and is not a regular file");
    for (const Region& input : rules_.inputs) {
      if (fs::equivalent(path, input.file->path())) {
        throw file_error(path, "is the input, which is never replaced");
      }
    }
    if (rules_.protect) rules_.protect(path);
    if (!rules_.overwrite) throw exists_error(path);
  }

  static void check_subfolder(const fs::path& folder) {
    const fs::file_status status = status_of_link(folder);
    if (fs::is_symlink(status)) {
      throw file_error(folder, "is a link, which would lead out of the output folder");
    }
    if (fs::exists(status) && ::access(folder.c_str(), W_OK) != 0) {
      throw system_error(folder, "write");
    }
  }

  void create_folders(const fs::path& folder) {
    if (folder.empty() || fs::is_directory(status_of(folder))) return;
    if (folder.has_relative_path()) create_folders(folder.parent_path());
    if (::mkdir(folder.c_str(), 0777) == 0) {
      new_folders_.insert(new_folders_.begin(), folder);
    } else if (const int code = errno; !fs::is_directory(status_of(folder))) {
      throw system_error(folder, "create the folder", code);
    }
  }

  void open_stage(const fs::path& folder) {
    create_folders(folder);
    std::string name = (folder / ".uniquant-XXXXXX").string();
    if (::mkdtemp(name.data()) == nullptr) throw system_error(target_, "write");
    stage_ = name;
  }

  void write(const fs::path& staged, const fs::path& target, const Content& content) {
    // A file that is replaced does not become readable to more people.
    const auto allowed = static_cast<mode_t>(status_of(target).permissions());
    FileWriter writer(staged, target, (permissions_ & allowed) | 0600);
    content([&](ByteSpan bytes) { writer.write(bytes); });
    writer.finish();
    files_.emplace_back(staged, target);
  }

  /// Keeps other runs from publishing there, where the file system has locks.
  [[nodiscard]] std::unique_ptr<File> lock_folder() const {
    for (;;) {
      auto folder =
          std::make_unique<File>(::open(target_.c_str(), O_RDONLY | O_CLOEXEC), target_, "write");
      while (::flock(folder->descriptor(), LOCK_EX) != 0 && errno == EINTR) continue;
      if (folder->is_at(target_)) return folder;  // or the last holder has swapped it
    }
  }

  void add_replaced(fs::path name) {
    while (!name.empty() && replaced_.insert(name).second) name = name.parent_path();
  }

  /// As the working folder, or one above it.
  [[nodiscard]] bool is_in_use() const {
    std::error_code ignored;
    const fs::path relative = fs::relative(fs::current_path(ignored), target_, ignored);
    return relative.empty() || *relative.begin() != "..";
  }

  /// Whether the target holds an earlier output and nothing else, and may be renamed.
  [[nodiscard]] bool can_be_swapped() const {
    const fs::path parent = folder_of(target_);
    struct stat own{};
    struct stat above{};
    if (::lstat(target_.c_str(), &own) != 0 || ::stat(parent.c_str(), &above) != 0 ||
        !S_ISDIR(own.st_mode) || own.st_dev != above.st_dev || own.st_uid != ::geteuid() ||
        ::access(parent.c_str(), W_OK) != 0 || ::access(target_.c_str(), W_OK) != 0 ||
        is_in_use()) {
      return false;
    }
    std::error_code changed;  // by another run, if no lock is held
    fs::recursive_directory_iterator entry(target_, changed);
    if (entry == fs::end(entry)) return false;
    for (; entry != fs::end(entry); entry.increment(changed)) {
      if (entry->is_symlink(changed) ||
          !replaced_.contains(entry->path().lexically_relative(target_))) {
        return false;
      }
    }
    return !changed;
  }

  /// Replaces an earlier output in one step, so that no kill leaves half of each. False if the
  /// system cannot.
  bool swap_folders() {
#ifdef RENAME_EXCHANGE
    const fs::path folder = stage_ / "folder";
    fs::permissions(folder, status_of(target_).permissions());
    for (const fs::path& name : replaced_) {
      const fs::file_status earlier = status_of(target_ / name);
      if (fs::is_directory(earlier)) fs::permissions(folder / name, earlier.permissions());
    }
    if (::renameat2(AT_FDCWD, folder.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0) {
      return false;
    }
    sync_folder(folder_of(target_));
    // By name, so that a file which has just arrived is not lost.
    std::for_each(replaced_.rbegin(), replaced_.rend(),
                  [&](const fs::path& name) { std::remove((folder / name).c_str()); });
    ::rmdir(folder.c_str());
    ::rmdir(std::exchange(stage_, {}).c_str());
    return true;
#else
    return false;
#endif
  }

  // A link, unlike a rename, fails if another program has taken the name meanwhile. Some file
  // systems have no links.
  void publish(const fs::path& staged, const fs::path& target) const {
    if (rules_.overwrite || ::link(staged.c_str(), target.c_str()) != 0) {
      if (!rules_.overwrite && fs::exists(status_of_link(target))) throw exists_error(target);
      if (std::rename(staged.c_str(), target.c_str()) != 0) throw system_error(target, "write");
    }
  }

  fs::path target_;
  OutputRules rules_;
  mode_t permissions_ = 0666;
  fs::path stage_;
  bool new_folder_ = false;
  bool may_swap_ = false;
  std::set<fs::path> replaced_;        ///< Files of the target folder, and the folders above them.
  std::vector<fs::path> new_folders_;  ///< Innermost first.
  std::vector<std::pair<fs::path, fs::path>> files_;
  std::vector<fs::path> obsolete_;
};

}  // namespace uniquant::detail

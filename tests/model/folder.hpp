#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "support/values.hpp"
#include "uniquant/io/file.hpp"

namespace test {

namespace fs = std::filesystem;

inline fs::path example() { return fs::path(UNIQUANT_ROOT) / "examples/fashion.keras"; }

inline std::string content_of(const fs::path& path) {
  return uq::detail::Region::open(path).peek(fs::file_size(path));
}

/// A temporary folder that holds the example as net.keras.
class Folder {
 public:
  Folder() {
    std::string name = (fs::temp_directory_path() / "uniquant-test-XXXXXX").string();
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
    fs::copy_file(example(), path_ / "net.keras");
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const fs::path& name) const { return path_ / name; }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> result;
    for (const auto& entry : fs::recursive_directory_iterator(path_)) {
      result.insert(entry.path().lexically_relative(path_).string());
    }
    return result;
  }

 private:
  fs::path path_;
};

}  // namespace test

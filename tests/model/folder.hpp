#pragma once

#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "support/values.hpp"
#include "uniquant/io/file.hpp"

namespace test {

namespace fs = std::filesystem;

inline fs::path example() { return fs::path(UNIQUANT_ROOT) / "examples/fashion.keras"; }

inline std::string content_of(const fs::path& path) {
  return uq::detail::Region::open(path).peek(fs::file_size(path));
}

/// Normal values under PyTorch's names.
inline void write_safetensors(const fs::path& path) {
  const std::vector<std::tuple<std::string, std::size_t, std::size_t>> tensors{
      {"embedding.weight", 2100, 77}, {"tiny_embedding.weight", 900, 5},
      {"fc.weight", 70, 100},         {"fc.bias", 70, 0},
      {"narrow_fc.weight", 600, 9},   {"rnn.weight_ih", 64, 64},
      {"rnn.weight_hh", 64, 64},      {"block.tcn.weight", 8, 6}};
  std::string header;
  std::size_t end = 0;
  for (const auto& [name, rows, width] : tensors) {
    const std::size_t start = std::exchange(end, end + 4 * rows * std::max<std::size_t>(width, 1));
    header += uq::detail::text(
        header.empty() ? "{\"" : ",\"", name, R"(":{"dtype":"F32","shape":[)",
        name.starts_with("block") ? "1," : "", rows, width == 0 ? "" : "," + std::to_string(width),
        R"(],"data_offsets":[)", start, ",", end, "]}");
  }
  header += '}';
  const std::vector<float> values = normal(end / 4);
  std::ofstream file(path, std::ios::binary);
  file << uq::detail::text_of(uq::detail::bytes_of_number(std::uint64_t{header.size()})) << header;
  file.write(reinterpret_cast<const char*>(values.data()), static_cast<std::streamsize>(end));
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

#pragma once

// The JSON index of sharded weights, which Keras and Hugging Face write alike: a `weight_map` from
// each tensor or group to its shard, or to a list of shards.

#include <set>
#include <string>
#include <vector>

#include "uniquant/adapters/folder.hpp"
#include "uniquant/io/json_reader.hpp"

namespace uniquant::detail {

/// For a file that is read alone, though its name ends as a shard's does. Zeros stand for digits.
inline void note_lone_shard(SourceModel& model, const fs::path& path, std::string_view suffix) {
  if (!with_zeros(path.filename().string()).ends_with(suffix)) return;
  model.local_notes.emplace_back(
      "this is one shard; name its index or its folder for the whole model");
}

class ShardIndex {
 public:
  struct Item {
    std::string key;
    std::vector<std::string> shards;
    bool is_list;  ///< Keras 3.10 loads nothing from a list, and does not say so.
  };

  static bool recognises(const Region& file) {
    const std::string start = file.peek(stream_piece);
    const std::size_t first = start.find_first_not_of("\xef\xbb\xbf \t\r\n");
    return first != std::string::npos && start[first] == '{' &&
           start.find("\"weight_map\"") != std::string::npos;
  }

  /// Whether a path is an index whose first shard passes a test. Throws if that shard is missing.
  template <std::predicate<const Region&> Test>
  static bool leads_to(const fs::path& path, const Test& test) {
    if (!is_file_that(path, recognises)) return false;
    const ShardIndex index(path);
    return test(index.open(*index.shards().begin()));
  }

  explicit ShardIndex(const fs::path& path) : file_(open_part(path, "the index")) {
    try {
      if (file_.size > max_json_size) throw Malformed("it is over 256 MiB");
      const JsonDocument document(file_.peek(file_.size));
      for (const Json json : Json(document)["weight_map"].members()) {
        Item& item = items_.emplace_back(Item{std::string(json.key()), {}, json.is_array()});
        for (const Json shard : json.is_array() ? json.items() : std::vector{json}) {
          item.shards.push_back(shard.string());
        }
        shards_.insert(item.shards.begin(), item.shards.end());
      }
      if (shards_.empty()) throw Malformed("it names no shards");
      for (const std::string& shard : shards_) {
        if (!stays_inside(shard)) {
          throw Malformed("the shard ", quote(shard), " is outside its folder");
        }
      }
    } catch (const Malformed& error) {
      throw file_error(path, "is a damaged index of shards: ", error.what());
    }
  }

  [[nodiscard]] const Region& file() const noexcept { return file_; }
  [[nodiscard]] std::string name() const { return file_.file->path().filename().string(); }
  [[nodiscard]] const std::vector<Item>& items() const noexcept { return items_; }
  [[nodiscard]] const std::set<std::string>& shards() const noexcept { return shards_; }

  [[nodiscard]] Region open(const std::string& shard) const {
    return open_part(file_.file->path().parent_path() / shard, "a shard");
  }

  [[nodiscard]] FileError lacks(const std::string& shard, const std::string& key) const {
    return file_error(file_.file->path(), "the shard ", quote(shard), " does not hold ", quote(key),
                      "; the index and the shards are not of one model");
  }

 private:
  Region file_;
  std::vector<Item> items_;
  std::set<std::string> shards_;
};

}  // namespace uniquant::detail

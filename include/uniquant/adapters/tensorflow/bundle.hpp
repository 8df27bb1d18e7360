#pragma once

// A tensor bundle on disk: PREFIX.index, and its data files PREFIX.data-00000-of-00002 and so on.

#include <cstdint>
#include <iomanip>
#include <string>
#include <vector>

#include "uniquant/adapters/folder.hpp"
#include "uniquant/adapters/tensorflow/index.hpp"
#include "uniquant/io/region_reader.hpp"

namespace uniquant::detail::tensorflow {

inline std::string shard_suffix(std::uint64_t shard, std::uint64_t shards) {
  return text(std::setfill('0'), ".data-", std::setw(5), shard, "-of-", std::setw(5), shards);
}

/// Every entry lies inside its data file.
class Bundle {
 public:
  /// The data files are named after the index, whatever its suffix.
  explicit Bundle(const fs::path& index_path)
      : prefix_(fs::path(index_path).replace_extension()),
        file_(open_part(index_path, "the index")) {
    try {
      if (file_.size > max_index_size) throw too_large();
      index_ = Index::parse(file_.peek(file_.size));
    } catch (const Index::IsVersion1&) {
      throw is_version_1();
    } catch (const Malformed& error) {
      throw damaged(error);
    }
    std::uint64_t budget = std::uint64_t{1} << 30;
    for (std::uint64_t shard = 0; shard < index_.shards; ++shard) {
      shards_.push_back(
          open_part(prefix_.string() + shard_suffix(shard, index_.shards), "a shard"));
      budget += most_sharing * shards_.back().size;
    }
    for (const Entry& entry : index_.entries) {
      if (entry.offset + entry.size > shards_[entry.shard].size) {
        throw error_in(entry, "is cut off in or before the tensor ", quote(name_of(entry)));
      }
      if (entry.size > budget) throw damaged(Malformed("its tensors overlap far too often"));
      budget -= entry.size;
    }
  }

  [[nodiscard]] const fs::path& prefix() const noexcept { return prefix_; }
  [[nodiscard]] const Region& file() const noexcept { return file_; }
  [[nodiscard]] const std::vector<Region>& shards() const noexcept { return shards_; }
  [[nodiscard]] const Index& index() const noexcept { return index_; }

  [[nodiscard]] Region bytes_of(const Entry& entry) const {
    return shards_[entry.shard].part(entry.offset, entry.size);
  }

  [[nodiscard]] FileError damaged(const Malformed& error) const {
    return file_error(file_.file->path(), "the checkpoint's index is damaged: ", error.what());
  }

  /// Checks every tensor, and shows the bytes to `progress`.
  void verify(const ByteSink& progress) const {
    for (const std::size_t i : index_.in_stored_order()) {
      if (index_.entries[i].slices.empty()) verify(index_.entries[i], progress);
    }
  }

  /// The value of a string scalar.
  [[nodiscard]] std::string read_string(const Entry& entry) const {
    if (entry.type != Entry::string_type || !entry.shape.empty() || entry.size > max_index_size) {
      throw Malformed(quote(entry.key), " is not one string, or is over 256 MiB");
    }
    std::string value;
    verify(entry, [&](ByteSpan bytes) { value += text_of(bytes); });
    return value;
  }

 private:
  /// Entries may share bytes, as the slots of a restored checkpoint do.
  static constexpr std::uint64_t most_sharing = 16;

  /// A piece's key has its variable's name between two zero bytes.
  static std::string_view name_of(const Entry& entry) {
    const std::string_view key = entry.key;
    return entry.is_piece() ? key.substr(1, key.find('\0', 1) - 1) : key;
  }

  template <class... Parts>
  [[nodiscard]] FileError error_in(const Entry& entry, const Parts&... parts) const {
    return file_error(shards_[entry.shard].file->path(), parts..., "; download or copy it again");
  }

  /// An index has its suffix, or its data files could not be found.
  [[nodiscard]] FileError too_large() const {
    const bool is_index = has_suffix(file_.file->path().string(), ".index");
    return is_index ? damaged(Malformed("it is over 256 MiB")) : is_version_1();
  }

  [[nodiscard]] FileError is_version_1() const {
    return file_error(file_.file->path(),
                      "is a checkpoint in the single-file V1 format; read it with "
                      "tf.train.load_checkpoint and save it with tf.compat.v1.train.Saver");
  }

  static std::uint64_t take_varint(RegionReader& reader) {
    std::string bytes;
    do {
      bytes += reader.number<char>();
    } while ((bytes.back() & 0x80) != 0 && bytes.size() < protozero::max_varint_length);
    const char* next = bytes.data();
    return parsing([&] { return protozero::decode_varint(&next, next + bytes.size()); });
  }

  /// Strings and variants have lengths that are stored as varints, and summed as plain numbers.
  void verify(const Entry& entry, const ByteSink& sink) const {
    Crc crc;
    RegionReader reader(bytes_of(entry));
    const ByteSink add = [&](ByteSpan bytes) {
      crc.add(bytes);
      sink(bytes);
    };
    std::uint64_t count = entry.is_dense() ? 0 : 1;
    for (const std::size_t extent : entry.shape) count *= extent;
    bool is_whole = true;
    try {
      for (std::uint64_t i = 0; i < count; ++i) {
        const std::uint64_t length = take_varint(reader);
        const bool is_short = entry.type == Entry::string_type && length <= UINT32_MAX;
        crc.add(ByteSpan(bytes_of_number(length)).first(is_short ? 4 : 8));
        if (entry.type == Entry::string_type) continue;
        reader.copy_to(add, length);
        crc.add(reader.take(4));
      }
      if (entry.type == Entry::string_type) crc.add(reader.take(4));
      reader.copy_to(add, reader.left());
    } catch (const Malformed&) {
      is_whole = false;
    }
    if (!is_whole || !checksums_match(crc.masked(), entry.checksum)) {
      throw error_in(entry, "the tensor ", quote(name_of(entry)), " has a wrong checksum");
    }
  }

  fs::path prefix_;
  Region file_;
  Index index_;
  std::vector<Region> shards_;
};

}  // namespace uniquant::detail::tensorflow

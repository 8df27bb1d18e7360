#pragma once

// Writing a bundle back: the data files, and then the index with their checksums.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/tensorflow/index.hpp"

namespace uniquant::detail::tensorflow {

/// Sets the checksums of a data file's entries as its bytes pass. Entries may start together.
class EntrySummer {
 public:
  /// In the order of their bytes.
  explicit EntrySummer(std::span<Entry* const> entries) : entries_(entries) {}

  void add(ByteSpan bytes) {
    const auto advance_to = [&](std::uint64_t end) {
      const ByteSpan passed = bytes.first(std::min<std::uint64_t>(end - position_, bytes.size()));
      bytes = bytes.subspan(passed.size());
      position_ += passed.size();
      return passed;
    };
    for (; !entries_.empty(); entries_ = entries_.subspan(1)) {
      Entry& entry = *entries_.front();
      if (entry.offset != start_) {
        if (entry.offset < position_) throw Malformed("its tensors overlap");
        advance_to(entry.offset);
        if (position_ < entry.offset) return;
        start_ = entry.offset;
        crc_ = {};
      }
      crc_.add(advance_to(entry.offset + entry.size));
      if (position_ < entry.offset + entry.size) return;
      entry.checksum = crc_.masked();
    }
  }

 private:
  std::span<Entry* const> entries_;
  std::uint64_t position_ = 0;
  std::uint64_t start_ = 0;
  Crc crc_;
};

/// For the files that `BundleSplitter` began. Throws Malformed.
class BundleRestorer {
 public:
  explicit BundleRestorer(const RestoredFiles& files) : files_(files) {
    try {
      index_ = Index::parse(files.read(0, max_index_size));
    } catch (const Index::IsVersion1&) {
      throw Malformed("its index has no shards");
    }
    if (index_.shards >= files.names.size()) throw Malformed("it lacks a shard");
    dense_.resize(index_.shards);
    for (const std::size_t i : index_.in_stored_order()) {
      Entry& entry = index_.entries[i];
      if (entry.is_dense() && entry.slices.empty()) dense_[entry.shard].push_back(&entry);
    }
    kept_ = std::accumulate(files.sizes.begin(), files.sizes.end(), std::uint64_t{0});
  }

  void write(Output& output) {
    std::vector<std::string> names = files_.names;
    std::rotate(names.begin(), names.begin() + 1, names.end());
    output.write_folder(names, [&](std::size_t i, const ByteSink& sink) {
      if (i < index_.shards) return write_shard(i, sink);
      if (i + 1 < names.size()) return files_.write(i + 1, sink);
      sink(bytes_of(index_.serialized()));
    });
  }

 private:
  void write_shard(std::size_t shard, const ByteSink& sink) {
    const std::vector<Entry*>& entries = dense_[shard];
    const std::uint64_t size = files_.sizes[1 + shard];
    const std::uint64_t end = entries.empty() ? 0 : entries.back()->offset + entries.back()->size;
    if (end > size + most_zeros * kept_) throw Malformed("a tensor lies outside its shard");
    EntrySummer summer(entries);
    const ByteSink summed = [&](ByteSpan bytes) {
      summer.add(bytes);
      sink(bytes);
    };
    summer.add({});  // for empty tensors in an empty file
    files_.write(1 + shard, summed);
    const std::vector<std::uint8_t> zeros(end > size ? stream_piece : 0);
    for (std::uint64_t done = size; done < end; done += zeros.size()) {
      summed(ByteSpan(zeros).first(std::min<std::uint64_t>(zeros.size(), end - done)));
    }
  }

  const RestoredFiles& files_;
  Index index_;
  std::vector<std::vector<Entry*>> dense_;  ///< Of each shard.
  std::uint64_t kept_ = 0;
};

inline void write_bundle(const RestoredFiles& files, Output& output) {
  BundleRestorer(files).write(output);
}

}  // namespace uniquant::detail::tensorflow

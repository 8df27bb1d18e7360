#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "uniquant/io/file.hpp"

namespace uniquant::detail::hdf5 {

/// Holds only the words that are not zero. HDF5 takes a kilobyte for a group, mostly to grow into.
class SparsePage {
 public:
  static constexpr std::size_t size = 2048;
  using Bytes = std::array<std::uint8_t, size>;

  SparsePage() = default;

  explicit SparsePage(const Bytes& bytes) {
    auto words = std::bit_cast<Words>(bytes);
    for (std::size_t i = 0; i < words.size(); ++i) is_held_[i] = words[i] != 0;
    held_.assign(words.begin(), std::remove(words.begin(), words.end(), 0));
  }

  [[nodiscard]] Bytes unpacked() const {
    Words words{};
    for (std::size_t i = 0, next = 0; next < held_.size(); ++i) {
      if (is_held_[i]) words[i] = held_[next++];
    }
    return std::bit_cast<Bytes>(words);
  }

 private:
  using Words = std::array<std::uint64_t, size / sizeof(std::uint64_t)>;

  std::bitset<std::tuple_size_v<Words>> is_held_;
  std::vector<std::uint64_t> held_;
};

/// A region to read, or else a new file in which what was never written takes no memory.
class Storage {
 public:
  Storage() = default;
  explicit Storage(const Region& region) : size(region.size), region_(region) {}

  /// Gives zeros past the end.
  void read(std::uint64_t offset, std::span<std::uint8_t> to) const {
    std::fill(to.begin(), to.end(), std::uint8_t{0});
    if (region_.file) {
      if (offset < size) {
        region_.file->read(region_.offset + offset, to.first(std::min(to.size(), size - offset)));
      }
      return;
    }
    for_each_page(offset, to.size(),
                  [&](std::uint64_t page, std::size_t start, std::size_t done, std::size_t count) {
                    const auto found = pages_.find(page);
                    if (found != pages_.end()) {
                      std::copy_n(&found->second.unpacked()[start], count, &to[done]);
                    }
                  });
  }

  void write(std::uint64_t offset, ByteSpan from) {
    for_each_page(offset, from.size(),
                  [&](std::uint64_t page, std::size_t start, std::size_t done, std::size_t count) {
                    SparsePage& stored = pages_[page];
                    SparsePage::Bytes bytes = stored.unpacked();
                    std::copy_n(&from[done], count, &bytes[start]);
                    stored = SparsePage(bytes);
                  });
  }

  std::uint64_t size = 0;

 private:
  static constexpr std::size_t page_size = SparsePage::size;

  template <class Action>
  static void for_each_page(std::uint64_t offset, std::size_t length, const Action& action) {
    for (std::size_t done = 0; done < length;) {
      const std::size_t start = (offset + done) % page_size;
      const std::size_t count = std::min(page_size - start, length - done);
      action((offset + done) / page_size, start, done, count);
      done += count;
    }
  }

  Region region_;
  std::map<std::uint64_t, SparsePage> pages_;
};

}  // namespace uniquant::detail::hdf5

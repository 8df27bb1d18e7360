#pragma once

// Joining the pieces of a sliced variable. TensorFlow reads any slice from a whole tensor, so the
// restored checkpoint need not cut it again.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "uniquant/adapters/tensorflow/bundle.hpp"

namespace uniquant::detail::tensorflow {

/// A number in TensorFlow's OrderedCode: big-endian, under a leading one for each of its bytes.
inline void append_ordered(std::string& key, std::uint64_t number) {
  unsigned size = 1;
  while (number >> (7 * size - 1) != 0) ++size;
  number |= ((std::uint64_t{1} << size) - 1) << 7 * size;
  while (size-- > 0) key += static_cast<char>(number >> 8 * size);
}

/// For a slice that lies inside its variable.
inline std::string key_of_piece(const std::string& name, const Slice& slice) {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key +=
      slice.empty() ? std::string{0, 1, 0} : std::string{0, 1, 1, static_cast<char>(slice.size())};
  for (const auto& [start, length] : slice) {
    append_ordered(key, start);
    if (length) {
      append_ordered(key, *length);
    } else {
      key += '\x7f';  // -1
    }
  }
  return key;
}

/// The bytes of one piece, which come in the whole tensor in the same order as in the piece.
class Piece {
 public:
  Piece(const Bundle& bundle, const Entry& whole, const TensorInfo& info, const Slice& slice) {
    if (slice.size() != info.shape.size()) throw Malformed("a slice has the wrong rank");
    std::uint64_t stride = info.size_bytes();
    std::uint64_t size = info.element_size;
    for (std::size_t axis = 0; axis < slice.size(); ++axis) {
      const std::uint64_t extent = info.shape[axis];
      const std::uint64_t length = slice[axis].length.value_or(extent);
      if (length > extent || slice[axis].start > extent - length) {
        throw Malformed("a slice lies outside it");
      }
      stride /= std::max<std::uint64_t>(extent, 1);
      size *= length;
      first_ += slice[axis].start * stride;
      axes_.push_back({length, stride});
    }
    const Entry* const entry = bundle.index().find(key_of_piece(whole.key, slice));
    if (entry == nullptr || entry->size != size) throw Malformed("a slice is missing");
    bytes_ = bundle.bytes_of(*entry);
    shard_ = entry->shard;
    // A run goes on through all the last axes that it fills.
    for (run_ = info.element_size; !axes_.empty() && axes_.back().stride == run_;
         axes_.pop_back()) {
      run_ *= axes_.back().length;
    }
  }

  [[nodiscard]] std::uint64_t shard() const noexcept { return shard_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return bytes_.size; }

  /// Where a stretch of the piece lies in the whole tensor.
  struct Stretch {
    std::uint64_t offset;
    std::uint64_t size;
  };

  /// Reads on to the offset `end` in the whole tensor, and returns where those bytes belong.
  std::vector<Stretch> read_until(std::uint64_t end, Buffer& bytes) {
    std::vector<Stretch> stretches;
    const std::uint64_t start = done_;
    while (done_ < size()) {
      std::uint64_t offset = first_ + done_ % run_;
      std::uint64_t index = done_ / run_;
      for (auto axis = axes_.rbegin(); axis != axes_.rend(); index /= axis++->length) {
        offset += index % axis->length * axis->stride;
      }
      if (offset >= end) break;
      stretches.push_back({offset, std::min(run_ - done_ % run_, end - offset)});
      done_ += stretches.back().size;
    }
    bytes_.part(start, done_ - start).read(bytes);
    return stretches;
  }

 private:
  struct Axis {
    std::uint64_t length;
    std::uint64_t stride;  ///< In the whole tensor, in bytes.
  };

  Region bytes_;
  std::uint64_t shard_ = 0;
  std::vector<Axis> axes_;
  std::uint64_t first_ = 0;
  std::uint64_t run_ = 0;
  std::uint64_t done_ = 0;
};

/// Throws Malformed.
inline std::vector<Piece> pieces_of(const Bundle& bundle, const Entry& whole,
                                    const TensorInfo& info) {
  std::vector<Piece> pieces;
  std::uint64_t size = 0;
  for (const Slice& slice : whole.slices) {
    size += pieces.emplace_back(bundle, whole, info, slice).size();
    if (size > info.size_bytes()) throw Malformed("its slices overlap");
  }
  if (size < info.size_bytes()) throw Malformed("a slice is missing");
  return pieces;
}

/// Writes the whole tensor of `size` bytes. Throws Malformed.
inline void join(std::vector<Piece> pieces, std::uint64_t size, const ByteSink& sink) {
  constexpr std::uint64_t block_size = 4 * stream_piece;
  Buffer block;
  Buffer bytes;
  std::string filled;
  for (std::uint64_t start = 0; start < size; start += block_size) {
    block.reset(std::min(block_size, size - start));
    filled.assign(block.size(), 0);
    for (Piece& piece : pieces) {
      std::size_t done = 0;
      for (const auto& [offset, length] : piece.read_until(start + block.size(), bytes)) {
        std::memcpy(block.data() + (offset - start), bytes.data() + done, length);
        std::memset(&filled[offset - start], 1, length);
        done += length;
      }
    }
    // The sizes add up, so a gap means an overlap.
    if (filled.find('\0') != std::string::npos) throw Malformed("its slices overlap");
    sink(block.span());
  }
}

}  // namespace uniquant::detail::tensorflow

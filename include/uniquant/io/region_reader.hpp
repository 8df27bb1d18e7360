#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "uniquant/io/file.hpp"

namespace uniquant::detail {

/// Reads a region from its start to its end, in pieces of any size. Throws Malformed past the end.
class RegionReader {
 public:
  explicit RegionReader(Region region) : region_(std::move(region)) {}

  /// Of bytes that outlive it.
  explicit RegionReader(ByteSpan bytes) : region_{nullptr, 0, bytes.size()}, buffered_(bytes) {}

  [[nodiscard]] std::uint64_t left() const noexcept { return region_.size - position_; }

  /// The bytes last until the next call.
  ByteSpan take(std::uint64_t size) {
    if (size > left()) throw Malformed("it ends too early");
    if (size > buffered_.size()) {
      region_.part(position_, std::clamp<std::uint64_t>(stream_piece, size, left())).read(buffer_);
      buffered_ = buffer_.span();
    }
    position_ += size;
    return std::exchange(buffered_, buffered_.subspan(size)).first(size);
  }

  /// A little-endian number.
  template <class T>
    requires std::is_arithmetic_v<T>
  T number() {
    return number_in<T>(text_of(take(sizeof(T))));
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  T big_endian_number() {
    const ByteSpan bytes = take(sizeof(T));
    T result{};
    std::reverse_copy(bytes.begin(), bytes.end(), reinterpret_cast<std::uint8_t*>(&result));
    return result;
  }

  void copy_to(const ByteSink& sink, std::uint64_t size) {
    for (std::uint64_t done = 0; done < size; done += stream_piece) {
      sink(take(std::min<std::uint64_t>(stream_piece, size - done)));
    }
  }

 private:
  Region region_;
  std::uint64_t position_ = 0;
  Buffer buffer_;
  ByteSpan buffered_;
};

}  // namespace uniquant::detail

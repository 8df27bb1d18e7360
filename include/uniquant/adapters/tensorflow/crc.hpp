#pragma once

#include <isa-l/crc.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "uniquant/io/checksum.hpp"

namespace uniquant::detail::tensorflow {

/// CRC-32C of a stream.
class Crc {
 public:
  Crc& add(ByteSpan bytes) {
    // ISA-L counts in an int, and only reads what it takes as mutable.
    for (std::size_t done = 0; done < bytes.size(); done += stream_piece) {
      state_ = crc32_iscsi(const_cast<std::uint8_t*>(&bytes[done]),  // NOLINT(*-const-cast)
                           static_cast<int>(std::min(stream_piece, bytes.size() - done)), state_);
    }
    return *this;
  }

  /// As TensorFlow stores it.
  [[nodiscard]] std::uint32_t masked() const noexcept {
    return std::rotr(~state_, 15) + 0xa282'ead8;
  }

 private:
  std::uint32_t state_ = ~std::uint32_t{0};
};

}  // namespace uniquant::detail::tensorflow

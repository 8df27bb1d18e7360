#pragma once

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include <iomanip>
#include <string>

#include "uniquant/io/file.hpp"

namespace uniquant::detail {

/// XXH3's 64 bits, as 16 hexadecimal digits.
inline std::string checksum(ByteSpan bytes) {
  return text(std::hex, std::setfill('0'), std::setw(16), XXH3_64bits(bytes.data(), bytes.size()));
}

/// Tells files apart without reading them whole: their size, and 64 samples of 4 KiB.
inline std::string fingerprint(const Region& file) {
  constexpr std::uint64_t samples = 64;
  std::string sampled = text(file.size);
  for (std::uint64_t i = 0; i < samples; ++i) sampled += file.peek(4096, file.size / samples * i);
  return checksum(bytes_of(sampled));
}

}  // namespace uniquant::detail

#pragma once

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include <charconv>
#include <cstdint>
#include <string>
#include <utility>

#include "uniquant/io/file.hpp"

namespace uniquant::detail {

inline std::uint64_t checksum(ByteSpan bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

/// Fuzzers get past checksums, by the macro that is customary for that.
[[nodiscard]] constexpr bool checksums_match(std::uint64_t found, std::uint64_t stored) noexcept {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  found = stored;
#endif
  return found == stored;
}

/// Sixteen digits.
inline std::string hexadecimal(std::uint64_t number) {
  std::string digits(16, '0');
  const char* const end = std::to_chars(digits.data(), digits.data() + 16, number, 16).ptr;
  std::rotate(digits.begin(), digits.begin() + (end - digits.data()), digits.end());
  return digits;
}

/// Tells files apart without reading them whole: their size, and 64 samples of 4 KiB.
inline std::string fingerprint(const Region& file) {
  constexpr std::uint64_t samples = 64;
  std::string sampled = text(file.size);
  for (std::uint64_t i = 0; i < samples; ++i) sampled += file.peek(4096, file.size / samples * i);
  return hexadecimal(checksum(bytes_of(sampled)));
}

/// 128 bits: enough to take regions with equal digests for equal.
using Digest = std::pair<std::uint64_t, std::uint64_t>;

inline Digest digest(const Content& content) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  content([&](ByteSpan bytes) { XXH3_128bits_update(&state, bytes.data(), bytes.size()); });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

}  // namespace uniquant::detail

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace uniquant::detail {

/// Copies bits [begin, end) to the same place in `to`. A byte that the range covers in part may be
/// shared with another thread's tile and is changed atomically, so tiles need no alignment.
inline void copy_bits(const std::uint8_t* from, std::uint8_t* to, std::size_t begin,
                      std::size_t end) noexcept {
  const auto merge = [&](std::size_t byte, unsigned mask) {
    const std::atomic_ref<std::uint8_t> shared(to[byte]);
    const unsigned changes = (shared.load(std::memory_order_relaxed) ^ from[byte]) & mask;
    shared.fetch_xor(static_cast<std::uint8_t>(changes), std::memory_order_relaxed);
  };
  const unsigned head = 0xffU << (begin % 8);
  const unsigned tail = ~(0xffU << (end % 8));
  if (begin / 8 == end / 8) {
    if (begin != end) merge(begin / 8, head & tail);
    return;
  }
  const std::size_t first_whole = (begin + 7) / 8;
  if (begin % 8 != 0) merge(begin / 8, head);
  if (end % 8 != 0) merge(end / 8, tail);
  std::memcpy(to + first_whole, from + first_whole, end / 8 - first_whole);
}

}  // namespace uniquant::detail

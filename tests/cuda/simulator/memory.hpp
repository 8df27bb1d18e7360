#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <map>

#include "ptx.hpp"

namespace simulator {

inline constexpr int host = -1;  ///< As the device of pinned memory.

struct Allocation {
  std::uint8_t* bytes;
  Word address;
  std::size_t size;
  int device;
};

/// What the runtime has allocated. Device addresses are ones at which the host would crash.
class Memory {
 public:
  static constexpr std::size_t per_device = std::size_t{64} << 30;
  /// Larger allocations start as zeros that take no room; the others, as junk.
  static constexpr std::size_t sparse_size = std::size_t{64} << 20;

  /// Zero if there is no room.
  Word allocate(std::size_t size, int device) {
    if (size > free_bytes(device)) return 0;
    void* const bytes = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) return 0;
    if (size < sparse_size) std::memset(bytes, 0xa5, size);
    const Word address = reinterpret_cast<Word>(bytes) | (device == host ? 0 : device_tag);
    allocations_[address] = {static_cast<std::uint8_t*>(bytes), address, size, device};
    return address;
  }

  void release(Word address) {
    const Allocation allocation = allocations_.at(address);
    munmap(allocation.bytes, allocation.size + 1);
    allocations_.erase(address);
  }

  [[nodiscard]] std::size_t free_bytes(int device) const {
    std::size_t left = per_device;
    for (const auto& [address, allocation] : allocations_) {
      left -= allocation.device == device ? allocation.size : 0;
    }
    return left;
  }

  /// The allocation that holds all these bytes, or null.
  [[nodiscard]] const Allocation* find(Word address, std::size_t size) const {
    auto found = allocations_.upper_bound(address);
    if (found == allocations_.begin()) return nullptr;
    const Allocation& allocation = (--found)->second;
    return address - allocation.address + size <= allocation.size ? &allocation : nullptr;
  }

  /// For a copy, whose ends may be any memory of the host's.
  [[nodiscard]] std::uint8_t* bytes_at(const void* pointer, std::size_t size) const {
    const auto address = reinterpret_cast<Word>(pointer);
    if (const Allocation* found = find(address, size)) {
      return found->bytes + (address - found->address);
    }
    if ((address & device_tag) != 0) fail("a copy goes outside its allocation");
    return static_cast<std::uint8_t*>(const_cast<void*>(pointer));
  }

 private:
  static constexpr Word device_tag = Word{1} << 55;

  std::map<Word, Allocation> allocations_;
};

}  // namespace simulator

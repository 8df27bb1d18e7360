#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "uniquant/io/file.hpp"

namespace uniquant::detail {

/// A region in memory, of which only the pages that are touched are read. If the file is cut short
/// meanwhile, touching them raises SIGBUS.
class Mapping {
 public:
  explicit Mapping(const Region& region)
      : lead_(region.offset % static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE))),
        size_(region.size) {
    if (size_ == 0) return;
    if (region.file->size() < region.offset + size_) {
      throw file_error(region.file->path(), "is cut off");
    }
    address_ = ::mmap(nullptr, lead_ + size_, PROT_READ, MAP_PRIVATE, region.file->descriptor(),
                      static_cast<off_t>(region.offset - lead_));
    if (address_ == MAP_FAILED) throw system_error(region.file->path(), "read");
  }

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (size_ != 0) ::munmap(address_, lead_ + size_);
  }

  [[nodiscard]] ByteSpan bytes() const noexcept {
    return {size_ == 0 ? nullptr : static_cast<const std::uint8_t*>(address_) + lead_, size_};
  }

 private:
  std::size_t lead_;
  std::size_t size_;
  void* address_ = nullptr;
};

}  // namespace uniquant::detail

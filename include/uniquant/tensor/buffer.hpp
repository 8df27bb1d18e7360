#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace uniquant::detail {

/// Asks for huge pages under a large, untouched allocation. Faulting it in 4 KiB at a time would
/// take several times as long as filling it.
inline void expect_to_fill([[maybe_unused]] void* data,
                           [[maybe_unused]] std::size_t size) noexcept {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (size >= 2 * huge_page && std::align(huge_page, huge_page, data, size) != nullptr) {
    madvise(data, size / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

/// Bytes that, unlike a vector's, are not zeroed before they are filled.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size) { reset(size); }
  Buffer(const Buffer& other) { assign(other.span()); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() = default;

  /// Sets the size and forgets the contents. Allocates only to grow.
  void reset(std::size_t size) {
    if (size > capacity_) grow(size);
    size_ = size;
  }

  void assign(std::span<const std::uint8_t> bytes) {
    reset(bytes.size());
    if (size_ != 0) std::memcpy(data(), bytes.data(), size_);
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint8_t* data() noexcept { return data_.get(); }
  [[nodiscard]] const std::uint8_t* data() const noexcept { return data_.get(); }
  [[nodiscard]] std::span<std::uint8_t> span() noexcept { return {data(), size_}; }
  [[nodiscard]] std::span<const std::uint8_t> span() const noexcept { return {data(), size_}; }

 private:
  [[gnu::noinline]] void grow(std::size_t size) {
    data_.reset(new std::uint8_t[size]);
    capacity_ = size;
    expect_to_fill(data(), size);
  }

  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  std::unique_ptr<std::uint8_t[]> data_;  // NOLINT(*-avoid-c-arrays)
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace uniquant::detail

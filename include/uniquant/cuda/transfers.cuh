#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "uniquant/cuda/runtime.cuh"

namespace uniquant::detail::gpu {

/// A stream that moves arrays of any size through a small ring of pinned memory. The host fills or
/// empties one slot while the others are on their way.
class Transfers {
 public:
  Transfers() {
    stream_ = create(stream_, "create a stream", [](cudaStream_t* stream) {
      return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
    });
    pinned_ = create(pinned_, "pin memory on the host", [](void** memory) {
      return cudaMallocHost(memory, tuning::transfer_slots * tuning::transfer_bytes);
    });
    for (Slot& slot : slots_) {
      slot.moved = create(slot.moved, "create an event", [](cudaEvent_t* event) {
        return cudaEventCreateWithFlags(event, cudaEventDisableTiming);
      });
    }
  }

  [[nodiscard]] cudaStream_t stream() const noexcept { return stream_.get(); }

  void upload(std::uint8_t* device, const std::uint8_t* host, std::size_t size) {
    in_slots(size, [&](std::uint8_t* pinned, std::size_t offset, std::size_t count) {
      std::memcpy(pinned, host + offset, count);
      copy(device + offset, pinned, count, stream());
      return std::span<std::uint8_t>();
    });
  }

  /// The bytes are there after `finish`.
  void download(std::uint8_t* host, const std::uint8_t* device, std::size_t size) {
    in_slots(size, [&](std::uint8_t* pinned, std::size_t offset, std::size_t count) {
      copy(pinned, device + offset, count, stream());
      return std::span(host + offset, count);
    });
  }

  void finish() {
    for (std::size_t i = 0; i < slots_.size(); ++i) vacate((next_ + i) % slots_.size());
  }

 private:
  struct Slot {
    Handle<CUevent_st, cudaEventDestroy> moved;
    std::span<std::uint8_t> destination;  ///< Of what is being downloaded.
  };

  template <class Owner, std::invocable<typename Owner::pointer*> Create>
  static Owner create(const Owner& /*like*/, const char* action, const Create& create) {
    typename Owner::pointer handle = nullptr;
    check(create(&handle), action);
    return Owner(handle);
  }

  /// Waits for a slot's transfer, delivers what it brought, and gives its memory.
  std::uint8_t* vacate(std::size_t index) {
    Slot& slot = slots_[index];
    auto* const memory = static_cast<std::uint8_t*>(pinned_.get()) + index * tuning::transfer_bytes;
    check(cudaEventSynchronize(slot.moved.get()), "finish on the GPU");
    std::copy_n(memory, slot.destination.size(), slot.destination.begin());
    slot.destination = {};
    return memory;
  }

  template <std::invocable<std::uint8_t*, std::size_t, std::size_t> Start>
  void in_slots(std::size_t size, const Start& start) {
    for (std::size_t offset = 0; offset < size; offset += tuning::transfer_bytes) {
      Slot& slot = slots_[next_];
      slot.destination =
          start(vacate(next_), offset, std::min(size - offset, tuning::transfer_bytes));
      check(cudaEventRecord(slot.moved.get(), stream()), "use a stream");
      next_ = (next_ + 1) % slots_.size();
    }
  }

  Handle<CUstream_st, cudaStreamDestroy> stream_;
  Handle<void, cudaFreeHost> pinned_;
  std::array<Slot, tuning::transfer_slots> slots_;
  std::size_t next_ = 0;
};

}  // namespace uniquant::detail::gpu

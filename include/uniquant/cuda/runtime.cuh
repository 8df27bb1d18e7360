#pragma once

// The CUDA runtime, with exceptions and ownership.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>

#include "uniquant/cuda/tuning.hpp"
#include "uniquant/error.hpp"
#include "uniquant/pack/layout.hpp"

namespace uniquant::detail::gpu {

[[gnu::cold]] inline const char* explain(cudaError_t error) {
  switch (error) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return "no NVIDIA driver was found, or it is older than this program's CUDA; install one, or "
             "use the CPU";
    case cudaErrorNoDevice:
      return "no CUDA GPU was found; check CUDA_VISIBLE_DEVICES, or use the CPU";
    case cudaErrorMemoryAllocation:
      return "there is too little free memory; free some, or use the CPU";
    case cudaErrorNoKernelImageForDevice:
      return "this program was not built for this GPU; add it to CMAKE_CUDA_ARCHITECTURES";
    default:
      return cudaGetErrorString(error);
  }
}

/// Throws a DeviceError that says what could not be done.
template <class... Parts>
void check(cudaError_t error, const Parts&... action) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or the caller's next check would find it again
  throw DeviceError("cannot ", action..., ": ", explain(error), " (", cudaGetErrorName(error), ")");
}

inline int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "use CUDA");
  return device;
}

/// Makes a device current for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : previous_(current_device()), device_(device) {
    if (device_ != previous_) check(cudaSetDevice(device_), "use GPU ", device_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (device_ != previous_ && cudaSetDevice(previous_) != cudaSuccess) cudaGetLastError();
  }

 private:
  int previous_;
  int device_;
};

/// Memory that a kernel is about to use.
struct Argument {
  const char* name = "";
  const void* address = nullptr;
  std::size_t alignment = 1;
  bool needed = true;
};

/// The device that holds these. A kernel given a wrong pointer would end the whole CUDA context, so
/// this throws an OptionError for what can be seen beforehand.
inline int device_of(std::initializer_list<Argument> arguments, cudaStream_t stream) {
  std::optional<int> device;
  for (const auto& [name, address, alignment, needed] : arguments) {
    if (!needed) continue;
    if (address == nullptr) throw OptionError("the pointer to the ", name, " is null");
    if (reinterpret_cast<std::uintptr_t>(address) % alignment != 0) {
      throw OptionError("the address of the ", name, " is not a multiple of ", alignment);
    }
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "use CUDA");
    if (attributes.type == cudaMemoryTypeUnregistered) {
      // What a graph allocates has no memory behind it until the graph runs.
      cudaStreamCaptureStatus capture{};
      check(cudaStreamIsCapturing(stream, &capture), "use the stream");
      if (capture == cudaStreamCaptureStatusNone) {
        throw OptionError("the ", name, " must be in device, managed or pinned memory");
      }
    }
    if (attributes.type != cudaMemoryTypeDevice) continue;
    if (device && *device != attributes.device) {
      throw OptionError("GPU ", attributes.device, " holds the ", name, ", but GPU ", *device,
                        " holds the other data");
    }
    device = attributes.device;
  }
  return device ? *device : current_device();
}

struct Grid {
  std::size_t blocks;
  int threads = tuning::tile_threads;
  std::size_t shared_bytes = 0;

  /// Enough blocks of the usual size for so many threads.
  static Grid of(std::size_t threads) { return {ceil_div(threads, tuning::tile_threads)}; }
};

/// Unlike <<<>>>, this gets its own error and not one that the caller left behind.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks > INT32_MAX) throw OptionError("the tensor is too large for one call; split it");
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(grid.blocks);
  config.blockDim = static_cast<unsigned>(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "start a kernel");
}

inline void copy(void* to, const void* from, std::size_t size, cudaStream_t stream) {
  if (size == 0) return;
  check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream), "copy to or from the GPU");
}

inline void fill(void* to, int byte, std::size_t size, cudaStream_t stream) {
  check(cudaMemsetAsync(to, byte, size, stream), "write to the GPU");
}

inline void await(cudaStream_t stream) {
  check(cudaStreamSynchronize(stream), "finish on the GPU");
}

/// Owns what the runtime frees with `Destroy`.
template <class T, auto Destroy>
using Handle = std::unique_ptr<T, std::integral_constant<decltype(Destroy), Destroy>>;

/// Device memory that is not zeroed before it is filled.
class DeviceBuffer {
 public:
  /// Makes room on the current device, and forgets the contents. Allocates only to grow or to move.
  void reserve(std::size_t size) {
    if (size == 0) return;
    const int device = current_device();
    if (data_ != nullptr && size <= capacity_ && device == device_) return;
    data_.reset();
    void* data = nullptr;
    check(cudaMalloc(&data, size), "allocate ", size, " bytes on GPU ", device);
    data_.reset(data);
    capacity_ = size;
    device_ = device;
  }

  template <class T = std::uint8_t>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(data_.get());
  }

 private:
  Handle<void, cudaFree> data_;
  std::size_t capacity_ = 0;
  int device_ = 0;
};

}  // namespace uniquant::detail::gpu

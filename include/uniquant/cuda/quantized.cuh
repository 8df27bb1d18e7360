#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "uniquant/cuda/arrays.cuh"
#include "uniquant/cuda/workspace.cuh"
#include "uniquant/tensor/quantized.hpp"

namespace uniquant {

namespace detail::gpu {

struct Access;

}  // namespace detail::gpu

namespace cuda {

/// A tensor in the format `F` in device memory, which `dequantize` turns into elements of `T`. Its
/// arrays hold the same bytes as those of a `uniquant::Quantized`. It moves, but is not copied.
template <AnyFormat F, DeviceScalar T = float>
class Quantized : public TensorDescription {
 public:
  /// An empty tensor, for `quantize_into`.
  Quantized()
    requires StaticFormat<F>
      : TensorDescription(F::spec) {}
  explicit Quantized(const FormatSpec& format = {})
    requires(!StaticFormat<F>)
      : TensorDescription(format) {}

  /// Copies a tensor from the host to the current device.
  explicit Quantized(const QuantizedBase& host, cudaStream_t stream = nullptr)
      : TensorDescription(host.format()) {
    namespace gpu = detail::gpu;
    detail::check_matches<F>(host.format());
    reset(host);
    arrays_.for_each(detail::Storage::of(host), [&](void* to, const void* from, std::size_t size) {
      gpu::copy(to, from, size, stream);
    });
    gpu::await(stream);
  }

  Quantized(Quantized&& other) noexcept : TensorDescription(other.format()) { swap(other); }
  Quantized& operator=(Quantized&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Quantized() = default;

  /// A copy on the host, whose `dequantize` gives a `Plain`.
  template <class Plain = std::vector<T>>
  [[nodiscard]] uniquant::Quantized<F, Plain> to_host(cudaStream_t stream = nullptr) const {
    namespace gpu = detail::gpu;
    if (format().pack_size == Dynamic) return uniquant::Quantized<F, Plain>();
    uniquant::Quantized<F, Plain> host(format(), shape(), axis(), order());
    const gpu::DeviceScope scope(device_);
    arrays_.for_each(
        detail::Storage::writable(host),
        [&](const void* from, void* to, std::size_t size) { gpu::copy(to, from, size, stream); });
    gpu::await(stream);
    return host;
  }

  /// For the asynchronous calls, and for your own kernels.
  [[nodiscard]] QuantizedView<F> view() const noexcept {
    return arrays_.view<F>(format(), layout());
  }
  [[nodiscard]] MutableQuantizedView<F> view() noexcept {
    return arrays_.view<F>(format(), layout());
  }

  /// The GPU that holds the arrays.
  [[nodiscard]] int device() const noexcept { return device_; }

 private:
  friend struct detail::gpu::Access;

  /// Makes room on the current device, reusing the storage. The arrays are left unset.
  void reset(const TensorDescription& next) {
    become(next, [&](const ArraySizes& sizes) {
      device_ = detail::gpu::current_device();
      arrays_.reserve(sizes);
      workspace_.reserve();
    });
  }

  void swap(Quantized& other) noexcept {
    std::swap(description(), other.description());
    std::swap(arrays_, other.arrays_);
    std::swap(workspace_, other.workspace_);
    std::swap(device_, other.device_);
  }

  detail::gpu::DeviceArrays arrays_;
  detail::gpu::Workspace workspace_;
  mutable std::mutex workspace_mutex_;  ///< For threads that decode one tensor.
  int device_ = 0;
};

template <AnyFormat F, class Plain>
Quantized(const uniquant::Quantized<F, Plain>&, cudaStream_t = nullptr) -> Quantized<F>;

}  // namespace cuda

}  // namespace uniquant

#pragma once

// The asynchronous calls, with their status and scratch space looked after.

#include <cstddef>

#include "uniquant/cuda/async.cuh"

namespace uniquant::detail::gpu {

/// A status and scratch space on the current device, kept so that later calls allocate nothing.
class Workspace {
 public:
  void reserve(std::size_t scratch_size = 0) {
    buffer_.reserve(sizeof(cuda::Status) + scratch_size);
  }

  template <cuda::DeviceScalar T, AnyFormat F>
  void quantize(const T* values, const cuda::MutableQuantizedView<F>& q, cudaStream_t stream) {
    const std::size_t size = cuda::scratch_size(values, q.layout, stream);
    reserve(size);
    cuda::quantize_async(values, q, {stream, status(), status() + 1, size});
  }

  /// After `reserve`.
  template <AnyFormat F, class Void, cuda::DeviceScalar T>
  void dequantize(const cuda::BasicQuantizedView<F, Void>& q, T* values, bool literal,
                  bool balanced, cudaStream_t stream) const {
    cuda::dequantize_async(q, values, {stream, status(), literal, balanced});
  }

  /// Of the last call.
  [[nodiscard]] cuda::Status* status() const noexcept { return buffer_.data<cuda::Status>(); }

  [[nodiscard]] cuda::Status await_status(cudaStream_t stream) const {
    cuda::Status found;
    copy(&found, status(), sizeof found, stream);
    await(stream);
    return found;
  }

 private:
  DeviceBuffer buffer_;
};

}  // namespace uniquant::detail::gpu

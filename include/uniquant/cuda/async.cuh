#pragma once

/// Calls on device pointers. They run on the device that holds the data and only enqueue work: they
/// never allocate or wait, and a graph can capture them. A wrong call throws at once; bad data is
/// reported in a `Status`.

#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/dequantize/dispatch.cuh"
#include "uniquant/cuda/quantize/dispatch.cuh"
#include "uniquant/cuda/status.hpp"
#include "uniquant/cuda/view.hpp"

namespace uniquant {

namespace detail::gpu {

inline Argument status_argument(const cuda::Status* status) {
  return {"status", status, alignof(cuda::Status), status != nullptr};
}

/// Checks the arguments of a call, and gives their device.
template <AnyFormat F, class Void, cuda::DeviceScalar T>
int device_of(const T* values, const cuda::BasicQuantizedView<F, Void>& q,
              const cuda::Status* status, cudaStream_t stream,
              const Argument& scratch = {.needed = false}) {
  const FormatSpec format = q.spec();
  validate(format);
  if (static_cast<std::size_t>(format.pack_size) != q.layout.pack_size) {
    throw OptionError("the layout's pack size is ", q.layout.pack_size, ", but the format's is ",
                      format.pack_size);
  }
  const bool has_elements = q.layout.size() != 0;
  return device_of({{"values", values, sizeof(T), has_elements},
                    {"codes", q.codes, 1, has_elements},
                    {"scales", q.scales, size_of(format.scale_type), has_elements},
                    {"zero points", q.zero_points, 1, q.sizes().zero_points != 0},
                    status_argument(status),
                    scratch},
                   stream);
}

inline void clear(cuda::Status* status, cudaStream_t stream) {
  if (status != nullptr) fill(status, 0xff, sizeof *status, stream);
}

}  // namespace detail::gpu

namespace cuda {

// Options are set with designated initializers, so their order is part of the interface.

struct AsyncQuantizeOptions {
  cudaStream_t stream = nullptr;
  /// Where to report a bad value. With or without it, that value's pack gets a scale of NaN.
  Status* status = nullptr;
  /// `scratch_size` bytes of device memory, aligned to 4, in any state.
  void* scratch = nullptr;
  std::size_t scratch_size = 0;
};

struct AsyncDequantizeOptions {
  cudaStream_t stream = nullptr;
  /// Where to report a scale that is not finite. With or without it, that pack decodes to NaN.
  Status* status = nullptr;
  bool literal = false;  ///< See uniquant::DequantizeOptions.
  bool balanced = true;
};

/// The scratch space that `quantize_async` needs. It is zero unless packs are longer than 32,768
/// values, or 256 if they are strided.
template <DeviceScalar T>
[[nodiscard]] std::size_t scratch_size(const T* values, const Layout& layout,
                                       cudaStream_t stream = nullptr) {
  namespace gpu = detail::gpu;
  validate({.pack_size = static_cast<std::int64_t>(layout.pack_size)});
  if (layout.size() == 0) return 0;
  const gpu::DeviceScope scope(gpu::device_of({{"values", values, sizeof(T)}}, stream));
  return gpu::scratch_size<scalar_type_of<T>>(gpu::Packing(layout));
}

/// Fills the arrays of `q` from `q.layout.size()` values.
template <DeviceScalar T, AnyFormat F>
void quantize_async(const T* values, const MutableQuantizedView<F>& q,
                    const AsyncQuantizeOptions& options = {}) {
  namespace gpu = detail::gpu;
  constexpr ScalarType type = scalar_type_of<T>;
  const gpu::DeviceScope scope(
      gpu::device_of(values, q, options.status, options.stream,
                     {"scratch space", options.scratch, alignof(detail::scalar::Extent),
                      options.scratch_size != 0}));
  if (q.layout.size() == 0) return gpu::clear(options.status, options.stream);
  const gpu::QuantizeJob<F, type> job{reinterpret_cast<const gpu::Bits<type>*>(values), q,
                                      gpu::Packing(q.layout), options.status};
  if (const std::size_t needed = gpu::scratch_size<type>(job.packing);
      options.scratch_size < needed) {
    throw OptionError("packs this long need ", needed, " bytes of scratch space, not ",
                      options.scratch_size, "; see uniquant::cuda::scratch_size");
  }
  gpu::clear(options.status, options.stream);
  gpu::run(job, {static_cast<std::uint8_t*>(options.scratch), options.scratch_size},
           options.stream);
}

/// Writes `q.layout.size()` values, which saturate at the ends of their type's range.
template <AnyFormat F, class Void, DeviceScalar T>
void dequantize_async(const BasicQuantizedView<F, Void>& q, T* values,
                      const AsyncDequantizeOptions& options = {}) {
  namespace gpu = detail::gpu;
  constexpr ScalarType type = scalar_type_of<T>;
  const gpu::DeviceScope scope(gpu::device_of(values, q, options.status, options.stream));
  gpu::clear(options.status, options.stream);
  if (q.layout.size() == 0) return;
  gpu::run(gpu::DequantizeJob<F, type>{q, reinterpret_cast<gpu::Bits<type>*>(values),
                                       gpu::Packing(q.layout), options.literal, options.balanced,
                                       options.status},
           options.stream);
}

}  // namespace cuda

}  // namespace uniquant

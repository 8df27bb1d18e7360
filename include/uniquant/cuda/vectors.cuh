#pragma once

/// Calls on containers. They run on the device that holds the data, wait for their stream, and
/// throw for bad data as the CPU's calls do.

#include <thrust/device_vector.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <type_traits>

#include "uniquant/cuda/async.cuh"
#include "uniquant/cuda/quantize/replace.cuh"
#include "uniquant/cuda/quantized.cuh"
#include "uniquant/tensor/value_error.hpp"

namespace uniquant {

namespace cuda {

template <class Range>
using ElementOf =
    std::remove_cvref_t<decltype(*thrust::raw_pointer_cast(std::declval<Range&>().data()))>;

/// A thrust::device_vector, or a span of device memory.
template <class Range>
concept DeviceRange = DeviceScalar<ElementOf<Range>> && requires(Range& range) { range.size(); };

// Options are set with designated initializers, so their order is part of the interface.

struct QuantizeOptions {
  std::optional<Shape> shape{};  ///< Unset, the range is a vector.
  Order order = Order::RowMajor;
  std::optional<int> axis{};  ///< These three are those of uniquant::QuantizeOptions.
  std::optional<std::int64_t> pack_size{};
  NonFinite non_finite = NonFinite::Throw;
  cudaStream_t stream = nullptr;
};

struct DequantizeOptions {
  bool literal = false;  ///< See uniquant::DequantizeOptions.
  bool balanced = true;
  cudaStream_t stream = nullptr;
};

}  // namespace cuda

namespace detail::gpu {

inline void check_size(const Shape& shape, std::size_t size) {
  if (shape.count() == size) return;
  throw OptionError("the shape ", shape, " has ", shape.count(), " elements, but the range has ",
                    size);
}

/// What the calls below may do to a tensor.
struct Storage {
  template <cuda::DeviceScalar Input, AnyFormat F, cuda::DeviceScalar T>
  static void quantize(const Input* values, const TensorDescription& next, cuda::Quantized<F, T>& q,
                       NonFinite non_finite, cudaStream_t stream) {
    q.reset(next);
    try {
      cuda::Status status = q.workspace_.quantize(values, q.view(), stream);
      if (!status.ok() && non_finite == NonFinite::Replace) {
        const DeviceBuffer finite = replace_non_finite(values, q.layout(), stream);
        status = q.workspace_.quantize(finite.data<Input>(), q.view(), stream);
      }
      if (!status.ok()) throw value_error(status.problem(), q.shape(), q.order(), status.index());
    } catch (const Error&) {
      q.clear();
      throw;
    }
  }

  template <AnyFormat F, cuda::DeviceScalar T, cuda::DeviceScalar Output>
  static void dequantize(const cuda::Quantized<F, T>& q, Output* values,
                         const cuda::DequantizeOptions& options) {
    q.workspace_.dequantize(q.view(), values, options.literal, options.balanced, options.stream);
  }
};

}  // namespace detail::gpu

namespace cuda {

/// Quantizes into `q`, reusing its storage. Its axis and pack size stay unless the options set
/// them. After a ValueError or a DeviceError, `q` is empty.
template <DeviceRange Input, AnyFormat F, DeviceScalar T>
void quantize_into(const Input& input, Quantized<F, T>& q, const QuantizeOptions& options = {}) {
  namespace gpu = detail::gpu;
  const Shape shape = options.shape.value_or(Shape{input.size()});
  gpu::check_size(shape, input.size());
  const TensorDescription next(detail::requested_format<F>(q.format(), options.pack_size), shape,
                               options.order, options.axis.value_or(q.axis()));
  const auto* const values = thrust::raw_pointer_cast(input.data());
  const gpu::DeviceScope scope(
      gpu::device_of({{"values", values, sizeof *values, shape.count() != 0}}, options.stream));
  gpu::Storage::quantize(values, next, q, options.non_finite, options.stream);
}

template <StaticFormat F, DeviceRange Input>
[[nodiscard]] auto quantize(const Input& input, const QuantizeOptions& options = {}) {
  Quantized<F, ElementOf<Input>> q;
  cuda::quantize_into(input, q, options);
  return q;
}

/// The same, to a format that is chosen at run time.
template <DeviceRange Input>
[[nodiscard]] auto quantize(const Input& input, const FormatSpec& format,
                            const QuantizeOptions& options = {}) {
  Quantized<FormatSpec, ElementOf<Input>> q(format);
  cuda::quantize_into(input, q, options);
  return q;
}

/// Decodes into a range of the tensor's size, in the source's element order.
template <AnyFormat F, DeviceScalar T, DeviceRange Output>
void dequantize_into(const Quantized<F, T>& q, Output&& output,
                     const DequantizeOptions& options = {}) {
  namespace gpu = detail::gpu;
  gpu::check_size(q.shape(), output.size());
  if (q.size() != 0) gpu::Storage::dequantize(q, thrust::raw_pointer_cast(output.data()), options);
}

/// Decodes into a new vector of the source's element type, on the tensor's device.
template <AnyFormat F, DeviceScalar T>
[[nodiscard]] thrust::device_vector<T> dequantize(const Quantized<F, T>& q,
                                                  const DequantizeOptions& options = {}) {
  const detail::gpu::DeviceScope scope(q.device());
  thrust::device_vector<T> values;
  try {
    values.resize(q.size());
  } catch (const std::bad_alloc&) {
    detail::gpu::check(cudaErrorMemoryAllocation, "allocate ", q.size() * sizeof(T),
                       " bytes on GPU ", q.device());
  }
  cuda::dequantize_into(q, values, options);
  return values;
}

}  // namespace cuda

}  // namespace uniquant

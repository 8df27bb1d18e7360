#pragma once

/// Calls on containers. They run on the device that holds the data, wait for their stream, and
/// throw for bad data as the CPU's calls do.

#include <thrust/device_vector.h>
#include <thrust/system_error.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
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
  Shape shape{};  ///< Unset: the tensor's own if it has the range's size, or else a vector.
  std::optional<Order> order{};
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
struct Access {
  template <cuda::DeviceScalar Input, AnyFormat F, cuda::DeviceScalar T>
  static void quantize(const Input* values, const TensorDescription& next, cuda::Quantized<F, T>& q,
                       NonFinite non_finite, cudaStream_t stream) {
    const auto attempt = [&](const Input* from) {
      q.workspace_.quantize(from, q.view(), stream);
      return q.workspace_.await_status(stream);
    };
    q.reset(next);
    try {
      cuda::Status status = attempt(values);
      if (!status.ok() && non_finite == NonFinite::Replace) {
        const DeviceBuffer finite = replace_non_finite(values, q.layout(), stream);
        status = attempt(finite.data<Input>());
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
    const std::scoped_lock lock(q.workspace_mutex_);
    q.workspace_.dequantize(q.view(), values, options.literal, options.balanced, options.stream);
    if (!q.workspace_.await_status(options.stream).ok()) throw_damaged_scale();
  }
};

}  // namespace detail::gpu

namespace cuda {

/// Quantizes into `q`, reusing its storage. Its order, axis and pack size stay unless the options
/// set them. After a ValueError or a DeviceError, `q` is empty.
template <DeviceRange Input, AnyFormat F, DeviceScalar T>
void quantize_into(const Input& input, Quantized<F, T>& q, const QuantizeOptions& options = {}) {
  namespace gpu = detail::gpu;
  Shape shape = options.shape;
  if (shape.rank() == 0) shape = q.size() == input.size() ? q.shape() : Shape{input.size()};
  gpu::check_size(shape, input.size());
  const TensorDescription next(detail::requested_format<F>(q.format(), options.pack_size), shape,
                               options.order.value_or(q.order()), options.axis.value_or(q.axis()));
  const auto* const values = thrust::raw_pointer_cast(input.data());
  const gpu::DeviceScope scope(
      gpu::device_of({{"values", values, sizeof *values, shape.count() != 0}}, options.stream));
  gpu::Access::quantize(values, next, q, options.non_finite, options.stream);
}

template <StaticFormat F, DeviceRange Input>
[[nodiscard]] auto quantize(const Input& input, const QuantizeOptions& options = {}) {
  Quantized<F, ElementOf<Input>> q;
  cuda::quantize_into(input, q, options);
  return q;
}

template <StaticFormat F, class Input>
void quantize(const Input& /*input*/, const QuantizeOptions& /*options*/ = {}) {
  static_assert(DeviceRange<Input>,
                "uniquant: a GPU's input is a thrust::device_vector or a span of float, __half or "
                "__nv_bfloat16");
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
  static_assert(
      !std::is_const_v<std::remove_pointer_t<decltype(thrust::raw_pointer_cast(output.data()))>>,
      "uniquant: the output is const");
  gpu::check_size(q.shape(), output.size());
  if (q.size() != 0) gpu::Access::dequantize(q, thrust::raw_pointer_cast(output.data()), options);
}

/// Decodes into a new vector of the source's element type, on the tensor's device. Thrust zeroes it
/// first, on the default stream.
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
  } catch (const thrust::system_error& error) {
    detail::gpu::check(static_cast<cudaError_t>(error.code().value()), "make a vector");
  }
  cuda::dequantize_into(q, values, options);
  return values;
}

}  // namespace cuda

}  // namespace uniquant

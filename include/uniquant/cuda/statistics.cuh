#pragma once

/// Passes that calibration builds on. Each adds a batch to what its output already holds, skips NaN
/// and infinity, and reports the first of those. They are asynchronous as those of async.cuh are.

#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/async.cuh"
#include "uniquant/cuda/statistics/histogram.cuh"
#include "uniquant/cuda/statistics/min_max.cuh"

namespace uniquant::cuda {

struct PassOptions {
  cudaStream_t stream = nullptr;
  Status* status = nullptr;
};

/// Widens each of `channels.count` ranges to hold its channel's values.
template <DeviceScalar T>
void min_max_async(const T* values, const Channels& channels, Range* ranges,
                   const PassOptions& options = {}) {
  namespace gpu = detail::gpu;
  constexpr ScalarType type = scalar_type_of<T>;
  const std::size_t size = channels.outer * channels.count * channels.inner;
  const gpu::DeviceScope scope(gpu::device_of({{"values", values, sizeof(T), size != 0},
                                               {"ranges", ranges, alignof(Range), size != 0},
                                               gpu::status_argument(options.status)},
                                              options.stream));
  gpu::clear(options.status, options.stream);
  if (size == 0) return;
  gpu::run(gpu::MinMaxJob<type>{reinterpret_cast<const gpu::Bits<type>*>(values), size,
                                gpu::Divisor(channels.count),
                                gpu::Divisor(channels.count == 1 ? size : channels.inner), ranges,
                                options.status},
           options.stream);
}

/// The same for a whole tensor, and one range.
template <DeviceScalar T>
void min_max_async(const T* values, std::size_t size, Range* range,
                   const PassOptions& options = {}) {
  min_max_async(values, Channels{.inner = size}, range, options);
}

/// Adds `size` values to `bins.count()` counts.
template <DeviceScalar T>
void histogram_async(const T* values, std::size_t size, const Bins& bins, std::uint64_t* counts,
                     const PassOptions& options = {}) {
  namespace gpu = detail::gpu;
  constexpr ScalarType type = scalar_type_of<T>;
  const gpu::DeviceScope scope(gpu::device_of({{"values", values, sizeof(T), size != 0},
                                               {"counts", counts, sizeof *counts},
                                               gpu::status_argument(options.status)},
                                              options.stream));
  gpu::clear(options.status, options.stream);
  if (size == 0) return;
  gpu::run(gpu::HistogramJob<type>{reinterpret_cast<const gpu::Bits<type>*>(values), size, bins,
                                   reinterpret_cast<gpu::Count*>(counts), options.status},
           options.stream);
}

}  // namespace uniquant::cuda

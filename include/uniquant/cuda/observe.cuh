#pragma once

/// Feeding an `Observer` from device memory, with the result that it gives on the host. Needs
/// Eigen.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "uniquant/calibration.hpp"
#include "uniquant/cuda/statistics.cuh"
#include "uniquant/cuda/statistics/top_bits.cuh"
#include "uniquant/cuda/vectors.cuh"

namespace uniquant::cuda {

struct ObserveOptions {
  Shape shape{};  ///< Unset, the range is a vector.
  Order order = Order::RowMajor;
  cudaStream_t stream = nullptr;
};

/// Waits for the stream. A batch with NaN or infinity is a ValueError, and changes nothing.
template <DeviceRange Batch>
void observe(Observer& observer, const Batch& batch, const ObserveOptions& options = {}) {
  namespace gpu = detail::gpu;
  using detail::Histogram;
  constexpr ScalarType type = scalar_type_of<ElementOf<Batch>>;
  constexpr std::size_t channels_at_a_time = 64;  // 32 MiB of counts

  const Shape shape = options.shape.rank() == 0 ? Shape{batch.size()} : options.shape;
  gpu::check_size(shape, batch.size());
  const Channels channels =
      detail::channels_of(shape, options.order, observer.options().channel_axis);
  if (shape.count() == 0) return;
  const auto* const values = thrust::raw_pointer_cast(batch.data());
  cudaStream_t stream = options.stream;
  const gpu::DeviceScope scope(gpu::device_of({{"values", values, sizeof *values}}, stream));

  detail::BatchSummary summary{std::vector<Range>(channels.count), {}};
  const std::size_t range_bytes = channels.count * sizeof(Range);
  gpu::Workspace workspace;
  workspace.reserve(range_bytes);
  auto* const ranges = reinterpret_cast<Range*>(workspace.status() + 1);
  gpu::copy(ranges, summary.ranges.data(), range_bytes, stream);
  min_max_async(values, channels, ranges, {stream, workspace.status()});
  gpu::copy(summary.ranges.data(), ranges, range_bytes, stream);
  if (const Status status = workspace.await_status(stream); !status.ok()) {
    throw detail::refused_batch(
        detail::value_error(status.problem(), shape, options.order, status.index()));
  }

  if (observer.method().needs_distribution()) summary.histograms.resize(channels.count);
  gpu::DeviceBuffer device_counts;
  std::vector<gpu::Count> counts;
  for (std::size_t first = 0; first < summary.histograms.size(); first += channels_at_a_time) {
    const gpu::Interval some{first, std::min(channels_at_a_time, channels.count - first)};
    counts.resize(some.count * Histogram::keys);
    const std::size_t bytes = counts.size() * sizeof(gpu::Count);
    const gpu::Tiles tiles{shape.count()};
    device_counts.reserve(bytes);
    gpu::fill(device_counts.data(), 0, bytes, stream);
    gpu::launch(gpu::count_top_bits<type>, {tiles.blocks()}, stream,
                reinterpret_cast<const gpu::Bits<type>*>(values), tiles,
                gpu::Divisor(channels.inner), gpu::Divisor(channels.count), some,
                device_counts.data<gpu::Count>());
    gpu::copy(counts.data(), device_counts.data(), bytes, stream);
    gpu::await(stream);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] != 0) {
        summary.histograms[first + i / Histogram::keys].add(i % Histogram::keys, counts[i]);
      }
    }
  }
  observer.add(std::move(summary));
}

}  // namespace uniquant::cuda

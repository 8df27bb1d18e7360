#pragma once

// CUB's histogram has bins of its own making, and keeps over 256 of them in global memory.

#include "uniquant/cuda/runtime.cuh"
#include "uniquant/cuda/thread/parameters.cuh"
#include "uniquant/cuda/thread/values.cuh"
#include "uniquant/value/range.hpp"

namespace uniquant::detail::gpu {

using Count = unsigned long long;  // NOLINT(google-runtime-int): the type of CUDA's atomics

template <ScalarType Type>
struct HistogramJob {  // NOLINT(*-member-init): an aggregate
  const Bits<Type>* values;
  std::size_t size = 0;
  Bins bins;
  Count* counts = nullptr;
  cuda::Status* status = nullptr;
};

/// A block counts a long tile in shared memory, and then adds the bins that it has used.
template <ScalarType Type>
__global__ void __launch_bounds__(tuning::long_row_threads)
    count_in_bins(const HistogramJob<Type> job, const Tiles tiles) {
  extern __shared__ unsigned block_counts[];

  const auto thread = static_cast<int>(threadIdx.x);
  for (int bin = thread; bin < job.bins.count(); bin += LongRows::threads) block_counts[bin] = 0;
  __syncthreads();

  const Interval tile = tiles[blockIdx.x];
#pragma unroll 1
  for (int b = 0; b * LongRows::batch_values < static_cast<int>(tile.count); ++b) {
    const OctetRuns runs = LongRows::runs(tile, b, thread);
    Batch<Type> batch;
    batch.load(job.values, runs);
#pragma unroll
    for (int i = 0; i < OctetRuns::most * tuning::octet; ++i) {
      const int k = i / tuning::octet;
      const int place = i % tuning::octet;
      const float value = batch[k][place];
      if (!scalar::is_finite(value)) {
        report_non_finite(job.status, value, runs.start(k) + static_cast<std::size_t>(place));
      } else if (place < runs.width_of(k)) {
        atomicAdd(&block_counts[job.bins.index_of(value)], 1U);
      }
    }
  }
  __syncthreads();

  for (int bin = thread; bin < job.bins.count(); bin += LongRows::threads) {
    if (block_counts[bin] != 0) atomicAdd(&job.counts[bin], block_counts[bin]);
  }
}

template <ScalarType Type>
void run(const HistogramJob<Type>& job, cudaStream_t stream) {
  const std::size_t batches = std::min<std::size_t>(
      ceil_div(job.size, LongRows::batch_values * tuning::histogram_blocks), 1 << 16);
  const Tiles tiles{job.size, batches * LongRows::batch_values};
  const std::size_t shared_bytes = static_cast<std::size_t>(job.bins.count()) * sizeof(unsigned);
  launch(count_in_bins<Type>, {tiles.blocks(), LongRows::threads, shared_bytes}, stream, job,
         tiles);
}

}  // namespace uniquant::detail::gpu

#pragma once

#include "uniquant/cuda/dequantize/job.cuh"

namespace uniquant::detail::gpu {

/// For strided packs whose rows are whole runs, and aligned arrays. A thread goes down a cell with
/// its scales.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    dequantize_cells(const DequantizeJob<F, Type> job, const Cells<vector_length<Type>> cells) {
  using OwnRuns = Runs<vector_length<Type>, tuning::decoded_rows>;

  const auto cell =
      cells.at(job.packing, std::size_t{blockIdx.x} * tuning::tile_threads + threadIdx.x);
  const auto runs = OwnRuns::of_columns(job.packing.inner(), cell.column, cell.piece.rows, 0, 1);
  if (runs.count == 0) return;
  Parameters parameters[OwnRuns::length];
#pragma unroll
  for (int i = 0; i < OwnRuns::length; ++i) {
    parameters[i] = load_parameters(job.q, cell.first_pack + static_cast<std::size_t>(i));
  }
  // Rows that the cell lacks repeat its last, so that no load waits behind a branch.
  std::uint32_t quartets[OwnRuns::most][OwnRuns::length / 4];
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
#pragma unroll
    for (unsigned i = 0; i < OwnRuns::length / 4; ++i) {
      quartets[k][i] =
          load_quartet(job.q.format, job.q.codes, runs.start(least(k, runs.count - 1)) + 4 * i);
    }
  }

  if (!job.are_safe(parameters)) return job.store_each(runs);
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
    if (k == runs.count) break;
    job.decode([&](int i) { return quartets[k][i]; }, [&](int i) { return parameters[i]; })
        .store_aligned(job.values + runs.start(k));
  }
}

}  // namespace uniquant::detail::gpu

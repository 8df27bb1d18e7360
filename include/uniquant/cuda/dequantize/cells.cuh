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
  // So that no load waits behind a branch, rows that the cell lacks repeat its last, and unsafe
  // scales are seen to afterwards.
  const auto start = [&](int k) { return runs.start(least(k, runs.count - 1)); };
  std::uint32_t quartets[OwnRuns::most][OwnRuns::length / 4];
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
#pragma unroll
    for (unsigned i = 0; i < OwnRuns::length / 4; ++i) {
      quartets[k][i] = load_quartet(job.q.format, job.q.codes, start(k) + 4 * i);
    }
  }

#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
    const auto run = job.decode([&](int i) { return quartets[k][i]; },
                                [&](int i) { return job.decoder(parameters[i]); });
    if (k < runs.count) run.store_aligned(job.values + runs.start(k));
  }
  if (!job.are_safe(parameters)) job.store_each(runs);
}

/// For wide strides of any other length, or unaligned arrays. A thread goes down one column.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    dequantize_columns(const DequantizeJob<F, Type> job, const Cells<1> cells) {
  using OwnRuns = Runs<1, tuning::decoded_column_rows>;

  const auto cell =
      cells.at(job.packing, std::size_t{blockIdx.x} * tuning::tile_threads + threadIdx.x);
  const auto runs = OwnRuns::of_columns(job.packing.inner(), cell.column, cell.piece.rows, 0, 1);
  if (runs.count == 0) return;
  const Parameters parameters = load_parameters(job.q, cell.first_pack);
  int codes[OwnRuns::most];
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
    codes[k] = load_code(job.q.format, job.q.codes, runs.start(least(k, runs.count - 1)));
  }
  if (!job.is_safe(scalar::magnitude_of(parameters.scale))) return job.store_each(runs);

  const auto [step, origin] = job.decoder(parameters);
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
    const float value = scalar::round_to(Type, scalar::scaled(codes[k] - origin, step));
    if (k < runs.count) {
      job.values[runs.start(k)] = static_cast<Bits<Type>>(scalar::to_bits(Type, value));
    }
  }
}

}  // namespace uniquant::detail::gpu

#pragma once

#include "uniquant/cuda/quantize/job.cuh"

namespace uniquant::detail::gpu {

/// One extent for each column of each thread.
constexpr std::size_t shared_bytes(const Panels& panels) {
  return static_cast<std::size_t>(panels.threads) * tuning::octet * sizeof(scalar::Extent);
}

/// Quantizes strided packs. A thread holds eight columns of a few rows; the `i`-th group of lanes
/// then merges and concludes the `i`-th of those columns.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(Panels::most_threads, tuning::resident_blocks)
    quantize_panels(const QuantizeJob<F, Type> job, const Panels panels, const Pass pass) {
  alignas(8) extern __shared__ scalar::Extent extents[][tuning::octet][tuning::panel_lanes];
  __shared__ Encoder encoders[tuning::octet][tuning::panel_lanes];

  const unsigned lane = threadIdx.x % tuning::panel_lanes;
  const auto group = static_cast<int>(threadIdx.x / tuning::panel_lanes);
  const auto cell = panels.cells.at(job.packing, pass.block() * tuning::panel_lanes + lane);
  const int batches = panels.cells.pieces.batches;
  const int first_batch = pass.first_batch(batches, panels.owns_bytes);
  Batch<Type> batch;
#pragma unroll 1
  for (int b = first_batch; b < batches; ++b) {
    batch.load(job.values, panels.runs(job.packing, cell, b, group));
#pragma unroll
    for (int i = 0; i < tuning::octet; ++i) {
      scalar::Extent extent = b == first_batch ? scalar::Extent{} : extents[group][i][lane];
#pragma unroll
      for (int k = 0; k < Octets::most; ++k) {
        extent = scalar::merge(extent, scalar::extent_of(batch[k][i]));
      }
      extents[group][i][lane] = extent;
    }
  }
  __syncthreads();

  const std::size_t column = cell.column + static_cast<std::size_t>(group);
  if (group < tuning::octet && column < job.packing.inner() && cell.piece.rows.count != 0) {
    scalar::Extent extent{};
    for (int other = 0; pass.measures && other < panels.groups; other += 2) {
      extent = scalar::merge(extent, extents[other][group][lane]);
      extent = scalar::merge(extent, extents[other + 1][group][lane]);
    }
    encoders[group][lane] = job.conclude(pass, cell.first_pack + static_cast<std::size_t>(group),
                                         extent, cell.piece.rows, column, cell.piece.starts_slab);
  }
  if (!pass.finishes || !panels.owns_bytes) return;
  __syncthreads();

#pragma unroll 1
  for (int b = batches - 1; b >= 0; --b) {
    const Octets runs = panels.runs(job.packing, cell, b, group);
    if (b != batches - 1) batch.load(job.values, runs);
    Octet octets[Octets::most];
#pragma unroll
    for (int i = 0; i < tuning::octet; ++i) {
      const Encoder encoder = encoders[i][lane];
#pragma unroll
      for (int k = 0; k < Octets::most; ++k) {
        octets[k].set(job.q.format, i, encoder.rank(job.q.format, batch[k][i]));
      }
    }
    store_codes(job.q.format, job.q.codes, runs, octets);
  }
}

}  // namespace uniquant::detail::gpu

#pragma once

#include "uniquant/cuda/quantize/job.cuh"

namespace uniquant::detail::gpu {

/// An encoder for each column of the panel, and then an extent for each column of each thread.
constexpr std::size_t shared_bytes(const Panels& panels) {
  return tuning::octet * (static_cast<std::size_t>(panels.lanes) * sizeof(Encoder) +
                          static_cast<std::size_t>(panels.threads) * sizeof(scalar::Extent));
}

/// Quantizes strided packs. A thread holds eight columns of a few rows; the groups of lanes then
/// take turns to merge and conclude those columns.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(Panels::most_threads, tuning::resident_blocks)
    quantize_panels(const QuantizeJob<F, Type> job, const Panels panels, const Pass pass) {
  const auto thread = static_cast<int>(threadIdx.x);
  const int lane = thread & (panels.lanes - 1);
  const int group = thread >> log2_of(panels.lanes);
  const auto encoder_at = [&](int i) -> Encoder& {
    return shared_encoders[i * panels.lanes + lane];
  };
  const auto extent_at = [&](int owner, int i) -> scalar::Extent& {
    auto* const extents = reinterpret_cast<scalar::Extent*>(
        shared_encoders + std::ptrdiff_t{tuning::octet} * panels.lanes);
    return extents[(owner * tuning::octet + i) * panels.lanes + lane];
  };
  const auto cell =
      panels.cells.at(job.packing, pass.block() * static_cast<unsigned>(panels.lanes) +
                                       static_cast<unsigned>(lane));
  const int batches = panels.cells.pieces.batches;
  const int first_batch = pass.first_batch(batches, panels.owns_bytes);
  Batch<Type> batch;
  OctetRuns runs{};
#pragma unroll 1
  for (int b = first_batch; b < batches; ++b) {
    runs = panels.runs(job.packing, cell, b, group);
    batch.load(job.values, runs);
#pragma unroll
    for (int i = 0; i < tuning::octet; ++i) {
      scalar::Extent extent = b == first_batch ? scalar::Extent{} : extent_at(group, i);
#pragma unroll
      for (int k = 0; k < OctetRuns::most; ++k) {
        extent = scalar::merge(extent, scalar::extent_of(batch[k][i]));
      }
      extent_at(group, i) = extent;
    }
  }
  __syncthreads();

  const int columns = cell.piece.rows.count == 0 ? 0 : panels.runs(job.packing, cell, 0, 0).width;
#pragma unroll 1
  for (int i = group; i < columns; i += panels.groups) {
    scalar::Extent extent{};
#pragma unroll 2
    for (int owner = pass.measures ? 0 : panels.groups; owner < panels.groups; ++owner) {
      extent = scalar::merge(extent, extent_at(owner, i));
    }
    const auto place = static_cast<std::size_t>(i);
    encoder_at(i) = job.conclude(pass, cell.first_pack + place, extent, cell.piece.rows,
                                 cell.column + place, cell.piece.starts_slab);
  }
  if (!pass.finishes || !panels.owns_bytes) return;
  __syncthreads();

#pragma unroll 1
  for (int b = batches - 1; b >= 0; --b) {
    if (b != batches - 1) {
      runs = panels.runs(job.packing, cell, b, group);
      batch.load(job.values, runs);
    }
    job.template encode<Across::Columns>(batch, runs, [&](int, int i) { return encoder_at(i); });
  }
}

}  // namespace uniquant::detail::gpu

#pragma once

#include "uniquant/cuda/dequantize/cells.cuh"
#include "uniquant/cuda/dequantize/tiles.cuh"
#include "uniquant/cuda/runtime.cuh"

namespace uniquant::detail::gpu {

/// Chooses and launches the kernel that decodes a layout.
template <AnyFormat F, ScalarType Type>
void run(const DequantizeJob<F, Type>& job, cudaStream_t stream) {
  constexpr int length = vector_length<Type>;
  const Packing& packing = job.packing;
  const std::size_t inner = packing.inner();
  const bool aligned = is_aligned(job.values, sizeof(uint4));
  if (aligned && inner % length == 0 && inner > length &&
      is_aligned(job.q.codes, sizeof(std::uint32_t))) {
    const Cells<length> cells(packing, {packing, tuning::decoded_rows, tuning::decoded_rows});
    return launch(dequantize_cells<F, Type>, Grid::of(cells.count), stream, job, cells);
  }
  if (inner >= tuning::warp) {
    constexpr std::size_t rows = tuning::decoded_column_rows;
    const Cells<1> cells(packing, {packing, rows, rows});
    return launch(dequantize_columns<F, Type>, Grid::of(cells.count), stream, job, cells);
  }
  const Tiles tiles{packing.size()};
  const OffsetDivisors divisors(packing);
  if (aligned && packing.runs_stay_in_packs(length)) {
    return launch(dequantize_strips<F, Type>, {tiles.blocks()}, stream, job, tiles, divisors);
  }
  launch(inner == 1 ? dequantize_windows<F, Type, false> : dequantize_windows<F, Type, true>,
         {.blocks = tiles.blocks(),
          .shared_bytes = TilePacks::most_packs(packing) * sizeof(StagedDecoder)},
         stream, job, tiles, divisors);
}

}  // namespace uniquant::detail::gpu

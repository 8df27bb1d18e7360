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
  const bool aligned = is_aligned(job.values, sizeof(uint4));
  if (aligned && packing.inner() % length == 0 && is_aligned(job.q.codes, sizeof(std::uint32_t))) {
    const Cells<length> cells(packing, {packing, tuning::decoded_rows, tuning::decoded_rows});
    return launch(dequantize_cells<F, Type>, Grid::of(cells.count), stream, job, cells);
  }
  auto* kernel = dequantize_anywhere<F, Type>;
  if (aligned && packing.runs_stay_in_packs(2)) kernel = dequantize_strips<F, Type, 2>;
  if (aligned && packing.runs_stay_in_packs(length)) kernel = dequantize_strips<F, Type, length>;
  const Tiles tiles{packing.size()};
  launch(kernel, {tiles.blocks()}, stream, job, tiles, OffsetDivisors(packing));
}

}  // namespace uniquant::detail::gpu

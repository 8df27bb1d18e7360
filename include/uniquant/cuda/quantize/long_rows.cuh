#pragma once

#include <cub/block/block_reduce.cuh>

#include "uniquant/cuda/quantize/job.cuh"

namespace uniquant::detail::gpu {

/// Quantizes long contiguous packs, with a block for each pack or for each piece of one. It encodes
/// backwards, from the batch that measuring has left in registers.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(LongRows::threads, tuning::resident_blocks)
    quantize_long_rows(const QuantizeJob<F, Type> job, const LongRows tiling, const Pass pass) {
  using BlockReduce = cub::BlockReduce<scalar::Extent, LongRows::threads>;
  __shared__ typename BlockReduce::TempStorage reducing;
  __shared__ Encoder shared_encoder;

  const auto thread = static_cast<int>(threadIdx.x);
  const auto [pack, piece, starts_pack] = tiling.pieces.at(job.packing, pass.block());
  const int batches = tiling.pieces.batches;
  Batch<Type> batch;
  scalar::Extent extent{};
#pragma unroll 1
  for (int b = pass.first_batch(batches, tiling.owns_bytes); b < batches; ++b) {
    batch.load(job.values, LongRows::runs(piece, b, thread));
#pragma unroll
    for (int k = 0; k < OctetRuns::most; ++k) extent = scalar::merge(extent, batch[k].extent());
  }
  if (pass.measures) extent = BlockReduce(reducing).Reduce(extent, MergeExtents{});

  if (thread == 0) shared_encoder = job.conclude(pass, pack, extent, piece, 0, starts_pack);
  if (!pass.finishes || !tiling.owns_bytes) return;
  __syncthreads();

  const Encoder encoder = shared_encoder;
#pragma unroll 1
  for (int b = batches - 1; b >= 0; --b) {
    const OctetRuns runs = LongRows::runs(piece, b, thread);
    if (b != batches - 1) batch.load(job.values, runs);
    job.encode(batch, runs, [&](int, int) { return encoder; });
  }
}

}  // namespace uniquant::detail::gpu

#pragma once

// Decoding tiles of consecutive elements.

#include "uniquant/cuda/dequantize/job.cuh"
#include "uniquant/cuda/index/tile_packs.hpp"

namespace uniquant::detail::gpu {

template <ScalarType Type>
using TileRuns =
    Runs<vector_length<Type>, tuning::tile_values / tuning::tile_threads / vector_length<Type>>;

/// For contiguous packs that are whole granules, and an aligned output.
template <AnyFormat F, ScalarType Type, int Granule>
__global__ void __launch_bounds__(tuning::tile_threads)
    dequantize_strips(const DequantizeJob<F, Type> job, const Tiles tiles,
                      const OffsetDivisors divisors) {
  using OwnRuns = TileRuns<Type>;
  constexpr int stride = tuning::tile_threads * OwnRuns::length;
  __shared__ CodeStage<F> stage;

  const auto thread = static_cast<int>(threadIdx.x);
  const int offset = thread * OwnRuns::length;
  const Interval tile = tiles[blockIdx.x];
  const TilePacks packs(job.packing, divisors, blockIdx.x);
  const auto from_tile = from_pack(job.q, packs.first_pack());
  constexpr int per_run = OwnRuns::length / Granule;
  Parameters parameters[OwnRuns::most * per_run];
  stage.load(job.q.format, job.q.codes, tile, thread, [&] {
    packs.for_offsets<OwnRuns::most * per_run>(
        [&](int i) {
          return least(offset + i / per_run * stride + i % per_run * Granule,
                       static_cast<int>(tile.count) - 1);
        },
        [&](int i, std::uint32_t pack) { parameters[i] = load_parameters(from_tile, pack); });
  });
  __syncthreads();

  const auto runs = OwnRuns::of_tile(tile, thread, tuning::tile_threads);
  if (!runs.are_whole() || !job.are_safe(parameters)) return job.store_each(runs);
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
    if (k == runs.count) break;
    job.decode([&](int i) { return stage.quartet(job.q.format, k * stride, offset + 4 * i); },
               [&](int i) { return parameters[k * per_run + i / Granule]; })
        .store_aligned(job.values + runs.start(k));
  }
}

/// For any layout and output: each value looks up its own pack.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    dequantize_anywhere(const DequantizeJob<F, Type> job, const Tiles tiles,
                        const OffsetDivisors divisors) {
  using OwnRuns = TileRuns<Type>;
  constexpr int stride = tuning::tile_threads * OwnRuns::length;
  __shared__ CodeStage<F> stage;

  const auto thread = static_cast<int>(threadIdx.x);
  const int offset = thread * OwnRuns::length;
  const Interval tile = tiles[blockIdx.x];
  const TilePacks packs(job.packing, divisors, blockIdx.x);
  stage.load(job.q.format, job.q.codes, tile, thread, [] {});
  __syncthreads();

  const auto runs = OwnRuns::of_tile(tile, thread, tuning::tile_threads);
  if (!runs.are_whole()) return job.store_each(runs);
#pragma unroll 1
  for (int k = 0; k < runs.count; ++k) {
    Parameters parameters[OwnRuns::length];
    packs.for_run<OwnRuns::length>(
        offset + k * stride, OwnRuns::length,
        [&](int i, std::size_t pack) { parameters[i] = load_parameters(job.q, pack); });
    if (job.are_safe(parameters)) {
      job.decode([&](int i) { return stage.quartet(job.q.format, k * stride, offset + 4 * i); },
                 [&](int i) { return parameters[i]; })
          .store(job.values + runs.start(k));
    } else {
      job.store_each(runs.start(k), OwnRuns::length);
    }
  }
}

}  // namespace uniquant::detail::gpu

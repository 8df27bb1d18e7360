#pragma once

// Decoding tiles of consecutive elements.

#include "uniquant/cuda/dequantize/job.cuh"
#include "uniquant/cuda/index/tile_packs.hpp"

namespace uniquant::detail::gpu {

template <ScalarType Type>
using TileRuns =
    Runs<vector_length<Type>, tuning::tile_values / tuning::tile_threads / vector_length<Type>>;

/// For contiguous packs that are whole runs, and an aligned output.
template <AnyFormat F, ScalarType Type>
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
  const auto from_tile = from_pack(job.q, packs.first_slab());
  Parameters parameters[OwnRuns::most];
  stage.load(job.q.format, job.q.codes, tile, thread, [&] {
    packs.with_locator<false>([&](const auto& locate) {
#pragma unroll
      for (int k = 0; k < OwnRuns::most; ++k) {
        const int first = least(offset + k * stride, static_cast<int>(tile.count) - 1);
        parameters[k] = load_parameters(from_tile, locate(first).slabs);
      }
    });
  });
  __syncthreads();

  const auto runs = OwnRuns::of_tile(tile, thread, tuning::tile_threads);
  if (!runs.are_whole() || !job.are_safe(parameters)) return job.store_each(runs);
#pragma unroll
  for (int k = 0; k < OwnRuns::most; ++k) {
    if (k == runs.count) break;
    job.decode([&](int i) { return stage.quartet(job.q.format, k * stride, offset + 4 * i); },
               [&](int) { return job.decoder(parameters[k]); })
        .store_aligned(job.values + runs.start(k));
  }
}

/// Read with one load. A step of NaN stands for an unsafe scale.
struct alignas(8) StagedDecoder : scalar::Decoder {};

/// A block's dynamic shared memory, with room for `TilePacks::most_packs`.
extern __shared__ StagedDecoder shared_decoders[];

/// For any narrow slabs and any output. The block prepares the decoders of all slabs that its tile
/// touches, and each value looks up its own.
template <AnyFormat F, ScalarType Type, bool Strided>
__global__ void __launch_bounds__(tuning::tile_threads)
    dequantize_windows(const DequantizeJob<F, Type> job, const Tiles tiles,
                       const OffsetDivisors divisors) {
  using OwnRuns = TileRuns<Type>;
  constexpr int stride = tuning::tile_threads * OwnRuns::length;
  __shared__ CodeStage<F> stage;

  const auto thread = static_cast<int>(threadIdx.x);
  const int offset = thread * OwnRuns::length;
  const Interval tile = tiles[blockIdx.x];
  const TilePacks packs(job.packing, divisors, blockIdx.x);
  const auto from_slab = from_pack(job.q, packs.first_slab() * job.packing.inner());
  stage.load(job.q.format, job.q.codes, tile, thread, [&] {
    std::uint32_t count = 0;
    packs.with_locator<Strided>([&](const auto& locate) {
      count = (locate(static_cast<int>(tile.count) - 1).slabs + 1) * divisors.inner.value();
    });
#pragma unroll 2
    for (std::uint32_t pack = threadIdx.x; pack < count; pack += tuning::tile_threads) {
      const Parameters parameters = load_parameters(from_slab, pack);
      StagedDecoder decoder{job.decoder(parameters)};
      if (!job.is_safe(scalar::magnitude_of(parameters.scale))) {
        decoder.step = scalar::as_floats(not_a_number);
      }
      shared_decoders[pack] = decoder;
    }
  });
  __syncthreads();

  const auto runs = OwnRuns::of_tile(tile, thread, tuning::tile_threads);
  if (!runs.are_whole()) return job.store_each(runs);
  float steps = 0;  // their sum, which is NaN if one is
  packs.with_locator<Strided>([&](const auto& locate) {
#pragma unroll 2
    for (int k = 0; k < runs.count; ++k) {
      job.decode([&](int i) { return stage.quartet(job.q.format, k * stride, offset + 4 * i); },
                 [&](int i) {
                   const int own = offset + k * stride + i;
                   const StagedDecoder decoder =
                       shared_decoders[Strided ? packs.pack_at<std::uint32_t>(own, locate(own))
                                               : locate(own).slabs];
                   steps = scalar::add(steps, decoder.step);
                   return decoder;
                 })
          .store(job.values + runs.start(k));
    }
  });
  if (scalar::is_nan(steps)) job.store_each(runs);
}

}  // namespace uniquant::detail::gpu

#pragma once

#include "uniquant/cuda/index/tile_packs.hpp"
#include "uniquant/cuda/quantize/job.cuh"

namespace uniquant::detail::gpu {

/// Encodes any layout with the scales that are already stored. It serves large slabs whose packs or
/// rows start inside a byte of codes.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    encode_anywhere(const QuantizeJob<F, Type> job, const Tiles tiles,
                    const OffsetDivisors divisors) {
  constexpr int stride = tuning::tile_threads * tuning::octet;
  const auto thread = static_cast<int>(threadIdx.x);
  // Backwards, to start with what measuring has left in L2.
  const unsigned block = gridDim.x - 1 - blockIdx.x;
  const Interval tile = tiles[block];
  const TilePacks packs(job.packing, divisors, block);
  const auto from_slab = from_pack<F>(job.q, packs.first_slab() * job.packing.inner());
#pragma unroll 1
  for (int k = 0; k * stride < static_cast<int>(tile.count); ++k) {
    const auto runs = Runs<tuning::octet, 1>::of_tile(
        tile.piece(static_cast<std::size_t>(k), stride), thread, tuning::tile_threads);
    Batch<Type, 1> batch;
    batch.load(job.values, runs);
    Octet octets[1];
    if (runs.count != 0) {
      Parameters parameters[tuning::octet];
      packs.with_locator<true>([&](const auto& locate) {
#pragma unroll
        for (int i = 0; i < tuning::octet; ++i) {
          const int offset = k * stride + thread * tuning::octet + least(i, runs.last_width - 1);
          parameters[i] =
              load_parameters(from_slab, packs.pack_at<std::size_t>(offset, locate(offset)));
        }
      });
#pragma unroll
      for (int i = 0; i < tuning::octet; ++i) {
        const float quotient = scalar::divide(batch[0][i], scalar::divisor_of(parameters[i].scale));
        octets[0].set(job.q.format, i,
                      scalar::rank_of(job.q.format, quotient, parameters[i].zero_point));
      }
    }
    store_codes(job.q.format, job.q.codes, runs, octets);
  }
}

}  // namespace uniquant::detail::gpu

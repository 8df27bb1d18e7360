#pragma once

#include "uniquant/cuda/quantize/replace.cuh"
#include "uniquant/cuda/statistics/histogram.cuh"

namespace uniquant::detail::gpu {

/// Counts some channels' values by their top 16 bits as floats, in 2^16 counts for each. A ReLU's
/// zeros would all queue for one count, so a thread adds up its repeats first.
template <ScalarType Type>
__global__ void count_top_bits(const Bits<Type>* values, const Tiles tiles, const Divisor inner,
                               const Divisor count, const Interval channels, Count* counts) {
  std::size_t repeated = 0;
  Count repeats = 0;
  for_each_element(tiles[blockIdx.x], [&](std::size_t i) {
    const std::size_t channel = count.divide(inner.divide(i).quotient).remainder - channels.first;
    if (channel >= channels.count) return;
    const std::uint32_t bits = __float_as_uint(scalar::from_bits(Type, values[i]));
    const std::size_t key = channel << 16 | bits >> 16;
    if (bits == 0 && repeats == 0) repeated = key;
    if (bits == 0 && key == repeated) {
      ++repeats;
    } else {
      atomicAdd(&counts[key], Count{1});
    }
  });
  if (repeats != 0) atomicAdd(&counts[repeated], repeats);
}

}  // namespace uniquant::detail::gpu

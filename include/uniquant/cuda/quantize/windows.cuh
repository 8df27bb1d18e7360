#pragma once

#include "uniquant/cuda/quantize/job.cuh"

namespace uniquant::detail::gpu {

/// A window's values, each of which is replaced by its rank.
class WindowStage {
 public:
  /// A gap after every 32 words spreads strides that are powers of two over all banks.
  __device__ std::int32_t& operator[](unsigned index) { return words_[index + index / 32]; }

 private:
  std::int32_t words_[tuning::tile_values + tuning::tile_values / 32];
};

/// Quantizes small slabs of any shape in one pass. Values go through shared memory, where a pack is
/// as easy to walk as a run is.
template <AnyFormat F, ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    quantize_windows(const QuantizeJob<F, Type> job, const Windows windows) {
  __shared__ WindowStage stage;

  const auto thread = static_cast<int>(threadIdx.x);
  const auto run_in_stage = [&](int k) {
    return static_cast<unsigned>((k * tuning::tile_threads + thread) * tuning::octet);
  };
  const Interval tile = windows.tiles[blockIdx.x];
  const auto [elements, packs] = Windows::around(job.packing, tile);
  if (elements.count % tuning::octet == 0 && is_aligned(job.values, sizeof(uint4))) {
    Batch<Type> batch;
    batch.load_aligned(job.values, OctetRuns::of_tile(elements, thread, tuning::tile_threads));
#pragma unroll
    for (int k = 0; k < OctetRuns::most; ++k) {
      std::int32_t* const run = &stage[run_in_stage(k)];
#pragma unroll
      for (int i = 0; i < tuning::octet; ++i) run[i] = scalar::as_bits(batch[k][i]);
    }
  } else {
    const auto last = static_cast<unsigned>(elements.count) - 1;
#pragma unroll 8
    for (unsigned k = 0; k < tuning::tile_values / tuning::tile_threads; ++k) {
      const unsigned i = k * tuning::tile_threads + threadIdx.x;
      stage[i] = i <= last ? scalar::as_bits(job.value(elements.first + i)) : 0;
    }
  }
  __syncthreads();

  const auto team = Team::of(thread, windows.team);
  const auto inner = static_cast<int>(job.packing.inner());
#pragma unroll 1
  for (int done = 0; done + team.first_of_warp < static_cast<int>(packs.count);
       done += team.count) {
    const std::size_t pack = packs.first + static_cast<unsigned>(done + team.index);
    const auto [slab, column] = job.packing.split(pack);
    const Interval rows = pack < packs.end() ? job.packing.rows_of(slab) : Interval{};
    const std::size_t start = rows.first * job.packing.inner() + column;
    const auto for_own_values = [&](const auto& action) {
      auto index =
          static_cast<unsigned>(start - elements.first) + static_cast<unsigned>(team.lane * inner);
#pragma unroll 4
      for (int left = team.share_of(static_cast<int>(rows.count)); left > 0; --left) {
        action(stage[index]);
        index += static_cast<unsigned>(team.size * inner);
      }
    };

    scalar::Extent extent{};
    for_own_values([&](std::int32_t bits) {
      extent = scalar::merge(extent, scalar::extent_of(scalar::as_floats(bits)));
    });
    extent = team.merge(extent);
    const auto parameters = Parameters::of(job.q.format, extent);
    const Encoder encoder(parameters);
    for_own_values(
        [&](std::int32_t& bits) { bits = encoder.rank(job.q.format, scalar::as_floats(bits)); });
    // A pack belongs to the tile that holds its first element.
    if (team.lane != 0 || rows.count == 0 || start < tile.first || start >= tile.end()) continue;
    store_parameters(job.q, pack, parameters);
    if (!scalar::is_finite(parameters.scale)) job.blame(extent, rows, column);
  }
  __syncthreads();

  const auto runs = OctetRuns::of_tile(tile, thread, tuning::tile_threads);
  const auto margin = static_cast<unsigned>(tile.first - elements.first);
  Octet octets[OctetRuns::most];
#pragma unroll
  for (int k = 0; k < OctetRuns::most; ++k) {
    const std::int32_t* const ranks = &stage[k < runs.count ? margin + run_in_stage(k) : 0];
#pragma unroll
    for (int i = 0; i < tuning::octet; ++i) octets[k].set(job.q.format, i, ranks[i]);
  }
  store_codes(job.q.format, job.q.codes, runs, octets);
}

}  // namespace uniquant::detail::gpu

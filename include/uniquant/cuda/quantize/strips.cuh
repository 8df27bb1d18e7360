#pragma once

#include "uniquant/cuda/quantize/job.cuh"

namespace uniquant::detail::gpu {

template <int Granule>
constexpr std::size_t shared_bytes(const Strips<Granule>& strips) {
  return strips.packs_per_tile * sizeof(Encoder);
}

/// Quantizes short contiguous packs in one pass, with the values in registers. The extents of
/// granules meet in shared memory, so that each scale is derived by one thread and not by all that
/// hold its values.
template <AnyFormat F, ScalarType Type, int Granule>
__global__ void __launch_bounds__(tuning::tile_threads)
    quantize_strips(const QuantizeJob<F, Type> job, const Strips<Granule> strips) {
  alignas(16) __shared__ scalar::Extent extents[tuning::tile_values / Granule];
  static_assert(
      tuning::tile_values / Granule * (sizeof(scalar::Extent) + sizeof(Encoder)) <= 48 << 10,
      "a block gets no more unless it asks");

  const auto thread = static_cast<int>(threadIdx.x);
  const auto granule_of = [&](int k, int i) {
    return (k * tuning::tile_threads + thread) * (tuning::octet / Granule) + i / Granule;
  };
  const Interval tile = strips.tiles[blockIdx.x];
  const auto runs = OctetRuns::of_tile(tile, thread, tuning::tile_threads);
  Batch<Type> batch;
  batch.load(job.values, runs);
#pragma unroll
  for (int k = 0; k < OctetRuns::most; ++k) {
#pragma unroll
    for (int i = 0; i < tuning::octet; i += Granule) {
      extents[granule_of(k, i)] = batch[k].extent(i, Granule);
    }
  }
  __syncthreads();

  const int granules = (static_cast<int>(tile.count) + Granule - 1) / Granule;
  const int last_pack = strips.pack_of(granules - 1);
  const auto team = Team::of(thread, strips.team);
#pragma unroll 1
  for (int done = 0; done + team.first_of_warp <= last_pack; done += team.count) {
    const int local = done + team.index;
    const int first = local * strips.granules_per_pack();
    const int end = least(first + strips.granules_per_pack(), granules);
    scalar::Extent extent{};
#pragma unroll 1
    for (int i = first + team.lane; i < end; i += team.size) {
      extent = scalar::merge(extent, extents[i]);
    }
    extent = team.merge(extent);
    if (team.lane != 0 || local > last_pack) continue;

    const std::size_t pack = blockIdx.x * strips.packs_per_tile + static_cast<std::size_t>(local);
    const auto parameters = Parameters::of(job.q.format, extent);
    store_parameters(job.q, pack, parameters);
    shared_encoders[local] = Encoder(parameters);
    if (!scalar::is_finite(parameters.scale)) job.blame(extent, job.packing.rows_of(pack), 0);
  }
  __syncthreads();

  job.encode(batch, runs, [&](int k, int i) {
    return shared_encoders[least(strips.pack_of(granule_of(k, i)), last_pack)];
  });
}

}  // namespace uniquant::detail::gpu

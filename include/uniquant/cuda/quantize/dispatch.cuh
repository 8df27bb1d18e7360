#pragma once

// Choosing and launching the kernels that quantize a layout.

#include <cub/device/device_reduce.cuh>
#include <span>
#include <variant>

#include "uniquant/cuda/quantize/anywhere.cuh"
#include "uniquant/cuda/quantize/long_rows.cuh"
#include "uniquant/cuda/quantize/panels.cuh"
#include "uniquant/cuda/quantize/strips.cuh"
#include "uniquant/cuda/quantize/windows.cuh"
#include "uniquant/cuda/runtime.cuh"

namespace uniquant::detail::gpu {

template <ScalarType Type>
struct ExtentOf {
  __host__ __device__ scalar::Extent operator()(Bits<Type> bits) const {
    return scalar::extent_of(scalar::from_bits(Type, bits));
  }
};

/// The extent of a whole tensor. As in CUB, null `storage` only asks for its size.
template <ScalarType Type>
std::size_t reduce_extent(void* storage, std::size_t size, const Bits<Type>* values,
                          std::size_t count, scalar::Extent* extent, cudaStream_t stream) {
  cudaGetLastError();  // or CUB would return an error that the caller has already handled
  check(cub::DeviceReduce::TransformReduce(storage, size, values, extent, count, MergeExtents{},
                                           ExtentOf<Type>{}, scalar::Extent{}, stream),
        "measure a tensor");
  return size;
}

/// The extents of split packs, and then CUB's storage if there is only one. For the current device.
template <ScalarType Type>
std::size_t scratch_size(const Packing& packing) {
  if (!splits_packs(tiling_for(packing))) return 0;
  const std::size_t extents = packing.pack_count() * sizeof(scalar::Extent);
  if (packing.pack_count() > 1) return extents;
  return extents + reduce_extent<Type>(nullptr, 0, nullptr, packing.size(), nullptr, nullptr);
}

template <AnyFormat F, ScalarType Type>
struct QuantizeLauncher {
  const QuantizeJob<F, Type>& job;
  std::span<std::uint8_t> scratch;
  cudaStream_t stream = nullptr;

  template <int Granule>
  void operator()(const Strips<Granule>& strips) const {
    launch(quantize_strips<F, Type, Granule>,
           {strips.tiles.blocks(), tuning::tile_threads, shared_bytes(strips)}, stream, job,
           strips);
  }

  void operator()(const Windows& windows) const {
    launch(quantize_windows<F, Type>, {windows.tiles.blocks()}, stream, job, windows);
  }

  void operator()(const LongRows& rows) const {
    launch_passes(quantize_long_rows<F, Type>, {rows.blocks, LongRows::threads}, rows);
  }

  void operator()(const Panels& panels) const {
    launch_passes(quantize_panels<F, Type>, {panels.blocks, panels.threads, shared_bytes(panels)},
                  panels);
  }

 private:
  template <class Kernel, std::convertible_to<Tiling> OwnTiling>
  void launch_passes(Kernel kernel, const Grid& grid, const OwnTiling& tiling) const {
    auto* const extents = reinterpret_cast<scalar::Extent*>(scratch.data());
    const bool is_split = splits_packs(tiling);
    if (is_split && job.packing.pack_count() == 1) {
      reduce_extent<Type>(extents + 1, scratch.size() - sizeof *extents, job.values,
                          job.packing.size(), extents, stream);
    } else if (is_split) {
      fill(extents, 0, job.packing.pack_count() * sizeof *extents, stream);
      launch(kernel, grid, stream, job, tiling, {.finishes = false, .extents = extents});
    }
    launch(kernel, grid, stream, job, tiling, {.measures = !is_split, .extents = extents});
    if (!tiling.owns_bytes) {
      const Tiles tiles{job.packing.size()};
      launch(encode_anywhere<F, Type>, {tiles.blocks()}, stream, job, tiles,
             OffsetDivisors(job.packing));
    }
  }
};

template <AnyFormat F, ScalarType Type>
void run(const QuantizeJob<F, Type>& job, std::span<std::uint8_t> scratch, cudaStream_t stream) {
  std::visit(QuantizeLauncher<F, Type>{job, scratch, stream}, tiling_for(job.packing));
}

}  // namespace uniquant::detail::gpu

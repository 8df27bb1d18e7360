#pragma once

// NonFinite::Replace: the slow path, taken after a kernel has met NaN or infinity.

#include "uniquant/cuda/runtime.cuh"
#include "uniquant/cuda/thread/extents.cuh"

namespace uniquant::detail::gpu {

template <std::invocable<std::size_t> Action>
__device__ void for_each_element(Interval tile, const Action& action) {
  for (std::size_t i = tile.first + threadIdx.x; i < tile.end(); i += blockDim.x) action(i);
}

template <ScalarType Type>
__global__ void measure_finite(const Bits<Type>* values, const Packing packing, const Tiles tiles,
                               scalar::Extent* extents) {
  for_each_element(tiles[blockIdx.x], [&](std::size_t i) {
    const float value = scalar::from_bits(Type, values[i]);
    if (scalar::is_finite(value)) {
      merge_atomically(extents[packing.pack_of(i)], scalar::extent_of(value));
    }
  });
}

template <ScalarType Type>
__global__ void copy_replacing(const Bits<Type>* values, const Packing packing, const Tiles tiles,
                               const scalar::Extent* extents, Bits<Type>* finite) {
  for_each_element(tiles[blockIdx.x], [&](std::size_t i) {
    const float value =
        scalar::replaced(scalar::from_bits(Type, values[i]), extents[packing.pack_of(i)]);
    finite[i] = static_cast<Bits<Type>>(scalar::to_bits(Type, value));
  });
}

/// A copy in which every pack keeps the extent of its finite values.
template <cuda::DeviceScalar T>
DeviceBuffer replace_non_finite(const T* source, const Layout& layout, cudaStream_t stream) {
  constexpr ScalarType type = scalar_type_of<T>;
  const auto* const values = reinterpret_cast<const Bits<type>*>(source);
  const std::size_t extent_bytes = layout.pack_count() * sizeof(scalar::Extent);
  DeviceBuffer extents;
  DeviceBuffer finite;
  extents.reserve(extent_bytes);
  finite.reserve(layout.size() * sizeof(T));
  const Packing packing(layout);
  const Tiles tiles{layout.size()};
  const Grid grid{tiles.blocks()};
  fill(extents.data(), 0, extent_bytes, stream);
  launch(measure_finite<type>, grid, stream, values, packing, tiles,
         extents.data<scalar::Extent>());
  launch(copy_replacing<type>, grid, stream, values, packing, tiles, extents.data<scalar::Extent>(),
         finite.data<Bits<type>>());
  await(stream);
  return finite;
}

}  // namespace uniquant::detail::gpu

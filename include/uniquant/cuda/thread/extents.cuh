#pragma once

// Merging the extents that different threads have found.

#include "uniquant/cuda/thread/codes.cuh"

namespace uniquant::detail::gpu {

/// Of a power of two.
__device__ inline int log2_of(int number) { return __popc(static_cast<unsigned>(number) - 1); }

struct MergeExtents {
  __host__ __device__ scalar::Extent operator()(const scalar::Extent& a,
                                                const scalar::Extent& b) const {
    return scalar::merge(a, b);
  }
};

/// The neighbouring lanes that share a pack, while the block's other teams take other packs.
struct Team {
  int size;  ///< A power of two.
  int shift;
  int index;
  int lane;
  int count;
  int first_of_warp;  ///< A warp stops when this team has no pack.

  __device__ static Team of(int thread, int size) {
    const int shift = log2_of(size);
    return {size,
            shift,
            thread >> shift,
            thread & (size - 1),
            tuning::tile_threads >> shift,
            (thread & -tuning::warp) >> shift};
  }

  /// How many of so many things this lane gets, if the lanes take them in turns.
  [[nodiscard]] __device__ int share_of(int things) const {
    return (things - lane + size - 1) >> shift;
  }

  /// Gives each lane the extent of all. CUB's warp reductions need the size at compile time.
  [[nodiscard]] __device__ scalar::Extent merge(scalar::Extent extent) const {
#pragma unroll 1
    for (int distance = 1; distance < size; distance *= 2) {
      extent = scalar::merge(extent, {__shfl_xor_sync(all_lanes, extent.low, distance),
                                      __shfl_xor_sync(all_lanes, extent.high, distance)});
    }
    return extent;
  }
};

/// Into an extent in global memory that started as zeros.
__device__ inline void merge_atomically(scalar::Extent& total, const scalar::Extent& part) {
  atomicMax(reinterpret_cast<unsigned*>(&total.low), static_cast<unsigned>(part.low));
  atomicMax(&total.high, part.high);
}

}  // namespace uniquant::detail::gpu

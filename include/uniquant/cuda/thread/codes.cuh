#pragma once

// Moving a thread's codes between registers and memory.

#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/thread/fields.hpp"
#include "uniquant/cuda/thread/values.cuh"

namespace uniquant::detail::gpu {

inline constexpr unsigned all_lanes = ~0U;

__host__ __device__ constexpr bool is_power_of_two(int bits) { return (bits & (bits - 1)) == 0; }

template <std::unsigned_integral Word>
__device__ void store_as(std::uint8_t* to, std::uint64_t fields) {
  *reinterpret_cast<Word*>(to) = static_cast<Word>(fields);
}

/// Stores the octets of a thread's runs, in the widest pieces that their addresses allow. All lanes
/// of a warp must call it together.
template <AnyFormat F, int Count>
__device__ void store_codes(const F& format, std::uint8_t* codes,
                            const Runs<tuning::octet, Count>& runs, const Octet (&octets)[Count]) {
  const auto bytes = static_cast<unsigned>(format.bits);
  const auto for_octets = [&](const auto& store) {
    std::uint8_t* to = codes + runs.first / tuning::octet * bytes;
#pragma unroll
    for (int k = 0; k < Count; ++k, to += runs.stride / tuning::octet * bytes) {
      store(k, to, octets[k].fields(format));
    }
  };
  if (is_power_of_two(format.bits) && runs.are_whole() && is_aligned(codes, bytes)) {
    for_octets([&](int k, std::uint8_t* to, std::uint64_t fields) {
      if (k < runs.count && bytes == 2) store_as<std::uint16_t>(to, fields);
      if (k < runs.count && bytes == 4) store_as<std::uint32_t>(to, fields);
      if (k < runs.count && bytes == 8) store_as<std::uint64_t>(to, fields);
    });
  } else if (!is_power_of_two(format.bits) && runs.in_quads && is_aligned(codes, 4)) {
    for_octets([&](int k, std::uint8_t* to, std::uint64_t fields) {
      const std::uint32_t next = __shfl_down_sync(all_lanes, static_cast<std::uint32_t>(fields), 1);
      const auto words =
          QuadWords::of(format.bits, static_cast<int>(threadIdx.x % 4), fields, next);
      if (k < runs.count && words.count > 0) store_as<std::uint32_t>(to + words.skip, words.first);
      if (k < runs.count && words.count > 1) {
        store_as<std::uint32_t>(to + words.skip + 4, words.second);
      }
    });
  } else {
    for_octets([&](int k, std::uint8_t* to, std::uint64_t fields) {
#pragma unroll 1
      for (int left = runs.width_of(k) * format.bits; left > 0; left -= 8, fields >>= 8) {
        *to++ = static_cast<std::uint8_t>(fields & ((1U << least(left, 8)) - 1));
      }
    });
  }
}

/// Whether four codes of this format are always one aligned load.
template <AnyFormat F>
inline constexpr bool has_aligned_quartets =
    requires { requires StaticFormat<F> && is_power_of_two(F::bits); };

/// The four codes from `index` on, which is a multiple of four, in an array aligned to a word.
template <AnyFormat F>
__device__ std::uint32_t load_quartet(const F& format, const std::uint8_t* codes,
                                      std::size_t index) {
  const std::size_t nibble = index / 4 * static_cast<std::size_t>(format.bits);
  const std::uint8_t* const from = codes + nibble / 2;
  if constexpr (has_aligned_quartets<F>) {
    if (format.bits == 8) return *reinterpret_cast<const std::uint32_t*>(from);
    return format.bits == 4 ? *reinterpret_cast<const std::uint16_t*>(from) : *from;
  } else {
    std::uint32_t bytes = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (2 * i < format.bits) bytes |= std::uint32_t{from[i]} << 8 * i;
    }
    return bytes >> nibble % 2 * 4;
  }
}

/// As `scalar::read_code`, but with no branch, so that the loads of many codes overlap.
template <AnyFormat F>
__device__ int load_code(const F& format, const std::uint8_t* codes, std::size_t index) {
  const std::size_t bit = index * static_cast<unsigned>(format.bits);
  const std::uint8_t* const from = codes + bit / 8;
  const auto shift = static_cast<int>(bit % 8);
  const std::uint32_t bytes = from[0] | std::uint32_t{from[shift + format.bits > 8 ? 1 : 0]} << 8;
  return code_in(format, bytes >> shift, 0);
}

/// A tile's codes in shared memory, where threads can read them at any width.
template <AnyFormat F>
class CodeStage {
 public:
  /// By all threads of the block, which call `meanwhile` as the codes are on their way. A barrier
  /// must follow.
  template <std::invocable Meanwhile>
  __device__ void load(const F& format, const std::uint8_t* codes, Interval tile, int thread,
                       const Meanwhile& meanwhile) {
    const std::uint8_t* const from = codes + packed_size(tile.first, format.bits);
    const int size = (static_cast<int>(tile.count) * format.bits + 7) / 8;
    const int vectors = is_aligned(codes, sizeof(uint4)) ? size / 16 : 0;
    uint4 loaded[vectors_per_thread]{};
#pragma unroll
    for (int k = 0; k < vectors_per_thread; ++k) {
      const int i = k * tuning::tile_threads + thread;
      if (i < vectors) loaded[k] = reinterpret_cast<const uint4*>(from)[i];
    }
    meanwhile();
#pragma unroll
    for (int k = 0; k < vectors_per_thread; ++k) {
      const int i = k * tuning::tile_threads + thread;
      if (i < vectors) vectors_[i] = loaded[k];
    }
#pragma unroll 1
    for (int byte = vectors * 16 + thread; byte < size; byte += tuning::tile_threads) {
      reinterpret_cast<std::uint8_t*>(vectors_)[byte] = from[byte];
    }
  }

  /// The four codes from `start + offset` on. `start` is a multiple of 32, and so of whole words.
  [[nodiscard]] __device__ std::uint32_t quartet(const F& format, int start, int offset) const {
    const auto bit = static_cast<unsigned>(offset * format.bits);
    const std::uint32_t* const words =
        reinterpret_cast<const std::uint32_t*>(vectors_) + bit / 32 + start / 32 * format.bits;
    return __funnelshift_r(words[0], has_aligned_quartets<F> ? 0 : words[1], bit);
  }

 private:
  static constexpr int vectors_per_thread = tuning::tile_values / 16 / tuning::tile_threads;

  uint4 vectors_[vectors_per_thread * tuning::tile_threads + 1];
};

}  // namespace uniquant::detail::gpu

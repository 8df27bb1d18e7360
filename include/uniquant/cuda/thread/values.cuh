#pragma once

// Moving a thread's values between memory and registers, 16 bytes at a time where they allow it.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "uniquant/cuda/index/tilings.hpp"
#include "uniquant/pack/reference.hpp"

namespace uniquant {

template <>
struct ScalarTypeOf<__half> : ScalarTypeOf<half> {};
template <>
struct ScalarTypeOf<__nv_bfloat16> : ScalarTypeOf<bfloat16> {};

namespace cuda {

/// float, __half and __nv_bfloat16, or another library's 16-bit types.
template <class T>
concept DeviceScalar = Scalar<T> && (scalar_type_of<T> != ScalarType::Float64);

}  // namespace cuda

namespace detail::gpu {

/// Kernels see elements as their bits, so all spellings of a type share them.
template <ScalarType Type>
using Bits = std::conditional_t<Type == ScalarType::Float32, std::uint32_t, std::uint16_t>;

/// The elements in 16 bytes.
template <ScalarType Type>
inline constexpr int vector_length = Type == ScalarType::Float32 ? 4 : 8;  // NOLINT(*-style-cast)

__host__ __device__ inline bool is_aligned(const void* address, std::size_t alignment) {
  return (reinterpret_cast<std::uintptr_t>(address) & (alignment - 1)) == 0;
}

/// Eight values, as they are in memory.
template <ScalarType Type>
class RunValues {
 public:
  __device__ float operator[](int i) const {
    const std::uint32_t word = words_[i / per_word];
    if (Type == ScalarType::BFloat16 && i % 2 == 1) return __uint_as_float(word & 0xffff'0000);
    return scalar::from_bits(Type, word >> i % per_word * 16);
  }

  [[nodiscard]] __device__ scalar::Extent extent(int first = 0, int count = tuning::octet) const {
    scalar::Extent extent = scalar::extent_of((*this)[first]);
#pragma unroll
    for (int i = 1; i < count; ++i) {
      extent = scalar::merge(extent, scalar::extent_of((*this)[first + i]));
    }
    return extent;
  }

  /// From an address that is a multiple of 16.
  __device__ void load(const Bits<Type>* from) {
#pragma unroll
    for (int i = 0; i < word_count; i += 4) {
      const uint4 vector = reinterpret_cast<const uint4*>(from)[i / 4];
      std::memcpy(&words_[i], &vector, sizeof vector);
    }
  }

  /// From any address. The rest are zeros, which change no pack's extent.
  __device__ void load(const Bits<Type>* from, int width) {
    *this = {};
#pragma unroll
    for (int i = 0; i < tuning::octet; ++i) {
      if (i < width) words_[i / per_word] |= std::uint32_t{from[i]} << i % per_word * 16;
    }
  }

 private:
  static constexpr int per_word = vector_length<Type> / 4;
  static constexpr int word_count = tuning::octet / per_word;

  std::uint32_t words_[word_count]{};
};

/// All of a thread's runs, whose loads are in flight together.
template <ScalarType Type, int Count = OctetRuns::most>
class Batch {
 public:
  __device__ const RunValues<Type>& operator[](int k) const { return runs_[k]; }

  /// Whole runs, at multiples of 16.
  __device__ void load_aligned(const Bits<Type>* values, const Runs<tuning::octet, Count>& runs) {
#pragma unroll
    for (int k = 0; k < Count; ++k) {
      runs_[k] = {};
      if (k < runs.count) runs_[k].load(values + runs.start(k));
    }
  }

  __device__ void load(const Bits<Type>* values, const Runs<tuning::octet, Count>& runs) {
    if (runs.are_whole() && is_aligned(values + runs.first, sizeof(uint4)) &&
        runs.stride % vector_length<Type> == 0) {
      return load_aligned(values, runs);
    }
#pragma unroll
    for (int k = 0; k < Count; ++k) runs_[k].load(values + runs.start(k), runs.width_of(k));
  }

 private:
  RunValues<Type> runs_[Count];
};

/// Sixteen bytes of output.
template <ScalarType Type>
class Vector {
 public:
  /// Rounds floats that are within the type's range.
  __device__ explicit Vector(const float (&values)[vector_length<Type>]) {
    const auto join = [](auto pair) { return pair.x | std::uint32_t{pair.y} << 16; };
    const auto word = [&](int i) -> std::uint32_t {
      if constexpr (Type == ScalarType::Float32) {
        return __float_as_uint(values[i]);
      } else if constexpr (Type == ScalarType::Float16) {
        return join(static_cast<__half2_raw>(__floats2half2_rn(values[2 * i], values[2 * i + 1])));
      } else {
        return join(static_cast<__nv_bfloat162_raw>(
            __floats2bfloat162_rn(values[2 * i], values[2 * i + 1])));
      }
    };
    words_ = {word(0), word(1), word(2), word(3)};
  }

  __device__ void store_aligned(Bits<Type>* to) const { *reinterpret_cast<uint4*>(to) = words_; }

  __device__ void store(Bits<Type>* to) const {
    if (is_aligned(to, sizeof words_)) return store_aligned(to);
    Bits<Type> elements[vector_length<Type>];
    std::memcpy(elements, &words_, sizeof elements);
#pragma unroll
    for (int i = 0; i < vector_length<Type>; ++i) to[i] = elements[i];
  }

 private:
  uint4 words_;
};

}  // namespace detail::gpu

}  // namespace uniquant

#pragma once

/// Decoding inside your own kernel. As in `dequantize`, values saturate at float's range; a pack
/// whose scale is not finite decodes to NaN.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "uniquant/cuda/thread/codes.cuh"
#include "uniquant/cuda/thread/parameters.cuh"
#include "uniquant/cuda/view.hpp"

namespace uniquant {

namespace detail::gpu {

template <AnyFormat F>
__device__ float decode(const F& format, const Parameters& parameters, int code) {
  const auto decoder =
      scalar::decoder_of(format, parameters.scale, parameters.zero_point, false, true);
  return scalar::is_finite(parameters.scale) ? scalar::decode(decoder, code)
                                             : scalar::as_floats(not_a_number);
}

/// The widest load that a pack's codes are a whole number of.
template <std::size_t Bytes>
using WidestLoad = std::conditional_t<Bytes % 16 == 0, uint4,
                                      std::conditional_t<Bytes % 8 == 0, uint2, std::uint32_t>>;

}  // namespace detail::gpu

namespace cuda {

/// One element of a tensor in any format.
template <AnyFormat F, class Void>
__device__ float decode_value(const BasicQuantizedView<F, Void>& q, std::size_t element) {
  return detail::gpu::decode(q.format, detail::gpu::load_parameters(q, q.layout.pack_of(element)),
                             detail::scalar::read_code(q.format, q.codes, element));
}

/// Decodes a pack in one thread, and returns its length. After a short pack come zeros.
/// `q.layout.start_of(pack)` is the first element.
template <StaticFormat F, class Void, int Size>
__device__ int decode_pack(const BasicQuantizedView<F, Void>& q, std::size_t pack,
                           float (&values)[Size]) {
  static_assert(Size == F::pack_size,
                "uniquant: decode_pack fills an array of the format's pack size; for a Dynamic "
                "format, use decode_value");
  namespace gpu = detail::gpu;
  const Parameters parameters = gpu::load_parameters(q, pack);
  if constexpr (Size * F::bits % 32 == 0) {
    constexpr std::size_t bytes = Size * F::bits / 8;
    using Load = gpu::WidestLoad<bytes>;
    if (q.layout.inner == 1 && q.layout.axis % Size == 0 &&
        gpu::is_aligned(q.codes, sizeof(Load))) {
      std::uint32_t words[bytes / 4 + 1]{};
#pragma unroll
      for (std::size_t i = 0; i < bytes / sizeof(Load); ++i) {
        const Load loaded = reinterpret_cast<const Load*>(q.codes + pack * bytes)[i];
        std::memcpy(&words[i * sizeof(Load) / 4], &loaded, sizeof loaded);
      }
#pragma unroll
      for (unsigned i = 0; i < Size; ++i) {
        const unsigned bit = i * F::bits;
        const std::uint32_t field = __funnelshift_r(words[bit / 32], words[bit / 32 + 1], bit);
        values[i] = gpu::decode(q.format, parameters, gpu::code_in(q.format, field, 0));
      }
      return Size;
    }
  }
  const std::size_t first = q.layout.start_of(pack);
  const std::size_t length = q.layout.length_of(pack);
#pragma unroll
  for (unsigned i = 0; i < Size; ++i) {
    const std::size_t element = first + i * q.layout.inner;
    values[i] = i < length ? gpu::decode(q.format, parameters,
                                         detail::scalar::read_code(q.format, q.codes, element))
                           : 0;
  }
  return static_cast<int>(length);
}

}  // namespace cuda

}  // namespace uniquant

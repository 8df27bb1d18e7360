#pragma once

// Loading and storing a pack's scale and zero point, and reporting bad values.

#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/status.hpp"
#include "uniquant/cuda/thread/encoder.hpp"
#include "uniquant/cuda/view.hpp"

namespace uniquant::detail::gpu {

template <AnyFormat F, class Void>
__device__ Parameters load_parameters(const cuda::BasicQuantizedView<F, Void>& q,
                                      std::size_t pack) {
  const ScalarType type = q.format.scale_type;
  const std::uint32_t bits = type == ScalarType::Float32
                                 ? static_cast<const std::uint32_t*>(q.scales)[pack]
                                 : static_cast<const std::uint16_t*>(q.scales)[pack];
  return {scalar::from_bits(type, bits),
          q.format.scheme == Scheme::Asymmetric ? q.zero_points[pack] : 0};
}

/// A view whose scales and zero points start at a pack, so that later ones take 32-bit offsets.
template <AnyFormat F>
__device__ cuda::QuantizedView<F> from_pack(cuda::QuantizedView<F> q, std::size_t pack) {
  q.scales = static_cast<const std::uint8_t*>(q.scales) + pack * size_of(q.format.scale_type);
  if (q.format.scheme == Scheme::Asymmetric) q.zero_points += pack;
  return q;
}

template <AnyFormat F>
__device__ void store_parameters(const cuda::MutableQuantizedView<F>& q, std::size_t pack,
                                 const Parameters& parameters) {
  const std::uint32_t bits = scalar::to_bits(q.format.scale_type, parameters.scale);
  if (q.format.scale_type == ScalarType::Float32) {
    static_cast<std::uint32_t*>(q.scales)[pack] = bits;
  } else {
    static_cast<std::uint16_t*>(q.scales)[pack] = static_cast<std::uint16_t>(bits);
  }
  if (q.format.scheme == Scheme::Asymmetric) {
    q.zero_points[pack] = static_cast<std::uint8_t>(parameters.zero_point);
  }
}

/// Looks first, so that a tensor full of NaN does not queue an atomic operation for each value.
__device__ inline void report(cuda::Status* status, Problem problem, std::size_t index) {
  const cuda::Status found = cuda::Status::of(problem, index);
  if (status != nullptr && found.key < status->key) atomicMin(&status->key, found.key);
}

__device__ inline void report_non_finite(cuda::Status* status, float value, std::size_t index) {
  report(status, scalar::is_nan(value) ? Problem::NotANumber : Problem::Infinite, index);
}

}  // namespace uniquant::detail::gpu

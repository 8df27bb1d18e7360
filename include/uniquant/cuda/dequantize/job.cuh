#pragma once

// What the dequantizing kernels share.

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/thread/codes.cuh"
#include "uniquant/cuda/thread/parameters.cuh"

namespace uniquant::detail::gpu {

template <AnyFormat F, ScalarType Type>
struct DequantizeJob {  // NOLINT(*-member-init): an aggregate
  /// A run is 16 bytes of output, so that each store of a warp fills whole sectors.
  static constexpr int run_length = vector_length<Type>;

  cuda::QuantizedView<F> q;
  Bits<Type>* values;
  Packing packing;
  bool literal = false;
  bool balanced = true;
  cuda::Status* status = nullptr;

  [[nodiscard]] __device__ scalar::Decoder decoder(const Parameters& parameters) const {
    return scalar::decoder_of(q.format, parameters.scale, parameters.zero_point, literal, balanced);
  }

  /// Whether a scale is finite, and no level can take it past the output type's range.
  [[nodiscard]] __device__ static bool is_safe(std::int32_t magnitude) {
    return magnitude <=
           (Type == ScalarType::Float16 ? power_of_two<15 - 8> : power_of_two<127 - 8>);
  }

  template <int Count>
  [[nodiscard]] __device__ static bool are_safe(const Parameters (&parameters)[Count]) {
    std::int32_t largest = 0;
#pragma unroll
    for (const Parameters& own : parameters) {
      largest = scalar::max(largest, scalar::magnitude_of(own.scale));
    }
    return is_safe(largest);
  }

  /// Decodes a whole run with safe scales from its quartets of codes.
  template <std::invocable<int> QuartetAt, std::invocable<int> DecoderAt>
  [[nodiscard]] __device__ Vector<Type> decode(const QuartetAt& quartet_at,
                                               const DecoderAt& decoder_at) const {
    float run[run_length];
#pragma unroll
    for (int i = 0; i < run_length; ++i) {
      const scalar::Decoder own = decoder_at(i);
      run[i] = scalar::scaled(code_in(q.format, quartet_at(i / 4), i % 4) - own.origin, own.step);
    }
    return Vector<Type>(run);
  }

  /// Decodes any other run, one value at a time.
  __device__ void store_each(std::size_t first, int width) const {
#pragma unroll 1
    for (std::size_t index = first; width > 0; ++index, --width) {
      const Parameters parameters = load_parameters(q, packing.pack_of(index));
      float value =
          scalar::decode(decoder(parameters), scalar::read_code(q.format, q.codes, index));
      value = scalar::round_to(Type, scalar::saturate(Type, value));
      if (!scalar::is_finite(parameters.scale)) {
        report(status, Problem::DamagedScale, index);
        value = scalar::as_floats(not_a_number);
      }
      values[index] = static_cast<Bits<Type>>(scalar::to_bits(Type, value));
    }
  }

  template <int Length, int Count>
  __device__ void store_each(const Runs<Length, Count>& runs) const {
#pragma unroll 1
    for (int k = 0; k < runs.count; ++k) store_each(runs.start(k), runs.width_of(k));
  }
};

}  // namespace uniquant::detail::gpu

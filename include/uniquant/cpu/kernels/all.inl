// Every kernel, over the primitives of the including namespace.

/// Calls `action` with the pack size as a constant, if all packs have a size that loops are
/// compiled for: the format's own, or the short ones of run-time formats, where looping costs the
/// most.
template <AnyFormat F, class Action>
void if_fixed_size(const Bounds& bounds, const Action& action) {
  const auto attempt = [&]<std::size_t Size>(std::integral_constant<std::size_t, Size> size) {
    if constexpr (unrolls_packs && Size <= 4 * block) {
      if (bounds.full_size == Size) action(size);
    }
  };
  if constexpr (requires { requires StaticFormat<F> && F::pack_size > 0; }) {
    attempt(std::integral_constant<std::size_t, F::pack_size>{});
  } else {
    attempt(std::integral_constant<std::size_t, 16>{});
    attempt(std::integral_constant<std::size_t, 32>{});
  }
}

inline Floats add(Floats a, Floats b) { return a + b; }
inline Floats multiply(Floats a, Floats b) { return a * b; }

// clang-format off
#include "uniquant/pack/arithmetic.inl"
#include "uniquant/cpu/kernels/values.inl"
#include "uniquant/cpu/kernels/codes.inl"
#include "uniquant/cpu/kernels/measure.inl"
#include "uniquant/cpu/kernels/encode.inl"
#include "uniquant/cpu/kernels/decode.inl"
#include "uniquant/cpu/kernels/compare.inl"
// clang-format on

// Templates, so that a program compiles only the kernels that it uses.

template <class Kernels, AnyFormat F>
inline constexpr Kernels kernels{};

template <AnyFormat F>
inline constexpr QuantizeKernels kernels<QuantizeKernels, F>{
    {lanes, widen},     invert_divisors<F>, measure_packs<F>,  measure_columns,
    derive_encoders<F>, encode_packs<F>,    encode_columns<F>, pack_codes<F>};

template <AnyFormat F>
inline constexpr DequantizeKernels kernels<DequantizeKernels, F>{
    lanes,          load_decoders<F>, unpack_codes<F>, decode_packs<F>,
    decode_columns, narrow,           stream_bytes,    finish_streaming};

template <AnyFormat F>
inline constexpr CompareKernels kernels<CompareKernels, F>{{lanes, widen}, compare};

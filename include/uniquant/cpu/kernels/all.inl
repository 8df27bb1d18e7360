// Every kernel, over the primitives of the including namespace.

/// The pack size to compile loops for, or 0 for none.
template <AnyFormat F>
inline constexpr std::size_t fixed_pack_size = 0;

template <StaticFormat F>
  requires(unrolls_packs && F::pack_size > 0)
inline constexpr std::size_t fixed_pack_size<F> = F::pack_size;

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
    {lanes, widen},     measure_range,   measure_packs<F>,  measure_columns,
    derive_encoders<F>, encode_packs<F>, encode_columns<F>, pack_codes<F>};

template <AnyFormat F>
inline constexpr DequantizeKernels kernels<DequantizeKernels, F>{
    lanes,          load_decoders<F>, unpack_codes<F>, decode_packs<F>,
    decode_columns, finish_streaming, narrow};

template <AnyFormat F>
inline constexpr CompareKernels kernels<CompareKernels, F>{{lanes, widen}, compare};

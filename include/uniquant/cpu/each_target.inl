// Includes the file UNIQUANT_KERNELS once for each instruction set, in its namespace and target
// region. The first such file also asks for the primitives.

// Vectors never reach a GPU.
#pragma push_macro("UNIQUANT_HOST_DEVICE")
#undef UNIQUANT_HOST_DEVICE
#define UNIQUANT_HOST_DEVICE

#ifdef __NVCC__  // it does not know `GCC unroll`, but passes it on
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675
#endif

// clang-format off
namespace uniquant::detail::portable {
#ifdef UNIQUANT_WITH_PRIMITIVES
#include "uniquant/cpu/simd/portable.inl"
#endif
#include UNIQUANT_KERNELS
}  // namespace uniquant::detail::portable

#if defined(__x86_64__) && defined(__GNUC__)
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

namespace uniquant::detail::avx2 {
#ifdef UNIQUANT_WITH_PRIMITIVES
#include "uniquant/cpu/simd/avx2.inl"
#endif
#include UNIQUANT_KERNELS
}  // namespace uniquant::detail::avx2

#ifdef __clang__
#pragma clang attribute pop
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl")
// GCC 12 warns of the operands that its own AVX-512 intrinsics leave undefined.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace uniquant::detail::avx512 {
#ifdef UNIQUANT_WITH_PRIMITIVES
#include "uniquant/cpu/simd/avx512.inl"
#endif
#include UNIQUANT_KERNELS
}  // namespace uniquant::detail::avx512

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC diagnostic pop
#pragma GCC pop_options
#endif

#else
namespace uniquant::detail {
namespace avx2 = portable;
namespace avx512 = portable;
}  // namespace uniquant::detail
#endif
// clang-format on

#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif

#pragma pop_macro("UNIQUANT_HOST_DEVICE")
#undef UNIQUANT_KERNELS
#undef UNIQUANT_WITH_PRIMITIVES

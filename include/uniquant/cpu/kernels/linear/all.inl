// The kernels of `Linear`. cpu/linear_kernels.hpp draws the layout.

/// Calls action(0) to action(Count - 1), unrolled so that arrays stay in registers.
template <std::size_t Count, class Action>
void repeat(const Action& action) {
#pragma GCC unroll 32
  for (std::size_t i = 0; i < Count; ++i) action(i);
}

/// Makes what follows read memory again, where the compiler would copy operands to the stack.
inline void reload([[maybe_unused]] const void* also = nullptr) {
#ifdef __GNUC__
  asm volatile("" : : "X"(also) : "memory");
#endif
}

// clang-format off
#include "uniquant/cpu/kernels/linear/stage.inl"
#include "uniquant/cpu/kernels/linear/methods.inl"
#include "uniquant/cpu/kernels/linear/panels.inl"
// clang-format on

template <class Products>
inline constexpr linear::Kernels linear_kernels{
    kernels<DequantizeKernels, FormatSpec>,
    widen,
    stage_blocks<linear::CodedBlock>,
    stage_blocks<linear::FloatBlock>,
    {multiply_by_codes<Products, linear::Cells::Nibbles>,
     multiply_by_codes<Products, linear::Cells::Bytes>},
    {multiply_with<ByFloats<linear::Cells::Nibbles>>, multiply_with<ByFloats<linear::Cells::Bytes>>,
     multiply_with<ByFloats<linear::Cells::Floats>>}};

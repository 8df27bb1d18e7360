#pragma once

// The loops of `Linear`, apart from the others so that only its users compile them.
//
// A row's inputs are cut into *blocks* that each lie within one pack. 32 rows are a *panel*,
// whose weights lie in *lines* with one 32-bit word for each row, so that a vector's lanes are rows
// and no sum runs across lanes. A word holds unsigned codes for 8 or 4 inputs, or one float:
//
//     nibbles  | 0 4 | 1 5 | 2 6 | 3 7 |      the low and the high half of each byte
//     bytes    |  0  |  1  |  2  |  3  |

#include <array>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/dispatch.hpp"
#include "uniquant/value/activations.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#endif

namespace uniquant::detail::linear {

inline constexpr std::size_t panel_rows = 32;
inline constexpr std::size_t block_inputs = 32;

inline constexpr std::size_t code_line_bytes = 4 * panel_rows;

/// Blocks are padded to a multiple of this many inputs.
inline constexpr std::size_t step_inputs = 8;

enum class Cells : std::uint8_t { Nibbles, Bytes, Floats };

/// Panels in memory. Scales and zero points come 32 at a time, pack by pack and panel by panel.
/// Scales of 16 bits are in the order 0, 16, 1, 17, ..., so that one shift or mask widens them.
struct PanelView {
  Cells cells = Cells::Floats;
  ScalarType type = ScalarType::Float32;  ///< Of the scales, or of the cells if those are floats.
  const std::uint8_t* lines = nullptr;
  std::size_t line_bytes = 0;
  std::size_t block_bytes = 0;
  std::size_t panel_bytes = 0;
  std::size_t steps = 0;  ///< Of a block.
  const std::uint8_t* scales = nullptr;
  const std::uint8_t* zero_points = nullptr;  ///< Null if all are `zero_point`.
  std::int32_t zero_point = 0;
  std::size_t packs = 1;  ///< Of a row.
  std::size_t blocks_per_pack = 1;

  /// Whether the packs are the default ones: symmetric, of 32, with bfloat16 scales.
  [[nodiscard]] constexpr bool is_plain() const noexcept {
    return type == ScalarType::BFloat16 && zero_points == nullptr && blocks_per_pack == 1 &&
           steps * step_inputs == block_inputs;
  }
};

/// One column's activations for a block.
struct CodedBlock {
  std::array<std::uint8_t, block_inputs> codes;  ///< Signed.
  float scale;
  float offset;  ///< Undoes the weights' zero point: see `Rounding`.
};

using FloatBlock = std::array<float, block_inputs>;

/// How activations become codes. Calibrated ones have the parameters here, for signed codes.
struct Rounding {
  Activations::Kind kind = Activations::Kind::Float;
  float scale = 0;
  std::int32_t zero_point = 0;
  /// A block's offset is minus the sum of its values, times this. 1 if packs have their own.
  float weights_zero_point = 1;
};

/// Vectors side by side, with any steps, which count elements.
template <class T>
struct Columns {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t count = 0;
  std::ptrdiff_t row_step = 1;
  std::ptrdiff_t column_step = 0;

  [[nodiscard]] constexpr std::ptrdiff_t index(std::size_t row, std::size_t column) const noexcept {
    return static_cast<std::ptrdiff_t>(row) * row_step +
           static_cast<std::ptrdiff_t>(column) * column_step;
  }
};

/// The most columns that a kernel takes at once.
inline constexpr std::size_t most_columns = 32;

/// What a kernel adds to `y`: some blocks of some panels, times the staged activations.
struct Pass {
  PanelView weights;
  std::size_t first_panel = 0;
  std::size_t first_block = 0;
  std::size_t blocks = 0;
  const void* staged = nullptr;  ///< `y.count` columns for the first block, then for the next.
  Columns<float> y;              ///< From the first panel's first row on.
  const float* start = nullptr;  ///< If set, whole panels of it stand for each column of `y`.
};

// Each function is described where it is defined, in cpu/kernels/linear/.
struct Kernels {
  using Multiply = void (*)(const Pass&);

  const DequantizeKernels& decoding;
  void (*widen)(ScalarType, const std::uint8_t* from, std::size_t count, float* to);
  bool (*stage_codes)(const Rounding&, ConstRows values, std::size_t blocks, CodedBlock*,
                      std::size_t stride);
  bool (*stage_floats)(const Rounding&, ConstRows values, std::size_t blocks, FloatBlock*,
                       std::size_t stride);
  std::array<Multiply, 2> by_codes;  ///< For each kind of `Cells`.
  std::array<Multiply, 3> by_floats;
};

}  // namespace uniquant::detail::linear

#define UNIQUANT_KERNELS "uniquant/cpu/kernels/linear/all.inl"
#include "uniquant/cpu/each_target.inl"

namespace uniquant::detail::linear {

/// Whether an instruction set that the processor has can multiply bytes into 32-bit sums.
[[gnu::cold]] inline bool has_vnni([[maybe_unused]] Isa isa) noexcept {
#if defined(__x86_64__) && defined(__GNUC__)
  if (isa == Isa::Avx512) return __builtin_cpu_supports("avx512vnni");
  static const bool has_avx_vnni = [] {  // which clang 14 cannot ask about
    std::array<unsigned, 4> words{};
    __get_cpuid_count(7, 1, words.data(), &words[1], &words[2], &words[3]);
    return (words[0] & bit_AVXVNNI) != 0;
  }();
  return isa == Isa::Avx2 && has_avx_vnni;
#else
  return false;
#endif
}

inline const Kernels& kernels_for(Isa cap) {
  const Isa isa = std::min(cap, best_isa());
  if (isa == Isa::Portable) return portable::linear_kernels<portable::ShortProducts>;
  if (isa == Isa::Avx512 && has_vnni(isa)) return avx512::linear_kernels<avx512::VnniProducts>;
  // The first AVX-512 processors, without VNNI, multiply bytes no faster in longer vectors.
  return has_vnni(Isa::Avx2) ? avx2::linear_kernels<avx2::VnniProducts>
                             : avx2::linear_kernels<avx2::ShortProducts>;
}

}  // namespace uniquant::detail::linear

#pragma once

// The loops of calibration, apart from the others so that only their users compile them.

#include <span>

#include "uniquant/cpu/dispatch.hpp"
#include "uniquant/cpu/staging.hpp"

namespace uniquant::detail {

/// An `Extent`, and the signed minimum, which is the nearer end if all values have one sign.
struct Ends {
  std::int32_t low = 0;
  std::int32_t high = INT32_MIN;
  std::int32_t nearest = INT32_MAX;
};

/// Some candidates for a pack's range: its best ends so far, times each of these factors.
struct SearchRound {
  std::array<float, 12> factors;  ///< In fours, and then zeros.
  bool moves_below = true;
  bool moves_above = true;
};

/// The most lanes of any instruction set.
inline constexpr std::size_t most_lanes = 16;

struct CalibrationKernels : ReadKernels {
  void (*find_ends)(const std::uint8_t* values, std::size_t count, Lookahead, Ends&);
  void (*find_column_ends)(ConstRows values, const Band&, Ends*);
  void (*transpose)(const std::uint8_t* packs, std::size_t size, float* columns);
  void (*search_packs)(const FormatSpec&, float centered_reach, const float* columns,
                       std::size_t rows, std::span<const SearchRound>, Parameters*);
};

}  // namespace uniquant::detail

#define UNIQUANT_KERNELS "uniquant/cpu/kernels/calibrate.inl"
#include "uniquant/cpu/each_target.inl"

namespace uniquant::detail {

inline const CalibrationKernels& calibration_kernels(Isa cap) {
  const Isa isa = std::min(cap, best_isa());
  if (isa == Isa::Avx512) return avx512::calibration;
  return isa == Isa::Avx2 ? avx2::calibration : portable::calibration;
}

}  // namespace uniquant::detail

#pragma once

// All of a tree's leaves for one output lie on one grid, so they keep their order,
// and a model that was trained to be monotone stays so.

#include <bit>
#include <cstdint>

#include "uniquant/trees/tree.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant::detail {

/// A leaf is (level + offset) * step. Without a step, its level is its float's bits.
struct Grid {
  static constexpr int step_bits = 7;  ///< As bfloat16.
  static constexpr int shift_bits = 3;

  float step = 0;
  std::uint32_t shift = 0;
  float offset = 0;
  int mantissa_bits = 23;  ///< Without a step.

  [[nodiscard]] bool has_levels() const { return bits_in(step) != 0; }

  /// Boosting repeats small leaves in many trees, which would all be rounded the same way. So the
  /// offset has a part that differs from tree to tree, besides the `shift` that the encoder picks.
  void set_shift(std::uint32_t chosen, std::size_t tree) {
    shift = chosen;
    const std::uint32_t golden = scattered(tree) >> 24;
    offset = static_cast<float>(static_cast<int>(shift << 8 | golden) - 1024) * 0x1p-11F;
  }

  [[nodiscard]] float value(std::int32_t level) const {
    return has_levels() ? ((Real(level) + offset) * step).narrow() : float_from(level);
  }

  [[nodiscard]] std::int32_t level(float value) const {
    return has_levels() ? (Real(value) / step - offset).nearest()
                        : bits_in(with_mantissa(value, mantissa_bits));
  }
};

/// A finer step costs bytes for every leaf, so the best steps grow as the root of their number.
inline int step_octaves(const Tree& tree) {
  return static_cast<int>(std::bit_width(tree.leaf_count())) / 2;
}

}  // namespace uniquant::detail

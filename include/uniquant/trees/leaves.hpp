#pragma once

// Rounding leaves. All of a tree's leaves for one output lie on one grid, so they keep their order,
// and a model that was trained to be monotone stays so.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/entropy/mixing_coder.hpp"
#include "uniquant/trees/covers.hpp"
#include "uniquant/value/error_stats.hpp"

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
    const std::uint32_t golden = static_cast<std::uint32_t>(tree) * 0x9e37'79b9 >> 24;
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
inline int step_octaves(const Tree& tree) { return width_of(tree.leaf_count()) / 2; }

/// One output of a tree's leaves.
class LeafColumn {
 public:
  LeafColumn(const Tree& tree, std::size_t column) {
    const bool weighs = has_sound_covers(tree);
    leaves_.reserve(tree.leaf_count());
    for (std::size_t i = 0; i < tree.live; ++i) {
      if (tree.nodes[i].is_split) continue;
      const float leaf = tree.leaves[tree.leaf_index(tree.nodes[i], column)];
      leaves_.push_back({leaf, share_of_rows(tree, i, weighs)});
      if ((bits_in(leaf) & magnitude_bits) > (bits_in(peak_) & magnitude_bits)) peak_ = leaf;
    }
  }

  [[nodiscard]] Grid floats(int mantissa_bits) const {
    return exponent_of(peak_) < 127 ? Grid{.mantissa_bits = mantissa_bits} : Grid{};
  }

  /// The largest magnitude takes the outermost level, as in a symmetric pack.
  [[nodiscard]] Grid of_width(int bits) const {
    return usable(with_mantissa((abs(Real(peak_)) / (1 << (bits - 1))).narrow(), Grid::step_bits));
  }

  /// No leaf moves by more than half of `step`. The offset is the one that suits most rows best.
  [[nodiscard]] Grid with_step(Real step, std::size_t tree) const {
    constexpr std::int32_t dropped = (1 << (23 - Grid::step_bits)) - 1;
    Grid grid = usable(float_from(bits_in(step.narrow()) & ~dropped));
    if (!grid.has_levels()) return grid;
    grid.set_shift(0, tree);
    // In turns, where 2^32 is one step, so that wrapping finds the nearest level.
    std::array<std::int64_t, 1 << Grid::shift_bits> errors{};
    for (const auto& [leaf, share] : leaves_) {
      const Real steps = Real(leaf) / grid.step - grid.offset;
      auto turn = static_cast<std::uint32_t>(((steps - steps.nearest()) * 0x1p30).nearest()) << 2;
      const std::int64_t weight = (share * 0x1p24).nearest();
      for (std::int64_t& error : errors) {
        const std::int64_t miss = static_cast<std::int32_t>(turn) >> 16;
        error += miss * miss * weight;
        turn -= 1U << (32 - Grid::shift_bits);
      }
    }
    grid.set_shift(static_cast<std::uint32_t>(std::ranges::min_element(errors) - errors.begin()),
                   tree);
    return grid;
  }

  struct Errors {
    Real mean_square;  ///< Over the training rows.
    ErrorStats of_leaves;
  };

  /// Writes every `stride`th of `levels`, which have so many `bits` unless that is 0.
  Errors round(const Grid& grid, int bits, std::int32_t* levels, std::size_t stride) const {
    const std::int32_t half = 1 << bits >> 1;
    const std::int32_t lowest = peak_ < 0 ? -half : 1 - half;
    Errors errors;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const auto [leaf, share] = leaves_[i];
      std::int32_t& level = levels[i * stride] = grid.level(leaf);
      if (bits != 0 && grid.has_levels()) level = std::clamp(level, lowest, lowest + 2 * half - 1);
      const Real own = finite_or_zero(leaf);
      const Real restored = finite_or_zero(grid.value(level));
      const Real error = abs(restored - own);
      errors.mean_square += square(error) * share;
      errors.of_leaves += {1, square(own).value(), square(error).value(), error.value(),
                           abs(own) > 0 && !(abs(restored) > 0) ? 1U : 0U};
    }
    return errors;
  }

 private:
  struct Leaf {
    float value;
    Real share;
  };

  /// Exact where levels would save nothing, or would not be safe to compute with.
  [[nodiscard]] Grid usable(float step) const {
    const int peak = exponent_of(peak_);
    const int own = exponent_of(step);
    return std::max(std::abs(peak), std::abs(own)) < 100 && peak - own < 20 ? Grid{step} : Grid{};
  }

  std::vector<Leaf> leaves_;
  float peak_ = 0;
};

}  // namespace uniquant::detail

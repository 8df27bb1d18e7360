#pragma once

// Choosing a grid for each tree's leaves, and what that does to the margins.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "uniquant/trees/levels.hpp"
#include "uniquant/trees/spread.hpp"

namespace uniquant::detail {

class LeafRounder {
 public:
  LeafRounder(const Forest& forest, const ForestRecipe& recipe, const Workers& workers)
      : forest_(forest), recipe_(recipe), rows_(forest, workers), outputs_(forest.outputs) {
    std::size_t leaves = 0;
    for (std::size_t t = 0; t < forest.trees.size(); ++t) {
      survey(t);
      leaves += forest.trees[t].leaves.size();
    }
    const std::vector<Real> explained = explained_variances(forest);
    for (std::size_t k = 0; k < outputs_.size(); ++k) {
      const Real spread = std::min(sqrt(explained[k]), rows_.spread(k));
      choose_step(outputs_[k], spread * usual_error / (leaves < few_leaves ? 2 : 1));
    }
  }

  /// For each tree in order.
  void round(std::size_t t, TreeLevels& levels) {
    const Tree& tree = forest_.trees[t];
    const bool has_covers = has_sound_covers(tree);
    levels.leaves.resize(tree.leaves.size());
    for (std::size_t column = 0; column < tree.width; ++column) {
      leaves_.clear();
      peak_ = 0;
      for (std::size_t i = 0; i < tree.live; ++i) {
        if (tree.nodes[i].is_split) continue;
        const float leaf = tree.leaves[tree.leaf_index(tree.nodes[i], column)];
        leaves_.push_back({leaf, share_of_rows(tree, i, has_covers), 0, 0});
        if ((bits_in(leaf) & magnitude_bits) > (bits_in(peak_) & magnitude_bits)) peak_ = leaf;
      }
      Output& output = outputs_[tree.output + column];
      apply(levels.grids.emplace_back(grid_for(t, output)), &levels.leaves[column], tree.width);
      account(t, output);
    }
  }

  /// The length of the default steps of a tree's outputs, as a vector.
  [[nodiscard]] Real usual_step(std::size_t t) const {
    const Tree& tree = forest_.trees[t];
    Real sum;
    for (std::size_t k = 0; k < tree.width; ++k) {
      sum += square(step_of(t, outputs_[tree.output + k].usual_step));
    }
    return sqrt(sum);
  }

  [[nodiscard]] const ErrorStats& error() const { return error_; }

  void describe(ForestReport& report) const {
    for (const Output& output : outputs_) {
      if (!(output.largest_error > 0)) continue;
      // A little more, since reports show five digits.
      const Real bound = (output.largest_error + output.noise(output.largest_error)) * 1.0002;
      report.margin_error_bound = std::max(report.margin_error_bound, bound.value());
      Real mean_square = output.sums * square(Real(forest_.largest_base) * 0x1p-23) / 12;
      for (const Real drift : std::span(output.drift).subspan(steering_rows())) {
        mean_square += square(drift) / steering_rows();
      }
      report.typical_margin_error =
          std::max(report.typical_margin_error, sqrt(mean_square).value());
    }
  }

 private:
  /// By default, errors spread evenly over the steps would have this root mean square, as a part of
  /// the margin's spread. docs/performance.md has what real rows get.
  static constexpr double usual_error = 0.00135;

  /// A model with fewer gets half that. Its errors average out less, and the bit costs little.
  static constexpr std::size_t few_leaves = 2048;

  struct Output {
    Real units;  ///< The sum of its trees' `unit_of`.
    Real square_units;
    Real sums = 1;    ///< How many times a margin is rounded to a float.
    Real reach;       ///< No partial sum is larger.
    Real usual_step;  ///< For one unit.
    Real step;
    Real largest_error;
    std::vector<Real> drift;  ///< The error of each made-up row so far.

    /// The most that rounding the sums can add to a difference of `error` in the leaves.
    [[nodiscard]] Real noise(Real error) const { return sums * (reach + error) * 0x1p-23; }
  };

  struct Leaf {
    float value;
    Real share;
    Real drift;  ///< The sum over the made-up rows that reach it.
    Real error;
  };

  /// The other half of the rows tell the typical error.
  [[nodiscard]] std::uint32_t steering_rows() const { return rows_.count() / 2; }

  static Real unit_of(const Tree& tree) { return 1 << step_octaves(tree); }

  [[nodiscard]] Real step_of(std::size_t t, Real step) const {
    return finite_or_zero(step * unit_of(forest_.trees[t]) / abs(Real(forest_.factor(t))));
  }

  void survey(std::size_t t) {
    const Tree& tree = forest_.trees[t];
    const Real factor = std::max<Real>(abs(Real(forest_.factor(t))), 1);
    for (std::size_t column = 0; column < tree.width; ++column) {
      Real peak;
      for (std::size_t i = column; i < tree.leaves.size(); i += tree.width) {
        peak = std::max(peak, abs(Real(finite_or_zero(tree.leaves[i]))));
      }
      Output& output = outputs_[tree.output + column];
      output.units += unit_of(tree);
      output.square_units += square(unit_of(tree));
      output.reach += peak * factor;
      // With a factor, a leaf is added to the base, taken off it, multiplied and added.
      output.sums += forest_.factors.empty() ? 1 : factor * 3 + 1;
      output.drift.resize(rows_.count());
    }
  }

  void choose_step(Output& output, Real error) const {
    output.reach += forest_.largest_base;
    output.usual_step = finite_or_zero(error * sqrt(12 / output.square_units));
    // Any change to the leaves changes how sums round, which must not outweigh the steps.
    const bool drowns = sqrt(output.sums) * forest_.largest_base * 0x1p-23 > error;
    output.step = drowns ? 0 : output.usual_step;
    if (const std::optional<double> wanted = recipe_.max_margin_error) {
      const Real bound = std::min<Real>(*wanted, output.reach);
      // The last part is for rounding the leaves themselves to floats.
      const Real budget = bound * 0.999 - output.noise(bound) - output.reach * 0x1p-23;
      output.step = 2 * std::max<Real>(budget, 0) / std::max<Real>(output.units, 1);
    }
  }

  [[nodiscard]] Grid grid_for(std::size_t t, const Output& output) {
    const int peak = exponent_of(peak_);
    if (recipe_.mantissa_bits) return {.mantissa_bits = peak < 127 ? *recipe_.mantissa_bits : 23};
    constexpr std::int32_t dropped = (1 << (23 - Grid::step_bits)) - 1;
    // With a width, the largest magnitude takes the outermost level, as in a symmetric pack.
    Grid grid{recipe_.bits ? with_mantissa((abs(Real(peak_)) / (1 << (*recipe_.bits - 1))).narrow(),
                                           Grid::step_bits)
                           : float_from(bits_in(step_of(t, output.step).narrow()) & ~dropped)};
    // Exact where levels would save nothing, or would not be safe to compute with.
    const int step = exponent_of(grid.step);
    if (std::max(std::abs(peak), std::abs(step)) >= 100 || peak - step >= 20) return {};
    if (!recipe_.bits) grid.set_shift(best_shift(grid, t, output), t);
    return grid;
  }

  /// Similar trees have similar errors, which would add up. So this is the shift that adds least to
  /// the mean square of the error so far, which keeps that of every first part of the forest small.
  [[nodiscard]] std::uint32_t best_shift(Grid grid, std::size_t t, const Output& output) {
    for (std::size_t row = 0; row < steering_rows(); ++row) {
      leaves_[rows_.leaf(t, row)].drift += output.drift[row];
    }
    const Real pull = 2 / (Real(forest_.factor(t)) * grid.step * steering_rows());
    grid.set_shift(0, t);
    std::array<Real, 1 << Grid::shift_bits> costs;
    for (const Leaf& leaf : leaves_) {
      const Real steps = Real(leaf.value) / grid.step - grid.offset;
      // Where 2^32 is one step, wrapping around finds the nearest level.
      auto turn = static_cast<std::uint32_t>(((steps.nearest() - steps) * 0x1p30).nearest()) << 2;
      for (const Real drift = leaf.drift * pull; Real & cost : costs) {
        const Real error = Real(static_cast<std::int32_t>(turn)) * 0x1p-32;
        cost += error * (error * leaf.share + drift);
        turn += 1U << (32 - Grid::shift_bits);
      }
    }
    return static_cast<std::uint32_t>(std::min_element(costs.begin(), costs.end()) - costs.begin());
  }

  /// Writes every `stride`th of `levels`.
  void apply(const Grid& grid, std::int32_t* levels, std::size_t stride) {
    const std::int32_t half = 1 << recipe_.bits.value_or(0) >> 1;
    const std::int32_t lowest = peak_ < 0 ? -half : 1 - half;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      std::int32_t& level = levels[i * stride] = grid.level(leaves_[i].value);
      if (recipe_.bits && grid.has_levels()) {
        level = std::clamp(level, lowest, lowest + 2 * half - 1);
      }
      const Real own = finite_or_zero(leaves_[i].value);
      const Real restored = finite_or_zero(grid.value(level));
      const Real error = leaves_[i].error = restored - own;
      const bool is_zeroed = abs(own) > 0 && !(abs(restored) > 0);
      error_ +=
          {1, square(own).value(), square(error).value(), abs(error).value(), is_zeroed ? 1U : 0U};
    }
  }

  void account(std::size_t t, Output& output) {
    Real largest;
    for (Leaf& leaf : leaves_) {
      leaf.error = leaf.error * forest_.factor(t);
      largest = std::max(largest, abs(leaf.error));
    }
    output.largest_error += largest;
    for (std::size_t row = 0; row < rows_.count(); ++row) {
      output.drift[row] += leaves_[rows_.leaf(t, row)].error;
    }
  }

  const Forest& forest_;
  const ForestRecipe& recipe_;
  MadeUpRows rows_;
  std::vector<Output> outputs_;
  ErrorStats error_;
  std::vector<Leaf> leaves_;  ///< Of one output of the tree in hand.
  float peak_ = 0;
};

}  // namespace uniquant::detail

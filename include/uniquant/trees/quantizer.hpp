#pragma once

// Rounding a whole forest, and what that does to its predictions.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/trees/levels.hpp"
#include "uniquant/trees/spread.hpp"

namespace uniquant::detail {

/// Leaves follow the first of these that is set, or else a bound that suits the model.
struct ForestRecipe {
  std::optional<int> mantissa_bits{};
  std::optional<int> bits{};
  std::optional<double> max_margin_error{};
  Statistics statistics = Statistics::Close;
};

class ForestQuantizer {
 public:
  /// `pulse` is called now and then, and may throw.
  static QuantizedForest quantize(Forest forest, const ForestRecipe& recipe, const Workers& workers,
                                  const std::function<void()>& pulse) {
    const DefaultFloatEnvironment environment;
    ForestQuantizer quantizer(std::move(forest), recipe, workers, pulse);
    quantizer.plan_outputs(quantizer.survey());
    quantizer.round_leaves();
    if (recipe.statistics != Statistics::None) {
      quantizer.round_all_covers();
      quantizer.round_gains();
    }
    return std::move(quantizer).finish();
  }

 private:
  /// By default, steps are such that errors spread evenly over them would have this root mean
  /// square, as a part of the margin's spread. docs/performance.md has what real rows get.
  static constexpr double usual_error = 0.00135;

  /// What wrong covers may add to a tree's error in SHAP values, in default steps.
  static constexpr double shap_error = 1.3;

  /// Of any feature's mean cover.
  static constexpr double cover_error = 0.02;

  struct Output {
    Real units;  ///< The sum of its trees' `unit_of`.
    Real square_units;
    Real sums;        ///< How many times a margin is rounded to a float.
    Real reach;       ///< No partial sum is larger.
    Real usual_step;  ///< For one unit.
    Real step;
    Real largest_error;
    Real square_error;

    /// The most that rounding the sums can add to a difference of `error` in the leaves.
    [[nodiscard]] Real noise(Real error) const { return sums * (reach + error) * 0x1p-23; }
  };

  ForestQuantizer(Forest forest, const ForestRecipe& recipe, const Workers& workers,
                  const std::function<void()>& pulse)
      : forest_(std::move(forest)),
        recipe_(recipe),
        workers_(workers),
        pulse_(pulse),
        outputs_(forest_.outputs),
        levels_(forest_.trees.size()) {}

  static Real unit_of(const Tree& tree) { return 1 << step_octaves(tree); }

  [[nodiscard]] Real step_of(std::size_t tree, Real step) const {
    return finite_or_zero(step * unit_of(forest_.trees[tree]) / abs(Real(forest_.factor(tree))));
  }

  void for_each_tree(const std::function<void(std::size_t)>& task) const {
    constexpr std::size_t batch = 8;
    pulse_();
    workers_.for_each((levels_.size() + batch - 1) / batch, [&](std::size_t i) {
      const DefaultFloatEnvironment environment;
      for (std::size_t t = i * batch; t < std::min(levels_.size(), (i + 1) * batch); ++t) task(t);
    });
  }

  /// Fills the tables, and returns the spread of each output.
  std::vector<Real> survey() {
    std::vector<Real> spreads;
    workers_.for_each(2, [&](std::size_t task) {
      const DefaultFloatEnvironment environment;
      if (task == 0) spreads = margin_spreads(forest_);
      if (task == 1)
        tables_ = {features_of(forest_), PenaltyFit(forest_).best(), recipe_.bits.value_or(0)};
    });
    return spreads;
  }

  void plan_outputs(const std::vector<Real>& spreads) {
    for (std::size_t t = 0; t < levels_.size(); ++t) {
      const Tree& tree = forest_.trees[t];
      const Real factor = abs(Real(forest_.factor(t)));
      for (std::size_t column = 0; column < tree.width; ++column) {
        Real peak;
        for (std::size_t i = column; i < tree.leaves.size(); i += tree.width) {
          peak = std::max(peak, abs(Real(finite_or_zero(tree.leaves[i]))));
        }
        const std::size_t k = tree.output + column;
        outputs_[k].units += unit_of(tree);
        outputs_[k].square_units += square(unit_of(tree));
        outputs_[k].reach += peak * std::max<Real>(factor, 1);
        // With a factor, a leaf is added to the base, taken off it, multiplied and added.
        outputs_[k].sums += forest_.factors.empty() ? 1 : std::max<Real>(factor, 1) * 3 + 1;
      }
    }
    for (std::size_t k = 0; k < outputs_.size(); ++k) {
      Output& output = outputs_[k];
      const Real error = spreads[k] * usual_error;
      output.sums += 1;
      output.reach += forest_.largest_base;
      output.usual_step = finite_or_zero(error * sqrt(12 / output.square_units));
      // Any change to the leaves changes how sums round, which must not outweigh the steps.
      const bool drowns = sqrt(output.sums) * forest_.largest_base * 0x1p-23 > error;
      output.step = drowns ? 0 : output.usual_step;
      if (const std::optional<double> bound = recipe_.max_margin_error) {
        // The last part is for rounding the leaves themselves to floats.
        const Real budget =
            std::max<Real>(*bound * Real(0.999) - output.noise(*bound) - output.reach * 0x1p-23, 0);
        output.step = std::min<Real>(2 * budget / std::max<Real>(output.units, 1), output.reach);
      }
    }
  }

  [[nodiscard]] Grid grid_for(const LeafColumn& column, std::size_t tree, std::size_t k) const {
    if (recipe_.mantissa_bits) return column.floats(*recipe_.mantissa_bits);
    if (recipe_.bits) return column.of_width(*recipe_.bits);
    return column.with_step(step_of(tree, outputs_[k].step), tree);
  }

  void round_leaves() {
    std::vector<std::vector<LeafColumn::Errors>> errors(levels_.size());
    for_each_tree([&](std::size_t t) {
      const Tree& tree = forest_.trees[t];
      TreeLevels& levels = levels_[t];
      levels.leaves.resize(tree.leaves.size());
      for (std::size_t k = 0; k < tree.width; ++k) {
        const LeafColumn column(tree, k);
        const Grid& grid = levels.grids.emplace_back(grid_for(column, t, tree.output + k));
        errors[t].push_back(column.round(grid, tables_.bits, &levels.leaves[k], tree.width));
      }
    });
    for (std::size_t t = 0; t < levels_.size(); ++t) {
      const Real factor = abs(Real(forest_.factor(t)));
      for (std::size_t k = forest_.trees[t].output;
           const auto& [mean_square, of_leaves] : errors[t]) {
        outputs_[k].largest_error += of_leaves.max_error * factor;
        error_ += of_leaves;
        outputs_[k++].square_error += mean_square * square(factor);
      }
    }
  }

  /// For each feature, the sum of a statistic over its splits in the trees whose statistics are
  /// rounded.
  [[nodiscard]] std::vector<Real> totals(
      const std::function<const std::vector<float>&(std::size_t tree)>& statistic) const {
    std::vector<Real> sums(tables_.features.all.size());
    for (std::size_t t = 0; t < levels_.size(); ++t) {
      const std::vector<float>& values = statistic(t);
      for (std::size_t i = 0; i < values.size() && levels_[t].statistics == Statistics::Close;
           ++i) {
        const Node& node = forest_.trees[t].nodes[i];
        if (node.is_split) sums[tables_.features.index_of(node)] += values[i];
      }
    }
    return sums;
  }

  void choose_precision(std::size_t t) {
    const Tree& tree = forest_.trees[t];
    TreeLevels& levels = levels_[t];
    levels.statistics = has_usual_statistics(tree) ? recipe_.statistics : Statistics::Exact;
    if (levels.statistics == Statistics::Exact || tree.covers.empty()) {
      levels.covers = tree.covers;
      levels.precision.is_whole = has_whole_covers(tree);
      return;
    }
    Real square_step;
    for (std::size_t k = 0; k < tree.width; ++k) {
      square_step += square(step_of(t, outputs_[tree.output + k].usual_step));
    }
    levels.precision = choose_cover_precision(tree, sqrt(square_step) * shap_error);
  }

  /// The errors of a feature with few splits do not average out, so it gets more bits.
  void round_all_covers() {
    for_each_tree([&](std::size_t t) { choose_precision(t); });
    const std::vector<Real> before =
        totals([&](std::size_t t) -> auto& { return forest_.trees[t].covers; });
    for (bool again = true; std::exchange(again, false);) {
      for_each_tree([&](std::size_t t) {
        const Tree& tree = forest_.trees[t];
        if (levels_[t].statistics != Statistics::Close || tree.covers.empty()) return;
        levels_[t].covers = round_covers(tree, tables_.features, levels_[t].precision);
      });
      const std::vector<Real> after =
          totals([&](std::size_t t) -> auto& { return levels_[t].covers; });
      for (std::size_t i = 0; i < after.size(); ++i) {
        int& bits = tables_.features.all[i].cover_bits;
        if (bits >= 23 || !(abs(after[i] - before[i]) > before[i] * cover_error)) continue;
        bits = bits < 7 ? std::max(bits + 1, 5) : std::min(bits + 4, 23);
        again = true;
      }
    }
  }

  void round_gains() {
    const auto gains = [&](std::size_t t) -> auto& { return forest_.trees[t].gains; };
    const std::vector<Real> before = totals(gains);
    for_each_tree([&](std::size_t t) {
      round_statistics(forest_.trees[t], tables_.penalties, levels_[t]);
      forest_.trees[t].covers = std::vector<float>();
      forest_.trees[t].weights = std::vector<float>();
    });
    const std::vector<Real> after = totals(gains);
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (!(after[i] > 0)) continue;
      tables_.features.all[i].gain_factor =
          with_mantissa((before[i] / after[i]).narrow(), gain_factor_bits);
    }
  }

  QuantizedForest finish() && {
    ForestReport report{.trees = levels_.size(),
                        .outputs = outputs_.size(),
                        .has_statistics = recipe_.statistics != Statistics::None};
    for (const Output& output : outputs_) {
      if (!(output.largest_error > 0)) continue;
      // A little more, since reports show five digits.
      const Real bound = (output.largest_error + output.noise(output.largest_error)) * 1.0002;
      report.margin_error_bound = std::max(report.margin_error_bound, bound.value());
      report.typical_margin_error =
          std::max(report.typical_margin_error, sqrt(output.square_error).value());
    }
    for (Tree& tree : forest_.trees) {
      report.nodes += tree.live;
      tree.leaves = std::vector<float>();
      tree.gains = std::vector<float>();
      if (recipe_.statistics == Statistics::Exact) continue;
      // What would be a deleted node's leaf is never read.
      for (Node& node : std::span(tree.nodes).subspan(tree.live)) node.threshold = 0;
    }
    return {std::move(tables_), std::move(forest_.trees), std::move(levels_), report, error_};
  }

  Forest forest_;
  const ForestRecipe& recipe_;
  const Workers& workers_;
  const std::function<void()>& pulse_;
  ForestTables tables_;
  std::vector<Output> outputs_;
  std::vector<TreeLevels> levels_;
  ErrorStats error_;
};

}  // namespace uniquant::detail

#pragma once

// Rounding a whole forest: first its leaves, then covers, then what follows from those.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/trees/leaf_rounder.hpp"

namespace uniquant::detail {

class ForestQuantizer {
 public:
  /// `pulse` is called now and then, and may throw.
  static QuantizedForest quantize(Forest forest, const ForestRecipe& recipe, const Workers& workers,
                                  const std::function<void()>& pulse) {
    const DefaultFloatEnvironment environment;
    ForestQuantizer quantizer(std::move(forest), recipe, workers, pulse);
    quantizer.round_leaves_and_fill_tables();
    if (recipe.statistics != Statistics::None) {
      quantizer.round_all_covers();
      quantizer.round_gains();
    }
    return std::move(quantizer).finish();
  }

 private:
  /// What wrong covers may add to a tree's error in SHAP values, in default steps.
  static constexpr double shap_error = 0.9;

  /// Of any feature's mean cover.
  static constexpr double cover_error = 0.02;

  ForestQuantizer(Forest forest, const ForestRecipe& recipe, const Workers& workers,
                  const std::function<void()>& pulse)
      : forest_(std::move(forest)),
        recipe_(recipe),
        workers_(workers),
        pulse_(pulse),
        levels_(forest_.trees.size()) {}

  void for_each_tree(const std::function<void(std::size_t)>& task) const {
    constexpr std::size_t batch = 8;
    pulse_();
    workers_.for_each((levels_.size() + batch - 1) / batch, [&](std::size_t i) {
      const DefaultFloatEnvironment environment;
      for (std::size_t t = i * batch; t < std::min(levels_.size(), (i + 1) * batch); ++t) task(t);
    });
  }

  void round_leaves() {
    LeafRounder rounder(forest_, recipe_, workers_);
    for (std::size_t t = 0; t < levels_.size(); ++t) {
      rounder.round(t, levels_[t]);
      usual_steps_.push_back(rounder.usual_step(t));
    }
    rounder.describe(report_);
    error_ = rounder.error();
  }

  void round_leaves_and_fill_tables() {
    workers_.for_each(2, [&](std::size_t task) {
      const DefaultFloatEnvironment environment;
      if (task == 0) return round_leaves();
      tables_ = {features_of(forest_), PenaltyFit(forest_).best(), recipe_.bits.value_or(0)};
    });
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
    levels.precision = choose_cover_precision(tree, usual_steps_[t] * shap_error);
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
        levels_[t].covers = round_covers(tree, t, tables_.features, levels_[t].precision);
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
    report_.trees = levels_.size();
    report_.outputs = forest_.outputs;
    report_.has_statistics = std::ranges::any_of(levels_, [](const TreeLevels& levels) {
      return !levels.covers.empty() && is_finite(levels.covers[0]);
    });
    for (Tree& tree : forest_.trees) {
      report_.nodes += tree.live;
      for (auto* values : {&tree.leaves, &tree.covers, &tree.gains, &tree.weights}) {
        *values = std::vector<float>();
      }
      if (recipe_.statistics == Statistics::Exact) continue;
      // What would be a deleted node's leaf is never read.
      for (Node& node : std::span(tree.nodes).subspan(tree.live)) node.threshold = 0;
    }
    return {std::move(tables_), std::move(forest_.trees), std::move(levels_), report_, error_};
  }

  Forest forest_;
  const ForestRecipe& recipe_;
  const Workers& workers_;
  const std::function<void()>& pulse_;
  ForestTables tables_;
  std::vector<Real> usual_steps_;
  ForestReport report_;
  std::vector<TreeLevels> levels_;
  ErrorStats error_;
};

}  // namespace uniquant::detail

#pragma once

// A tree's leaves and statistics as they are stored, and the way there and back.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/trees/gains.hpp"
#include "uniquant/trees/grid.hpp"
#include "uniquant/trees/recipe.hpp"
#include "uniquant/trees/report.hpp"
#include "uniquant/value/error_stats.hpp"

namespace uniquant::detail {

inline constexpr int factor_bits = 8;

struct TreeLevels {
  std::vector<Grid> grids;  ///< For each output.
  std::vector<std::int32_t> leaves;

  Statistics statistics = Statistics::None;
  CoverPrecision precision;
  float inner_factor = 1;  ///< From estimates to the weights of splits: 1 / the learning rate.
  float leaf_factor = 1;   ///< The same for leaves, where it depends on the tree method.
  std::vector<float> covers;
  /// What the estimates miss. Exact: in units of the last place. Close: gains in octaves, and
  /// weights in quarters of the largest leaf.
  std::vector<std::int32_t> gains;
  std::vector<std::int32_t> weights;

  [[nodiscard]] std::vector<float> leaf_values() const {
    std::vector<float> values(leaves.size());
    for (std::size_t row = 0; row < leaves.size(); row += grids.size()) {
      for (std::size_t k = 0; k < grids.size(); ++k) {
        values[row + k] = grids[k].value(leaves[row + k]);
      }
    }
    return values;
  }
};

/// What all trees are restored with.
struct ForestTables {
  Features features;
  Penalties penalties;
  int bits = 0;  ///< Of leaves, if they have a fixed width.
};

struct QuantizedForest {
  ForestTables tables;
  std::vector<Tree> shapes;  ///< Without their values.
  std::vector<TreeLevels> levels;
  ForestReport report;
  ErrorStats error;  ///< Of the leaves.
};

/// What both directions expect of a tree's gains and weights, given its rounded leaves and covers.
class Expectation {
 public:
  Expectation(const Tree& tree, const TreeLevels& levels, std::span<const float> leaves,
              Penalties penalties)
      : tree_(tree),
        levels_(levels),
        estimates_(estimate(tree, leaves, levels.covers, penalties)),
        weights_per_node_(levels.weights.size() / tree.nodes.size()) {
    for (const float leaf : leaves) peak_ = std::max(peak_, bits_in(leaf) & magnitude_bits);
  }

  [[nodiscard]] float gain(std::size_t node, std::int32_t miss) const {
    const std::int32_t expected = expected_gain(node);
    if (is_exact()) return float_from(wrapped(std::int64_t{expected} + miss));
    if (!tree_.nodes[node].is_split) return 0;
    return float_from(wrapped(expected + std::int64_t{miss} * exponent_one));
  }

  [[nodiscard]] std::int32_t miss_of_gain(std::size_t node) const {
    const std::int64_t miss = std::int64_t{bits_in(tree_.gains[node])} - expected_gain(node);
    if (is_exact()) return wrapped(miss);
    return tree_.nodes[node].is_split ? wrapped((miss + exponent_one / 2) >> 23) : 0;
  }

  [[nodiscard]] float weight(std::size_t node, std::size_t column, std::int32_t miss) const {
    const float expected = expected_weight(node, column);
    if (is_exact()) return float_from(wrapped(std::int64_t{bits_in(expected)} + miss));
    return miss == 0 ? expected : (weight_step(node) * miss + expected).narrow();
  }

  [[nodiscard]] std::int32_t miss_of_weight(std::size_t node, std::size_t column) const {
    const float own = tree_.weights[node * weights_per_node_ + column];
    const float expected = expected_weight(node, column);
    if (is_exact()) return wrapped(std::int64_t{bits_in(own)} - bits_in(expected));
    if (node >= tree_.live) return 0;
    const Real steps = finite_or_zero((Real(own) - expected) / weight_step(node));
    return std::clamp<Real>(steps, -0x1p30, 0x1p30).nearest();
  }

 private:
  static std::int32_t wrapped(std::int64_t number) { return static_cast<std::int32_t>(number); }

  [[nodiscard]] bool is_exact() const { return levels_.statistics == Statistics::Exact; }

  [[nodiscard]] Real factor(std::size_t node) const {
    return tree_.nodes[node].is_split ? levels_.inner_factor : levels_.leaf_factor;
  }

  [[nodiscard]] Real weight_step(std::size_t node) const {
    return factor(node) * std::max(Real(float_from(peak_)) / 4, Real(levels_.grids[0].step) * 2);
  }

  /// As bits. Leaves that were rounded to the same level still had a gain.
  [[nodiscard]] std::int32_t expected_gain(std::size_t node) const {
    if (!tree_.nodes[node].is_split) return 0;
    const std::uint32_t left = tree_.nodes[node].link;
    const Real least = is_exact() ? 0
                                  : square(Real(levels_.grids[0].step)) / 8 *
                                        std::min(levels_.covers[left], levels_.covers[left + 1]);
    const Real gain = std::max<Real>(estimates_.gains[node], least) * square(factor(node));
    return std::max(bits_in(finite_or_zero(gain)), smallest_normal);
  }

  [[nodiscard]] float expected_weight(std::size_t node, std::size_t column) const {
    if (weights_per_node_ != tree_.width) return 0;
    return finite_or_zero(factor(node) * estimates_.weights[node * tree_.width + column]);
  }

  const Tree& tree_;
  const TreeLevels& levels_;
  Estimates estimates_;
  std::size_t weights_per_node_;
  std::int32_t peak_ = 0;
};

/// Whether the statistics are as training leaves them. Any others are kept exact.
inline bool has_usual_statistics(const Tree& tree) {
  if (!std::ranges::all_of(tree.leaves, is_finite) ||
      !std::ranges::all_of(tree.weights, is_finite)) {
    return false;
  }
  if (tree.covers.empty()) return true;
  for (std::size_t i = 0; i < tree.live; ++i) {
    const std::int32_t gain = bits_in(tree.gains[i]);
    if (tree.nodes[i].is_split && (gain < power_of_two<-100> || gain > power_of_two<100>)) {
      return false;
    }
  }
  return has_sound_covers(tree);
}

inline void fit_factors(const Tree& tree, Penalties penalties, TreeLevels& levels) {
  struct Ratio {
    Real actual;
    Real estimated;

    void add(float own, float estimate) {
      actual += abs(Real(own));
      estimated += abs(Real(estimate));
    }
  };
  const Estimates estimates = estimate(tree, tree.leaves, tree.covers, penalties);
  Ratio gains;
  std::array<Ratio, 2> weights;  // of leaves, and of splits
  for (std::size_t i = 0; i < tree.live; ++i) {
    const bool is_split = tree.nodes[i].is_split;
    if (is_split && !tree.gains.empty()) gains.add(tree.gains[i], estimates.gains[i]);
    if (tree.weights.size() != estimates.weights.size()) continue;
    weights[is_split ? 1 : 0].add(tree.weights[i * tree.width], estimates.weights[i * tree.width]);
  }
  const auto factor = [&](Real ratio) {
    const int bits = levels.statistics == Statistics::Exact ? 23 : factor_bits;
    return std::abs(exponent_of(ratio.narrow())) < 60 ? with_mantissa(ratio.narrow(), bits) : 1;
  };
  levels.leaf_factor = factor(weights[0].actual / weights[0].estimated);
  levels.inner_factor = factor(tree.gains.empty() ? weights[1].actual / weights[1].estimated
                                                  : sqrt(gains.actual / gains.estimated));
}

/// For levels that have their leaves and covers. The tree's gains become those to be restored, but
/// for the factors of their features.
inline void round_statistics(Tree& tree, Penalties penalties, TreeLevels& levels) {
  fit_factors(tree, penalties, levels);
  levels.gains.resize(tree.gains.size());
  levels.weights.resize(tree.weights.size());
  const Expectation expected(tree, levels, levels.leaf_values(), penalties);
  const std::size_t columns = tree.weights.size() / tree.nodes.size();
  for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
    for (std::size_t k = 0; k < columns; ++k) {
      levels.weights[i * columns + k] = expected.miss_of_weight(i, k);
    }
    if (tree.gains.empty()) continue;
    levels.gains[i] = expected.miss_of_gain(i);
    tree.gains[i] = expected.gain(i, levels.gains[i]);
  }
}

/// For a tree that has its leaves.
inline void restore_statistics(const TreeLevels& levels, const Features& features,
                               Penalties penalties, Tree& tree) {
  tree.covers = levels.covers;
  tree.gains.resize(levels.gains.size());
  tree.weights.resize(levels.weights.size());
  if (levels.statistics == Statistics::None) return;
  const Expectation expected(tree, levels, tree.leaves, penalties);
  const std::size_t columns = tree.weights.size() / tree.nodes.size();
  for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
    for (std::size_t k = 0; k < columns; ++k) {
      tree.weights[i * columns + k] = expected.weight(i, k, levels.weights[i * columns + k]);
    }
    if (tree.gains.empty()) continue;
    tree.gains[i] = expected.gain(i, levels.gains[i]);
    if (levels.statistics == Statistics::Close && tree.nodes[i].is_split) {
      tree.gains[i] = (Real(tree.gains[i]) * features.of(tree.nodes[i]).gain_factor).narrow();
    }
  }
}

}  // namespace uniquant::detail

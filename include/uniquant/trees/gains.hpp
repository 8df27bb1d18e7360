#pragma once

// Gains and the weights of inner nodes follow from leaves and covers, by the formulas of gradient
// boosting (Chen and Guestrin, 2016). Only the learning rate and the penalties, which a model does
// not hold, and what the formulas miss need storing.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/trees/covers.hpp"

namespace uniquant::detail {

/// A node's sums of gradients, in the unit of leaves, and of hessians.
struct Sums {
  Real gradient;
  Real cover;

  friend Sums operator+(Sums a, Sums b) { return {a.gradient + b.gradient, a.cover + b.cover}; }
};

struct Penalties {
  float l2 = 1;
  float l1 = 0;  ///< In the unit of leaves.

  [[nodiscard]] Sums of_leaf(float leaf, float cover) const {
    const Real gradient = Real(leaf) * (Real(cover) + l2);
    return {leaf < 0 ? gradient - l1 : gradient + l1, cover};
  }

  [[nodiscard]] Real weight(Sums sums) const { return shrunk(sums.gradient) / (sums.cover + l2); }

  [[nodiscard]] Real gain(Sums left, Sums right) const {
    const auto score = [&](Sums sums) { return shrunk(sums.gradient) * weight(sums); };
    return score(left) + score(right) - score(left + right);
  }

 private:
  [[nodiscard]] Real shrunk(Real gradient) const {
    return gradient - std::clamp<Real>(gradient, -l1, l1);
  }
};

/// For a learning rate of 1. Each is finite.
struct Estimates {
  std::vector<float> gains;
  std::vector<float> weights;  ///< As many for each node as a leaf has outputs.
};

inline Estimates estimate(const Tree& tree, std::span<const float> leaves,
                          std::span<const float> covers, Penalties penalties) {
  Estimates estimates{std::vector<float>(tree.nodes.size()),
                      std::vector<float>(tree.nodes.size() * tree.width)};
  // Flags such as -ffast-math leave comparisons with NaN open.
  if (!std::ranges::all_of(leaves, is_finite) || !std::ranges::all_of(covers, is_finite)) {
    return estimates;
  }
  std::vector<Sums> sums(tree.live);
  for (std::size_t column = 0; column < tree.width; ++column) {
    for (std::size_t i = tree.live; i-- > 0;) {
      const Node& node = tree.nodes[i];
      float& weight = estimates.weights[i * tree.width + column];
      if (!node.is_split) {
        weight = leaves[tree.leaf_index(node, column)];
        sums[i] = penalties.of_leaf(weight, covers.empty() ? 1 : covers[i]);
        continue;
      }
      sums[i] = sums[node.link] + sums[node.link + 1];
      weight = finite_or_zero(penalties.weight(sums[i]));
      estimates.gains[i] =
          finite_or_zero(penalties.gain(sums[node.link], sums[node.link + 1]) + estimates.gains[i]);
    }
  }
  return estimates;
}

/// Finds the penalties that explain a forest's gains best, from splits into two leaves.
class PenaltyFit {
 public:
  explicit PenaltyFit(const Forest& forest) {
    constexpr std::size_t trees = 256;
    for (std::size_t t = 0; t < forest.trees.size(); t += forest.trees.size() / trees + 1) {
      add_twigs(forest.trees[t], std::max(2 * trees / forest.trees.size(), std::size_t{2}));
    }
  }

  [[nodiscard]] Penalties best() const {
    Penalties best;
    std::int64_t least = misfit(best);
    const auto consider = [&](Real l2, Real l1) {
      const Penalties other{l2.narrow(), finite_or_zero(l1)};
      if (const std::int64_t own = misfit(other); own < least - least / 64) {
        best = other;
        least = own;
      }
    };
    for (int l2 = 0; l2 < 14; ++l2) {
      for (int l1 = 0; l1 < 12; ++l1) {
        consider(Real(1 << l2 >> 1) / 16, least_gradient_ * (1 << l1 >> 1) / 64);
      }
    }
    for (int round = 0; round < 24; ++round) {
      const Real stride = Real(1) / (2 << round / 3);
      const Penalties from = best;
      for (const int l2 : {-1, 0, 1}) {
        for (const int l1 : {-1, 0, 1}) {
          consider((stride * l2 + 1) * from.l2, (stride * l1 + 1) * from.l1);
        }
      }
    }
    return best;
  }

 private:
  struct Twig {
    std::array<float, 2> leaves;
    std::array<float, 2> covers;
    float gain;
  };

  void add_twigs(const Tree& tree, std::size_t most) {
    if (tree.width != 1 || !has_sound_covers(tree)) return;
    for (std::size_t i = tree.live - 1; i > 0 && most > 0; i -= 2) {
      const Node& left = tree.nodes[i - 1];
      if (left.is_split || tree.nodes[i].is_split) continue;
      const Twig twig{{tree.leaves[left.link], tree.leaves[left.link + 1]},
                      {tree.covers[i - 1], tree.covers[i]},
                      tree.gains[left.parent]};
      if (!is_finite(twig.leaves[0]) || !is_finite(twig.leaves[1])) continue;
      const Real gradient = abs(Penalties().of_leaf(twig.leaves[0], twig.covers[0]).gradient);
      // Drifts to the lower quartile.
      least_gradient_ = twigs_.empty() || !(least_gradient_ > 0)
                            ? gradient
                            : least_gradient_ * (gradient < least_gradient_ ? 0.75 : 1.1);
      twigs_.push_back(twig);
      --most;
    }
  }

  /// How much the ratio of gain to estimate varies; a float's bits are its logarithm, roughly.
  [[nodiscard]] std::int64_t misfit(Penalties penalties) const {
    std::int64_t sum = 0;
    for (std::int64_t previous = 0; const auto& [leaves, covers, gain] : twigs_) {
      const Real estimate = penalties.gain(penalties.of_leaf(leaves[0], covers[0]),
                                           penalties.of_leaf(leaves[1], covers[1]));
      const std::int64_t ratio = bits_in(finite_or_zero(estimate / gain));
      if (previous != 0) sum += std::min<std::int64_t>(std::abs(ratio - previous), exponent_one);
      previous = ratio;
    }
    return sum;
  }

  std::vector<Twig> twigs_;
  Real least_gradient_;
};

}  // namespace uniquant::detail

#pragma once

// How much a forest's margins vary, estimated without data, in two ways that fail differently.

#include <atomic>
#include <cstdint>
#include <map>
#include <vector>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/trees/covers.hpp"

namespace uniquant::detail {

/// A made-up row gives each feature a quantile. A split sends those quantiles left that make up the
/// left child's share of its cover. So rows reach each leaf as often as training rows did, and
/// trees that split on the same feature move together as they do on real rows.
class MadeUpRows {
 public:
  MadeUpRows(const Forest& forest, const Workers& workers)
      : rows_(
            rows_for(std::max<std::size_t>(forest.trees.size(), 8 * std::size_t{forest.outputs}))),
        margins_(forest.outputs) {
    for (const Tree& tree : forest.trees) {
      for (std::size_t i = 0; i < tree.live && !tree.categories.empty(); ++i) {
        if (tree.categories_of(i).empty()) continue;
        std::uint32_t& last = last_categories_[tree.nodes[i].feature];
        last = std::max(last, tree.categories_of(i).back());
      }
    }
    reached_.resize(forest.trees.size() * rows_);
    workers.for_each_with(
        forest.trees.size(), [] { return Walk(); },
        [&](std::size_t t, Walk& walk) { follow(forest.trees[t], walk, &reached_[t * rows_]); });
    for (std::size_t t = 0; t < forest.trees.size(); ++t) add_margins(forest, t);
  }

  [[nodiscard]] std::uint32_t count() const { return rows_; }

  /// The row of the leaf that a row reaches, if that is among the first 65,536.
  [[nodiscard]] std::size_t leaf(std::size_t tree, std::size_t row) const {
    return reached_[tree * rows_ + row];
  }

  /// The standard deviation of a normal distribution with the same mean deviation, which a few
  /// extreme rows sway less. 0 if it is not finite.
  [[nodiscard]] Real spread(std::size_t output) const {
    Real mean;
    Real deviation;
    for (const Real margin : margins_[output]) mean += margin / rows_;
    for (const Real margin : margins_[output]) deviation += abs(margin - mean) / rows_;
    // Without covers, rare leaves count as much as common ones.
    return finite_or_zero(deviation * (lacks_covers_ ? 0.3 : 1.25));
  }

 private:
  struct Walk {
    std::vector<std::uint32_t> cuts;    ///< Each split's quantile, or number of categories.
    std::vector<std::uint32_t> places;  ///< Each row's node.
  };

  static std::uint32_t rows_for(std::size_t work) {
    return work < 4096 ? 384 : work < 32'768 ? 96 : 32;
  }

  /// In 2^-32ths.
  static std::uint32_t quantile(std::uint32_t row, std::uint32_t feature) {
    std::uint32_t hash = (row * 0x2c1b'3c6d) ^ (feature * 0x297a'2d39);
    for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 16) * 0x9e37'79b1;
    return hash;
  }

  void place_cuts(const Tree& tree, std::vector<std::uint32_t>& cuts) {
    const bool weighs = has_sound_covers(tree);
    if (!weighs && tree.live > 1) lacks_covers_ = true;
    cuts.resize(tree.live);
    for (std::uint32_t i = 0; i < tree.live; ++i) {
      const Node& node = tree.nodes[i];
      if (!node.is_split) continue;
      if (node.is_categorical) {
        const auto last = last_categories_.find(node.feature);
        cuts[i] = last == last_categories_.end() ? 2 : last->second + 2;  // one is never listed
        continue;
      }
      std::uint32_t low = 0;
      std::uint32_t high = UINT32_MAX;
      tree.for_splits_above(i, node.feature, [&](std::uint32_t above, bool went_right) {
        if (tree.nodes[above].is_categorical) return;
        low = went_right ? std::max(low, cuts[above]) : low;
        high = went_right ? high : std::min(high, cuts[above]);
      });
      const Real share = weighs ? left_share(tree, node) : 0.5;
      cuts[i] = low + static_cast<std::uint32_t>((share * (high - low)).value());
    }
  }

  static bool goes_right(const Tree& tree, std::uint32_t split, std::uint32_t cut,
                         std::uint32_t row) {
    const std::uint64_t own = quantile(row, tree.nodes[split].feature);
    if (!tree.nodes[split].is_categorical) return own >= cut;
    return std::ranges::binary_search(tree.categories_of(split), own * cut >> 32);
  }

  void follow(const Tree& tree, Walk& walk, std::uint16_t* reached) {
    const DefaultFloatEnvironment environment;
    place_cuts(tree, walk.cuts);
    walk.places.assign(rows_, 0);
    // Level by level, since the rows' steps can then overlap.
    for (bool moves = tree.live > 1; std::exchange(moves, false);) {
      for (std::uint32_t row = 0; row < rows_; ++row) {
        std::uint32_t& place = walk.places[row];
        if (!tree.nodes[place].is_split) continue;
        place = tree.nodes[place].link + (goes_right(tree, place, walk.cuts[place], row) ? 1 : 0);
        moves |= tree.nodes[place].is_split;
      }
    }
    for (const std::uint32_t place : walk.places) {
      *reached++ = static_cast<std::uint16_t>(tree.nodes[place].link);
    }
  }

  void add_margins(const Forest& forest, std::size_t t) {
    const Tree& tree = forest.trees[t];
    for (std::size_t column = 0; column < tree.width; ++column) {
      std::vector<Real>& margins = margins_[tree.output + column];
      margins.resize(rows_);
      for (std::size_t row = 0; row < rows_; ++row) {
        margins[row] += Real(tree.leaves[leaf(t, row) * tree.width + column]) * forest.factor(t);
      }
    }
  }

  std::uint32_t rows_;
  std::atomic<bool> lacks_covers_ = false;
  std::map<std::uint32_t, std::uint32_t> last_categories_;  ///< By feature.
  std::vector<std::vector<Real>> margins_;                  ///< Of each output.
  std::vector<std::uint16_t> reached_;
};

/// Made-up rows vary too much if the trees of correlated features cancel. But no margin varies by
/// more than training has taken off the squared error: (2 / rate - 1) times each tree's variance.
/// The rate is the root of that variance over the tree's gain.
inline std::vector<Real> explained_variances(const Forest& forest) {
  std::vector<Real> explained(forest.outputs);
  for (std::size_t t = 0; t < forest.trees.size(); ++t) {
    const Tree& tree = forest.trees[t];
    const bool weighs = has_sound_covers(tree);
    Real gain;
    std::vector<Real> means(tree.width);
    std::vector<Real> variances(tree.width);
    for (std::size_t i = 0; i < tree.live; ++i) {
      const Node& node = tree.nodes[i];
      if (node.is_split && weighs) gain += Real(finite_or_zero(tree.gains[i])) / tree.covers[0];
      for (std::size_t k = 0; k < tree.width && !node.is_split; ++k) {
        const Real leaf = finite_or_zero(tree.leaves[tree.leaf_index(node, k)]);
        means[k] += leaf * share_of_rows(tree, i, weighs);
        variances[k] += square(leaf) * share_of_rows(tree, i, weighs);
      }
    }
    Real total;
    for (std::size_t k = 0; k < tree.width; ++k) {
      variances[k] =
          std::max<Real>(variances[k] - square(means[k]), 0) * square(Real(forest.factor(t)));
      total += variances[k];
    }
    const Real over_rate = sqrt(std::max<Real>(finite_or_zero(gain / total), 1));
    for (std::size_t k = 0; k < tree.width; ++k) {
      explained[tree.output + k] += variances[k] * (2 * over_rate - 1);
    }
  }
  return explained;
}

}  // namespace uniquant::detail

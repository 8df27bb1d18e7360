#pragma once

// Coding the levels of a tree whose shape is known.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/codecs/trees/shapes.hpp"
#include "uniquant/entropy/floats.hpp"
#include "uniquant/trees/levels.hpp"

namespace uniquant::detail::tree_coding {

class ValueCoder {
 public:
  ValueCoder(MixingCoder& coder, const ForestTables& tables) : coder_(coder), tables_(tables) {}

  /// `number` is the tree's in the forest.
  void code(const Tree& tree, std::span<const Facts> facts, std::size_t number,
            TreeLevels& levels) {
    tree_ = &tree;
    facts_ = facts;
    last_.resize(std::max<std::size_t>(last_.size(), tree.output + tree.width));
    sizes_.assign(tree.live, 1);
    for (std::size_t i = tree.live; i-- > 1;) sizes_[tree.nodes[i].parent] += sizes_[i];

    levels.statistics = static_cast<Statistics>(
        coder_.near({Field::Setting, {30}}, static_cast<int>(levels.statistics), 1, 2));
    const bool has_statistics = levels.statistics != Statistics::None;
    if (has_statistics && coder_.flag({Field::Setting, {31}}, !levels.covers.empty())) {
      code_covers(levels);
    }
    levels.grids.resize(tree.width);
    levels.leaves.resize(std::size_t{tree.leaf_count()} * tree.width);
    for (std::size_t column = 0; column < tree.width; ++column) {
      code_grid(levels.grids[column], number, last_[tree.output + column]);
      if (levels.grids[column].has_levels()) {
        code_levels(levels, column);
      } else {
        code_floats(levels, column);
      }
    }
    if (has_statistics) code_misses(levels);
  }

 private:
  /// Of the last tree for the same output.
  struct Last {
    std::int32_t step = 0;
    float root_cover = 0;
    int cover_bits = 0;
    int predictor = 0;
    Widths leaves;
    float leaf = 0;
  };

  /// In octaves, up to 3 either way.
  static int compare(std::uint32_t a, std::uint32_t b) {
    return std::clamp(width_of(a) - width_of(b), -3, 3);
  }

  float code_exact(std::uint32_t kind, float value, float& last, CoverPrecision precision,
                   int bits) {
    return code_float(coder_, Field::Float, kind, value, last,
                      [&](int exponent) { return precision.limited(bits, exponent); });
  }

  void code_covers(TreeLevels& levels) {
    const Tree& tree = *tree_;
    Last& last = last_[tree.output];
    std::vector<float>& covers = levels.covers;
    CoverPrecision& precision = levels.precision;
    covers.resize(tree.nodes.size());
    levels.gains.resize(tree.nodes.size());
    precision.is_whole = coder_.flag({Field::Setting, {32}}, precision.is_whole);
    if (levels.statistics == Statistics::Exact) {
      for (std::size_t i = covers.size(); i-- > 0;) {
        const std::uint32_t left = tree.nodes[i].link;
        if (!tree.nodes[i].is_split) {
          covers[i] = code_exact(0, covers[i], last.root_cover, precision, 23);
          continue;
        }
        const float sum = (Real(covers[left]) + covers[left + 1]).narrow();
        covers[i] = code_near(coder_, {Field::Miss, {0}}, covers[i],
                              is_finite(sum) ? sum : covers[left], 23);
      }
      return;
    }
    last.cover_bits = precision.at_root = coder_.near(
        {Field::CoverBits, {context_of(last.cover_bits)}}, precision.at_root, last.cover_bits, 23);
    // Whole numbers have no bits after the point.
    const int root_bits = precision.is_whole ? coder_.near({Field::Setting, {33}},
                                                           std::min(exponent_of(covers[0]), 23),
                                                           exponent_of(last.root_cover), 23)
                                             : precision.of_root();
    last.root_cover = covers[0] =
        code_near(coder_, Field::RootCover, covers[0], last.root_cover, root_bits);
    divide_covers(tree, tables_.features, precision, covers, [&](std::uint32_t split, int bits) {
      return code_division(levels, split, bits);
    });
  }

  Division code_division(const TreeLevels& levels, std::uint32_t split, int bits) {
    const std::uint32_t left = tree_->nodes[split].link;
    const Facts& facts = facts_[split];
    const float whole = levels.covers[split];
    const std::uint32_t repeat = context_of(facts.split, facts.above);
    const int balance = compare(sizes_[left], sizes_[left + 1]);
    const auto [left_is_smaller, given] = division_of(levels.covers, split, levels.precision, bits);
    const bool side = coder_.flag(
        {Field::Side, {context_of(facts.position, balance), facts.split, repeat}}, left_is_smaller);

    const std::uint32_t smaller = side ? left : left + 1;
    const int leading = bits_in(whole) >> 21 & 3;
    const int position = side ? facts.position : 15 - facts.position;
    const int own_size = std::min(width_of(sizes_[smaller]), 4);
    const int exponent = exponent_of(whole) -
                         coder_.near({Field::Octave,
                                      {context_of(position / 2, side ? balance : -balance, leading),
                                       context_of(exponent_of(whole), leading / 2, own_size,
                                                  std::min(width_of(sizes_[split]), 4)),
                                       context_of(facts.split, side, leading / 2),
                                       context_of(repeat, side, exponent_of(whole))}},
                                     exponent_of(whole) - exponent_of(given), 2, 255);
    rans::require(exponent > -127);

    const int kept = levels.precision.limited(bits, exponent);
    const auto mantissa = static_cast<std::uint32_t>(bits_in(given) % exponent_one >> (23 - kept));
    // Near the root, the same rows are often split the same way again.
    const int learnt = facts.depth < 3 ? std::min(kept, 10) : std::min(kept, 1);
    const int octaves = std::min(exponent_of(whole) - exponent, 3);
    const std::uint32_t top = coder_.choice(
        {Field::Mantissa,
         {context_of(octaves, bits_in(whole) >> 20 & 7, learnt, std::min(exponent, 2)),
          context_of(repeat, exponent, learnt), context_of(facts.split, exponent, learnt)}},
        mantissa >> (kept - learnt), learnt);
    const std::uint32_t all = top << (kept - learnt) | coder_.plain(mantissa, kept - learnt);
    return {side,
            float_from((exponent + 127) << 23 | static_cast<std::int32_t>(all << (23 - kept)))};
  }

  /// The child that was rounded. The other may be a little smaller, but then it is off the grid or
  /// just as good.
  [[nodiscard]] Division division_of(const std::vector<float>& covers, std::uint32_t split,
                                     CoverPrecision precision, int bits) const {
    const float left = covers[tree_->nodes[split].link];
    const float right = covers[tree_->nodes[split].link + 1];
    const auto gives = [&](float rounded, float rest) {
      return bits_in(with_mantissa(rounded, precision.limited(bits, exponent_of(rounded)))) ==
                 bits_in(rounded) &&
             bits_in((Real(covers[split]) - rounded).narrow()) == bits_in(rest);
    };
    const bool is_left = left < right ? gives(left, right) : !gives(right, left);
    return {is_left, is_left ? left : right};
  }

  void code_grid(Grid& grid, std::size_t number, Last& last) {
    if (!coder_.flag({Field::Setting, {34}}, grid.has_levels())) {
      grid.mantissa_bits = coder_.near({Field::Setting, {35}}, grid.mantissa_bits, 23, 23);
      return;
    }
    constexpr int dropped = 23 - Grid::step_bits;
    const int unit = tables_.bits == 0 ? step_octaves(*tree_) << Grid::step_bits : 0;
    last.step = coder_.change(Field::Step, (bits_in(grid.step) >> dropped) - unit, last.step);
    rans::require(last.step > -unit && last.step < (largest_float >> dropped) - unit);
    grid.step = float_from((last.step + unit) << dropped);
    if (tables_.bits == 0) grid.set_shift(coder_.plain(grid.shift, Grid::shift_bits), number);
  }

  void code_floats(TreeLevels& levels, std::size_t column) {
    for (std::size_t i = column; i < levels.leaves.size(); i += tree_->width) {
      levels.leaves[i] =
          bits_in(code_exact(1, float_from(levels.leaves[i]), last_[tree_->output + column].leaf,
                             {}, levels.grids[column].mantissa_bits));
    }
  }

  /// Calls `visit(leaf, neighbour)` from left to right, for the leaf's level. The neighbour is the
  /// mean of the nearest subtree on its left.
  template <class Visit>
  void for_each_leaf(const Visit& visit) {
    const std::vector<Node>& nodes = tree_->nodes;
    means_.resize(tree_->live);
    std::int32_t neighbour = 0;
    for (std::uint32_t i = 0;; ++i) {
      while (nodes[i].is_split) i = nodes[i].link;
      means_[i] = visit(i, neighbour);
      for (; i != 0 && i % 2 == 0; i = nodes[i].parent) {
        means_[nodes[i].parent] = means_[i - 1] / 2 + means_[i] / 2;
      }
      if (i == 0) return;
      neighbour = means_[i];
    }
  }

  void code_levels(TreeLevels& levels, std::size_t column) {
    const Tree& tree = *tree_;
    Last& last = last_[tree.output + column];
    const auto level_of = [&](std::uint32_t leaf) -> std::int32_t& {
      return levels.leaves[tree.leaf_index(tree.nodes[leaf], column)];
    };
    // Neighbours are alike in early trees, and not once only noise is left.
    const auto predict = [](std::int32_t neighbour, int halves) {
      return halves == 1 ? neighbour / 2 : halves / 2 * neighbour;
    };
    std::array<int, 3> costs{};
    if (!coder_.decodes()) {
      for_each_leaf([&](std::uint32_t leaf, std::int32_t neighbour) {
        for (int halves = 0; halves < 3; ++halves) {
          costs[static_cast<std::size_t>(halves)] +=
              width_of(size_of_signed(level_of(leaf) - predict(neighbour, halves)));
        }
        return level_of(leaf);
      });
      costs[static_cast<std::size_t>(last.predictor)] -= 3;
    }
    last.predictor = coder_.near({Field::Predictor, {context_of(last.predictor)}},
                                 static_cast<int>(std::ranges::min_element(costs) - costs.begin()),
                                 last.predictor, 2);

    const bool has_covers = !levels.covers.empty();
    const auto octave = [&](std::uint32_t node) {
      return has_covers ? bits_in(levels.covers[node]) >> 23 : -facts_[node].rarity;
    };
    for_each_leaf([&](std::uint32_t leaf, std::int32_t neighbour) {
      const int usual = last.leaves.usual();
      const bool is_right = leaf != 0 && leaf % 2 == 0;
      const std::uint32_t sibling = leaf == 0 ? 0 : is_right ? leaf - 1 : leaf + 1;
      const int balance = std::clamp(octave(leaf) - octave(sibling), -3, 3);
      const int kind = (is_right ? 2 : 0) + (tree.nodes[sibling].is_split ? 1 : 0);
      const int beside = std::clamp(width_of(size_of_signed(neighbour)) - usual, -3, 2);
      const std::int32_t expected = predict(neighbour, last.predictor);
      std::int32_t& level = level_of(leaf);
      level = coder_.change({Field::Leaf,
                             {context_of(has_covers ? octave(leaf) : 0, last.leaves.fraction(),
                                         usual, last.predictor),
                              context_of(kind, balance, beside, neighbour < 0, last.predictor),
                              context_of(facts_[leaf].above, tree.output + column, usual / 2)}},
                            level, expected, usual);
      last.leaves.add(size_of_signed(static_cast<std::int32_t>(std::int64_t{level} - expected)));
      return level;
    });
  }

  void code_misses(TreeLevels& levels) {
    const Tree& tree = *tree_;
    const bool is_exact = levels.statistics == Statistics::Exact;
    for (std::uint32_t i = 0; float* const factor : {&levels.inner_factor, &levels.leaf_factor}) {
      factors_[i] = *factor = code_near(coder_, {Field::Factor, {i}}, *factor, factors_[i],
                                        is_exact ? 23 : factor_bits);
      ++i;
    }
    const auto code_miss = [&](std::uint32_t kind, std::size_t node, std::int32_t& miss) {
      kind += tree.nodes[node].is_split ? 2 : node < tree.live ? 4 : 0;
      auto& [last, widths] = misses_[kind];
      if (coder_.flag({Field::Miss, {context_of(kind)}}, miss != last)) {
        last = coder_.change({Field::Miss, {context_of(kind, widths.usual())}}, miss, 0,
                             widths.usual());
        widths.add(size_of_signed(last));
      }
      miss = last;
    };
    int recent = 0;
    for (std::size_t i = 0; i < levels.gains.size(); ++i) {
      if (is_exact) {
        code_miss(0, i, levels.gains[i]);
      } else if (tree.nodes[i].is_split) {
        const std::uint32_t left = tree.nodes[i].link;
        const auto level = [&](std::uint32_t node) {
          return tree.nodes[node].is_split
                     ? means_[node]
                     : levels.leaves[tree.leaf_index(tree.nodes[node], tree.width - 1)];
        };
        const int gap = levels.grids.back().has_levels()
                            ? width_of(size_of_signed(level(left) / 2 - level(left + 1) / 2))
                            : 0;
        levels.gains[i] =
            coder_.change({Field::Gain,
                           {context_of(std::min(width_of(sizes_[i]), 4), std::min(gap, 5)),
                            context_of(recent, i == 0 ? 0 : levels.gains[tree.nodes[i].parent])}},
                          levels.gains[i]);
        recent = levels.gains[i];
      }
    }

    const std::size_t columns = coder_.change(
        {Field::Setting, {36}},
        static_cast<std::uint32_t>(levels.weights.size() / tree.nodes.size()), tree.width);
    rans::require(columns <= tree.width);
    levels.weights.resize(columns * tree.nodes.size());
    if (!coder_.flag({Field::Setting, {37}},
                     std::ranges::any_of(levels.weights, std::identity()))) {
      return;
    }
    for (std::size_t i = 0; i < levels.weights.size(); ++i) {
      const Node& node = tree.nodes[i / columns];
      if (is_exact) {
        code_miss(1, i / columns, levels.weights[i]);
      } else if (i / columns < tree.live) {
        const std::int32_t above =
            i < columns ? 0 : levels.weights[node.parent * columns + i % columns];
        levels.weights[i] =
            coder_.change({Field::Weight, {context_of(node.is_split, above)}}, levels.weights[i]);
      }
    }
  }

  MixingCoder& coder_;
  const ForestTables& tables_;
  const Tree* tree_ = nullptr;
  std::span<const Facts> facts_;
  std::vector<std::uint32_t> sizes_;  ///< Of subtrees.
  std::vector<std::int32_t> means_;
  std::vector<Last> last_;
  std::array<float, 2> factors_{1, 1};
  std::array<std::pair<std::int32_t, Widths>, 6> misses_{};
};

}  // namespace uniquant::detail::tree_coding

#pragma once

// Rounding covers: how much of the training data reaches each node.
//
// SHAP needs the ratio in which each split divides its cover. So from the root down, the smaller
// child's cover is rounded to a few bits, and the larger child gets the rest.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/trees/features.hpp"

namespace uniquant::detail {

/// Whether covers are positive, far from float's ends, and the sums of their leaves'.
inline bool has_sound_covers(const Tree& tree) {
  if (tree.covers.empty()) return false;
  std::vector<Real> sums(tree.live);
  for (std::size_t i = tree.live; i-- > 0;) {
    const float cover = tree.covers[i];
    if (bits_in(cover) < power_of_two<-60> || bits_in(cover) > power_of_two<60>) return false;
    const std::uint32_t left = tree.nodes[i].link;
    sums[i] = tree.nodes[i].is_split ? sums[left] + sums[left + 1] : cover;
    if (abs(sums[i] - cover) > Real(cover) * 0x1p-10) return false;
  }
  return true;
}

/// The bits of a cover that are kept after its leading one.
struct CoverPrecision {
  int at_root = 0;
  bool is_whole = false;  ///< As when each row weighs 1.

  [[nodiscard]] int limited(int bits, int exponent) const {
    return is_whole && exponent >= 0 ? std::min(bits, exponent) : bits;
  }

  [[nodiscard]] int of_root() const { return is_whole ? 23 : 9; }
};

/// How a split divides its cover.
struct Division {
  bool left_is_smaller;
  float smaller;
};

/// Deeper splits matter to fewer rows.
inline int bits_lost(float root, float cover) {
  return 2 * (exponent_of(root) - exponent_of(cover)) / 3;
}

/// Fills `covers` below the root with what `divide(split, bits)` gives.
template <class Divide>
void divide_covers(const Tree& tree, const Features& features, CoverPrecision precision,
                   std::vector<float>& covers, const Divide& divide) {
  std::vector<int> needed(tree.live, 1);
  for (std::size_t i = tree.live; i-- > 1;) {
    const Node& node = tree.nodes[i];
    if (!node.is_split) continue;
    needed[node.parent] = std::max({needed[node.parent], needed[i], features.of(node).cover_bits});
  }
  for (std::uint32_t i = 0; i < tree.live; ++i) {
    if (!tree.nodes[i].is_split) continue;
    const int bits = std::max(precision.at_root - bits_lost(covers[0], covers[i]), needed[i]);
    const auto [left_is_smaller, smaller] = divide(i, std::min(bits, 23));
    covers[tree.nodes[i].link + (left_is_smaller ? 0 : 1)] = smaller;
    covers[tree.nodes[i].link + (left_is_smaller ? 1 : 0)] = (Real(covers[i]) - smaller).narrow();
  }
}

inline bool has_whole_covers(const Tree& tree) {
  return std::ranges::all_of(tree.covers, [](float cover) {
    const int exponent = exponent_of(cover);
    return bits_in(cover) == 0 ||
           (exponent >= 0 &&
            bits_in(with_mantissa(cover, std::min(exponent, 23))) == bits_in(cover));
  });
}

/// Of a leaf. Without sound covers, all leaves count the same.
inline Real share_of_rows(const Tree& tree, std::size_t leaf, bool has_covers) {
  return has_covers ? Real(tree.covers[leaf]) / tree.covers[0] : Real(1) / tree.leaf_count();
}

/// The part of a split's cover that goes left. For sound covers.
inline Real left_share(const Tree& tree, const Node& split) {
  return Real(tree.covers[split.link]) /
         (Real(tree.covers[split.link]) + tree.covers[split.link + 1]);
}

/// For sound covers. Similar trees would be rounded alike, and their errors would add up, so the
/// point from which a cover is rounded up goes round with the tree's number.
inline std::vector<float> round_covers(const Tree& tree, std::size_t number,
                                       const Features& features, CoverPrecision precision) {
  std::vector<float> covers(tree.nodes.size());
  covers[0] = with_mantissa(tree.covers[0], precision.of_root());
  divide_covers(tree, features, precision, covers, [&](std::uint32_t split, int bits) {
    const float left = tree.covers[tree.nodes[split].link];
    const float right = tree.covers[tree.nodes[split].link + 1];
    float smaller = (Real(covers[split]) * std::min(left, right) / (Real(left) + right)).narrow();
    if (precision.is_whole && covers[split] >= 2) smaller = std::max(smaller, 1.0F);
    const std::int32_t dropped =
        (exponent_one - 1) >> precision.limited(bits, exponent_of(smaller));
    const std::uint32_t turn = scattered(number) + split * 0x6a09'e667;
    const auto push =
        static_cast<std::int32_t>(std::uint64_t{turn} * static_cast<std::uint32_t>(dropped) >> 32);
    return Division{left < right, float_from((bits_in(smaller) + push) & ~dropped)};
  });
  return covers;
}

/// The precision at which wrong ratios move a row's SHAP values by about `allowed`. For sound
/// covers.
inline CoverPrecision choose_cover_precision(const Tree& tree, Real allowed) {
  Real harm = 0;  // the mean square of that, if no bits were kept at the root
  std::vector<Real> means(tree.live);
  for (std::size_t column = 0; column < tree.width; ++column) {
    for (std::size_t i = tree.live; i-- > 0;) {
      const Node& node = tree.nodes[i];
      if (!node.is_split) {
        means[i] = finite_or_zero(tree.leaves[tree.leaf_index(node, column)]);
        continue;
      }
      const Real share = left_share(tree, node);
      const Real gap = means[node.link] - means[node.link + 1];
      means[i] = means[node.link + 1] + share * gap;
      const Real coarseness = 1 << std::min(bits_lost(tree.covers[0], tree.covers[i]), 6);
      harm += square(std::min(share, 1 - share) * gap * coarseness) * tree.covers[i] /
              tree.covers[0] / 24;
    }
  }
  CoverPrecision precision{6, has_whole_covers(tree)};
  while (precision.at_root < 12 && harm > square(allowed * (1 << precision.at_root))) {
    ++precision.at_root;
  }
  return precision;
}

}  // namespace uniquant::detail

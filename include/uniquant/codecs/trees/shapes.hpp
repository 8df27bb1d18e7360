#pragma once

// Coding all that decides which leaf a row reaches. It is exact.

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "uniquant/codecs/trees/fields.hpp"
#include "uniquant/trees/features.hpp"

namespace uniquant::detail::tree_coding {

/// What is known of a node, for use in contexts.
struct Facts {
  std::uint32_t above = 0;  ///< Its parent's split, and its side of it.
  std::uint32_t split = 0;  ///< Its own feature, and threshold or categories.
  std::uint32_t place = 0;  ///< Of its threshold among its feature's.
  int position = 0;         ///< That, from 0 to 15, in the range that the splits above leave.
  int depth = 0;
  int rarity = 0;  ///< In halvings of the rows, if thresholds were evenly spaced quantiles.
};

class ShapeCoder {
 public:
  ShapeCoder(MixingCoder& coder, const Features& features) : coder_(coder), features_(features) {}

  /// The facts last until the next call.
  std::span<const Facts> code(Tree& tree, std::size_t most_leaves) {
    ++trees_;
    const auto is_odd = [&](const Node& node) {
      return !node.is_split && !is_like(node, last_[0]);
    };
    const bool has_odd_leaves =
        coder_.flag({Field::Setting, {20}}, std::ranges::any_of(tree.live_nodes(), is_odd));
    facts_.assign(1, {.above = context_of(tree.output)});
    if (coder_.decodes()) tree.nodes.resize(1);
    std::uint32_t leaves = 0;
    for (std::uint32_t i = 0; i < facts_.size(); ++i) {
      if (code_is_split(tree, i)) {
        rans::require(facts_.size() / 2 + 1 < most_leaves && facts_.size() + 2 <= most_tree_nodes);
        code_split(tree, i);
      } else {
        tree.nodes[i].link = leaves++;
        code_spare_fields(tree, i, has_odd_leaves, last_[0]);
      }
    }
    tree.live = static_cast<std::uint32_t>(facts_.size());
    code_deleted(tree);
    code_numbers(tree);
    return facts_;
  }

 private:
  static constexpr int last_position = 15;

  /// A leaf has no use for these, but may keep them from before it was pruned.
  static bool is_like(const Node& a, const Node& b) {
    return a.feature == b.feature && bits_in(a.threshold) == bits_in(b.threshold) &&
           a.missing_goes_left == b.missing_goes_left && !a.is_categorical && !b.is_categorical;
  }

  bool code_is_split(Tree& tree, std::uint32_t i) {
    const Facts& facts = facts_[i];
    const int sibling = i != 0 && i % 2 == 0 ? (tree.nodes[i - 1].is_split ? 2 : 1) : 0;
    history_ = history_ << 1 | (i != 0 && tree.nodes[i - 1].is_split ? 1 : 0);
    return tree.nodes[i].is_split =
               coder_.flag({Field::IsSplit,
                            {context_of(facts.depth, sibling, std::popcount(history_ & 0xfff) / 2,
                                        trees_ / 256),
                             context_of(facts.rarity, sibling, facts.depth,
                                        facts_[tree.nodes[i].parent].position / 4),
                             context_of(facts.above, facts.depth)}},
                           tree.nodes[i].is_split);
  }

  void code_split(Tree& tree, std::uint32_t i) {
    const auto left = static_cast<std::uint32_t>(facts_.size());
    if (coder_.decodes()) tree.nodes.resize(left + 2);
    facts_.resize(left + 2);
    Node& node = tree.nodes[i];
    Facts& facts = facts_[i];
    node.link = left;

    rans::require(!features_.all.empty());
    const auto last = static_cast<std::uint32_t>(features_.all.size() - 1);
    const std::uint32_t index = coder_.choice(
        {Field::Feature,
         {context_of(tree.output, std::min(facts.depth, 3)),
          context_of(i == 0 ? 0 : tree.nodes[node.parent].feature, i == 0), facts.above, trees_}},
        features_.index_of(node), width_of(last), 0, last);
    node.feature = features_.numbers[index];
    const Feature& feature = features_.all[index];
    node.is_categorical = feature.thresholds.empty() ||
                          (feature.has_categories &&
                           coder_.flag({Field::IsCategorical, {index}}, node.is_categorical));
    if (node.is_categorical) {
      code_filler(node, last_[2]);
      code_categories(tree, i, feature);
    } else {
      code_threshold(tree, i, feature);
    }
    if (coder_.decodes()) node.categories_end = static_cast<std::uint32_t>(tree.categories.size());
    node.missing_goes_left = coder_.flag(
        {Field::Missing,
         {context_of(index, facts.position / 4), facts.split, context_of(facts.position)}},
        node.missing_goes_left);

    for (const std::uint32_t side : {0U, 1U}) {
      const int sixteenths = side == 0 ? facts.position : last_position - facts.position;
      tree.nodes[left + side].parent = i;
      facts_[left + side] = {
          .above = context_of(facts.split, side),
          .depth = facts.depth + 1,
          .rarity = facts.rarity + 5 - width_of(static_cast<unsigned>(3 * sixteenths / 2 + 1))};
    }
  }

  void code_threshold(Tree& tree, std::uint32_t i, const Feature& feature) {
    Node& node = tree.nodes[i];
    Facts& facts = facts_[i];
    const auto count = static_cast<std::uint32_t>(feature.thresholds.size());
    std::uint32_t first = 0;
    std::uint32_t end = count;
    tree.for_splits_above(i, node.feature, [&](std::uint32_t above, bool went_right) {
      if (tree.nodes[above].is_categorical) return;
      first = went_right ? std::max(first, facts_[above].place + 1) : first;
      end = went_right ? end : std::min(end, facts_[above].place);
    });
    const std::uint32_t given =
        coder_.decodes() ? 0 : place_in(feature.thresholds, rank_of(node.threshold));
    const bool is_narrowed = first != 0 || end != count;
    if (first >= end ||
        (is_narrowed && !coder_.flag(Field::IsInside, given >= first && given < end))) {
      first = 0;
      end = count;
    }
    facts.place = coder_.choice(
        {Field::Threshold,
         {node.feature, context_of(node.feature, first, end, std::min(facts.depth, 2)),
          context_of(node.feature, facts.above)}},
        given, width_of(count - 1), first, end - 1);
    node.threshold = float_at(feature.thresholds[facts.place]);
    facts.split = context_of(node.feature, facts.place);
    facts.position =
        static_cast<int>((std::uint64_t{facts.place - first} * 16 + 8) / (end - first));
  }

  void code_categories(Tree& tree, std::uint32_t i, const Feature& feature) {
    const std::uint32_t own = tree.nodes[i].feature;
    const std::uint32_t end = feature.category_end;
    const auto given = coder_.decodes() ? std::span<const std::uint32_t>() : tree.categories_of(i);
    Facts& facts = facts_[i];
    facts.split = context_of(own);
    facts.position = last_position / 2;
    const bool may_be_dense = end <= 1 << 16;
    if (!may_be_dense || !coder_.flag({Field::Setting, {21}}, end <= 64 + 32 * given.size())) {
      return code_sparse_categories(tree, i);
    }
    // A category that a split above has sent elsewhere has no rows here.
    sent_away_.assign(end, 0);
    int sent_away_unlisted = 0;
    tree.for_splits_above(i, own, [&](std::uint32_t above, bool went_right) {
      if (!tree.nodes[above].is_categorical) return;
      sent_away_unlisted += went_right ? 1 : 0;
      for (const std::uint32_t category : tree.categories_of(above)) {
        if (category < end) sent_away_[category] += went_right ? -1 : 1;
      }
    });
    std::uint32_t listed = 0;
    std::uint32_t present = 0;
    std::uint32_t present_listed = 0;
    std::uint32_t recent = 0;
    std::uint32_t last_absent = 2;
    for (std::uint32_t category = 0; category < end; ++category) {
      const bool is_absent = sent_away_[category] + sent_away_unlisted != 0;
      const std::uint32_t balance = 8 * (2 * present_listed + 1) / (2 * present + 2);
      const bool is_listed =
          coder_.flag({Field::Category,
                       {context_of(own, category, is_absent, is_absent ? last_absent : balance / 2),
                        context_of(facts.split, is_absent),
                        context_of(is_absent, last_absent, balance, std::min(present, 4U),
                                   std::min(end - category, 3U), facts.depth),
                        context_of(own, category, is_absent, recent & 7, last_absent)}},
                      listed < given.size() && given[listed] == category);
      if (is_listed && coder_.decodes()) tree.categories.push_back(category);
      listed += is_listed ? 1 : 0;
      facts.split = context_of(facts.split, is_listed);
      if (is_absent) {
        last_absent = is_listed ? 1 : 0;
      } else {
        ++present;
        present_listed += is_listed ? 1 : 0;
        recent = recent << 1 | (is_listed ? 1 : 0);
      }
    }
    facts.position =
        static_cast<int>(16 * (2 * (present - present_listed) + 1) / (2 * present + 2));
  }

  void code_sparse_categories(Tree& tree, std::uint32_t i) {
    const auto given = coder_.decodes() ? std::span<const std::uint32_t>() : tree.categories_of(i);
    const std::uint32_t own = tree.nodes[i].feature;
    const std::uint32_t count = coder_.number({Field::Setting, {context_of(22, own)}},
                                              static_cast<std::uint32_t>(given.size()));
    for (std::uint32_t k = 0, least = 0; k < count; ++k) {
      const std::uint32_t category =
          least +
          coder_.number({Field::Gap, {context_of(own, width_of(count)), context_of(own, least)}},
                        coder_.decodes() ? 0 : given[k] - least, 4);
      rans::require(category >= least && category < INT32_MAX);
      if (coder_.decodes()) tree.categories.push_back(category);
      least = category + 1;
    }
  }

  void code_filler(Node& node, Node& last) {
    last.threshold = node.threshold =
        code_near(coder_, {Field::Spare, {0}}, node.threshold, last.threshold, 23);
  }

  void code_spare_fields(Tree& tree, std::uint32_t i, bool may_differ, Node& last) {
    Node& node = tree.nodes[i];
    if (may_differ) {
      const int kind = i < facts_.size() ? facts_[i].depth + 1 : 0;
      const std::uint32_t usual = kind == 0 ? INT32_MAX : 0;
      const bool is_stale =
          coder_.flag({Field::Spare, {context_of(1, kind)}}, node.feature != usual);
      last.feature = is_stale ? coder_.number({Field::Spare, {2}}, node.feature, 4) : usual;
      rans::require(last.feature <= INT32_MAX);
      last.missing_goes_left =
          coder_.flag({Field::Spare, {context_of(3, kind, is_stale)}}, node.missing_goes_left);
      code_filler(node, last);
      node.is_categorical = coder_.flag({Field::Spare, {4}}, node.is_categorical);
    }
    std::tie(node.feature, node.threshold, node.missing_goes_left) =
        std::tie(last.feature, last.threshold, last.missing_goes_left);
    if (node.is_categorical) code_sparse_categories(tree, i);
    if (coder_.decodes()) node.categories_end = static_cast<std::uint32_t>(tree.categories.size());
  }

  void code_deleted(Tree& tree) {
    const std::uint32_t count = coder_.number(
        {Field::Setting, {23}}, static_cast<std::uint32_t>(tree.nodes.size() - tree.live));
    rans::require(count <= most_tree_nodes - tree.live);
    for (std::uint32_t i = tree.live; i < tree.live + count; ++i) {
      if (coder_.decodes()) tree.nodes.emplace_back();
      const std::uint32_t before = i == tree.live ? 0 : tree.nodes[i - 1].parent;
      tree.nodes[i].parent = coder_.change({Field::Number, {context_of(3, i % 2, i == tree.live)}},
                                           tree.nodes[i].parent, before);
      rans::require(tree.nodes[i].parent <= INT32_MAX);
      code_spare_fields(tree, i, true, last_[1]);
    }
  }

  /// Numbers go level by level, perhaps with gaps; or in the order in which leaves were split.
  void code_numbers(Tree& tree) {
    std::vector<Node>& nodes = tree.nodes;
    const auto usual = [&](std::uint32_t left, int order) {
      return nodes[order == 2 ? nodes[left].parent : left - 1].number + 1;
    };
    std::array<std::uint64_t, 3> costs{};
    for (std::uint32_t i = 1; i < tree.live && !coder_.decodes(); ++i) {
      if (nodes[i].number != i) costs[0] = UINT64_MAX;  // that order has no corrections
      for (const int order : {1, 2}) {
        const auto miss =
            static_cast<std::int32_t>(nodes[i].number - usual(i, i % 2 == 0 ? 1 : order));
        costs[static_cast<std::size_t>(order)] +=
            static_cast<std::size_t>(width_of(size_of_signed(miss)));
      }
    }
    const int order =
        coder_.near({Field::Setting, {24}},
                    static_cast<int>(std::ranges::min_element(costs) - costs.begin()), 0, 2);
    std::vector<bool> is_taken(nodes.size());
    is_taken[0] = true;
    for (std::uint32_t i = 1; i < tree.live; ++i) {
      const bool is_left = i % 2 == 1;
      const std::uint32_t expected = usual(i, is_left ? order : 1);
      // Siblings are numbered in pairs, so a left child is an even way from its parent's pair.
      std::uint32_t& number = nodes[i].number;
      if (order == 0 ||
          !coder_.flag({Field::Number, {context_of(0, order, is_left)}}, number != expected)) {
        number = expected;
      } else if (coder_.flag({Field::Number, {context_of(1, is_left)}}, number % 2 == 1)) {
        const auto parent = nodes[i].parent;
        number =
            2 * coder_.change({Field::Number,
                               {context_of(2, order, facts_[i].depth),
                                context_of(2, order, 8 * std::uint64_t{expected} / nodes.size(),
                                           facts_[parent].rarity)}},
                              number / 2, (expected - 1) / 2) +
            1;
      } else {
        number = coder_.change({Field::Number, {4}}, number, expected);
      }
      rans::require(number < nodes.size() && !is_taken[number]);
      is_taken[number] = true;
    }
    for (std::uint32_t number = 0, i = tree.live; i < nodes.size(); ++number) {
      if (!is_taken[number]) nodes[i++].number = number;
    }
  }

  MixingCoder& coder_;
  const Features& features_;
  std::vector<Facts> facts_;
  std::vector<int> sent_away_;
  std::array<Node, 3> last_{};  ///< The last leaf, deleted node and categorical split.
  std::uint32_t history_ = 0;   ///< A bit for each of the last nodes: whether it is a split.
  std::uint32_t trees_ = 0;
};

}  // namespace uniquant::detail::tree_coding

#pragma once

// From columns to a tree, with the checks that XGBoost leaves out.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "uniquant/adapters/xgboost/columns.hpp"

namespace uniquant::detail::xgboost {

/// Integers in the columns are from -1 to INT32_MAX. Throws Malformed.
class TreeReader {
 public:
  static Tree read(const Columns& columns, std::uint32_t width) {
    TreeReader reader(columns, width);
    reader.check_lengths();
    reader.walk();
    reader.add_deleted();
    reader.copy_fields();
    reader.copy_categories();
    reader.copy_leaves();
    return std::move(reader.tree_);
  }

 private:
  using enum Slot;

  static constexpr std::uint32_t unseen = UINT32_MAX;

  TreeReader(const Columns& columns, std::uint32_t width)
      : columns_(columns), count_(columns[Left].size()) {
    tree_.width = width;
  }

  /// -1 becomes more than any count.
  [[nodiscard]] std::uint32_t at(Slot slot, std::size_t i) const {
    return static_cast<std::uint32_t>(static_cast<std::int32_t>(columns_[slot][i]));
  }

  [[nodiscard]] bool lists_vectors() const { return !columns_[LeafVectors].empty(); }

  void require_length(Slot slot, std::size_t length) const {
    if (columns_[slot].size() == length) return;
    throw Malformed(spec_of(slot).key, " has ", columns_[slot].size(), " items instead of ",
                    length);
  }

  void check_lengths() const {
    if (count_ == 0 || count_ > most_tree_nodes) {
      throw Malformed("left_children is missing, empty or over 2^28 long");
    }
    for (const Slot slot : {Right, Parents, Features, Conditions, MissingLeft}) {
      require_length(slot, count_);
    }
    if (!columns_[SplitTypes].empty()) require_length(SplitTypes, count_);
    if (tree_.width == 1 || lists_vectors() || !columns_[Covers].empty() ||
        !columns_[Gains].empty()) {
      for (const Slot slot : {Covers, Gains}) require_length(slot, count_);
    }
    // Trees can be grown on fewer gradients than they have outputs.
    const std::size_t weights = lists_vectors() ? columns_[Weights].size() / count_ : tree_.width;
    require_length(Weights, count_ * std::clamp<std::size_t>(weights, 1, tree_.width));
    for (const Slot slot : {CategoryStarts, CategoryCounts}) {
      require_length(slot, columns_[CategoryNodes].size());
    }
  }

  void walk() {
    std::vector<Node>& nodes = tree_.nodes;
    nodes.reserve(count_);
    nodes.emplace_back();
    indices_.assign(count_, unseen);
    indices_[0] = 0;
    for (std::uint32_t i = 0, leaves = 0; i < nodes.size(); ++i) {
      const std::uint32_t number = nodes[i].number;
      nodes[i].is_split = columns_[Left][number] >= 0;
      nodes[i].link = nodes[i].is_split ? static_cast<std::uint32_t>(nodes.size()) : leaves++;
      if (!nodes[i].is_split) continue;
      for (const Slot side : {Left, Right}) {
        const std::uint32_t child = at(side, number);
        if (child >= count_) {
          throw Malformed("node ", number, " has the child ", columns_[side][number],
                          ", which is out of range");
        }
        if (indices_[child] != unseen) {
          throw Malformed("node ", child, " is reached twice, so it has a cycle or a shared node");
        }
        indices_[child] = static_cast<std::uint32_t>(nodes.size());
        nodes.push_back({.number = child, .parent = i});
      }
    }
    tree_.live = static_cast<std::uint32_t>(nodes.size());
    for (const Node& node : tree_.live_nodes().subspan(1)) {
      if (at(Parents, node.number) == nodes[node.parent].number) continue;
      throw Malformed("node ", node.number, " is a child of node ", nodes[node.parent].number,
                      ", but parents says otherwise");
    }
  }

  void add_deleted() {
    for (std::uint32_t number = 0; number < count_; ++number) {
      const bool is_leaf = columns_[Left][number] < 0;
      const bool is_live = indices_[number] != unseen;
      if (is_leaf && columns_[Right][number] >= 0 && !(is_live && lists_vectors())) {
        throw Malformed("node ", number, " has a right child and no left one");
      }
      if (is_live) continue;
      if (!is_leaf) {
        throw Malformed("node ", number, " has children, but the root does not lead to it");
      }
      indices_[number] = static_cast<std::uint32_t>(tree_.nodes.size());
      tree_.nodes.push_back({.number = number, .parent = at(Parents, number)});
      if (tree_.nodes.back().parent > INT32_MAX) {
        throw Malformed("the parent of node ", number, " is out of range");
      }
    }
  }

  void copy_row(Slot slot, std::size_t row, std::size_t width, float* to) const {
    for (std::size_t k = 0; k < width; ++k) {
      to[k] = static_cast<float>(columns_[slot][row * width + k]);
    }
  }

  void copy_fields() {
    const auto is_set = [&](Slot slot, const Node& node) {
      if (at(slot, node.number) > 1) {
        throw Malformed(spec_of(slot).key, " of node ", node.number, " is neither 0 nor 1");
      }
      return at(slot, node.number) == 1;
    };
    for (Node& node : tree_.nodes) {
      node.feature = at(Features, node.number);
      if (node.feature > INT32_MAX) {
        throw Malformed("the feature of node ", node.number, " is out of range");
      }
      node.threshold = static_cast<float>(columns_[Conditions][node.number]);
      node.missing_goes_left = is_set(MissingLeft, node);
      node.is_categorical = !columns_[SplitTypes].empty() && is_set(SplitTypes, node);
    }
    for (const auto& [slot, to] :
         {std::pair{Covers, &tree_.covers}, {Gains, &tree_.gains}, {Weights, &tree_.weights}}) {
      const std::size_t width = columns_[slot].size() / count_;
      to->resize(columns_[slot].size());
      for (std::size_t i = 0; i < count_; ++i) {
        copy_row(slot, tree_.nodes[i].number, width, to->data() + i * width);
      }
    }
  }

  void copy_categories() {
    const std::size_t pool = columns_[Categories].size();
    std::vector<std::uint32_t> entries(count_, unseen);
    for (std::uint32_t entry = 0; entry < columns_[CategoryNodes].size(); ++entry) {
      const std::uint32_t number = at(CategoryNodes, entry);
      if (number >= count_ || !tree_.nodes[indices_[number]].is_categorical ||
          entries[number] != unseen) {
        throw Malformed("categories_nodes names a node that is not categorical, or one twice");
      }
      entries[number] = entry;
    }
    std::vector<std::uint32_t>& all = tree_.categories;
    all.reserve(pool);
    for (Node& node : tree_.nodes) {
      if (node.is_categorical) {
        const std::uint32_t entry = entries[node.number];
        if (entry == unseen) {
          throw Malformed("node ", node.number, " is categorical, but has no categories");
        }
        const std::size_t start = at(CategoryStarts, entry);
        const std::size_t size = at(CategoryCounts, entry);
        for (std::size_t k = 0; k < size; ++k) {
          const bool is_possible = start + k < pool && all.size() < pool &&
                                   at(Categories, start + k) < INT32_MAX &&
                                   (k == 0 || all.back() < at(Categories, start + k));
          if (!is_possible) {
            throw Malformed("the categories of node ", node.number,
                            " are out of range or of order");
          }
          all.push_back(at(Categories, start + k));
        }
      }
      node.categories_end = static_cast<std::uint32_t>(all.size());
    }
  }

  void copy_leaves() {
    const std::size_t values = std::size_t{tree_.leaf_count()} * tree_.width;
    if (lists_vectors()) require_length(LeafVectors, values);
    tree_.leaves.resize(values);
    for (Node& node : std::span(tree_.nodes).first(tree_.live)) {
      if (node.is_split) continue;
      float* const leaf = &tree_.leaves[tree_.leaf_index(node, 0)];
      if (lists_vectors()) {
        const std::uint32_t row = at(Right, node.number);
        if (row >= tree_.leaf_count()) {
          throw Malformed("the row of leaf ", node.number, " is out of range");
        }
        copy_row(LeafVectors, row, tree_.width, leaf);
      } else if (tree_.width > 1) {
        copy_row(Weights, node.number, tree_.width, leaf);
      } else {
        *leaf = std::exchange(node.threshold, 0);
      }
    }
  }

  const Columns& columns_;
  std::size_t count_;
  std::vector<std::uint32_t> indices_;  ///< In the tree, by number.
  Tree tree_;
};

}  // namespace uniquant::detail::xgboost

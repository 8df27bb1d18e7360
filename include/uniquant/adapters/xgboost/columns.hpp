#pragma once

// A tree as XGBoost stores it: lists with an item for each node, in the order of their numbers.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "uniquant/io/text.hpp"
#include "uniquant/io/token.hpp"
#include "uniquant/trees/tree.hpp"

namespace uniquant::detail::xgboost {

/// What stands in a skeleton, as a UBJSON character, for what the trees tell. The numbers are part
/// of the file format.
enum class Slot : std::uint8_t {
  Weights,
  Categories,
  CategoryNodes,
  CategoryStarts,
  CategoryCounts,
  MissingLeft,
  LeafChildren,
  LeafVectors,
  Left,
  Gains,
  Parents,
  Right,
  Conditions,
  Features,
  SplitTypes,
  Covers,
  // Other spellings of those.
  MissingLeftFlags,
  ParentsFromMinusOne,
  // Single values.
  Id,
  NodeCount,
  DeletedCount,
  // Lists that have their own part of the skeleton.
  Trees,
  Rounds,
};

struct ColumnSpec {
  std::string_view key;
  Mark type;
};

/// By slot.
inline constexpr std::array<ColumnSpec, 16> column_specs{{
    {"base_weights", Mark::Float},
    {"categories", Mark::Int32},
    {"categories_nodes", Mark::Int32},
    {"categories_segments", Mark::Int64},
    {"categories_sizes", Mark::Int64},
    {"default_left", Mark::Uint8},
    {"leaf_child_counts", Mark::Int32},
    {"leaf_weights", Mark::Float},
    {"left_children", Mark::Int32},
    {"loss_changes", Mark::Float},
    {"parents", Mark::Int32},
    {"right_children", Mark::Int32},
    {"split_conditions", Mark::Float},
    {"split_indices", Mark::Int32},
    {"split_type", Mark::Uint8},
    {"sum_hessian", Mark::Float},
}};

inline const ColumnSpec& spec_of(Slot slot) { return column_specs[static_cast<std::size_t>(slot)]; }

/// A double holds each of their floats and integers.
class Columns {
 public:
  static constexpr double no_parent = INT32_MAX;

  std::vector<double>& operator[](Slot slot) { return lists_[static_cast<std::size_t>(slot)]; }
  const std::vector<double>& operator[](Slot slot) const {
    return lists_[static_cast<std::size_t>(slot)];
  }

  void clear() {
    for (std::vector<double>& list : lists_) list.clear();
  }

  /// Of XGBoost 1.0: for each node, the childless nodes that name it as their parent.
  [[nodiscard]] std::vector<double> leaf_children() const {
    const std::vector<double>& parents = (*this)[Slot::Parents];
    std::vector<double> counts(parents.size());
    for (std::size_t i = 1; i < parents.size(); ++i) {
      const auto parent = static_cast<std::size_t>(parents[i]);
      if ((*this)[Slot::Left][i] < 0 && parent < counts.size()) ++counts[parent];
    }
    return counts;
  }

  /// Vector leaves have a list of their own since XGBoost 3.2, and were among the weights before.
  /// Dropped statistics become NaN, so that nothing computes plausible nonsense from them.
  void fill(const Tree& tree, bool lists_vectors) {
    using enum Slot;
    Columns& self = *this;
    constexpr double dropped = std::numeric_limits<double>::quiet_NaN();
    const std::size_t count = tree.nodes.size();
    const std::size_t weights = tree.weights.empty() ? tree.width : tree.weights.size() / count;
    clear();
    for (const Slot slot :
         {MissingLeft, Left, Gains, Parents, Right, Conditions, Features, SplitTypes, Covers}) {
      self[slot].resize(count);
    }
    self[Weights].resize(count * weights, dropped);
    std::vector<std::uint32_t> by_number(count);
    for (std::uint32_t i = 0; i < count; ++i) by_number[tree.nodes[i].number] = i;
    for (std::size_t number = 0, rows = 0; number < count; ++number) {
      const std::uint32_t i = by_number[number];
      const Node& node = tree.nodes[i];
      self[Parents][number] = i == 0          ? no_parent
                              : i < tree.live ? tree.nodes[node.parent].number
                                              : node.parent;
      self[Left][number] = node.is_split ? tree.nodes[node.link].number : -1.0;
      self[Right][number] = node.is_split ? tree.nodes[node.link + 1].number : -1.0;
      self[Features][number] = node.feature;
      self[Conditions][number] = node.threshold;
      self[MissingLeft][number] = node.missing_goes_left ? 1 : 0;
      self[SplitTypes][number] = node.is_categorical ? 1 : 0;
      self[Covers][number] = tree.covers.empty() ? dropped : tree.covers[i];
      self[Gains][number] = tree.gains.empty() ? dropped : tree.gains[i];
      if (!tree.weights.empty()) {
        std::copy_n(&tree.weights[i * weights], weights, &self[Weights][number * weights]);
      }
      if (node.is_categorical) add_categories(number, tree.categories_of(i));
      if (node.is_split || i >= tree.live) continue;
      const std::span leaf = std::span(tree.leaves).subspan(tree.leaf_index(node, 0), tree.width);
      if (lists_vectors) {
        self[Right][number] = static_cast<double>(rows++);
        self[LeafVectors].insert(self[LeafVectors].end(), leaf.begin(), leaf.end());
      } else if (tree.width == 1) {
        self[Conditions][number] = leaf[0];
      }
      const bool weights_are_leaves = tree.weights.empty() || (tree.width > 1 && !lists_vectors);
      if (weights_are_leaves && weights == tree.width) {
        std::ranges::copy(leaf, &self[Weights][number * weights]);
      }
    }
  }

 private:
  void add_categories(std::size_t number, std::span<const std::uint32_t> listed) {
    std::vector<double>& all = (*this)[Slot::Categories];
    (*this)[Slot::CategoryNodes].push_back(static_cast<double>(number));
    (*this)[Slot::CategoryStarts].push_back(static_cast<double>(all.size()));
    (*this)[Slot::CategoryCounts].push_back(static_cast<double>(listed.size()));
    all.insert(all.end(), listed.begin(), listed.end());
  }

  std::array<std::vector<double>, column_specs.size()> lists_;
};

}  // namespace uniquant::detail::xgboost

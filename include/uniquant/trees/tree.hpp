#pragma once

// Boosted trees, whatever file they came from.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace uniquant::detail {

inline constexpr std::uint32_t most_tree_nodes = 1 << 28;
inline constexpr std::uint32_t most_outputs = 1 << 16;

struct Node {
  std::uint32_t number = 0;  ///< In its file, which `pred_leaf` shows.
  std::uint32_t parent = 0;  ///< An index; of a deleted node, the number that it was left with.
  std::uint32_t link = 0;    ///< A split's left child, which the right follows; a leaf's row.
  std::uint32_t feature = 0;
  float threshold = 0;
  std::uint32_t categories_end = 0;
  bool is_split = false;
  bool is_categorical = false;
  bool missing_goes_left = false;
};

struct Tree {
  std::vector<Node> nodes;  ///< Level by level from the root, and then the deleted ones by number.
  std::uint32_t live = 0;   ///< Nodes that are not deleted.
  std::uint32_t output = 0;
  std::uint32_t width = 1;                ///< The outputs of a leaf, from `output` on.
  std::vector<std::uint32_t> categories;  ///< Those that go right, ascending for each node.
  std::vector<float> leaves;

  // Statistics, of each node or of none. Covers and gains come together.
  std::vector<float> covers;
  std::vector<float> gains;
  std::vector<float> weights;  ///< May be several for each node.

  [[nodiscard]] std::uint32_t leaf_count() const { return live / 2 + 1; }
  [[nodiscard]] std::span<const Node> live_nodes() const { return {nodes.data(), live}; }

  [[nodiscard]] std::size_t leaf_index(const Node& leaf, std::size_t column) const {
    return std::size_t{leaf.link} * width + column;
  }

  [[nodiscard]] std::span<const std::uint32_t> categories_of(std::size_t node) const {
    const std::uint32_t first = node == 0 ? 0 : nodes[node - 1].categories_end;
    return std::span(categories).subspan(first, nodes[node].categories_end - first);
  }

  /// Calls `visit(ancestor, went_right)` for the nearest splits above a node that test `feature`.
  /// It looks only so far that a chain of nodes takes linear time.
  template <class Visit>
  void for_splits_above(std::uint32_t node, std::uint32_t feature, const Visit& visit) const {
    for (int steps = 0; node != 0 && steps < 24; ++steps) {
      const std::uint32_t parent = nodes[node].parent;
      if (nodes[parent].feature == feature) visit(parent, node % 2 == 0);
      node = parent;
    }
  }
};

struct Forest {
  std::vector<Tree> trees;
  std::vector<float> factors;  ///< What each tree's leaves are multiplied by. Empty: 1.
  std::uint32_t outputs = 1;
  float largest_base = 0;  ///< At least the magnitude of the margin that the trees add to.

  [[nodiscard]] float factor(std::size_t tree) const { return factors.empty() ? 1 : factors[tree]; }
};

}  // namespace uniquant::detail

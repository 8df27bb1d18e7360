#pragma once

// What all trees of a forest share about each feature that they split on.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "uniquant/trees/tree.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant::detail {

/// A float's place among all floats, NaNs included.
inline std::uint32_t rank_of(float value) {
  return static_cast<std::uint32_t>(bits_in(value) ^ (bits_in(value) >> 31 | sign_bit));
}

inline float float_at(std::uint32_t rank) {
  const auto bits = static_cast<std::int32_t>(rank);
  return float_from(bits ^ (~bits >> 31 | sign_bit));
}

/// The first place in ascending numbers that holds at least `wanted`, or else the last.
inline std::uint32_t place_in(std::span<const std::uint32_t> numbers, std::uint32_t wanted) {
  std::size_t first = 0;
  for (std::size_t size = numbers.size(); size > 1; size -= size / 2) {
    first += numbers[first + size / 2 - 1] < wanted ? size / 2 : 0;
  }
  return static_cast<std::uint32_t>(first);
}

inline constexpr int gain_factor_bits = 10;

struct Feature {
  std::vector<std::uint32_t> thresholds;  ///< As ranks, ascending.
  bool has_categories = false;
  std::uint32_t category_end = 0;  ///< Above all its categories.
  int cover_bits = 0;              ///< The least precision of covers on the way to its splits.
  float gain_factor = 1;           ///< Makes the sum of its restored gains right.
};

struct Features {
  std::vector<std::uint32_t> numbers;  ///< Ascending.
  std::vector<Feature> all;

  [[nodiscard]] std::uint32_t index_of(const Node& split) const {
    const bool has_no_gaps =
        split.feature < numbers.size() && numbers[split.feature] == split.feature;
    return has_no_gaps ? split.feature : place_in(numbers, split.feature);
  }

  [[nodiscard]] const Feature& of(const Node& split) const { return all[index_of(split)]; }
};

inline Features features_of(const Forest& forest) {
  // Most splits are repeats, which a small cache spares the sort.
  constexpr int cache_bits = 16;
  std::vector<std::uint64_t> recent(1 << cache_bits, UINT64_MAX);
  std::vector<std::uint64_t> splits;
  for (const Tree& tree : forest.trees) {
    for (std::size_t i = 0; i < tree.live; ++i) {
      const Node& node = tree.nodes[i];
      if (!node.is_split) continue;
      const std::span<const std::uint32_t> listed = tree.categories_of(i);
      const std::uint32_t end = listed.empty() ? 0 : listed.back() + 1;
      const std::uint64_t split =
          std::uint64_t{node.feature} << 33 |
          (node.is_categorical ? std::uint64_t{1} << 32 | end : rank_of(node.threshold));
      std::uint64_t& seen = recent[split * 0x9e37'79b9'7f4a'7c15 >> (64 - cache_bits)];
      if (std::exchange(seen, split) != split) splits.push_back(split);
    }
  }
  std::sort(splits.begin(), splits.end());
  splits.erase(std::unique(splits.begin(), splits.end()), splits.end());

  Features features;
  for (const std::uint64_t split : splits) {
    const auto number = static_cast<std::uint32_t>(split >> 33);
    if (features.numbers.empty() || features.numbers.back() != number) {
      features.numbers.push_back(number);
      features.all.emplace_back();
    }
    Feature& feature = features.all.back();
    if ((split >> 32 & 1) == 0) {
      feature.thresholds.push_back(static_cast<std::uint32_t>(split));
    } else {
      feature.has_categories = true;
      feature.category_end = static_cast<std::uint32_t>(split);
    }
  }
  return features;
}

}  // namespace uniquant::detail

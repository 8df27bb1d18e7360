#pragma once

// Coding what all trees share: above all, each feature's thresholds.

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "uniquant/codecs/trees/fields.hpp"
#include "uniquant/trees/levels.hpp"

namespace uniquant::detail::tree_coding {

/// Thresholds are values of the data, which is often typed with few decimals. Such a threshold is
/// coded as a whole number; any other as its rank.
class Spelling {
 public:
  static constexpr int as_rank = 7;

  explicit Spelling(int decimals) : decimals_(decimals) {}

  static int shortest(const std::vector<std::uint32_t>& ranks) {
    int decimals = 0;
    for (; decimals < as_rank; ++decimals) {
      const Spelling spelling(decimals);
      const auto fits = [&](std::uint32_t rank) {
        const float value = float_at(rank);
        return is_finite(value) && abs(spelling.scaled(value)) < 0x1p22 &&
               spelling.rank(spelling.number(rank)) == rank;
      };
      if (std::ranges::all_of(ranks, fits)) break;
    }
    return decimals;
  }

  [[nodiscard]] std::int32_t number(std::uint32_t rank) const {
    return decimals_ == as_rank ? static_cast<std::int32_t>(rank) ^ sign_bit
                                : scaled(float_at(rank)).nearest();
  }

  [[nodiscard]] std::uint32_t rank(std::int32_t number) const {
    return decimals_ == as_rank ? static_cast<std::uint32_t>(number ^ sign_bit)
                                : rank_of((Real(number) / scaled(1)).narrow());
  }

 private:
  [[nodiscard]] Real scaled(float value) const {
    constexpr std::array powers{1, 10, 100, 1000, 10'000, 100'000, 1'000'000};
    return Real(value) * powers[static_cast<std::size_t>(decimals_)];
  }

  int decimals_;
};

inline void code_thresholds(MixingCoder& coder, std::vector<std::uint32_t>& ranks, std::size_t most,
                            Widths& counts) {
  const std::uint32_t count = coder.number(
      {Field::Setting, {10}}, static_cast<std::uint32_t>(ranks.size()), counts.usual());
  rans::require(count <= most);
  counts.add(count);
  if (count == 0) return;
  const int decimals =
      coder.near({Field::Setting, {11}}, Spelling::shortest(ranks), 0, Spelling::as_rank);
  const Spelling spelling(decimals);
  const auto given = [&](std::size_t i) {
    return coder.decodes() ? 0 : static_cast<std::uint32_t>(spelling.number(ranks[i]));
  };
  std::uint32_t unit = 0;
  for (std::size_t i = 1; i < ranks.size(); ++i) unit = std::gcd(unit, given(i) - given(i - 1));
  unit = count == 1 ? 1 : coder.number({Field::Setting, {12}}, unit - 1) + 1;
  rans::require(unit != 0);

  std::uint32_t number = coder.change({Field::Setting, {context_of(13, decimals)}}, given(0), 0U,
                                      decimals == Spelling::as_rank ? 30 : 0);
  int last_width = 0;
  int usual = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (i != 0) {
      const auto place = context_of(std::min<std::size_t>(i, 3),
                                    std::min<std::size_t>(count - i, 3), decimals, usual == 0);
      const std::uint32_t gap = coder.number(
          {Field::Gap, {context_of(usual, last_width), place, context_of(width_of(count), usual)}},
          (given(i) - number) / unit - 1, usual);
      number += (gap + 1) * unit;
      last_width = width_of(gap);
      usual = i <= 2 ? last_width : (usual + last_width + 1) / 2;
    }
    if (coder.decodes()) ranks.push_back(spelling.rank(static_cast<std::int32_t>(number)));
  }
}

/// A forest has fewer splits than `leaves`.
inline void code_tables(MixingCoder& coder, ForestTables& tables, std::size_t leaves) {
  for (float* const penalty : {&tables.penalties.l2, &tables.penalties.l1}) {
    *penalty = code_near(coder, {Field::Setting, {0}}, *penalty, 0, 23);
    rans::require(is_finite(*penalty) && bits_in(*penalty) >= 0);
  }
  tables.bits = coder.near({Field::Setting, {1}}, tables.bits, 0, 8);
  auto& [numbers, features] = tables.features;
  const std::uint32_t count =
      coder.number({Field::Setting, {2}}, static_cast<std::uint32_t>(numbers.size()));
  rans::require(count <= leaves);
  Widths counts;
  for (std::uint32_t i = 0; i < count; ++i) {
    if (coder.decodes()) {
      numbers.emplace_back();
      features.emplace_back();
    }
    const std::uint32_t least = i == 0 ? 0 : numbers[i - 1] + 1;
    numbers[i] = least + coder.number({Field::Setting, {3}}, numbers[i] - least);
    rans::require(numbers[i] >= least && numbers[i] <= INT32_MAX);
    Feature& feature = features[i];
    code_thresholds(coder, feature.thresholds, leaves, counts);
    leaves -= feature.thresholds.size();
    feature.has_categories =
        feature.thresholds.empty() || coder.flag({Field::Setting, {4}}, feature.has_categories);
    if (feature.has_categories) {
      feature.category_end = coder.number({Field::Setting, {5}}, feature.category_end);
    }
    feature.cover_bits = coder.near({Field::Setting, {6}}, feature.cover_bits, 0, 23);
    feature.gain_factor =
        code_near(coder, Field::GainFactor, feature.gain_factor, 1, gain_factor_bits);
  }
}

}  // namespace uniquant::detail::tree_coding

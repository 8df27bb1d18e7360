#pragma once

#include <cstdint>
#include <optional>

namespace uniquant::detail {

enum class Statistics : std::uint8_t { None, Close, Exact };

/// Leaves follow the first of these that is set, or else a bound that suits the model.
struct ForestRecipe {
  std::optional<int> mantissa_bits{};
  std::optional<int> bits{};
  std::optional<double> max_margin_error{};
  Statistics statistics = Statistics::Close;
};

}  // namespace uniquant::detail

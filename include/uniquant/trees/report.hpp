#pragma once

#include <cstdint>

namespace uniquant {

/// A model of trees, and how its predictions have changed. Errors are of the worst output's margin.
struct ForestReport {
  std::uint64_t trees = 0;
  std::uint64_t nodes = 0;
  std::uint64_t outputs = 0;
  double margin_error_bound = 0;  ///< No row's error is larger.
  double typical_margin_error =
      0;                       ///< Estimates the root mean square on rows like those of training.
  bool has_statistics = true;  ///< Covers and gains.
};

}  // namespace uniquant

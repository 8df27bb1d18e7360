#pragma once

#include <cstddef>

#include "uniquant/cuda/index/packing.hpp"

namespace uniquant::detail::gpu {

/// What one thread handles at a time: up to `Count` runs of `Length` consecutive elements.
template <int Length, int Count>
struct Runs {
  static constexpr int length = Length;
  static constexpr int most = Count;

  std::size_t first;
  std::size_t stride;
  int count;
  int width;  ///< Of all runs but the last.
  int last_width;
  /// Whether every four lanes of the warp hold 32 consecutive elements from a multiple of 32.
  bool in_quads;

  /// A thread's share of a tile of consecutive elements, which neighbours take in turns.
  UNIQUANT_HOST_DEVICE static constexpr Runs of_tile(Interval tile, int thread, int threads) {
    const int stride = threads * Length;
    const int left = static_cast<int>(tile.count) - thread * Length;
    const int count = left <= 0 ? 0 : least((left + stride - 1) / stride, Count);
    return {tile.first + static_cast<std::size_t>(thread * Length),
            static_cast<std::size_t>(stride),
            count,
            Length,
            count == 0 ? Length : least(left - (count - 1) * stride, Length),
            (tile.first | tile.count) % 32 == 0};
  }

  /// Some columns of every `step`-th of some rows, from the `skip`-th on.
  UNIQUANT_HOST_DEVICE static constexpr Runs of_columns(std::size_t inner, std::size_t column,
                                                        Interval rows, int skip, int step) {
    const int left = static_cast<int>(rows.count) - skip;
    int count = 0;
    for (int k = 0; k < Count; ++k) count += k * step < left ? 1 : 0;
    const auto width = static_cast<int>(least<std::size_t>(inner - column, Length));
    return {(rows.first + static_cast<std::size_t>(skip)) * inner + column,
            static_cast<std::size_t>(step) * inner,
            count,
            width,
            width,
            inner % 32 == 0};
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t start(int k) const noexcept {
    return first + static_cast<std::size_t>(k) * stride;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr int width_of(int k) const noexcept {
    if (k >= count) return 0;
    return k + 1 == count ? last_width : width;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr bool are_whole() const noexcept {
    return last_width == Length;
  }
};

}  // namespace uniquant::detail::gpu

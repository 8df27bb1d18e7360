#pragma once

// What to prefetch while a tile is measured and encoded. Without it, memory would idle during the
// arithmetic, and quantizing from memory would run at two thirds of the speed.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/kernels.hpp"

namespace uniquant::detail {

/// Fetches the codes of a later band. The hardware foresees neither the jumps between rows, nor
/// accesses that come in bursts.
[[gnu::noinline]] inline void prefetch_codes(const std::uint8_t* codes, const Band& band,
                                             int bits) noexcept {
  const Band runs = band.joined();
  const std::size_t distance =
      runs.pitch == 0 ? tuning::prefetch_bytes / 2 : runs.rows * runs.pitch;
  for (std::size_t row = 0; row < runs.rows; ++row) {
    const std::uintptr_t later = reinterpret_cast<std::uintptr_t>(codes) +
                                 packed_size(runs.first + row * runs.pitch + distance, bits);
    for (std::size_t i = 0; i < packed_size(runs.width, bits); i += 64) prefetch(later + i);
  }
}

struct PrefetchPlan {
  Lookahead measuring;
  Lookahead encoding;

  /// Each pass fetches everything that lies `distance` bytes after a band.
  static PrefetchPlan twice(const Source& source, const Band& band, std::size_t distance) noexcept {
    const Lookahead all{reinterpret_cast<std::uintptr_t>(source.address(band.first)) + distance,
                        4 * size_of(source.type), source.row_bytes(band)};
    return {all, all};
  }

  /// The passes share that as they share the time, one to two. Equal shares are 10% slower.
  static PrefetchPlan shared(const Source& source, const Band& band,
                             std::size_t distance) noexcept {
    PrefetchPlan plan = twice(source, band, distance);
    plan.measuring.quarter_bytes = plan.measuring.quarter_bytes * 5 / 16;
    plan.encoding.quarter_bytes -= plan.measuring.quarter_bytes;
    plan.encoding.address = plan.measuring.at(band.width);
    return plan;
  }

  static PrefetchPlan of_strip(const Source& source, const Tiling& tiling,
                               const Band& band) noexcept {
    if (tiling.strips_per_pack() == 1) {
      return shared(source, band,
                    std::max(tuning::prefetch_bytes, band.width * size_of(source.type)));
    }
    // A long pack that fits the cache is there since it was measured, so the next one is fetched.
    const bool cached = tiling.pack_size() <= tuning::task_values;
    return twice(source, band,
                 cached ? tiling.pack_size() * size_of(source.type) : tuning::prefetch_bytes);
  }

  /// The next panel if both fit the cache, or else the next band of this one.
  static PrefetchPlan of_panel(const Source& source, const Panel& panel) noexcept {
    const Band& band = panel.values;
    if (band.rows * band.width > tuning::task_values) {
      return twice(source, band, panel.band_at(0).rows * source.row_bytes(band));
    }
    const std::size_t size = size_of(source.type);
    const std::size_t column = panel.first_pack % band.pitch;
    if (column + band.width < band.pitch) return shared(source, band, band.width * size);
    const std::size_t distance = band.rows * source.row_bytes(band) - column * size;
    if (column != 0 || !source.is_dense()) return shared(source, band, distance);
    // Whole rows are one run, which is best fetched in order.
    PrefetchPlan plan = shared(source, band.joined(), std::max(distance, tuning::prefetch_bytes));
    for (Lookahead* pass : {&plan.measuring, &plan.encoding}) {
      pass->row_bytes = band.width * pass->quarter_bytes / 4;
    }
    return plan;
  }
};

}  // namespace uniquant::detail

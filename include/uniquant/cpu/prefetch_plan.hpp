#pragma once

// What to prefetch while a tile is measured and encoded. Without it, memory would idle during the
// arithmetic, and quantizing from memory would run at two thirds of the speed.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/kernels.hpp"

namespace uniquant::detail {

/// Fetches the codes that a later band has where this one has `codes`. The hardware foresees
/// neither the jumps between rows, nor reads that come in bursts between streaming stores.
inline void prefetch_codes(const std::uint8_t* codes, const Band& runs, int bits) noexcept {
  const std::size_t distance =
      runs.pitch == 0 ? tuning::prefetch_bytes / 4 : packed_size(runs.rows * runs.pitch, bits);
  const auto later = reinterpret_cast<std::uintptr_t>(codes) + distance;
  for (std::size_t i = 0; i < packed_size(runs.width, bits); i += 64) prefetch(later + i);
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

  /// The passes share that as they share the time, one to three. Equal shares are 15% slower.
  static PrefetchPlan shared(const Source& source, const Band& band,
                             std::size_t distance) noexcept {
    PrefetchPlan plan = twice(source, band, distance);
    plan.measuring.quarter_bytes /= 4;
    plan.encoding.quarter_bytes -= plan.measuring.quarter_bytes;
    plan.encoding.address = plan.measuring.at(band.width);
    return plan;
  }

  static PrefetchPlan of_strip(const Source& source, const Tiling& tiling,
                               const Band& band) noexcept {
    if (tiling.strips_per_pack() == 1) return shared(source, band, tuning::prefetch_bytes);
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

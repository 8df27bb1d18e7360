#pragma once

// One scale for each channel of a tensor that need not be in memory.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "uniquant/calibration/weights.hpp"

namespace uniquant::detail {

/// The parameters of channels, for packs that each lie within one.
struct ChannelTable {
  Channels channels;
  std::vector<Parameters> parameters;

  /// For the packs of a part of the tensor that starts at the element `first`.
  void fill(const Packed<std::uint8_t>& packed, std::size_t first) const {
    for (std::size_t pack = 0; pack < packed.layout.pack_count(); ++pack) {
      packed.set(
          pack,
          parameters[(first + packed.layout.start_of(pack)) / channels.inner % channels.count]);
    }
  }
};

/// Nothing if the format cannot hold a channel.
inline std::optional<ChannelTable> calibrate_channels(const ElementReader& read, ScalarType type,
                                                      Channels channels, const FormatSpec& format,
                                                      const Calibration& calibration,
                                                      const Workers& workers) {
  if (channels.count == 1) channels = {.inner = channels.outer * channels.inner};
  const auto [outer, count, inner] = channels;
  const std::size_t length = outer * inner;
  if (length > longest_gathered || !calibration.method.needs_distribution()) {
    auto parameters = ChannelStream(read, type, channels).calibrate(format, calibration);
    if (!parameters) return std::nullopt;
    return ChannelTable{channels, std::move(*parameters)};
  }
  const std::size_t size = size_of(type);
  ChannelTable table{channels, std::vector<Parameters>(count)};
  Buffer buffer;
  const std::size_t step = std::max<std::size_t>(channel_block / length, 1);
  for (std::size_t first = 0; first < count; first += step) {
    const std::size_t width = std::min(step, count - first);
    buffer.reset(width * length * size);
    // Columns stay columns. Otherwise each channel's pieces are joined.
    const std::size_t together = inner == 1 || outer == 1 ? width : 1;
    for (std::size_t i = 0; i < width; i += together) {
      for (std::size_t row = 0; row < outer; ++row) {
        read((row * count + first + i) * inner, together * inner,
             buffer.data() + (i * length + row * together * inner) * size);
      }
    }
    const Layout layout =
        inner == 1 ? Layout{1, length, width, whole_axis} : Layout{width, length, 1, whole_axis};
    if (!calibrate_packs(
            {buffer.data(), type, layout.size()}, layout, format, calibration, workers,
            [&](std::size_t i, const Parameters& found) { table.parameters[first + i] = found; })) {
      return std::nullopt;
    }
  }
  return table;
}

}  // namespace uniquant::detail

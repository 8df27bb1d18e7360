#pragma once

// What one batch adds to an observer.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/calibration/histogram.hpp"
#include "uniquant/cpu/calibration_kernels.hpp"
#include "uniquant/tensor/shape.hpp"

namespace uniquant::detail {

/// For each channel.
struct BatchSummary {
  std::vector<Range> ranges;
  std::vector<Histogram> histograms;  ///< None unless the method needs them.

  /// With more of the channels from `first` on.
  void merge(const BatchSummary& more, std::size_t first = 0) {
    for (std::size_t i = 0; i < more.ranges.size(); ++i) {
      Range& own = ranges[first + i];
      own = {std::min(own.min, more.ranges[i].min), std::max(own.max, more.ranges[i].max)};
      if (!histograms.empty()) histograms[first + i].merge(more.histograms[i]);
    }
  }
};

/// An observer has no option to replace bad values, which the usual message offers.
[[gnu::cold]] inline ValueError refused_batch(const ValueError& error) {
  const std::string message = error.what();
  return {message.substr(0, message.find(';')) + "; the batch was not observed", error.index()};
}

inline Channels channels_of(const Shape& shape, Order order, std::optional<int> axis) {
  const Layout layout = layout_of(shape, order, axis.value_or(all_axes), 2);
  if (!axis || layout.axis == 1) return {.inner = layout.size()};
  return {layout.outer, layout.axis, layout.inner};
}

/// One pass over values that are not empty.
class BatchReader {
 public:
  BatchReader(const Source& source, const Channels& channels, bool counts, Isa isa)
      : kernels_(calibration_kernels(isa)),
        source_(source),
        values_(kernels_, source),
        channels_(channels),
        ends_(channels.count),
        histograms_(counts ? channels.count : 0) {}

  /// Nothing if a value is not finite.
  std::optional<BatchSummary> read() {
    if (channels_.inner == 1) {
      read_columns();
    } else {
      read_runs();
    }
    BatchSummary summary{{}, std::move(histograms_)};
    for (const auto& [low, high, nearest] : ends_) {
      if (scalar::peak_of({low, high}) > largest_float) return std::nullopt;
      summary.ranges.push_back({scalar::as_floats(low < 0 ? low : nearest),
                                scalar::as_floats(high >= 0 ? high : nearest)});
    }
    return summary;
  }

 private:
  void read_runs() {
    Tally* const tally =
        histograms_.size() == 1 && channels_.inner >= Tally::worthwhile ? &Tally::own() : nullptr;
    // Values that are neither counted nor converted need not stay in the cache.
    const bool in_place = histograms_.empty() && source_.type == ScalarType::Float32 &&
                          source_.is_dense() && channels_.inner >= most_lanes;
    const std::size_t step = in_place ? channels_.inner : tuning::stage_values;
    for (std::size_t run = 0; run < channels_.outer * channels_.count; ++run) {
      const std::size_t channel = run % channels_.count;
      for (std::size_t done = 0; done < channels_.inner; done += step) {
        const Band band{run * channels_.inner + done, std::min(step, channels_.inner - done)};
        const std::uint8_t* const floats = values_.read(band, band.width >= kernels_.lanes)[0];
        const Lookahead ahead{reinterpret_cast<std::uintptr_t>(source_.address(band.first)) +
                                  (in_place ? tuning::read_prefetch_bytes : tuning::prefetch_bytes),
                              4 * size_of(source_.type)};
        kernels_.find_ends(floats, band.width, ahead, ends_[channel]);
        if (tally != nullptr) {
          tally->count(floats, band.width, histograms_[0]);
        } else if (!histograms_.empty()) {
          for (std::size_t i = 0; i < band.width; ++i) {
            histograms_[channel].add(Histogram::key_of(floats, i));
          }
        }
      }
    }
    if (tally != nullptr) tally->flush(histograms_[0]);
  }

  void read_columns() {
    constexpr std::size_t widest = 128;
    const std::size_t width = std::min(channels_.count, widest);
    const std::size_t rows = tuning::stage_values / width;
    for (std::size_t row = 0; row < channels_.outer; row += rows) {
      for (std::size_t column = 0; column < channels_.count; column += width) {
        const Band band{row * channels_.count + column, std::min(width, channels_.count - column),
                        std::min(rows, channels_.outer - row), channels_.count};
        const ConstRows floats = values_.read(band);
        kernels_.find_column_ends(floats, band, &ends_[column]);
        for (std::size_t i = 0; !histograms_.empty() && i < band.width; ++i) {
          for (std::size_t k = 0; k < band.rows; ++k) {
            histograms_[column + i].add(Histogram::key_of(floats[k], i));
          }
        }
      }
    }
  }

  const CalibrationKernels& kernels_;
  Source source_;
  ValueReader values_;
  Channels channels_;
  std::vector<Ends> ends_;
  std::vector<Histogram> histograms_;
};

}  // namespace uniquant::detail

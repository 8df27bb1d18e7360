#pragma once

// Choosing scales for values that are all at hand.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <span>
#include <vector>

#include "uniquant/calibration/streaming.hpp"
#include "uniquant/cpu/driver.hpp"

namespace uniquant::detail {

/// Longer packs are judged by their histograms.
inline constexpr std::size_t longest_gathered = std::size_t{1} << 16;

inline std::vector<SearchRound> search_rounds(const FormatSpec& format, std::size_t length) {
  const DefaultFloatEnvironment environment;
  const auto around_one = [](int below, int step) {
    SearchRound round{};
    for (int i = 0; i < 12; ++i) {
      round.factors[static_cast<std::size_t>(i)] = scalar::divide(
          static_cast<float>(1000 + (i - below + (i >= below ? 1 : 0)) * step), 1000);
    }
    return round;
  };
  // For each width: how many factors are below 1, and their distance in thousandths. Few levels
  // gain from clipping; many, from a grid that happens to fit.
  constexpr std::array<std::pair<int, int>, 7> grids{
      {{8, 50}, {7, 35}, {5, 20}, {3, 15}, {2, 12}, {1, 8}, {1, 8}}};
  const auto [below, step] = grids[static_cast<std::size_t>(format.bits - 2)];
  std::vector<SearchRound> rounds;
  if (length > 64) {
    rounds.push_back(
        {{0.93F, 0.86F, 0.78F, 0.7F, 0.62F, 0.54F, 0.46F, 0.38F, 0.3F, 0.22F, 0.15F, 0.08F}});
    rounds.push_back(around_one(6, format.bits > 5 ? 8 : 15));
  } else if (format.bits == 4 && format.scheme == Scheme::Symmetric) {
    // These eight gain as much as an even grid of twelve.
    rounds.push_back({{0.9F, 0.925F, 0.95F, 0.975F, 1.03F, 1.075F, 1.11F, 1.15F}});
  } else {
    rounds.push_back(around_one(below, step));
  }
  if (format.scheme == Scheme::Asymmetric) {
    const SearchRound one_end = around_one(9, length > 64 ? 60 : 2 * step);
    rounds.push_back({one_end.factors, true, false});
    rounds.push_back({one_end.factors, false, true});
  }
  return rounds;
}

/// One thread's work on packs that are neither empty nor longer than that.
class PackCalibrator {
 public:
  PackCalibrator(const Source& source, const Layout& layout, const FormatSpec& format,
                 const Calibration& calibration)
      : kernels_(calibration_kernels(calibration.isa)),
        layout_(layout),
        tiling_(layout),
        values_(kernels_, source),
        format_(format),
        calibration_(calibration),
        rounds_(search_rounds(calibration.levels_of(format), tiling_.pack_size())) {}

  /// Calls found(pack, parameters). The scale is NaN for a pack that the format cannot hold.
  template <std::invocable<std::size_t, const Parameters&> Found>
  void run(std::size_t first, std::size_t end, const Found& found) {
    const DefaultFloatEnvironment environment;
    std::array<Parameters, most_lanes> parameters{};
    for (std::size_t count = 0; first < end; first += count) {
      count = std::min(kernels_.lanes, end - first);
      if (tiling_.is_strided()) count = std::min(count, layout_.inner - first % layout_.inner);
      gather(first, count);
      const bool searches = calibration_.method.kind == CalibrationMethod::Kind::Mse;
      if (searches) {
        kernels_.search_packs(calibration_.levels_of(format_), calibration_.centered_reach(format_),
                              columns_.data(), tiling_.pack_size(), rounds_, parameters.data());
      }
      for (std::size_t i = 0; i < count; ++i) {
        found(first + i, searches ? calibration_.stored(parameters[i], format_)
                                  : from_column(i, layout_.length_of(first + i)));
      }
    }
  }

 private:
  static constexpr Parameters unfit{std::numeric_limits<float>::quiet_NaN(), 0};

  /// Puts packs side by side, as floats, with zeros after short ones.
  void gather(std::size_t first, std::size_t count) {
    const std::size_t lanes = kernels_.lanes;
    const std::size_t size = tiling_.pack_size();
    columns_.resize(size * lanes);
    if (tiling_.is_strided()) {
      const std::size_t slab = first / layout_.inner;
      const std::size_t row = tiling_.start_of(slab);
      const Panel panel{{row * layout_.inner + first % layout_.inner, count,
                         tiling_.start_of(slab + 1) - row, layout_.inner}};
      std::fill(columns_.begin() + static_cast<std::ptrdiff_t>(panel.values.rows * lanes),
                columns_.end(), 0.0F);
      for (std::size_t done = 0; done < panel.values.rows;) {
        const Band band = panel.band_at(done);
        const ConstRows floats = values_.read(band);
        for (std::size_t k = 0; k < band.rows; ++k, ++done) {
          std::memcpy(&columns_[done * lanes], floats[k], count * sizeof(float));
        }
      }
      return;
    }
    const Band strip{tiling_.start_of(first),
                     tiling_.start_of(first + count) - tiling_.start_of(first)};
    if (strip.width == lanes * size && strip.width <= tuning::stage_values) {
      return kernels_.transpose(values_.read(strip, true)[0], size, columns_.data());
    }
    for (std::size_t lane = 0; lane < count; ++lane) {
      float* to = &columns_[lane];
      const std::size_t start = tiling_.start_of(first + lane);
      const std::size_t length = tiling_.start_of(first + lane + 1) - start;
      for (std::size_t done = 0; done < length; done += tuning::stage_values) {
        const Band band{start + done, std::min(tuning::stage_values, length - done)};
        const std::uint8_t* const floats = values_.read(band, true)[0];
        for (std::size_t i = 0; i < band.width; ++i) {
          std::memcpy(to + (done + i) * lanes, floats + i * sizeof(float), sizeof(float));
        }
      }
      for (std::size_t i = length; i < size; ++i) to[i * lanes] = 0;
    }
  }

  Parameters from_column(std::size_t lane, std::size_t length) {
    pack_.resize(length);
    Range all;
    for (std::size_t i = 0; i < length; ++i) {
      const float value = pack_[i] = columns_[i * kernels_.lanes + lane];
      if (!scalar::is_finite(value)) return unfit;
      all = {std::min(all.min, value), std::max(all.max, value)};
    }
    const CalibrationMethod& method = calibration_.method;
    Range range = all;
    if (method.kind == CalibrationMethod::Kind::Percentile) {
      range = unless_zero({exact_percentile(method.lower), exact_percentile(method.upper)}, all);
    } else if (method.needs_distribution() && has_density(length, format_)) {
      Histogram histogram;
      for (const float value : pack_) {
        histogram.add(static_cast<std::uint32_t>(scalar::as_bits(value)) >> 16);
      }
      range = choose_range(method, histogram, all, calibration_.levels_of(format_));
    }
    return calibration_.covering(range, format_);
  }

  /// Between the two nearest values, as NumPy has it.
  float exact_percentile(float percent) {
    const double place = static_cast<double>(pack_.size() - 1) * percent / 100;
    const auto below = pack_.begin() + static_cast<std::ptrdiff_t>(place);
    std::nth_element(pack_.begin(), below, pack_.end());
    if (below + 1 == pack_.end()) return *below;
    const double above = *std::min_element(below + 1, pack_.end());
    return static_cast<float>(std::fma(above - *below, place - std::floor(place), double{*below}));
  }

  const CalibrationKernels& kernels_;
  Layout layout_;
  Tiling tiling_;
  ValueReader values_;
  FormatSpec format_;
  Calibration calibration_;
  std::vector<SearchRound> rounds_;
  std::vector<float> columns_;
  std::vector<float> pack_;
};

/// Reads a source from an element on.
inline ElementReader reader_of(const Source& source, std::size_t start = 0) {
  return [source, start](std::size_t first, std::size_t count, std::uint8_t* to) {
    const std::size_t size = size_of(source.type);
    source.for_each_run({start + first, count},
                        [&](const std::uint8_t* from, std::size_t length, std::size_t offset) {
                          std::memcpy(to + offset * size, from, length * size);
                        });
  };
}

/// Calls found(pack, parameters) for every pack, from any thread. False if the format cannot hold
/// one.
template <std::invocable<std::size_t, const Parameters&> Found>
bool calibrate_packs(const Source& source, const Layout& layout, const FormatSpec& format,
                     const Calibration& calibration, const Workers& workers, const Found& found) {
  if (layout.size() == 0) return true;
  const std::size_t packs = layout.pack_count();
  const std::size_t step = most_lanes * ceil_div(tuning::task_values / 4 / most_lanes,
                                                 std::min(layout.pack_size, layout.axis));
  std::atomic<bool> fits = true;
  if (std::min(layout.pack_size, layout.axis) > longest_gathered) {
    workers.for_each(packs / layout.inner, [&](std::size_t slab) {
      const std::size_t first = slab * layout.inner;
      const ElementReader read = reader_of(source, layout.start_of(first));
      const auto all = ChannelStream(read, source.type, {layout.length_of(first), layout.inner, 1})
                           .calibrate(format, calibration);
      if (!all) fits = false;
      for (std::size_t i = 0; all && i < all->size(); ++i) found(first + i, (*all)[i]);
    });
    return fits;
  }
  workers.for_each(ceil_div(packs, step), [&](std::size_t task) {
    PackCalibrator(source, layout, format, calibration)
        .run(task * step, std::min(packs, (task + 1) * step),
             [&](std::size_t pack, const Parameters& parameters) {
               if (!scalar::is_finite(parameters.scale)) fits = false;
               found(pack, parameters);
             });
  });
  return fits;
}

/// Also has instances for 8 bits per channel or per tensor, which configurations favour.
inline const QuantizeKernels& configured_kernels(const FormatSpec& format, Isa cap) {
  if (format.bits != 8 || format.scale_type != ScalarType::Float32) {
    return kernels_for<QuantizeKernels>(format, cap);
  }
  return format.scheme == Scheme::Symmetric
             ? kernels_for<QuantizeKernels, Format<8, Dynamic, float>>(cap)
             : kernels_for<QuantizeKernels, Format<8, Dynamic, float, Scheme::Asymmetric>>(cap);
}

/// Fills all three arrays. False if the source holds a value that the format cannot.
inline bool quantize_calibrated(const Source& source, const Packed<std::uint8_t>& packed,
                                const Calibration& calibration, const Workers& workers) {
  const auto& kernels = configured_kernels(packed.format, calibration.isa);
  if (calibration.is_plain()) return run(kernels, source, packed, workers);
  return calibrate_packs(source, packed.layout, packed.format, calibration, workers,
                         [&](std::size_t pack, const Parameters& parameters) {
                           packed.set(pack, parameters);
                         }) &&
         run_given(kernels, source, packed, workers);
}

}  // namespace uniquant::detail

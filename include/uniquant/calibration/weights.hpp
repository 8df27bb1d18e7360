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

#include "uniquant/calibration/observer.hpp"

namespace uniquant::detail {

/// How the parameters of packs are found.
struct Calibration {
  CalibrationMethod method = CalibrationMethod::MinMax;
  /// Whether an asymmetric format is to have its zero point in the middle.
  bool centered = false;
  Isa isa = Isa::Avx512;

  /// Whether the quantizing kernels find the same by themselves. Weights are one batch, whose
  /// moving average is its min/max.
  [[nodiscard]] bool is_plain() const noexcept { return !method.needs_distribution() && !centered; }
};

/// Longer packs are judged by their histograms.
inline constexpr std::size_t longest_gathered = std::size_t{1} << 16;

inline std::vector<SearchRound> search_rounds(const FormatSpec& format, std::size_t length) {
  const auto around_one = [](int below, int step) {
    SearchRound round{};
    for (int i = 0; i < 12; ++i) {
      round.factors[static_cast<std::size_t>(i)] =
          static_cast<float>(1000 + (i - below + (i >= below ? 1 : 0)) * step) / 1000;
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

/// One thread's work on packs that are not empty.
class PackCalibrator {
 public:
  PackCalibrator(const Source& source, const Layout& layout, const FormatSpec& format,
                 const Calibration& calibration)
      : kernels_(calibration_kernels(calibration.isa)),
        source_(source),
        layout_(layout),
        tiling_(layout),
        values_(kernels_, source),
        format_(format),
        method_(calibration.method),
        isa_(calibration.isa),
        centered_(calibration.centered) {
    if (centered_) format_.scheme = Scheme::Symmetric;
    rounds_ = search_rounds(format_, tiling_.pack_size());
  }

  /// Calls found(pack, parameters). The scale is NaN for a pack that the format cannot hold.
  template <std::invocable<std::size_t, const Parameters&> Found>
  void run(std::size_t first, std::size_t end, const Found& found) {
    const DefaultFloatEnvironment environment;
    std::array<Parameters, most_lanes> parameters{};
    const bool is_long = tiling_.pack_size() > longest_gathered;
    for (std::size_t count = 0; first < end; first += count) {
      count = is_long ? 1 : std::min(kernels_.lanes, end - first);
      if (tiling_.is_strided()) count = std::min(count, layout_.inner - first % layout_.inner);
      if (is_long) {
        parameters[0] = from_histogram(first);
      } else if (gather(first, count); method_.kind == CalibrationMethod::Kind::Mse && !centered_) {
        kernels_.search_packs(format_, columns_.data(), tiling_.pack_size(), rounds_,
                              parameters.data());
      } else {
        for (std::size_t i = 0; i < count; ++i) {
          parameters[i] = from_column(i, layout_.length_of(first + i));
        }
      }
      for (std::size_t i = 0; i < count; ++i) found(first + i, parameters[i]);
    }
  }

  /// For packs that are measured elsewhere.
  [[nodiscard]] static Parameters covering(const Range& range, FormatSpec format, bool centered) {
    if (!centered) return parameters_for(range, format);
    // Unsigned codes need a positive scale, so the largest code has to reach the peak.
    const float peak = std::max(-range.min, range.max);
    const int middle = 1 << (format.bits - 1);
    const float step = scalar::divide(peak, static_cast<float>(middle - 1));
    const float scale = scalar::as_floats(scalar::stored_step(format.scale_type, step));
    return {scalar::is_finite(scale) ? scale : scalar::as_floats(not_a_number), middle};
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
#pragma GCC unroll 8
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
    Range range = all;
    if (method_.kind == CalibrationMethod::Kind::Percentile) {
      range = unless_zero({exact_percentile(method_.lower), exact_percentile(method_.upper)}, all);
    } else if (method_.kind == CalibrationMethod::Kind::Mse ||
               (method_.needs_distribution() && has_density(length, format_))) {
      Histogram histogram;
      for (const float value : pack_) {
        histogram.add(static_cast<std::uint32_t>(scalar::as_bits(value)) >> 16);
      }
      range = choose_range(method_, histogram, all, format_);
    }
    return covering(range, format_, centered_);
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

  Parameters from_histogram(std::size_t pack) {
    Observer observer(method_, {.isa = isa_});
    const std::size_t length = layout_.length_of(pack);
    for (std::size_t done = 0; done < length; done += pack_.size()) {
      pack_.resize(std::min(length - done, tuning::task_values));
      const std::size_t first = layout_.start_of(pack) + done * layout_.inner;
      const Band band = tiling_.is_strided() ? Band{first, 1, pack_.size(), layout_.inner}
                                             : Band{first, pack_.size()};
      source_.for_each_run(
          band, [&](const std::uint8_t* from, std::size_t count, std::size_t offset) {
            for (std::size_t i = 0; i < count; ++i) {
              pack_[offset + i] = read_element(source_.type, from + i * size_of(source_.type));
            }
          });
      if (!std::all_of(pack_.begin(), pack_.end(), scalar::is_finite)) return unfit;
      observer.observe(pack_);
    }
    return covering(observer.range(format_), format_, centered_);
  }

  const CalibrationKernels& kernels_;
  Source source_;
  Layout layout_;
  Tiling tiling_;
  ValueReader values_;
  FormatSpec format_;
  CalibrationMethod method_;
  Isa isa_;
  bool centered_;
  std::vector<SearchRound> rounds_;
  std::vector<float> columns_;
  std::vector<float> pack_;
};

/// Calls found(pack, parameters) for every pack, from any thread. False if the format cannot hold
/// one.
template <std::invocable<std::size_t, const Parameters&> Found>
bool calibrate_packs(const Source& source, const Layout& layout, const FormatSpec& format,
                     Calibration calibration, const Workers& workers, const Found& found) {
  if (layout.size() == 0) return true;
  if (!calibration.method.needs_distribution()) calibration.method = CalibrationMethod::MinMax;
  const std::size_t packs = layout.pack_count();
  const std::size_t step = most_lanes * ceil_div(tuning::task_values / 4 / most_lanes,
                                                 std::min(layout.pack_size, layout.axis));
  std::atomic<bool> fits = true;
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
         run(kernels, source, packed, workers, true);
}

}  // namespace uniquant::detail

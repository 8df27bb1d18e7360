#pragma once

// Calibrating channels that are read piece by piece.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "uniquant/calibration/batch.hpp"
#include "uniquant/calibration/thresholds.hpp"
#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/tensor/buffer.hpp"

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

  /// A format with the levels that are really used.
  [[nodiscard]] FormatSpec levels_of(FormatSpec format) const noexcept {
    if (centered) format.scheme = Scheme::Symmetric;
    return format;
  }

  /// Unsigned codes need a positive scale, so the peak has to fit one step short of the lowest
  /// code.
  [[nodiscard]] float centered_reach(const FormatSpec& format) const noexcept {
    const auto middle = static_cast<float>(1 << (format.bits - 1));
    return centered ? scalar::divide(middle, middle - 1) : 0;
  }

  /// From those for `levels_of(format)`.
  [[nodiscard]] Parameters stored(Parameters parameters, const FormatSpec& format) const noexcept {
    if (centered) parameters.zero_point = 1 << (format.bits - 1);
    return parameters;
  }

  [[nodiscard]] Parameters covering(Range range, const FormatSpec& format) const {
    if (centered) {
      range = {scalar::saturate(ScalarType::Float32,
                                -std::max(-range.min, range.max) * centered_reach(format)),
               0};
    }
    return stored(parameters_for(range, levels_of(format)), format);
  }
};

/// Copies `count` elements from `first` on.
using ElementReader = std::function<void(std::size_t first, std::size_t count, std::uint8_t* to)>;

/// The values that are held at a time.
inline constexpr std::size_t channel_block = std::size_t{1} << 21;

class ChannelStream {
 public:
  ChannelStream(const ElementReader& read, ScalarType type, const Channels& channels)
      : read_(read),
        type_(type),
        channels_(channels.count == 1 ? Channels{.inner = channels.outer * channels.inner}
                                      : channels) {}

  /// Nothing if the format cannot hold a channel.
  std::optional<std::vector<Parameters>> calibrate(const FormatSpec& format,
                                                   const Calibration& calibration) {
    const DefaultFloatEnvironment environment;
    const bool counts = calibration.method.needs_distribution();
    BatchSummary all{std::vector<Range>(channels_.count),
                     std::vector<Histogram>(counts ? channels_.count : 0)};
    bool finite = true;
    for_each_piece([&](const Source& source, const Channels& piece, std::size_t first) {
      const std::optional<BatchSummary> batch =
          BatchReader(source, piece, counts, calibration.isa).read();
      if (batch) all.merge(*batch, first);
      finite &= batch.has_value();
    });
    if (!finite) return std::nullopt;

    std::vector<Parameters> plain;
    std::vector<Parameters> chosen;
    for (std::size_t i = 0; i < channels_.count; ++i) {
      const Range& range = all.ranges[i];
      plain.push_back(calibration.covering(range, format));
      if (!scalar::is_finite(plain.back().scale)) return std::nullopt;
      if (counts) {
        chosen.push_back(calibration.covering(choose_range(calibration.method, all.histograms[i],
                                                           range, calibration.levels_of(format)),
                                              format));
      }
    }
    if (!counts) return plain;
    if (calibration.method.kind == CalibrationMethod::Kind::Mse && chosen != plain) {
      keep_better(format, plain, chosen);
    }
    return chosen;
  }

 private:
  /// Calls action(elements, their channels, the first of those) for all of the tensor.
  template <std::invocable<const Source&, const Channels&, std::size_t> Action>
  void for_each_piece(const Action& action) {
    constexpr std::size_t most = channel_block / 2;
    const auto [outer, count, inner] = channels_;
    const std::size_t rows = std::max<std::size_t>(most / (count * inner), 1);
    const std::size_t width = std::clamp<std::size_t>(most / inner, 1, count);
    for (std::size_t row = 0; row < outer; row += rows) {
      for (std::size_t channel = 0; channel < count; channel += width) {
        for (std::size_t done = 0; done < inner; done += most) {
          const Channels piece{std::min(rows, outer - row), std::min(width, count - channel),
                               std::min(most, inner - done)};
          const std::size_t size = piece.outer * piece.count * piece.inner;
          buffer_.reset(size * size_of(type_));
          read_((row * count + channel) * inner + done, size, buffer_.data());
          action({buffer_.data(), type_, size}, piece, channel);
        }
      }
    }
  }

  /// A histogram cannot tell that values already lie on min/max's levels, so both are measured.
  void keep_better(const FormatSpec& format, const std::vector<Parameters>& plain,
                   std::vector<Parameters>& chosen) {
    const auto error = [&](double value, const Parameters& parameters) {
      const double level = std::clamp<double>(value / scalar::divisor_of(parameters.scale),
                                              scalar::lowest_code(format) - parameters.zero_point,
                                              scalar::highest_code(format) - parameters.zero_point);
      const double miss = std::rint(level) * parameters.scale - value;
      return miss * miss;
    };
    std::vector<double> gains(plain.size());
    for_each_piece([&](const Source& source, const Channels& piece, std::size_t first) {
      const std::uint8_t* element = source.data;
      for (std::size_t run = 0; run < piece.outer * piece.count; ++run) {
        const std::size_t channel = first + run % piece.count;
        for (std::size_t i = 0; i < piece.inner; ++i, element += size_of(type_)) {
          const float value = read_element(type_, element);
          gains[channel] +=
              error(value, plain[channel]) * (1 - 0x1p-10) - error(value, chosen[channel]);
        }
      }
    });
    for (std::size_t i = 0; i < gains.size(); ++i) {
      if (gains[i] <= 0) chosen[i] = plain[i];
    }
  }

  const ElementReader& read_;
  ScalarType type_;
  Channels channels_;
  Buffer buffer_;
};

}  // namespace uniquant::detail

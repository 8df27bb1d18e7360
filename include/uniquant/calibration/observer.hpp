#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "uniquant/calibration/batch.hpp"
#include "uniquant/calibration/thresholds.hpp"
#include "uniquant/quantize.hpp"

namespace uniquant {

struct ObserverOptions {
  std::optional<int> channel_axis{};  ///< Unset, there is one range for all values.
  Isa isa = Isa::Avx512;
};

/// The format that activations are computed in.
inline constexpr FormatSpec activation_format{8, whole_axis, ScalarType::Float32,
                                              Scheme::Asymmetric};

/// Finds the range of values that come batch by batch, in memory that does not grow with them.
class Observer {
 public:
  explicit Observer(const CalibrationMethod& method = CalibrationMethod::MinMax,
                    const ObserverOptions& options = {})
      : method_(method), options_(options) {
    validate(method);
  }

  [[nodiscard]] const CalibrationMethod& method() const noexcept { return method_; }
  [[nodiscard]] const ObserverOptions& options() const noexcept { return options_; }

  /// Zero until there have been values.
  [[nodiscard]] std::size_t channels() const noexcept { return seen_.ranges.size(); }

  /// A batch with NaN or infinity is a ValueError, and changes nothing.
  template <Tensor Batch>
  void observe(const Batch& batch) {
    TensorTraits<Batch>::read(batch, [&](const TensorView& view) {
      const Channels channels = detail::channels_of(view.shape, view.order, options_.channel_axis);
      if (view.shape.count() == 0) return;
      const detail::DefaultFloatEnvironment environment;
      auto summary = detail::BatchReader(detail::elements_of(view), channels,
                                         method_.needs_distribution(), options_.isa)
                         .read();
      if (!summary) {
        throw detail::refused_batch(detail::find_bad_value(view, activation_format,
                                                           {1, view.shape.count(), 1, whole_axis}));
      }
      add(std::move(*summary));
    });
  }

  /// As if this one had seen the other's batches too. A moving average has no such result.
  void merge(const Observer& other) {
    if (method_ != other.method_) {
      throw OptionError("cannot merge observers of ", method_, " and ", other.method_);
    }
    if (method_.kind == CalibrationMethod::Kind::MovingAverage) {
      throw OptionError("moving averages depend on the order of batches, and cannot be merged");
    }
    if (other.channels() != 0) add(other.seen_);
  }

  /// For the readers of batches, on any device.
  void add(detail::BatchSummary batch) {
    if (channels() == 0) {
      seen_ = std::move(batch);
      return;
    }
    if (batch.ranges.size() != channels()) {
      throw OptionError("the observer has ", channels(), " channels, but the batch has ",
                        batch.ranges.size());
    }
    if (method_.kind != CalibrationMethod::Kind::MovingAverage) return seen_.merge(batch);
    const auto average = [&](double past, double now) {
      return static_cast<float>(std::fma(double{method_.momentum}, past - now, now));
    };
    for (std::size_t i = 0; i < channels(); ++i) {
      Range& own = seen_.ranges[i];
      own = {average(own.min, batch.ranges[i].min), average(own.max, batch.ranges[i].max)};
    }
  }

  /// The range that the method chooses. Mse and Entropy choose it for the levels of `format`.
  [[nodiscard]] Range range(const FormatSpec& format = activation_format,
                            std::size_t channel = 0) const {
    validate(format);
    if (channels() == 0) throw OptionError("the observer has seen no values");
    if (channel >= channels()) {
      throw OptionError("there is no channel ", channel, " among ", channels());
    }
    if (!method_.needs_distribution()) return seen_.ranges[channel];
    const detail::DefaultFloatEnvironment environment;
    return detail::choose_range(method_, seen_.histograms[channel], seen_.ranges[channel], format);
  }

  /// For each channel.
  [[nodiscard]] std::vector<Parameters> parameters(
      const FormatSpec& format = activation_format) const {
    const detail::DefaultFloatEnvironment environment;
    std::vector<Parameters> all(std::max<std::size_t>(channels(), 1));
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = parameters_for(range(format, i), format);
      if (all[i].scale == 0) all[i].scale = 1;  // any scale suits zeros, but zero is none
    }
    return all;
  }

 private:
  CalibrationMethod method_;
  ObserverOptions options_;
  detail::BatchSummary seen_;
};

}  // namespace uniquant

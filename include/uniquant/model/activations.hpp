#pragma once

// The ranges of layers' inputs.

#include <algorithm>
#include <map>
#include <string>

#include "uniquant/calibration/observer.hpp"
#include "uniquant/container/manifest.hpp"
#include "uniquant/io/safetensors.hpp"
#include "uniquant/model/pipeline.hpp"
#include "uniquant/model/settings.hpp"

namespace uniquant::detail {

using LayerRanges = std::map<std::string, Range>;

/// The samples, along the first axis, that a moving average takes as one batch.
inline constexpr std::size_t samples_per_batch = 32;

inline Range observe_samples(const safetensors::Entry& entry, const CalibrationMethod& method,
                             ProgressMeter& meter) {
  const auto bad = [&](const char* problem) {
    return file_error(entry.bytes.file->path(), "the samples of ", quote(entry.info.name), " ",
                      problem);
  };
  const TensorInfo& info = entry.info;
  const std::optional<ScalarType> floating = info.scalar_type();
  if (!floating) throw bad("are not floating-point numbers");
  const ScalarType type = *floating;
  if (info.count() == 0) throw bad("are empty");

  const bool averages =
      method.kind == CalibrationMethod::Kind::MovingAverage && !info.shape.empty();
  const std::size_t batch =
      averages ? info.count() / info.shape[0] * samples_per_batch : info.count();
  Observer observer(method);
  Buffer buffer;
  for (std::size_t first = 0; first < info.count(); first += batch) {
    // In pieces, since a batch may be of any size.
    Observer pieces;
    const std::size_t end = std::min(first + batch, info.count());
    for (std::size_t i = first; i < end; i += buffer.size() / size_of(type)) {
      const std::size_t count = std::min(end - i, channel_block);
      entry.bytes.part(i * size_of(type), count * size_of(type)).read(buffer);
      try {
        (averages ? pieces : observer).observe(TensorView{buffer.data(), type, {count}});
      } catch (const ValueError&) {
        throw bad("hold NaN or infinity");
      }
      meter.advance(0);
    }
    if (averages) observer.add({{pieces.range()}, {}});
  }
  return observer.range();
}

inline LayerRanges input_ranges(const ModelOptions& options, const Settings& settings,
                                const std::vector<SourceTensor>& tensors, ProgressMeter& meter) {
  std::map<std::string_view, const TensorInfo*> first_kernels;
  for (const SourceTensor& tensor : tensors) {
    if (tensor.info.role == Role::Kernel) first_kernels.emplace(tensor.info.layer, &tensor.info);
  }
  LayerRanges ranges;
  const auto for_kernels = [&](const std::string& name, const char* where, const auto& range_for) {
    for (const std::string& layer : settings.layers().fed_by(name, where)) {
      const auto kernel = first_kernels.find(layer);
      if (kernel == first_kernels.end()) {
        throw OptionError(where, ": ", quote(layer), " has no kernel, so its input has no range");
      }
      if (!ranges.emplace(layer, range_for(*kernel->second)).second) {
        throw OptionError("the layer ", quote(layer), " has its range given twice");
      }
    }
  };
  for (const auto& given : options.activation_ranges) {
    const Range& range = given.second;
    if (!scalar::is_finite(range.min) || !scalar::is_finite(range.max) || range.min > range.max) {
      throw OptionError("activation_ranges: ", quote(given.first),
                        " needs a finite, rising range, not ", range.min, " to ", range.max);
    }
    for_kernels(given.first, "activation_ranges", [&](const TensorInfo&) { return range; });
  }
  if (options.calibration_data.empty()) return ranges;
  const std::vector<safetensors::Entry> entries =
      safetensors::list(Region::open(options.calibration_data));
  if (entries.empty()) throw file_error(options.calibration_data, "holds no samples");
  for (const safetensors::Entry& entry : entries) {
    for_kernels(entry.info.name, "the calibration data", [&](const TensorInfo& kernel) {
      const bool is_dense =
          kernel.shape.size() == 2 && kernel.channel_axes == Axes{1, 2} && !kernel.is_guess();
      if (is_dense && entry.info.shape.size() > 1 && entry.info.shape.back() != kernel.shape[0]) {
        throw file_error(options.calibration_data, "the samples of ", quote(entry.info.name),
                         " have ", entry.info.shape.back(), " values each, but the layer has ",
                         kernel.shape[0], " inputs");
      }
      return observe_samples(entry, settings.recipe_for(kernel.layer).calibration, meter);
    });
  }
  return ranges;
}

/// Says of each kernel how its input is to be quantized. A layer's range is that of its first.
inline void assign_activations(std::vector<StoredTensor>& tensors, const Settings& settings,
                               LayerRanges ranges) {
  for (StoredTensor& tensor : tensors) {
    if (tensor.info.role != Role::Kernel) continue;
    const Recipe recipe = settings.recipe_for(tensor.info.layer);
    const auto range = ranges.extract(tensor.info.layer);
    if (!recipe.activations || recipe.skipped || recipe.forced_to_float ||
        tensor.codec->stored_type() || is_floating(recipe.qtype)) {
      tensor.activations = {Activations::Kind::Float};
    } else if (range && recipe.qtype != QuantizationType::Dynamic) {
      tensor.activations = {Activations::Kind::Calibrated, range.mapped()};
    } else {
      tensor.activations = {Activations::Kind::RunTime};
    }
  }
}

}  // namespace uniquant::detail

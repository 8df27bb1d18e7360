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
    return file_error(entry.bytes.file->path(), "the samples of ", quote(entry.name), " ", problem);
  };
  static const std::map<std::string, ScalarType> types{{"BF16", ScalarType::BFloat16},
                                                       {"F16", ScalarType::Float16},
                                                       {"F32", ScalarType::Float32},
                                                       {"F64", ScalarType::Float64}};
  const auto found = types.find(entry.dtype);
  if (found == types.end()) throw bad("are not floating-point numbers");
  const ScalarType type = found->second;
  const TensorInfo info{"", "", "", Role::Unknown, "", size_of(type), entry.shape, {}};
  if (!has_sane_size(info) || info.size_bytes() != entry.bytes.size) {
    throw bad("do not fit their shape");
  }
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
                                ProgressMeter& meter) {
  LayerRanges ranges = options.activation_ranges;
  for (const auto& [layer, range] : ranges) {
    settings.layers().require(layer, "activation_ranges");
    if (!scalar::is_finite(range.min) || !scalar::is_finite(range.max) || range.min > range.max) {
      throw OptionError("activation_ranges: ", quote(layer), " needs a finite, rising range, not ",
                        range.min, " to ", range.max);
    }
  }
  if (options.calibration_data.empty()) return ranges;
  const std::vector<safetensors::Entry> entries =
      safetensors::list(Region::open(options.calibration_data));
  if (entries.empty()) throw file_error(options.calibration_data, "holds no samples");
  for (const safetensors::Entry& entry : entries) {
    settings.layers().require(entry.name, "the calibration data");
    if (ranges.contains(entry.name)) {
      throw OptionError("the layer ", quote(entry.name), " has its range given twice");
    }
    ranges[entry.name] = observe_samples(entry, settings.recipe_for(entry.name).calibration, meter);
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

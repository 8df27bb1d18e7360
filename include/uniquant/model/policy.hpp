#pragma once

// Which codec each tensor of a network gets.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/name_words.hpp"
#include "uniquant/calibration.hpp"
#include "uniquant/container/manifest.hpp"
#include "uniquant/model/pipeline.hpp"
#include "uniquant/model/settings.hpp"

namespace uniquant::detail {

/// Small kernels cost few bytes and much accuracy: 8 bits for these cuts the divergence of a
/// convolutional network's predictions 2 to 7 times.
inline constexpr std::size_t small_tensor = 4096;

inline bool is_convolution(const TensorInfo& tensor) {
  return tensor.role == Role::Kernel && tensor.shape.size() > 2;
}

/// The same holds for the early convolutions of a large network: at 4 bits, those under 1% of
/// ResNet-50 change nearly all its answers. Returns the size up to which a convolution is small:
/// each has at most 1/256 of the model's values, and all together at most 1/32.
inline std::size_t small_convolution(const std::vector<SourceTensor>& tensors) {
  std::uint64_t total = 0;
  std::map<std::size_t, std::uint64_t> values_by_size;
  for (const SourceTensor& tensor : tensors) {
    total += tensor.info.role == Role::Optimizer ? 0 : tensor.info.count();
    if (is_convolution(tensor.info)) values_by_size[tensor.info.count()] += tensor.info.count();
  }
  std::size_t largest = 0;
  for (std::uint64_t used = 0; const auto& [size, values] : values_by_size) {
    used += values;
    if (size > total / 256 || used > total / 32) break;
    largest = size;
  }
  return largest;
}

/// Along the inputs of one output channel if they fill a pack, or 32, so that the stored kernel can
/// be multiplied as it is. Otherwise in stored order.
inline Layout layout_for(const TensorInfo& tensor, std::size_t pack_size) {
  const Layout stored_order{1, tensor.count(), 1, pack_size};
  if (!tensor.channel_axes) return stored_order;
  const std::size_t rank = tensor.shape.size();
  const auto [first, last] = *tensor.channel_axes;
  const Layout along_inputs =
      last == rank ? Layout{1, tensor.count({0, first}), tensor.count({first, rank}), pack_size}
                   : Layout{tensor.count({0, last}), tensor.count({last, rank}), 1, pack_size};
  return along_inputs.axis >= std::min<std::size_t>(pack_size, 32) ? along_inputs : stored_order;
}

/// Whether a sample looks like trained weights: both signs, and no giants. Variances, gains and
/// masks do not, and rounding them breaks a model while their signal to noise looks fine.
inline bool looks_like_weights(const SourceTensor& tensor, ScalarType type) {
  constexpr std::size_t places = 16;
  constexpr std::size_t values_per_place = 512;
  constexpr float giant = 1000;
  std::vector<float> magnitudes;
  std::size_t negative = 0;
  const std::size_t step = std::max(ceil_div(tensor.info.count(), places), values_per_place);
  for (std::size_t first = 0; first < tensor.info.count(); first += step) {
    const std::string sample =
        tensor.bytes.peek(values_per_place * size_of(type), first * size_of(type));
    for (std::size_t i = 0; i < sample.size(); i += size_of(type)) {
      const float value = read_element(type, &bytes_of(sample)[i]);
      if (scalar::magnitude_of(value) < smallest_normal || !scalar::is_finite(value)) continue;
      magnitudes.push_back(std::abs(value));
      if (value < 0) ++negative;
    }
  }
  if (20 * std::min(negative, magnitudes.size() - negative) <= magnitudes.size()) return false;
  std::sort(magnitudes.begin(), magnitudes.end());
  return magnitudes.back() < giant * std::min(1.0F, magnitudes[magnitudes.size() / 2]);
}

/// Empty if the tensor is to be quantized.
inline std::string_view reason_to_keep(const SourceTensor& tensor, const Recipe& recipe) {
  const TensorInfo& info = tensor.info;
  if (recipe.skipped && info.role != Role::Optimizer) return "skipped layer";
  switch (info.role) {
    case Role::Bias:
      if (!recipe.biases) return "bias";
      break;
    case Role::Normalization:
      return "normalization";
    case Role::Activation:
      return "activation parameter";
    case Role::Prequantized:
      return "already quantized";
    case Role::Metric:
      return "metric state";
    case Role::Optimizer:
      return "optimizer state";
    case Role::Kernel:
    case Role::Embedding:
    case Role::Leaves:
    case Role::Unknown:
      break;
  }
  const std::optional<ScalarType> type = info.scalar_type();
  if (!type) return "not a floating-point type";
  if (info.count() == 0) return "empty";
  if (info.role == Role::Bias) return "";
  if (!recipe.weights) return "weights are not quantized";
  if (info.role == Role::Unknown) {
    const auto is_long = [](std::size_t extent) { return extent > 1; };
    if (std::count_if(info.shape.begin(), info.shape.end(), is_long) < 2) {
      return "unknown role, not a matrix";
    }
    if (info.count() < small_tensor) return "unknown role, small";
  }
  return info.is_guess() && !looks_like_weights(tensor, *type) ? "values unlike a kernel's" : "";
}

inline void keep_exact(StoredTensor& tensor, std::string_view reason) {
  tensor.codec = std::make_shared<ExactCodec>(tensor.info);
  tensor.reason = reason;
  tensor.granularity.reset();
}

/// Without known axes the last is taken, as in most kernels. A vector is one channel.
inline Channels channels_of(const TensorInfo& tensor) {
  const std::size_t rank = tensor.shape.size();
  if (tensor.role == Role::Bias || rank < 2) return {.inner = tensor.count()};
  const auto [first, last] = tensor.channel_axes.value_or(Axes{rank - 1, rank});
  return {tensor.count({0, first}), tensor.count({first, last}), tensor.count({last, rank})};
}

/// Packs that are whole channels, unless the shape or the size of a chunk forbids it.
inline Layout layout_for(const Channels& channels) {
  const auto even = [](std::size_t size) { return size + size % 2; };
  const auto [outer, count, inner] = channels;
  if (count == 1) return {1, outer * inner, 1, even(std::min(outer * inner, channel_block))};
  if (inner > 1) return {outer * count, inner, 1, even(std::min(inner, channel_block))};
  return {1, outer, count,
          even(std::min(outer, std::max<std::size_t>(channel_block / count, 256)))};
}

inline std::string reason_not_to_fit(const TensorInfo& tensor, std::optional<ScalarType> stored) {
  if (!stored && tensor.scalar_type() != ScalarType::Float64) return "holds NaN or infinity";
  return text("holds NaN, infinity or a value beyond ",
              name_of(stored.value_or(ScalarType::Float32)));
}

/// A language model may compute its logits with its embedding, whose errors then cost the most. The
/// weights alone do not tell, unless they hold a separate matrix for that.
inline std::optional<std::string> note_on_output_embedding(
    const std::vector<StoredTensor>& tensors) {
  if (tensors.empty()) return std::nullopt;
  const StoredTensor& largest = *std::ranges::max_element(
      tensors, {}, [](const StoredTensor& tensor) { return tensor.info.count(); });
  const std::optional<FormatSpec> format = largest.codec->format();
  const auto is_like_it = [&](const StoredTensor& other) {
    return !other.same_as && other.info.shape == largest.info.shape;
  };
  if (!format || format->bits >= 6 ||
      !Words(largest.info.layer).have({" wte ", "embed tokens", " shared "}) ||
      std::ranges::count_if(tensors, is_like_it) > 1) {
    return std::nullopt;
  }
  return quote(largest.info.layer) +
         " seems to be the output layer too, where fewer than 6 bits cost much accuracy; a size "
         "target, or an override in the config, gives it more";
}

class Planner {
 public:
  Planner(const std::vector<SourceTensor>& tensors, const Workers& workers, ProgressMeter& meter)
      : small_convolution_(small_convolution(tensors)), workers_(workers), meter_(meter) {}

  /// Reads values only for guessed roles, and for channels that are several packs.
  [[nodiscard]] StoredTensor plan(const SourceTensor& source, Recipe recipe) const {
    const TensorInfo& info = source.info;
    StoredTensor tensor{info, source.place, {}, {}, {}, {}};
    const std::optional<ScalarType> type = info.scalar_type();
    if (recipe.forced_to_float && !recipe.skipped && type && info.role != Role::Optimizer) {
      keep_exact(tensor, "forced to FP32");
      if (type == ScalarType::Float64) {
        tensor.codec = std::make_shared<CastCodec>(ScalarType::Float32, *type, info.count());
      }
      return tensor;
    }
    if (const std::string_view reason = reason_to_keep(source, recipe); !type || !reason.empty()) {
      keep_exact(tensor, reason);
      return tensor;
    }
    tensor.reason =
        info.is_guess() && info.role != Role::Bias ? "taken for a kernel" : name_of(info.role);
    if (is_floating(recipe.qtype)) {
      const ScalarType stored =
          recipe.qtype == QuantizationType::Fp16 ? ScalarType::Float16 : ScalarType::BFloat16;
      tensor.codec = std::make_shared<CastCodec>(stored, *type, info.count());
      if (size_of(*type) == 2) keep_exact(tensor, "already 16 bits");
      return tensor;
    }
    if (info.count() < small_tensor && !recipe.has_own_type) {
      if (bits_of(recipe.qtype) < 8) recipe.qtype = QuantizationType::Int8;
      if (info.role != Role::Bias) tensor.reason = "under 4096 values";
    } else if (is_convolution(info) && info.count() <= small_convolution_ && !recipe.has_own_type &&
               bits_of(recipe.qtype) < 8) {
      recipe.qtype = QuantizationType::Int8;
      tensor.reason = "among the smallest convolutions";
    }
    plan_packs(source, *type, recipe, tensor);
    return tensor;
  }

 private:
  void plan_packs(const SourceTensor& source, ScalarType type, const Recipe& recipe,
                  StoredTensor& tensor) const {
    using enum QuantizationGranularity::Kind;
    FormatSpec format = format_of(recipe.qtype, recipe.granularity, recipe.scheme);
    const Calibration calibration = calibration_of(recipe.qtype, recipe.scheme, recipe.calibration);
    if (recipe.granularity.kind == PerGroup) {
      const Layout layout = layout_for(source.info, static_cast<std::size_t>(format.pack_size));
      tensor.codec = std::make_shared<PackCodec>(format, layout, type, calibration);
      return;
    }
    const Channels channels = recipe.granularity.kind == PerTensor
                                  ? Channels{.inner = source.info.count()}
                                  : channels_of(source.info);
    const Layout layout = layout_for(channels);
    format.pack_size = static_cast<std::int64_t>(layout.pack_size);
    std::optional<ChannelTable> table;
    if (layout.pack_count() != channels.count) {
      const auto read = [&](std::size_t first, std::size_t count, std::uint8_t* to) {
        const Region part = source.bytes.part(first * size_of(type), count * size_of(type));
        part.file->read(part.offset, {to, part.size});
        meter_.advance(0);
      };
      table = calibrate_channels(read, type, channels, format, calibration, workers_);
      if (!table) return keep_exact(tensor, reason_not_to_fit(source.info, std::nullopt));
    }
    tensor.granularity = recipe.granularity;
    tensor.codec = std::make_shared<PackCodec>(format, layout, type, calibration, std::move(table));
  }

  std::size_t small_convolution_;
  const Workers& workers_;
  ProgressMeter& meter_;
};

}  // namespace uniquant::detail

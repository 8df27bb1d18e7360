#pragma once

// Which codec each tensor of a network gets.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/manifest.hpp"

namespace uniquant::detail {

/// Small kernels cost few bytes and much accuracy: 8 bits for these cuts the divergence of a
/// convolutional network's predictions 2 to 7 times.
inline constexpr std::size_t small_tensor = 4096;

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
inline std::string_view reason_to_keep(const SourceTensor& tensor) {
  const TensorInfo& info = tensor.info;
  switch (info.role) {
    case Role::Bias:
      return "bias";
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
    case Role::Unknown:
      break;
  }
  const std::optional<ScalarType> type = info.scalar_type();
  if (!type) return "not a floating-point type";
  if (info.count() == 0) return "empty";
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
}

inline StoredTensor plan(const SourceTensor& source, FormatSpec format) {
  StoredTensor tensor{source.info, source.place, {}, {}, {}, {}};
  const std::string_view reason = reason_to_keep(source);
  const std::optional<ScalarType> type = source.info.scalar_type();
  if (!type || !reason.empty()) {
    keep_exact(tensor, reason);
    return tensor;
  }
  tensor.reason = tensor.info.is_guess() ? "taken for a kernel" : name_of(tensor.info.role);
  if (tensor.info.count() < small_tensor) {
    format.bits = 8;
    tensor.reason = "under 4096 values";
  }
  const Layout layout = layout_for(tensor.info, static_cast<std::size_t>(format.pack_size));
  tensor.codec = std::make_shared<PackCodec>(format, layout, *type);
  return tensor;
}

}  // namespace uniquant::detail

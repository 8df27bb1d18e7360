#pragma once

// Which codec each tensor of a network gets.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/manifest.hpp"

namespace uniquant::detail {

/// Small kernels cost few bytes and much accuracy: 8 bits for these cuts the divergence of a
/// convolutional network's predictions 2 to 7 times.
inline constexpr std::size_t small_tensor = 4096;

/// Along the inputs of one output channel if they fill a pack, so that the stored kernel can be
/// multiplied as it is. Otherwise in stored order.
inline Layout layout_for(const TensorInfo& tensor, std::size_t pack_size) {
  const Layout stored_order{1, tensor.count(), 1, pack_size};
  if (!tensor.channel_axes) return stored_order;
  const std::size_t rank = tensor.shape.size();
  const auto [first, last] = *tensor.channel_axes;
  const Layout along_inputs =
      last == rank ? Layout{1, tensor.count({0, first}), tensor.count({first, rank}), pack_size}
                   : Layout{tensor.count({0, last}), tensor.count({last, rank}), 1, pack_size};
  return along_inputs.axis >= pack_size ? along_inputs : stored_order;
}

/// Trained kernels have both signs. Variances, gains and masks do not, and must not be rounded.
inline bool has_both_signs(const SourceTensor& tensor, ScalarType type) {
  constexpr std::size_t places = 8;
  bool negative = false;
  bool positive = false;
  for (std::size_t place = 0; place < places; ++place) {
    const std::size_t first = tensor.info.count() / places * place;
    const std::string sample = tensor.bytes.peek(small_tensor, first * size_of(type));
    for (std::size_t i = 0; i < sample.size(); i += size_of(type)) {
      const float value = read_element(type, &bytes_of(sample)[i]);
      if (scalar::magnitude_of(value) != 0)
        (scalar::as_bits(value) < 0 ? negative : positive) = true;
    }
  }
  return negative && positive;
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
  if (info.role != Role::Unknown) return {};
  const auto long_axes =
      std::count_if(info.shape.begin(), info.shape.end(), [](std::size_t n) { return n > 1; });
  if (long_axes < 2) return "unknown role, not a matrix";
  if (info.count() < small_tensor) return "unknown role, small";
  return has_both_signs(tensor, *type) ? "" : "unknown role, values of one sign";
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
  tensor.reason = tensor.info.role == Role::Unknown ? "unknown role, taken for a kernel"
                                                    : name_of(tensor.info.role);
  if (tensor.info.count() < small_tensor) {
    format.bits = 8;
    tensor.reason = "under 4096 values";
  }
  const Layout layout = layout_for(tensor.info, static_cast<std::size_t>(format.pack_size));
  tensor.codec = std::make_shared<PackCodec>(format, layout, *type);
  return tensor;
}

}  // namespace uniquant::detail

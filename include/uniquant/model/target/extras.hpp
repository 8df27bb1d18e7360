#pragma once

// What can be saved on the tensors that are not quantized.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "uniquant/model/policy.hpp"

namespace uniquant::detail {

/// A codec other than the plain one, if there is one that suits, and the bytes that it takes.
struct Saving {
  std::shared_ptr<const Codec> codec{};
  std::uint64_t size = 0;
};

/// For a tensor of so few distinct elements that their numbers take half the bytes or less.
inline Saving as_palette(const SourceTensor& tensor, const std::function<void()>& pulse) {
  const TensorInfo& info = tensor.info;
  if (info.size_bytes() < 1024 || info.element_size > sizeof(std::uint64_t)) return {};
  Palette palette(info.element_size);
  Buffer elements;
  // The first few values rule out nearly every tensor.
  for (std::uint64_t done = 0; done < tensor.bytes.size; done += elements.size()) {
    pulse();
    tensor.bytes
        .part(done, std::min<std::uint64_t>(
                        done == 0 ? 4096 * info.element_size : chunk_values * info.element_size,
                        tensor.bytes.size - done))
        .read(elements);
    if (!palette.add(elements.span())) return {};
  }
  const std::uint64_t size = palette.bytes().size() + packed_size(info.count(), palette.bits());
  if (2 * size > info.size_bytes()) return {};
  return {std::make_shared<PaletteCodec>(info, palette.bytes()), size};
}

/// Rounds biases and the vectors of normalizations, where that is harmless.
class VectorNarrower {
 public:
  explicit VectorNarrower(const std::vector<SourceTensor>& tensors) {
    for (const SourceTensor& tensor : tensors) {
      if (is_candidate(tensor.info) && is_spread(tensor.info)) {
        spreads_.emplace(tensor.info.layer, &tensor);
      }
    }
  }

  /// A shorter one would save less than its entry in the manifest costs.
  static bool is_candidate(const TensorInfo& info) {
    return (info.role == Role::Bias || info.role == Role::Normalization) &&
           info.scalar_type() == ScalarType::Float32 && info.count() >= 16 &&
           info.count() <= chunk_values;
  }

  /// To the 8 significant bits of bfloat16, or else to the 11 of a half; and only to those 11.
  [[nodiscard]] std::array<Saving, 2> narrow(const SourceTensor& tensor) const {
    const DefaultFloatEnvironment environment;
    const std::vector<float> values = values_of(tensor);
    const std::vector<float> allowed = allowed_errors(tensor.info, values);
    const auto with_bits = [&](int bits) -> Saving {
      const auto is_harmless = [&](float value, float error) {
        return FloatsCodec::holds(value) &&
               !(abs(Real(with_mantissa(value, bits)) - value) > error);
      };
      if (!std::ranges::equal(values, allowed, is_harmless)) return {};
      const auto codec = std::make_shared<FloatsCodec>(
          bits, tensor.info.scalar_type().value_or(ScalarType::Float32), values.size());
      Buffer chunk;
      if (!codec->encode({0, values.size()}, bytes_of(tensor.bytes.peek(tensor.bytes.size)), {},
                         chunk)) {
        return {};
      }
      return {codec, chunk.size()};
    };
    const Saving coarse = with_bits(7);
    const Saving fine = with_bits(10);
    return {coarse.codec ? coarse : fine, fine};
  }

 private:
  static bool is_spread(const TensorInfo& info) {
    return Words(info.variable).have({" var", " std"});
  }

  static std::vector<float> values_of(const SourceTensor& tensor) {
    const std::string bytes = tensor.bytes.peek(tensor.bytes.size);
    std::vector<float> values(tensor.info.count());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = read_element(tensor.info.scalar_type().value_or(ScalarType::Float32),
                               &bytes_of(bytes)[i * tensor.info.element_size]);
    }
    return values;
  }

  /// Empty if nothing is known to be harmless.
  [[nodiscard]] std::vector<float> allowed_errors(const TensorInfo& info,
                                                  std::vector<float> values) const {
    if (!std::ranges::all_of(values, is_finite)) return {};
    // A mean is subtracted from what may hardly vary.
    if (Words(info.variable).have({" mean"})) {
      const auto found = spreads_.find(info.layer);
      if (found == spreads_.end()) return {};
      const bool is_variance = Words(found->second->info.variable).have({" var"});
      std::vector<float> allowed = values_of(*found->second);
      for (float& own : allowed) {
        own = finite_or_zero((is_variance ? sqrt(Real(own) + 1e-10) : Real(own)) / 64);
      }
      return allowed;
    }
    // A scale or a variance may be of any size, but a large bias is the offset of a small signal.
    const bool is_scale =
        info.role == Role::Normalization && !Words(info.variable).have({" beta", " bias"});
    std::ranges::fill(values, is_scale ? float_from(largest_float) : 0x1p-7F);
    return values;
  }

  std::map<std::string_view, const SourceTensor*> spreads_;  ///< By layer.
};

}  // namespace uniquant::detail

#pragma once

// Tensors that a model stores more than once. They are encoded once, and so come back equal.

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/io/checksum.hpp"
#include "uniquant/model/policy.hpp"

namespace uniquant::detail {

/// Indices of tensors, in the model's order.
using TensorGroup = std::vector<std::size_t>;

/// Splits groups by a key, and drops the tensors that are then alone or have no key.
template <std::invocable<std::size_t> KeyOf>
std::vector<TensorGroup> refined(const std::vector<TensorGroup>& groups, const KeyOf& key_of) {
  using Key = typename std::invoke_result_t<KeyOf, std::size_t>::value_type;
  std::vector<TensorGroup> result;
  for (const TensorGroup& group : groups) {
    std::map<Key, TensorGroup> parts;
    for (const std::size_t i : group) {
      if (const std::optional<Key> key = key_of(i)) parts[*key].push_back(i);
    }
    for (auto& [key, part] : parts) {
      if (part.size() > 1) result.push_back(std::move(part));
    }
  }
  return result;
}

/// Only tensors that agree in type, shape and a sample are read whole.
inline std::vector<TensorGroup> find_duplicates(const std::vector<SourceTensor>& tensors,
                                                ProgressMeter& meter) {
  const auto type_and_shape = [&](std::size_t i) {
    const TensorInfo& info = tensors[i].info;
    const auto key = std::tie(info.dtype, info.element_size, info.shape);
    return info.role == Role::Optimizer || info.count() == 0 ? std::nullopt : std::optional(key);
  };
  const auto sample = [&](std::size_t i) -> std::optional<std::uint64_t> {
    const auto& [info, bytes, place] = tensors[i];
    const bool is_small = info.count() < small_tensor && info.element_size <= sizeof(double);
    const std::string read = is_small ? bytes.peek(bytes.size) : bytes.peek(4096, bytes.size / 2);
    // Two biases of zeros are equal by chance, and are still two parameters.
    if (is_small && read.starts_with(std::string_view(read).substr(info.element_size))) return {};
    return checksum(bytes_of(read));
  };
  const auto whole = [&](std::size_t i) {
    return std::optional(digest([&](const ByteSink& sink) {
      tensors[i].bytes.copy_to([&](ByteSpan bytes) {
        sink(bytes);
        meter.advance(0);
      });
    }));
  };
  return refined(refined(refined({indices_below(tensors.size())}, type_and_shape), sample), whole);
}

/// Gives equal tensors the most precise of their codecs, and leaves the payload to the first.
inline void store_once(std::vector<StoredTensor>& tensors, const TensorGroup& equal) {
  const auto bits = [&](std::size_t i) {
    const Codec& codec = *tensors[i].codec;
    if (const auto format = codec.format()) return static_cast<std::size_t>(format->bits);
    const auto type = codec.stored_type();
    return type ? 8 * size_of(*type) : SIZE_MAX;
  };
  const StoredTensor best = tensors[std::ranges::max(equal, {}, bits)];
  for (const std::size_t i : equal) {
    tensors[i].codec = best.codec;
    tensors[i].granularity = best.granularity;
    tensors[i].reason = i == equal.front() ? best.reason : "a copy, stored once";
    if (i != equal.front()) tensors[i].same_as = equal.front();
  }
}

}  // namespace uniquant::detail

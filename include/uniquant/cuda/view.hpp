#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "uniquant/pack/packed.hpp"

namespace uniquant::cuda {

/// The arrays of a quantized tensor in someone else's device memory. Kernels take it by value.
template <AnyFormat F, class Void>
struct BasicQuantizedView {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::uint8_t, std::uint8_t>;

  Layout layout{};
  Byte* codes = nullptr;
  Void* scales = nullptr;       ///< Aligned as the format's scale type is.
  Byte* zero_points = nullptr;  ///< Only for an asymmetric format.
  F format{};

  /// The format, with the layout's pack size in place of `Dynamic`.
  [[nodiscard]] constexpr FormatSpec spec() const noexcept {
    const auto chosen = static_cast<std::int64_t>(layout.pack_size);
    const std::int64_t pack_size = format.pack_size;
    return {format.bits, pack_size == Dynamic ? chosen : pack_size, format.scale_type,
            format.scheme};
  }

  /// The bytes that each array needs.
  [[nodiscard]] constexpr ArraySizes sizes() const noexcept { return {spec(), layout}; }

  template <std::same_as<const void> Const>
    requires(!std::is_const_v<Void>)
  // NOLINTNEXTLINE(*-explicit-*): as a pointer converts to const
  UNIQUANT_HOST_DEVICE operator BasicQuantizedView<F, Const>() const {
    return {layout, codes, scales, zero_points, format};
  }
};

template <AnyFormat F>
using QuantizedView = BasicQuantizedView<F, const void>;

template <AnyFormat F>
using MutableQuantizedView = BasicQuantizedView<F, void>;

}  // namespace uniquant::cuda

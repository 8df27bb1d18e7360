#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/runtime.cuh"
#include "uniquant/cuda/view.hpp"

namespace uniquant::detail::gpu {

/// The three arrays of a tensor, on one device.
struct DeviceArrays {
  DeviceBuffer codes;
  DeviceBuffer scales;
  DeviceBuffer zero_points;

  void reserve(const ArraySizes& sizes) {
    codes.reserve(sizes.codes);
    scales.reserve(sizes.scales);
    zero_points.reserve(sizes.zero_points);
  }

  template <AnyFormat F>
  [[nodiscard]] cuda::MutableQuantizedView<F> view(const FormatSpec& format,
                                                   const Layout& layout) const {
    cuda::MutableQuantizedView<F> view{layout, codes.data(), scales.data(), zero_points.data()};
    if constexpr (!StaticFormat<F>) view.format = format;
    return view;
  }

  /// Calls action(device array, host array, size) for each of the three.
  template <class Byte, std::invocable<std::uint8_t*, Byte*, std::size_t> Action>
  void for_each(const Packed<Byte>& host, const Action& action) const {
    const ArraySizes sizes(host.format, host.layout);
    action(codes.data(), host.codes, sizes.codes);
    action(scales.data(), host.scales, sizes.scales);
    action(zero_points.data(), host.zero_points, sizes.zero_points);
  }
};

}  // namespace uniquant::detail::gpu

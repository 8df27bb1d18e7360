#pragma once

#include <cstddef>

#include "uniquant/pack/problem.hpp"
#include "uniquant/value/host_device.hpp"

namespace uniquant::cuda {

/// What an asynchronous call found wrong with its data. It lives in device memory; copy it to the
/// host to read it there.
struct Status {
  /// Ordered as problems are reported, so that threads need only an atomic minimum: as on the CPU,
  /// a value that is not finite comes before any scale that overflows.
  using Key = unsigned long long;  // NOLINT(google-runtime-int): the type of CUDA's atomics

  Key key = ~Key{0};

  [[nodiscard]] UNIQUANT_HOST_DEVICE static constexpr Status of(Problem problem,
                                                                std::size_t index) noexcept {
    return {Key{problem == Problem::ScaleOverflow} << 63 | index << 3 | static_cast<Key>(problem)};
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr bool ok() const noexcept { return key == ~Key{0}; }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Problem problem() const noexcept {
    return static_cast<Problem>(key & 7);
  }

  /// The first element with that problem.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t index() const noexcept {
    return key << 1 >> 4;
  }
};

}  // namespace uniquant::cuda

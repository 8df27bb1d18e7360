#pragma once

#include <cstdint>

#include "uniquant/error.hpp"

namespace uniquant {

/// What to do with NaN, infinity, and a double past float's range.
enum class NonFinite : std::uint8_t {
  Throw,    ///< A ValueError with the index of the first one.
  Replace,  ///< NaN becomes 0; the others, their pack's largest finite value of that sign, or 0.
};

/// Why a value cannot be quantized or decoded.
enum class Problem : std::uint8_t {
  NotANumber,
  Infinite,
  BeyondFloat,    ///< A finite double.
  ScaleOverflow,  ///< It is the peak of a pack whose scale a half cannot hold.
  DamagedScale,   ///< The stored scale of its pack is NaN or infinite.
};

namespace detail {

[[noreturn, gnu::cold]] inline void throw_damaged_scale() {
  throw Error("a scale is NaN or infinite, so the quantized tensor is damaged");
}

}  // namespace detail

}  // namespace uniquant

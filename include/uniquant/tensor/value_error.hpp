#pragma once

#include <cstddef>

#include "uniquant/error.hpp"
#include "uniquant/pack/problem.hpp"
#include "uniquant/tensor/shape.hpp"

namespace uniquant::detail {

/// For a value that could not be quantized.
[[gnu::cold]] inline ValueError value_error(
    Problem problem, const Shape& shape, Order order, std::size_t index,
    const char* remedy = "fix the data, or pass {.non_finite = NonFinite::Replace}") {
  const char* what = "is NaN";
  if (problem == Problem::Infinite) what = "is infinite";
  if (problem == Problem::BeyondFloat) what = "is beyond float's range";
  if (problem == Problem::ScaleOverflow) {
    what = "is too large for a float16 scale";
    remedy = "use bfloat16 or float scales";
  }
  const Shape position = position_of(shape, order, index);
  return {text("the value at ", position, ", index ", index, ", ", what, "; ", remedy), index};
}

}  // namespace uniquant::detail

#pragma once

#include <cstdint>

#include "uniquant/entropy/mixing_coder.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant::detail {

/// Codes a float after the `last` of its kind, which it becomes. `bits_for(exponent)` tells how
/// many bits it has after its leading one.
template <class Field, std::invocable<int> BitsFor>
float code_float(MixingCoder& coder, Field field, std::uint32_t kind, float value, float& last,
                 const BitsFor& bits_for) {
  if (coder.flag({field, {context_of(0, kind)}}, bits_in(value) == bits_in(last))) return last;
  const bool is_negative =
      coder.flag({field, {context_of(1, kind, bits_in(last) < 0)}}, bits_in(value) < 0);
  const int biased =
      coder.near({field, {context_of(2, kind), context_of(2, kind, exponent_of(last))}},
                 exponent_of(value) + 127, bits_in(last) == 0 ? 127 : exponent_of(last) + 127, 255);
  const int dropped = 23 - bits_for(biased - 127);
  const std::uint32_t mantissa =
      coder.plain(static_cast<std::uint32_t>(bits_in(value) >> dropped), 23 - dropped);
  return last = float_from((is_negative ? sign_bit : 0) | biased << 23 |
                           static_cast<std::int32_t>(mantissa << dropped));
}

}  // namespace uniquant::detail

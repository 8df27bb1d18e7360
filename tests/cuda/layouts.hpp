#pragma once

#include "support/cases.hpp"

namespace test {

/// Layouts that reach every tiling often, at its edges too.
inline uq::Layout gpu_layout(Generator& generator, std::size_t pack_size) {
  const auto inner = generator.pick<std::size_t>({1, 1, 1, 1, 1, 1, 3, 4, 8, 32, 40, 77, 128, 264});
  const std::size_t most =
      (inner == 1 && pack_size > 8192 ? 80'000 : 20'000) / std::min<std::size_t>(inner, 32);
  std::size_t axis = 1 + generator.below(1 + generator.below(most));
  if (generator.below(2) == 0) axis = uq::detail::ceil_div(axis, 8) * 8;
  if (generator.below(2) == 0 && pack_size < most) {
    axis = (1 + generator.below(most / pack_size)) * pack_size;
  }
  return {1 + generator.below(std::min<std::size_t>(most / axis + 1, 70)), axis, inner, pack_size};
}

inline std::int64_t gpu_pack_size(Generator& generator) {
  return generator.pick<std::int64_t>({2, 6, 8, 16, 18, 24, 32, 32, 64, 128, 136, 256, 514, 1000,
                                       1030, 4096, 9000, 33'000, uq::whole_axis});
}

}  // namespace test

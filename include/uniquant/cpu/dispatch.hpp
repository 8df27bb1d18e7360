#pragma once

#include <algorithm>

#include "uniquant/cpu/isa.hpp"
#include "uniquant/cpu/targets.hpp"

namespace uniquant::detail {

/// The best kernels, up to `cap`, that were compiled for `F`.
template <class Kernels, AnyFormat F = FormatSpec>
const Kernels& kernels_for(Isa cap) {
  const Isa isa = std::min(cap, best_isa());
  if (isa == Isa::Avx512) return avx512::kernels<Kernels, F>;
  if (isa == Isa::Avx2) return avx2::kernels<Kernels, F>;
  return portable::kernels<Kernels, F>;
}

/// The table from run-time formats to template instances. Formats that are not listed run the same
/// source with their parameters as variables.
template <class Kernels, AnyFormat F = FormatSpec>
const Kernels& kernels_for(const FormatSpec& format, Isa cap) {
  if constexpr (!StaticFormat<F>) {
    if (format == Format<4, 32>::spec) return kernels_for<Kernels, Format<4, 32>>(cap);
    if (format == Format<8, 32>::spec) return kernels_for<Kernels, Format<8, 32>>(cap);
  }
  return kernels_for<Kernels, F>(cap);
}

}  // namespace uniquant::detail

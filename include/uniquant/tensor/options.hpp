#pragma once

#include <cstdint>
#include <optional>

#include "uniquant/cpu/isa.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/pack/problem.hpp"

namespace uniquant {

// Options are set with designated initializers, so their order is part of the interface.

struct QuantizeOptions {
  /// The axis that packs run along, or `all_axes`. Negative axes count from the end. The default is
  /// the last: along a matrix's rows.
  std::optional<int> axis{};
  /// For a `Dynamic` format: an even number, or `whole_axis`.
  std::optional<std::int64_t> pack_size{};
  NonFinite non_finite = NonFinite::Throw;
  /// Counts the calling thread; 0 is one per core. Small tensors stay on the calling thread.
  int threads = 0;
  /// Where the other threads come from, instead of the library's own pool.
  Eigen::ThreadPoolInterface* pool = nullptr;
  /// The best instruction set that may be used.
  Isa isa = Isa::Avx512;
};

struct DequantizeOptions {
  /// Gives weight / |scale|: a whole number with the weight's sign.
  bool literal = false;
  /// If false, adds 2^(bits - 1), or the zero point, to that number before any scaling.
  bool balanced = true;
  int threads = 0;
  Eigen::ThreadPoolInterface* pool = nullptr;
  Isa isa = Isa::Avx512;
};

}  // namespace uniquant

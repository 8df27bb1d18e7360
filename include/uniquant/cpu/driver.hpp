#pragma once

// Running the kernels over a whole tensor, on one thread or several.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include "uniquant/cpu/dequantizer.hpp"
#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/cpu/quantizer.hpp"
#include "uniquant/pack/problem.hpp"

namespace uniquant::detail {

/// Gives tasks of about `tuning::task_values`, in multiples of `unit` tiles, to the workers.
template <class Walker, class Job>
bool run_tiles(const Job& job, const Workers& workers, std::size_t unit = 1) {
  const auto walk = [&](std::size_t first, std::size_t end) {
    const DefaultFloatEnvironment environment;
    return Walker(job).run(first, end);
  };
  const std::size_t tiles = job.tiling.count();
  const std::size_t wanted = ceil_div(job.packed.layout.size(), tuning::task_values);
  if (wanted == 1 || workers.count() == 1) return walk(0, tiles);
  const std::size_t step = ceil_div(tiles / unit, wanted) * unit;
  std::atomic<bool> failed = false;
  workers.for_each(ceil_div(tiles, step), [&](std::size_t task) {
    if (!failed && !walk(task * step, std::min(tiles, (task + 1) * step))) failed = true;
  });
  return !failed;
}

/// The extents of a few long packs, with each pack shared among the workers.
[[gnu::cold]] inline std::vector<scalar::Extent> measure_long_packs(const QuantizeJob& job,
                                                                    const Workers& workers) {
  const std::size_t pieces = ceil_div(job.tiling.pack_size(), tuning::task_values);
  std::vector<scalar::Extent> extents(job.packed.layout.pack_count());
  std::mutex mutex;
  workers.for_each(extents.size() * pieces, [&](std::size_t task) {
    const DefaultFloatEnvironment environment;
    const std::size_t pack = task / pieces;
    const std::size_t first = job.tiling.start_of(pack) + task % pieces * tuning::task_values;
    const std::size_t end = std::min(first + tuning::task_values, job.tiling.start_of(pack + 1));
    const scalar::Extent extent = Quantizer<>(job).measure(first, end);
    const std::scoped_lock lock(mutex);
    extents[pack] = scalar::merge(extents[pack], extent);
  });
  return extents;
}

inline void clear_spare_bits(const Packed<std::uint8_t>& packed) noexcept {
  packed.codes[packed_size(packed.layout.size(), packed.format.bits) - 1] = 0;
}

/// False if the source holds a value that the format cannot; `packed` is then unfinished.
[[nodiscard]] inline bool run(const QuantizeKernels& kernels, const Source& source,
                              const Packed<std::uint8_t>& packed, const Workers& workers) {
  if (packed.layout.size() == 0) return true;
  clear_spare_bits(packed);
  QuantizeJob job{kernels, source, packed};
  if (job.tiling.pack_size() <= tuning::task_values || job.tiling.is_strided() ||
      workers.count() == 1) {
    return run_tiles<Quantizer<>>(job, workers, job.tiling.strips_per_pack());
  }
  const std::vector<scalar::Extent> extents = measure_long_packs(job, workers);
  job.extents = extents.data();
  return run_tiles<Quantizer<>>(job, workers);
}

/// The same with the scales and zero points that `packed` has already.
[[nodiscard]] inline bool run_given(const QuantizeKernels& kernels, const Source& source,
                                    const Packed<std::uint8_t>& packed, const Workers& workers) {
  if (packed.layout.size() == 0) return true;
  clear_spare_bits(packed);
  return run_tiles<Quantizer<true>>(QuantizeJob{kernels, source, packed}, workers);
}

inline void run(const DequantizeKernels& kernels, const Packed<const std::uint8_t>& packed,
                const Sink& sink, bool literal, bool balanced, const Workers& workers) {
  if (packed.layout.size() == 0) return;
  if (!run_tiles<Dequantizer>(DequantizeJob{kernels, packed, sink, literal, balanced}, workers)) {
    throw_damaged_scale();
  }
}

/// Adds up the same pieces in the same order on any number of threads.
[[nodiscard]] inline ErrorStats run(const CompareKernels& kernels, const Source& original,
                                    const Source& decoded, std::size_t count,
                                    const Workers& workers) {
  std::vector<ErrorStats> pieces(ceil_div(count, tuning::task_values));
  workers.for_each(pieces.size(), [&](std::size_t task) {
    const DefaultFloatEnvironment environment;
    ValueReader before(kernels, original);
    ValueReader after(kernels, decoded);
    const std::size_t end = std::min(count, (task + 1) * tuning::task_values);
    for (std::size_t i = task * tuning::task_values; i < end; i += tuning::stage_values) {
      const Band band{i, std::min(tuning::stage_values, end - i)};
      pieces[task] += kernels.compare(before.read(band)[0], after.read(band)[0], band.width);
    }
  });
  ErrorStats total;
  for (const ErrorStats& piece : pieces) total += piece;
  return total;
}

}  // namespace uniquant::detail

#pragma once

// Writing a file of a given size.

#include <algorithm>
#include <array>
#include <cstdint>

#include "uniquant/model/target/allocator.hpp"
#include "uniquant/model/writer.hpp"

namespace uniquant::detail {

inline bool has_target(const ModelOptions& options) {
  return options.target_bits || options.target_size;
}

/// In bytes, for options that have one.
inline std::uint64_t target_of(const ModelOptions& options,
                               const std::vector<StoredTensor>& tensors) {
  if (options.target_size) return *options.target_size;
  std::uint64_t parameters = 0;
  for (const StoredTensor& tensor : tensors) {
    parameters += tensor.info.role == Role::Optimizer || tensor.same_as ? 0 : tensor.info.count();
  }
  return static_cast<std::uint64_t>(
      (Real(options.target_bits.value_or(0)) * static_cast<double>(parameters) / 8).value());
}

/// What a target may do to each of these tensors, which have their default plans.
inline std::vector<Freedom> freedoms_of(const std::vector<StoredTensor>& tensors,
                                        const Settings& settings) {
  std::vector<Freedom> freedoms;
  freedoms.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) {
    const Recipe recipe = settings.recipe_for(tensor.info.layer);
    const bool is_lossy = tensor.codec->is_lossy();
    Freedom freedom = is_lossy ? Freedom::None : Freedom::Lossless;
    if (!recipe.skipped && !recipe.forced_to_float && !recipe.has_own_type) {
      if (is_lossy) freedom = Freedom::Quantize;
      if (!is_lossy && VectorNarrower::is_candidate(tensor.info)) freedom = Freedom::Narrow;
    }
    freedoms.push_back(tensor.same_as ? Freedom::None : freedom);
    if (tensor.same_as) freedoms[*tensor.same_as] = std::min(freedoms[*tensor.same_as], freedom);
  }
  return freedoms;
}

inline std::uint64_t least_within_reach(std::uint64_t target) { return target - target / 100; }

/// Sizes are foretold from samples, so a file is written, and written again if it misses. Returns
/// the size of the file that was kept or, if none can fit, the smallest that is possible.
inline std::uint64_t meet_target(std::uint64_t bytes, Allocator& allocator, ModelWriter& writer,
                                 const fs::path& path) {
  const DefaultFloatEnvironment environment;
  const auto fits = [&](std::uint64_t size) { return size <= bytes; };
  const auto is_near = [&](std::uint64_t size) {
    return fits(size) && size >= least_within_reach(bytes);
  };
  const Real target = static_cast<double>(bytes);
  std::uint64_t size = 0;
  if (!(allocator.keep_all() > target)) {
    size = writer.write_if(path, fits);
    if (fits(size)) return size;
  }

  allocator.assign(allocator.prepare(target).coarsest);
  // Small files are quick to write again, so they aim closer.
  const Real aim = target * (bytes < (1 << 20) ? 0.997 : 0.9955);
  trellis::SizeSearch search =
      allocator.prepare(std::max<Real>(aim - static_cast<double>(writer.overhead()), 0));
  const float foretold =
      search.run(search.coarsest / 1024, [&](float tried) { return allocator.assign(tried); });

  search.least_size = static_cast<double>(least_within_reach(bytes));
  search.most_size = target;
  search.most_trials = 12;
  search.run(foretold, [&](float tried) {
    allocator.assign(tried);
    return Real(static_cast<double>(size = writer.write_if(path, is_near)));
  });
  if (is_near(size)) return size;
  if (!fits(size)) allocator.assign(allocator.prepare(0).coarsest);
  return writer.write_if(path, fits);
}

/// For a manifest of the smallest file, which has this size.
inline OptionError too_small(std::uint64_t target, std::uint64_t size,
                             const std::vector<StoredTensor>& tensors) {
  std::array<std::uint64_t, 2> sizes{};  // of exact tensors, and of the others
  for (const StoredTensor& tensor : tensors) {
    sizes[tensor.codec->is_lossy() ? 1 : 0] += tensor.stored_bytes();
  }
  return OptionError("the target of ", target, " B is too small: the smallest possible size is ",
                     size, " B, with ", size - sizes[0] - sizes[1], " B of structure, ", sizes[0],
                     " B of tensors that stay exact and ", sizes[1], " B of others");
}

}  // namespace uniquant::detail

#pragma once

// Writing a file of a given size.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

#include "uniquant/model/target/allocator.hpp"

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

/// Sizes are foretold from samples, so a file is written, and written again if it misses.
struct SizeTarget {
  using Accept = std::function<bool(std::uint64_t)>;

  std::uint64_t bytes;
  Allocator& allocator;
  std::function<std::uint64_t()> overhead;  ///< About the size of all but the payload.
  /// Writes the file as it is planned, keeps it if its size is accepted, and returns that.
  std::function<std::uint64_t(const Accept&)> write;

  [[nodiscard]] std::uint64_t meet() const {
    const Accept fits = [&](std::uint64_t size) { return size <= bytes; };
    const Accept is_near = [&](std::uint64_t size) {
      return size <= bytes && bytes - size <= bytes / 100;
    };
    const Real target = static_cast<double>(bytes);
    if (!(allocator.keep_all() > target)) {
      if (const std::uint64_t size = write(fits); fits(size)) return size;
    }

    // Small files are quick to write again, so they aim closer.
    const Real aim = target * (bytes < (1 << 20) ? 0.997 : 0.9955);
    allocator.spend_least();
    Real payload = aim - static_cast<double>(overhead());
    std::optional<std::pair<std::uint64_t, Real>> best;
    Real last_foretold = -1;
    for (int attempt = 0; attempt < most_attempts; ++attempt) {
      const Real foretold = allocator.spend(std::max<Real>(payload, 0));
      // The steps are at an end of their range.
      if (!(abs(foretold - last_foretold) > 0) && abs(foretold - payload) > target / 100) break;
      const std::uint64_t size = write(is_near);
      if (is_near(size)) return size;
      if (fits(size) && (!best || size > best->first)) best = {size, payload};
      last_foretold = foretold;
      payload += aim - static_cast<double>(size);
    }
    if (best) {
      allocator.spend(best->second);
      if (const std::uint64_t size = write(fits); fits(size)) return size;
    }
    allocator.spend_least();
    const std::uint64_t least = write(fits);
    if (fits(least)) return least;
    throw OptionError("the target of ", bytes, " B is too small: the smallest possible size is ",
                      least, " B");
  }

  static constexpr int most_attempts = 12;
};

}  // namespace uniquant::detail

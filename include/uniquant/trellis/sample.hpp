#pragma once

// A few of a tensor's values, from which to foretell its size.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "uniquant/trellis/encoder.hpp"

namespace uniquant::detail::trellis {

/// Without the largest 128th. 0 of none.
inline Real trimmed_mean(std::vector<float> sizes) {
  std::sort(sizes.begin(), sizes.end());
  sizes.resize(sizes.size() - sizes.size() / 128);
  Real mean;
  for (const float size : sizes) mean += Real(size) / static_cast<double>(sizes.size());
  return mean;
}

/// Calls `visit` with about `wanted` indices below `count`, and with others for another `group`.
/// They come in runs, which are quick to fetch and keep the outliers of a channel together.
template <std::invocable<std::size_t> Visit>
void for_each_sampled(std::size_t group, std::size_t count, std::size_t wanted,
                      const Visit& visit) {
  const std::size_t run = std::clamp<std::size_t>(wanted / 128, 1, 32);
  const std::size_t pitch = count <= wanted ? run : ceil_div(count * run, wanted) | 1;
  const std::uint64_t turn = scattered(group);
  for (std::size_t start = turn * (pitch - run) >> 32; start < count; start += pitch) {
    for (std::size_t i = start; i < std::min(start + run, count); ++i) visit(i);
  }
}

/// Calls `visit` with a few indices of one of a tensor's `chunks`, among which is that of a value
/// other than zero if it has any. `at` gives a value.
template <std::invocable<std::size_t> At, std::invocable<std::size_t> Visit>
void for_each_probe(std::size_t count, std::size_t chunks, const At& at, const Visit& visit) {
  const auto is_zero = [&](std::size_t i) { return (bits_in(at(i)) & magnitude_bits) == 0; };
  const auto probes = static_cast<std::uint32_t>(std::min(count, ceil_div(1024, chunks) + 3));
  bool has_other = false;
  for (std::uint32_t k = 0; k < probes; ++k) {
    const std::size_t i = probes == count ? k : std::uint64_t{scattered(k)} * count >> 32;
    has_other |= !is_zero(i);
    visit(i);
  }
  for (std::size_t i = 0; i < count && !has_other; ++i) {
    has_other = !is_zero(i);
    if (has_other) visit(i);
  }
}

/// In groups, each of one chunk, since each chunk has its own table.
class Sample {
 public:
  static constexpr std::size_t longest_group = 4096;

  Sample() = default;

  /// Of a tensor of so many values and chunks, with probes of each chunk. All are finite.
  Sample(std::vector<std::vector<float>> groups, const std::vector<float>& probes,
         std::size_t count, std::size_t chunks, Real most_spread = 0)
      : groups_(std::move(groups)), count_(count), chunks_(chunks) {
    std::vector<float> sizes;
    for (const float probe : probes) {
      if (bits_in(std::abs(probe)) != 0) sizes.push_back(std::abs(probe));
    }
    nonzero_count_ = Real(static_cast<double>(count)) * static_cast<double>(sizes.size() + 1) /
                     static_cast<double>(probes.size() + 1);
    if (sizes.empty()) return;
    const Real spread = trimmed_mean(std::move(sizes)) * 1.28;
    spread_ = std::clamp<Real>(most_spread > 0 ? std::min(spread, most_spread) : spread, least_step,
                               most_step)
                  .narrow();
  }

  /// The standard deviation of those that are not zero, if they are normal but for outliers.
  [[nodiscard]] float spread() const { return spread_; }

  [[nodiscard]] Real nonzero_count() const { return nonzero_count_; }

  /// About 21 bits a value, and about half a bit to one.
  [[nodiscard]] float finest_step() const { return (Real(spread_) * 0x1p-20).narrow(); }
  [[nodiscard]] float coarsest_step() const { return (Real(spread_) * 1.5).narrow(); }

  [[nodiscard]] std::size_t groups() const { return groups_.size(); }

  /// The bytes of the part of the tensor that a group stands for.
  [[nodiscard]] Real predict(std::size_t group, Plan plan, ChunkEncoder& encoder) const {
    const DefaultFloatEnvironment environment;
    plan.cancels_errors = false;
    plan.stands_for = ceil_div(count_, chunks_);
    return encoder.predict(groups_[group], plan) * static_cast<double>(chunks_) /
           static_cast<double>(groups_.size());
  }

 private:
  std::vector<std::vector<float>> groups_;
  std::size_t count_ = 0;
  std::size_t chunks_ = 0;
  float spread_ = 1;
  Real nonzero_count_;
};

}  // namespace uniquant::detail::trellis

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "uniquant/pack/reference.hpp"
#include "uniquant/value/range.hpp"

namespace uniquant::detail {

/// Values that are taken to lie evenly between two ends.
struct Bin {
  double low;
  double high;
  double count;
};

/// Counts floats by their top 16 bits, so a bin is at most 1/128 of its values wide. No outlier
/// coarsens it, and neither the order of batches nor merging changes it.
class Histogram {
 public:
  static constexpr std::size_t keys = 1 << 16;

  static constexpr std::size_t octave = 128;
  using Octave = std::array<std::uint64_t, octave>;

  /// The counts of all keys with this one's sign and exponent.
  Octave& octave_of(std::size_t key) {
    std::uint16_t& place = places_[key / octave];
    if (place == 0) place = grow();
    return octaves_[place - 1];
  }

  void add(std::size_t key, std::uint64_t count = 1) { octave_of(key)[key % octave] += count; }

  static std::size_t key_of(const std::uint8_t* floats, std::size_t index) {
    std::uint16_t key = 0;
    std::memcpy(&key, floats + index * sizeof(float) + 2, sizeof key);
    return key;
  }

  void merge(const Histogram& other) {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (other.places_[i] == 0) continue;
      Octave& own = octave_of(i * octave);
      const Octave& more = other.octaves_[other.places_[i] - 1];
      for (std::size_t k = 0; k < octave; ++k) own[k] += more[k];
    }
  }

  /// In rising order, and cut to the range of the values. Zeros have a bin of no width.
  [[nodiscard]] std::vector<Bin> bins(const Range& range) const {
    const auto edge = [&](std::size_t key) {
      const auto value = scalar::as_floats(static_cast<std::int32_t>(key << 16));
      return double{std::clamp(scalar::saturate(ScalarType::Float32, value), range.min, range.max)};
    };
    std::vector<Bin> result;
    for_each([&](std::size_t key, std::uint64_t count) {
      const double near = edge(key);
      const double far = key % (keys / 2) == 0 ? near : edge(key + 1);
      result.push_back({std::min(near, far), std::max(near, far), static_cast<double>(count)});
    });
    return result;
  }

 private:
  [[gnu::cold, gnu::noinline]] std::uint16_t grow() {
    octaves_.emplace_back();
    return static_cast<std::uint16_t>(octaves_.size());
  }

  /// From the most negative value up.
  template <std::invocable<std::size_t, std::uint64_t> Action>
  void for_each(const Action& action) const {
    for (std::size_t rank = 0; rank < keys; rank += octave) {
      const auto key_at = [&](std::size_t i) {
        return rank < keys / 2 ? keys - 1 - rank - i : rank + i - keys / 2;
      };
      const std::uint16_t place = places_[key_at(0) / octave];
      for (std::size_t i = 0; place != 0 && i < octave; ++i) {
        const std::uint64_t count = octaves_[place - 1][key_at(i) % octave];
        if (count != 0) action(key_at(i), count);
      }
    }
  }

  std::array<std::uint16_t, keys / octave> places_{};  ///< In `octaves_`, from 1; 0 for none.
  std::vector<Octave> octaves_;
};

/// Counts a large batch twice as fast, in a flat table. Neighbours use different counters, so that
/// a run of equal values, such as a ReLU's zeros, does not wait on one.
class Tally {
 public:
  /// From here on the speed pays for reading the table.
  static constexpr std::size_t worthwhile = std::size_t{1} << 14;

  /// The calling thread's, which is empty.
  static Tally& own() {
    thread_local Tally tally;
    if (tally.pending_ != 0) tally = {};  // its last user was interrupted
    return tally;
  }

  void count(const std::uint8_t* floats, std::size_t size, Histogram& histogram) {
    if (pending_ + size > UINT32_MAX) flush(histogram);
    pending_ += size;
    std::uint32_t* const counts = counts_.data();
    std::size_t i = 0;
    for (; i + 8 <= size; i += 8) {
      [&]<std::size_t... K>(std::index_sequence<K...>) {
        (++counts[Histogram::key_of(floats, i + K) + K % ways * stride], ...);
      }(std::make_index_sequence<8>());
    }
    for (; i < size; ++i) ++counts[Histogram::key_of(floats, i)];
  }

  void flush(Histogram& histogram) {
    static constexpr std::array<std::uint32_t, Histogram::octave> unused{};
    for (std::size_t way = 0; way < ways; ++way) {
      for (std::size_t first = 0; first < Histogram::keys; first += unused.size()) {
        std::uint32_t* const counts = &counts_[way * stride + first];
        if (std::memcmp(counts, unused.data(), sizeof unused) == 0) continue;
        Histogram::Octave& octave = histogram.octave_of(first);
        for (std::size_t i = 0; i < unused.size(); ++i) octave[i] += std::exchange(counts[i], 0);
      }
    }
    pending_ = 0;
  }

 private:
  static constexpr std::size_t ways = 2;
  static constexpr std::size_t stride = Histogram::keys + 528;  // apart in the cache's sets

  std::vector<std::uint32_t> counts_ = std::vector<std::uint32_t>(ways * stride);
  std::size_t pending_ = 0;
};

}  // namespace uniquant::detail

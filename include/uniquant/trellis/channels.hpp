#pragma once

// A tensor of a model as a matrix whose rows and columns have steps of their own.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/trellis/chunk.hpp"

namespace uniquant::detail::trellis {

/// In memory order. A chunk is whole rows; a matrix of one row is cut anywhere, and has no factors.
struct Matrix {
  std::size_t rows = 1;
  std::size_t columns = 0;
  bool rows_are_outputs = false;

  [[nodiscard]] std::size_t count() const { return rows * columns; }

  /// Of all chunks but the last, which is not much shorter.
  [[nodiscard]] std::size_t chunk_length() const {
    const std::size_t unit = rows == 1 ? 1 : columns;
    const std::size_t units = count() / unit;
    return ceil_div(units, ceil_div(units, most_chunk_values / unit)) * unit;
  }

  [[nodiscard]] std::size_t chunks() const { return ceil_div(count(), chunk_length()); }
};

/// For each channel of an axis, a step of 2^(exponent / 2) times the tensor's. Empty if all are 0.
class ChannelSteps {
 public:
  static constexpr int least_exponent = -40;
  static constexpr int most_exponent = 3;

  ChannelSteps() = default;

  explicit ChannelSteps(const std::vector<int>& exponents) {
    if (std::ranges::all_of(exponents, [](int exponent) { return exponent == 0; })) return;
    steps_.reserve(exponents.size() + streams);
    inverses_.reserve(exponents.size() + streams);
    for (const int exponent : exponents) add(exponent);
    pad();
  }

  [[nodiscard]] bool empty() const { return steps_.empty(); }
  [[nodiscard]] float inverse(std::size_t channel) const {
    return empty() ? 1 : inverses_[channel];
  }
  [[nodiscard]] float largest_inverse() const { return largest_inverse_; }

  [[nodiscard]] Factors from(std::size_t channel) const {
    return empty() ? Factors{} : Factors{&steps_[channel], &inverses_[channel]};
  }

  void code(MixingCoder& coder, std::size_t channels) {
    if (!coder.flag(Field::Setting, !empty())) return;
    for (std::size_t i = 0, last = 0; i < channels; ++i) {
      const int given = coder.decodes() ? 0 : exponent_in(steps_[i]) - least_exponent;
      const int own = coder.near({Field::Exponent, {static_cast<std::uint32_t>(last)}}, given,
                                 -least_exponent, most_exponent - least_exponent);
      last = own < -least_exponent ? 1 : 0;
      if (coder.decodes()) add(own + least_exponent);
    }
    if (coder.decodes()) pad();
  }

  /// Twice the logarithm, rounded down.
  static int exponent_in(float factor) {
    return 2 * ((bits_in(factor) >> 23) - 127) +
           (bits_in(factor) % exponent_one >= root_of_two ? 1 : 0);
  }

 private:
  static constexpr std::int32_t root_of_two = 0x35'04f3;  ///< Its mantissa.

  static float factor(int exponent) {
    return float_from((127 + (exponent >> 1)) << 23 | (exponent & 1) * root_of_two);
  }

  void add(int exponent) {
    steps_.push_back(factor(exponent));
    inverses_.push_back(factor(-exponent));
    largest_inverse_ = std::max(largest_inverse_, inverses_.back());
  }

  void pad() {
    steps_.resize(steps_.size() + streams);
    inverses_.resize(steps_.size());
  }

  std::vector<float> steps_;
  std::vector<float> inverses_;
  float largest_inverse_ = 1;
};

struct ScaledMatrix : Matrix {
  ChannelSteps row_steps{};
  ChannelSteps column_steps{};

  [[nodiscard]] Layout layout(std::size_t first, std::size_t count) const {
    if (rows == 1) return {.outputs = count};
    const Factors of_rows = row_steps.from(first / columns);
    const float largest = row_steps.largest_inverse() * column_steps.largest_inverse();
    return rows_are_outputs
               ? Layout{columns, count / columns, true, column_steps.from(0), of_rows, largest}
               : Layout{count / columns, columns, false, of_rows, column_steps.from(0), largest};
  }

  void code(MixingCoder& coder) {
    row_steps.code(coder, rows);
    column_steps.code(coder, columns);
  }
};

}  // namespace uniquant::detail::trellis

#pragma once

// One pass over a kernel, which gives its channels their steps and takes a sample.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "uniquant/codecs/trellis.hpp"
#include "uniquant/model/policy.hpp"
#include "uniquant/trellis/sample.hpp"

namespace uniquant::detail {

/// An embedding's tokens count as outputs, as they are if it also computes logits.
inline trellis::Matrix matrix_of(const TensorInfo& tensor) {
  const auto [outer, count, inner] = channels_of(tensor);
  trellis::Matrix matrix = inner == 1 ? trellis::Matrix{outer, count, false}
                                      : trellis::Matrix{outer * count, inner, true};
  if (tensor.role == Role::Embedding && !tensor.shape.empty()) {
    matrix = {tensor.shape[0], tensor.count() / tensor.shape[0], true};
  }
  const bool is_plain =
      matrix.rows == 1 || matrix.columns == 1 || matrix.columns > trellis::most_chunk_values;
  return is_plain ? trellis::Matrix{1, tensor.count(), false} : matrix;
}

class Survey {
 public:
  struct Result {
    std::shared_ptr<const TrellisCodec::Shared> shared;
    trellis::Sample sample;
  };

  /// Nothing if a value is not finite, or values are near float's ends. The sample has about
  /// `sampled` values.
  static std::optional<Result> of(const SourceTensor& tensor, ScalarType type, std::size_t sampled,
                                  const std::function<void()>& pulse) {
    const DefaultFloatEnvironment environment;
    Survey survey(matrix_of(tensor.info), sampled);
    const trellis::Kernels& kernels = trellis::kernels_for(Isa::Avx512);
    const std::size_t length = survey.matrix_.chunk_length();
    Buffer elements;
    std::vector<float> values(length + trellis::streams);
    for (std::size_t first = 0; first < tensor.info.count(); first += length) {
      pulse();
      const std::size_t count = std::min(length, tensor.info.count() - first);
      tensor.bytes.part(first * size_of(type), count * size_of(type)).read(elements);
      kernels.widen(type, elements.data(), count, values.data());
      if (kernels.peak(values.data(), count, nullptr) > power_of_two<100>) return std::nullopt;
      survey.add({values.data(), count}, first);
    }
    Result result = std::move(survey).finish();
    if (bits_in(result.sample.spread()) < power_of_two<-50>) return std::nullopt;
    return result;
  }

 private:
  /// Of values that are not zero.
  struct Moments {
    Real sum;
    Real squares;
    std::size_t count = 0;

    [[nodiscard]] Real mean_square() const {
      return count == 0 ? 0 : squares / static_cast<double>(count);
    }
    [[nodiscard]] Real variance() const {
      return count == 0 ? 0 : mean_square() - square(sum / static_cast<double>(count));
    }
  };

  /// With fewer values, a channel's size is mostly chance, and its step costs more than it gains.
  static constexpr std::size_t shortest_channel = 24;

  Survey(const trellis::Matrix& matrix, std::size_t sampled)
      : matrix_{matrix},
        rows_(matrix.rows > 1 && matrix.columns >= shortest_channel ? matrix.rows : 0),
        columns_(matrix.rows >= shortest_channel ? matrix.columns : 0),
        group_length_(
            std::min(sampled / std::clamp<std::size_t>(sampled / 1024, 1,
                                                       std::min<std::size_t>(matrix.chunks(), 4)),
                     trellis::Sample::longest_group)),
        chunks_per_group_(std::max<std::size_t>(matrix.chunks() * group_length_ / sampled, 1)) {}

  /// Calls `visit` with each index of a group in the tensor.
  template <std::invocable<std::size_t> Visit>
  void for_sampled(std::size_t group, const Visit& visit) const {
    const std::size_t first = group * chunks_per_group_ * matrix_.chunk_length();
    const trellis::Layout layout =
        matrix_.layout(first, std::min(matrix_.chunk_length(), matrix_.count() - first));
    trellis::for_each_sampled(group, layout.count(), group_length_, [&](std::size_t i) {
      visit(first +
            (layout.outputs_first ? i % layout.outputs * layout.inputs + i / layout.outputs : i));
    });
  }

  void add(std::span<const float> values, std::size_t first) {
    if (first / matrix_.chunk_length() % chunks_per_group_ == 0) {
      std::vector<float>& group = groups_.emplace_back();
      for_sampled(groups_.size() - 1, [&](std::size_t i) { group.push_back(values[i - first]); });
    }
    trellis::for_each_probe(
        values.size(), matrix_.chunks(), [&](std::size_t i) { return values[i]; },
        [&](std::size_t i) { probes_.emplace_back(first + i, values[i]); });
    if (rows_.empty() && columns_.empty()) return;
    // About 128 values of each channel, with a stride that meets every column.
    std::size_t stride = std::max<std::size_t>(std::min(matrix_.rows, matrix_.columns) / 128, 1);
    while (std::gcd(stride, matrix_.columns) != 1) ++stride;
    Moments ignored;
    for (std::size_t start = 0, column = (stride - first % stride) % stride; start < values.size();
         start += matrix_.columns, column -= matrix_.columns) {
      Moments row;
      for (; column < matrix_.columns; column += stride) {
        const Real value = values[start + column];
        const std::size_t counts = (bits_in(values[start + column]) & magnitude_bits) == 0 ? 0 : 1;
        const auto add_to = [&](Moments& moments) {
          moments = {moments.sum + value, moments.squares + square(value), moments.count + counts};
        };
        add_to(row);
        add_to(columns_.empty() ? ignored : columns_[column]);
      }
      if (!rows_.empty()) rows_[(first + start) / matrix_.columns] = row;
    }
  }

  /// The half octaves of a ratio of variances, rounded toward 0 where chance may explain them.
  static int half_octaves(Real ratio) {
    const std::int32_t bits =
        bits_in(std::clamp<Real>(finite_or_zero(ratio), 0x1p-40, 0x1p40).narrow()) -
        power_of_two<0>;
    return (bits + (bits < 0 ? -exponent_one : exponent_one) / 4) / exponent_one;
  }

  /// The mean of the channels' root mean squares, but for the largest few. 0 without any.
  static Real usual_size(const std::vector<Moments>& channels) {
    std::vector<float> sizes;
    for (const Moments& channel : channels) {
      if (channel.count != 0) sizes.push_back(sqrt(channel.mean_square()).narrow());
    }
    return trellis::trimmed_mean(std::move(sizes));
  }

  /// Training gives small weights to large inputs, so an input's steps follow its weights, and
  /// their deviation if that is less. An output with small weights is often scaled up by a
  /// normalization, but one with large weights is not known to be scaled down.
  static trellis::ChannelSteps steps_for(const std::vector<Moments>& channels, bool are_outputs) {
    const Real usual = square(usual_size(channels));
    std::vector<int> exponents;
    exponents.reserve(channels.size());
    for (const Moments& channel : channels) {
      const int size = channel.count < 8 ? 0 : half_octaves(channel.mean_square() / usual);
      const int flatness =
          channel.count < 8 ? 0 : half_octaves(channel.variance() / channel.mean_square());
      exponents.push_back(std::max(are_outputs ? std::min(size, 0) : std::min(size, 3) + flatness,
                                   trellis::ChannelSteps::least_exponent));
    }
    return trellis::ChannelSteps(exponents);
  }

  [[nodiscard]] float in_own_steps(std::size_t i, float value) const {
    return finite_or_zero(Real(value) * matrix_.row_steps.inverse(i / matrix_.columns) *
                          matrix_.column_steps.inverse(i % matrix_.columns));
  }

  Result finish() && {
    matrix_.row_steps = steps_for(rows_, matrix_.rows_are_outputs);
    matrix_.column_steps = steps_for(columns_, !matrix_.rows_are_outputs);
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      float* value = groups_[group].data();
      for_sampled(group, [&](std::size_t i) {
        *value = in_own_steps(i, *value);
        ++value;
      });
    }
    std::vector<float> probes;
    probes.reserve(probes_.size());
    for (const auto& [i, value] : probes_) probes.push_back(in_own_steps(i, value));
    trellis::Sample sample(std::move(groups_), probes, matrix_.count(), matrix_.chunks(),
                           usual_size(matrix_.rows_are_outputs ? columns_ : rows_));
    return {std::make_shared<TrellisCodec::Shared>(std::move(matrix_)), std::move(sample)};
  }

  trellis::ScaledMatrix matrix_;
  std::vector<Moments> rows_;
  std::vector<Moments> columns_;
  std::size_t group_length_;
  std::size_t chunks_per_group_;
  std::vector<std::vector<float>> groups_;
  std::vector<std::pair<std::size_t, float>> probes_;  ///< With their indices.
};

}  // namespace uniquant::detail

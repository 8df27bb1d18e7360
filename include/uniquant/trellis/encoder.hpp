#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/trellis/chunk.hpp"

namespace uniquant::detail::trellis {

/// The encoder's own choices, which decoding does not need.
struct Plan {
  float step = 1;
  float spread = 1;  ///< The values' typical size, after their factors.
  /// At few bits, moving values toward zero lowers the squared error. It harms networks, though.
  bool shrinks = true;
  bool cancels_errors = false;  ///< Whether each output's errors are to add up to about zero.
  std::size_t stands_for = 0;   ///< Of a sample: the length of the chunks that it is to predict.
};

/// A chunk is: the size of its header in 4 bytes, the header, each stream's state, and the words.
class ChunkEncoder {
 public:
  explicit ChunkEncoder(const Kernels& kernels = kernels_for(Isa::Avx512)) : kernels_(kernels) {}

  /// False if a value is not finite.
  [[nodiscard]] bool encode(const Source& source, std::size_t first, const Layout& layout,
                            const Plan& plan, Buffer& chunk) {
    const DefaultFloatEnvironment environment;
    scratch_.prepare(layout.padded_count());
    header_ = {};
    if (!take_aims(source, first, layout, plan.step)) return false;
    choose_levels(layout, plan);
    choose_shift(layout.count(), std::max(layout.count(), plan.stands_for));
    take_symbols(layout.padded_count());
    write(layout.padded_count(), chunk);
    return true;
  }

  /// The bytes that a chunk of the sample's kind would take.
  [[nodiscard]] Real predict(std::span<const float> sample, const Plan& plan) {
    Buffer chunk;
    const Source source{reinterpret_cast<const std::uint8_t*>(sample.data()), ScalarType::Float32,
                        sample.size()};
    if (sample.empty() || !encode(source, 0, {.outputs = sample.size()}, plan, chunk)) return 0;
    // A state holds a byte, on average, more than it started with.
    const std::size_t fixed = fixed_size_ - streams;
    return Real(static_cast<double>(chunk.size() - fixed)) * static_cast<double>(plan.stands_for) /
               static_cast<double>(sample.size()) +
           static_cast<double>(fixed);
  }

 private:
  static constexpr double most_aim = 0x1p29;

  [[nodiscard]] std::int32_t* aims() { return scratch_.array<std::int32_t>(1); }
  [[nodiscard]] std::int32_t* choices() { return scratch_.array<std::int32_t>(0); }
  [[nodiscard]] std::uint16_t* symbols() { return scratch_.array<std::uint16_t>(2); }

  bool take_aims(const Source& source, std::size_t first, const Layout& layout, float step) {
    auto* const values = scratch_.array<float>(0);
    auto* const as_stored = scratch_.array<float>(layout.outputs_first ? 1 : 0);
    source.for_each_run({first, layout.count()},
                        [&](const std::uint8_t* from, std::size_t count, std::size_t offset) {
                          kernels_.widen(source.type, from, count, as_stored + offset);
                        });
    const std::int32_t peak = kernels_.peak(as_stored, layout.count(), nullptr);
    if (peak > largest_float) return false;
    if (layout.outputs_first) transpose(as_stored, layout.outputs, layout.inputs, values);
    std::fill_n(values + layout.count(), streams, 0.0F);

    header_.step = std::clamp(step, least_step, most_step);
    const Real inverse = Real(1 << aim_bits) / header_.step;
    const float* const inverses = layout.input_factors.inverses;
    const bool may_have_giants =
        Real(float_from(peak)) * layout.largest_inverse * inverse > most_aim;
    for (std::size_t i = 0; i < layout.inputs; ++i) {
      const float factor = (inverse * (inverses == nullptr ? 1 : inverses[i])).narrow();
      if (may_have_giants) set_giants_aside(layout, i * layout.outputs, factor);
      kernels_.take_aims(values + i * layout.outputs, layout.outputs, factor,
                         layout.output_factors.inverses, aims() + i * layout.outputs);
    }
    std::fill(aims() + layout.count(), aims() + layout.padded_count() + streams, exact_zero);
    return true;
  }

  /// Those of one input that no level reaches. Zeros take their places.
  void set_giants_aside(const Layout& layout, std::size_t first, float factor) {
    float* const values = scratch_.array<float>(0) + first;
    const float* const inverses = layout.output_factors.inverses;
    const auto is_giant = [&](float value) { return abs(Real(value)) * factor > most_aim; };
    if (!is_giant(
            float_from(std::min(kernels_.peak(values, layout.outputs, inverses), largest_float)))) {
      return;
    }
    for (std::size_t k = 0; k < layout.outputs; ++k) {
      if (!is_giant((Real(values[k]) * (inverses == nullptr ? 1 : inverses[k])).narrow())) continue;
      header_.giants.push_back(
          {static_cast<std::uint32_t>(first + k), bits_in(std::exchange(values[k], 0))});
    }
  }

  /// A layer's inputs are seldom centred, so an error that all of an output's weights share does
  /// far more harm than others. After each stretch of the search, what each output's errors add up
  /// to is spread over its weights that are still to come.
  void choose_levels(const Layout& layout, const Plan& plan) {
    const std::size_t count = layout.padded_count();
    // Stretches of 16, 64 and 256 values a stream add 0.4, 0.1 and 0.03 dB to the error.
    const std::size_t stretch =
        streams * (plan.cancels_errors ? std::clamp<std::size_t>(count / streams / 64, 16, 256)
                                       : longest_search);
    const std::int32_t dead_zone =
        plan.shrinks ? std::min<Real>(Real(header_.step) * 7 / plan.spread, 10).nearest() : 0;
    drift_.assign(plan.cancels_errors ? layout.outputs + streams : 0, 0);
    PerStream states{};
    for (std::size_t first = 0; first < count; first += stretch) {
      const std::size_t end = std::min(first + stretch, count);
      if (!plan.cancels_errors) {
        kernels_.search(aims() + first, (end - first) / streams, dead_zone, states,
                        choices() + first);
        continue;
      }
      const auto for_each_input = [&](const auto& action) {
        for (std::size_t i = first, output = first % layout.outputs; i < end; output = 0) {
          const std::size_t length = std::min(layout.outputs - output, end - i);
          action(i, output, length);
          i += length;
        }
      };
      const auto pull =
          static_cast<std::int32_t>((1 << 15) / (layout.inputs - first / layout.outputs + 2));
      for_each_input([&](std::size_t i, std::size_t output, std::size_t length) {
        kernels_.steer(aims() + i, &drift_[output], pull, length, choices() + i);
      });
      kernels_.search(choices() + first, (end - first) / streams, dead_zone, states,
                      choices() + first);
      for_each_input([&](std::size_t i, std::size_t output, std::size_t length) {
        kernels_.add_errors(aims() + i, choices() + i, length, &drift_[output]);
      });
    }
  }

  /// Tokens get a standard deviation of 8 to 16, or less where the table would outweigh the gain.
  void choose_shift(std::size_t count, std::size_t stands_for) {
    int widths = 0;
    int seen = 1;
    for (std::size_t i = 0; i < count; i += count / 512 | 1) {
      const int width = width_of(size_of_signed(choices()[i] / 4));
      widths += width;
      seen += width == 0 && aims()[i] == exact_zero ? 0 : 1;
    }
    const int fewer = stands_for < 2048 ? 2 : stands_for < 32'768 ? 1 : 0;
    header_.shift = std::clamp((2 * widths + seen) / (2 * seen) - 3 + fewer, 0, most_shift);
  }

  void take_symbols(std::size_t count) {
    kernels_.take_symbols(choices(), count, header_.shift, symbols());
    Counts counts = count_symbols({symbols(), count});
    const int widest = widest_token(counts, count);
    for (std::size_t i = 0; (i = kernels_.find_beyond(symbols(), i, count, widest)) < count;) {
      for (const std::size_t end = i + streams; i < end; ++i) {
        if (std::abs(symbols()[i] % 256 - 128) <= widest) continue;
        const std::int32_t level = choices()[i] >> 1;
        const std::int32_t stand_in = ((level + 1) & 3) - 1;
        header_.outliers.push_back({static_cast<std::uint32_t>(i), level});
        choices()[i] = 2 * stand_in + (level & 1);
        --counts[symbols()[i]];
        symbols()[i] = static_cast<std::uint16_t>(symbol_of(level & 1, std::min(stand_in, 1)));
        ++counts[symbols()[i]];
      }
    }
    header_.table = SymbolTable(counts, widest);
  }

  void write(std::size_t count, Buffer& chunk) {
    MixingCoder coder = Header::encoder();
    header_.code(coder, count);
    const std::vector<std::uint8_t> header = coder.finish_encoding();
    const auto header_size = static_cast<std::uint32_t>(header.size());
    PerStream states{};
    std::uint16_t* const end = scratch_.array<std::uint16_t>(1) + 2 * count;
    const std::uint16_t* const words = kernels_.encode(
        choices(), symbols(), count, header_.shift, header_.table.intervals().data(), states, end);

    const std::size_t word_bytes = 2 * static_cast<std::size_t>(end - words);
    chunk.reset(sizeof header_size + header.size() + sizeof states + word_bytes);
    // Outliers take about 3 bytes each, and giants 5.
    fixed_size_ = chunk.size() - word_bytes -
                  std::min(3 * header_.outliers.size() + 5 * header_.giants.size(), header.size());
    std::uint8_t* to = chunk.data();
    const auto put = [&](const void* from, std::size_t size) {
      to = std::copy_n(static_cast<const std::uint8_t*>(from), size, to);
    };
    put(&header_size, sizeof header_size);
    put(header.data(), header.size());
    put(states.data(), sizeof states);
    put(words, word_bytes);
  }

  const Kernels& kernels_;
  Scratch scratch_;
  Header header_;
  std::vector<std::int32_t> drift_;  ///< For each output, the sum of its errors.
  std::size_t fixed_size_ = 0;       ///< What of the last chunk would not grow with its length.
};

}  // namespace uniquant::detail::trellis

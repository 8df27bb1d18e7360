#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/trellis/chunk.hpp"

namespace uniquant::detail::trellis {

class ChunkDecoder {
 public:
  explicit ChunkDecoder(const Kernels& kernels = kernels_for(Isa::Avx512)) : kernels_(kernels) {}

  /// Values saturate at the ends of the sink's type. Throws Malformed.
  void decode(std::span<const std::uint8_t> chunk, const Layout& layout, const Sink& sink,
              std::size_t first) {
    const DefaultFloatEnvironment environment;
    scratch_.prepare(layout.padded_count());
    const float step = decode_levels(chunk, layout.padded_count());
    const auto* const levels = scratch_.array<std::int32_t>(0);
    const float* const factors = layout.input_factors.of_steps;
    const bool is_direct = sink.type == ScalarType::Float32 && sink.is_dense() &&
                           !layout.outputs_first && layout.outputs % streams == 0;
    auto* const scaled = is_direct ? sink.address(first) : scratch_.array<std::uint8_t>(1);
    for (std::size_t i = 0; i < layout.inputs; ++i) {
      kernels_.scale(levels + i * layout.outputs, layout.outputs,
                     finite_or_zero(Real(step) * (factors == nullptr ? 1 : factors[i])),
                     layout.output_factors.of_steps, scaled + i * layout.outputs * sizeof(float));
    }
    if (is_direct) return;
    auto* const values = scratch_.array<float>(layout.outputs_first ? 0 : 1);
    if (layout.outputs_first)
      transpose(scratch_.array<float>(1), layout.inputs, layout.outputs, values);
    sink.for_each_run({first, layout.count()},
                      [&](std::uint8_t* to, std::size_t count, std::size_t offset) {
                        kernels_.narrow(sink.type, values + offset, count, to);
                      });
  }

 private:
  /// Into the first array. Returns the step.
  float decode_levels(std::span<const std::uint8_t> chunk, std::size_t count) {
    const auto take = [&](std::size_t size) {
      rans::require(size <= chunk.size());
      return std::exchange(chunk, chunk.subspan(size)).first(size);
    };
    std::uint32_t header_size = 0;
    std::memcpy(&header_size, take(sizeof header_size).data(), sizeof header_size);
    Header header;
    MixingCoder coder = Header::decoder(take(header_size));
    header.code(coder, count);
    coder.finish_decoding();
    PerStream states{};
    std::memcpy(states.data(), take(sizeof states).data(), sizeof states);
    rans::require(std::ranges::min(states) >= std::int32_t{rans::floor} && chunk.size() % 2 == 0 &&
                  chunk.size() <= 4 * count);

    // Whole vectors of words are read, so they need room after them.
    auto* const words = scratch_.array<std::uint16_t>(1);
    auto* const levels = scratch_.array<std::int32_t>(0);
    auto* const slots = scratch_.array<std::int32_t>(2);
    std::memcpy(words, chunk.data(), chunk.size());
    header.table.fill_slots(kernels_, slots);
    rans::require(kernels_.decode(words, words + chunk.size() / 2, slots, header.shift, states,
                                  count, levels));
    for (const auto& [index, level] : header.outliers) levels[index] = level;
    return header.step;
  }

  const Kernels& kernels_;
  Scratch scratch_;
};

}  // namespace uniquant::detail::trellis

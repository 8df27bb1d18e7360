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
    const Codes codes = read(chunk, layout.padded_count());
    const bool is_direct = sink.type == ScalarType::Float32 && sink.is_dense() &&
                           !layout.outputs_first && layout.outputs % streams == 0;
    auto* const values = is_direct ? sink.address(first) : scratch_.array<std::uint8_t>(0);
    const float* const factors = layout.input_factors.of_steps;
    if (factors == nullptr && layout.output_factors.of_steps == nullptr) {
      decode_values(codes, layout.padded_count(), header_.step, values);
    } else {
      decode_values(codes, layout.padded_count(), 1, scratch_.array<std::uint8_t>(3));
      for (std::size_t i = 0; i < layout.inputs; ++i) {
        kernels_.scale(scratch_.array<float>(3) + i * layout.outputs, layout.outputs,
                       finite_or_zero(Real(header_.step) * (factors == nullptr ? 1 : factors[i])),
                       layout.output_factors.of_steps, values + i * layout.outputs * sizeof(float));
      }
    }
    for (const auto& [index, bits] : header_.giants) {
      const float value = scalar::saturate(ScalarType::Float32, float_from(bits));
      std::memcpy(values + index * sizeof value, &value, sizeof value);
    }
    if (is_direct) return;
    auto* const as_stored = scratch_.array<float>(layout.outputs_first ? 1 : 0);
    if (layout.outputs_first) {
      transpose(scratch_.array<float>(0), layout.inputs, layout.outputs, as_stored);
    }
    sink.for_each_run({first, layout.count()},
                      [&](std::uint8_t* to, std::size_t count, std::size_t offset) {
                        kernels_.narrow(sink.type, as_stored + offset, count, to);
                      });
  }

 private:
  Codes read(std::span<const std::uint8_t> chunk, std::size_t count) {
    const auto take = [&](std::size_t size) {
      rans::require(size <= chunk.size());
      return std::exchange(chunk, chunk.subspan(size)).first(size);
    };
    std::uint32_t header_size = 0;
    std::memcpy(&header_size, take(sizeof header_size).data(), sizeof header_size);
    header_ = {};
    MixingCoder coder = Header::decoder(take(header_size));
    header_.code(coder, count);
    coder.finish_decoding();
    PerStream states{};
    std::memcpy(states.data(), take(sizeof states).data(), sizeof states);
    rans::require(std::ranges::min(states) >= std::int32_t{rans::floor} && chunk.size() % 2 == 0 &&
                  chunk.size() <= 4 * count);

    // Whole vectors of words are read, so they need room after them.
    auto* const words = scratch_.array<std::uint16_t>(1);
    std::memcpy(words, chunk.data(), chunk.size());
    header_.table.fill_slots(kernels_, scratch_.array<std::int32_t>(2));
    return {words, words + chunk.size() / 2, scratch_.array<std::int32_t>(2), header_.shift,
            states};
  }

  void decode_values(const Codes& codes, std::size_t count, float step,
                     std::uint8_t* values) const {
    rans::require(kernels_.decode(codes, count, step, values));
    for (const auto& [index, level] : header_.outliers) {
      const float value = scalar::saturate(ScalarType::Float32, (Real(level) * step).narrow());
      std::memcpy(values + index * sizeof value, &value, sizeof value);
    }
  }

  const Kernels& kernels_;
  Scratch scratch_;
  Header header_;
};

}  // namespace uniquant::detail::trellis

#pragma once

// Bringing activations to the kernels, as blocks of codes or floats.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstring>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/linear/blocks.hpp"
#include "uniquant/linear/operands.hpp"

namespace uniquant::detail::linear {

inline Rounding rounding_for(const Activations& activations) {
  if (activations.kind != Activations::Kind::Calibrated) return {activations.kind};
  const auto [low, high] = activations.range;
  if (std::max(scalar::magnitude_of(low), scalar::magnitude_of(high)) > power_of_two<100> ||
      low > high) {
    throw OptionError("calibrated activations need a rising range within 2^100, not ", low, " to ",
                      high);
  }
  const DefaultFloatEnvironment environment;
  const Parameters parameters =
      Parameters::of(Format<8, Dynamic, float, Scheme::Asymmetric>{},
                     scalar::merge(scalar::extent_of(low), scalar::extent_of(high)));
  return {activations.kind, parameters.scale, parameters.zero_point - 128};
}

[[noreturn, gnu::cold]] inline void throw_non_finite(const Input& x) {
  std::size_t index = 0;
  const auto value = [&] {
    return read_element(x.type, x.address(index % x.rows, index / x.rows));
  };
  while (index + 1 < x.rows * x.count && scalar::is_finite(value())) ++index;
  throw ValueError(text("the activation in row ", index % x.rows, ", column ", index / x.rows,
                        scalar::is_nan(value()) ? " is NaN" : " is infinite or beyond float"),
                   index);
}

class Stager {
 public:
  Stager(const Kernels& kernels, const Blocks& blocks, const Rounding& rounding) noexcept
      : kernels_(kernels), blocks_(blocks), rounding_(rounding) {}

  /// Stages a pass's activations in runs along the columns or the blocks, whichever fill vectors.
  /// False if one is not finite.
  template <class Block>
  [[nodiscard]] bool stage(const Input& x, std::size_t column, const Pass& pass, Block* to) const {
    const std::size_t columns = pass.y.count;
    const std::size_t end = pass.first_block + pass.blocks;
    const bool is_ready = x.type == ScalarType::Float32 && x.row_step == 1 && x.column_step >= 0;
    const std::size_t whole = std::clamp(is_ready ? blocks_.whole() : 0, pass.first_block, end);
    for (const Share& part : {Share{pass.first_block, whole}, Share{whole, end}}) {
      const std::size_t blocks = part.end - part.first;
      const bool along_blocks = blocks >= std::min(columns, most_gathered);
      for (std::size_t i = 0; i < (along_blocks ? columns : blocks); ++i) {
        const std::size_t block = part.first + (along_blocks ? 0 : i);
        const std::size_t c = along_blocks ? i : 0;
        const Run run{block, column + c, along_blocks ? blocks : columns, along_blocks};
        if (!stage(x, run, block < whole, to + (block - pass.first_block) * columns + c,
                   along_blocks ? columns : 1)) {
          return false;
        }
      }
    }
    return true;
  }

 private:
  /// Blocks of activations: those of one column, or the same one of several.
  struct Run {
    std::size_t block;
    std::size_t column;
    std::size_t count;
    bool along_blocks;
  };

  static constexpr std::size_t most_gathered = 16;

  template <class Block>
  [[nodiscard]] bool stage(const Input& x, Run run, bool in_place, Block* to,
                           std::size_t stride) const {
    const auto stage_blocks = [&](ConstRows values, std::size_t count, Block* first) {
      if constexpr (std::same_as<Block, CodedBlock>) {
        return kernels_.stage_codes(rounding_, values, count, first, stride);
      } else {
        return kernels_.stage_floats(rounding_, values, count, first, stride);
      }
    };
    if (in_place) {
      const auto step = run.along_blocks ? block_inputs : static_cast<std::size_t>(x.column_step);
      return stage_blocks({x.address(run.block * block_inputs, run.column), step * sizeof(float)},
                          run.count, to);
    }
    Stage<float, most_gathered * block_inputs> padded;
    for (std::size_t done = 0; done < run.count; done += most_gathered) {
      const std::size_t count = std::min(most_gathered, run.count - done);
      for (std::size_t i = 0; i < count; ++i) {
        gather(x, run.column, run.block, padded.data() + i * block_inputs);
        ++(run.along_blocks ? run.block : run.column);
      }
      if (!stage_blocks({padded.bytes(), sizeof(FloatBlock)}, count, to + done * stride)) {
        return false;
      }
    }
    return true;
  }

  /// One block as floats, with zeros after it.
  void gather(const Input& x, std::size_t column, std::size_t block, float* to) const {
    const std::size_t start = blocks_.start(block);
    const std::size_t length = blocks_.length(block);
    std::fill_n(to, block_inputs, 0.0F);
    if (x.row_step == 1) return kernels_.widen(x.type, x.address(start, column), length, to);
    for (std::size_t k = 0; k < length; ++k) {
      if (x.type == ScalarType::Float32) {
        std::memcpy(to + k, x.address(start + k, column), sizeof(float));
      } else {
        to[k] = read_element(x.type, x.address(start + k, column));
      }
    }
  }

  const Kernels& kernels_;
  const Blocks& blocks_;
  const Rounding& rounding_;
};

}  // namespace uniquant::detail::linear

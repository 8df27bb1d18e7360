#pragma once

// What the encoder and the decoder of a chunk share.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "uniquant/tensor/buffer.hpp"
#include "uniquant/trellis/symbol_table.hpp"

namespace uniquant::detail::trellis {

inline constexpr std::size_t most_chunk_values = std::size_t{1} << 17;

/// Steps lie between these, so that their inverses are floats too.
inline constexpr float least_step = 0x1p-96F;
inline constexpr float most_step = 0x1p125F;

/// For the channels of one axis: what their steps are multiplied by, and the inverses. Both are
/// null, or have room for a vector after their ends.
struct Factors {
  const float* of_steps = nullptr;
  const float* inverses = nullptr;
};

/// A chunk as a matrix, which is coded input by input. A plain run of values is one input.
struct Layout {
  std::size_t inputs = 1;
  std::size_t outputs = 0;
  bool outputs_first = false;  ///< In memory.
  Factors input_factors{};
  Factors output_factors{};
  float largest_inverse = 1;  ///< Of the products of those.

  [[nodiscard]] std::size_t count() const { return inputs * outputs; }
  [[nodiscard]] std::size_t padded_count() const { return ceil_div(count(), streams) * streams; }
};

/// A level that the symbols lack. In its place they have the small one with the same two low bits.
struct Outlier {
  std::uint32_t index;
  std::int32_t level;
};

struct Header {
  float step = 0;
  int shift = 0;
  SymbolTable table{};
  std::vector<Outlier> outliers{};
  std::vector<Outlier> giants{};  ///< Values beyond all levels, as the bits of their floats.

  static MixingCoder encoder() { return {MixingCoder::Effort::First, 0}; }
  static MixingCoder decoder(std::span<const std::uint8_t> bytes) {
    return {MixingCoder::Effort::First, 0, bytes};
  }

  void code(MixingCoder& coder, std::size_t count) {
    step = std::bit_cast<float>(coder.plain(std::bit_cast<std::uint32_t>(step), 31));
    rans::require(bits_in(step) >= bits_in(least_step) && bits_in(step) <= bits_in(most_step));
    shift = static_cast<int>(coder.plain(static_cast<std::uint32_t>(shift), width_of(most_shift)));
    table.code(coder);
    code_list(coder, outliers, count);
    code_list(coder, giants, count);
  }

 private:
  static void code_list(MixingCoder& coder, std::vector<Outlier>& list, std::size_t count) {
    const std::uint32_t listed =
        coder.number(Field::Setting, static_cast<std::uint32_t>(list.size()));
    rans::require(listed <= count);
    list.resize(listed);
    std::uint32_t least = 0;
    std::int32_t last = 0;
    for (int gap_width = 0, level_width = 0; auto& [index, level] : list) {
      const std::uint32_t gap =
          coder.number({Field::Gap, {gap_width == 0 ? 0U : 1U}}, index - least, gap_width);
      rans::require(gap < count - least);
      // Neighbours are often of one channel, and alike.
      const std::int32_t usual = gap == 0 ? last : 0;
      last = level =
          coder.change({Field::Outlier, {gap == 0 ? 0U : 1U}}, level, usual, level_width);
      index = least + gap;
      least = index + 1;
      gap_width = width_of(gap);
      level_width =
          width_of(size_of_signed(static_cast<std::int32_t>(std::int64_t{level} - usual)));
    }
  }
};

/// Arrays of one allocation, which can serve chunk after chunk.
class Scratch {
 public:
  /// Each array has room for a 4-byte item for each value, and for some vectors before and after.
  void prepare(std::size_t count) {
    pitch_ = ceil_div(std::max<std::size_t>(count, std::size_t{2} * rans::certain), 1024) * 4096 +
             2 * margin;
    buffer_.reset(arrays * pitch_ + 64);
  }

  template <class T>
  [[nodiscard]] T* array(std::size_t i) {
    std::uint8_t* const aligned =
        buffer_.data() + (0 - reinterpret_cast<std::uintptr_t>(buffer_.data())) % 64;
    return reinterpret_cast<T*>(aligned + i * pitch_ + margin);
  }

 private:
  static constexpr std::size_t arrays = 4;
  static constexpr std::size_t margin = 192;

  Buffer buffer_;
  std::size_t pitch_ = 0;
};

inline void transpose(const float* from, std::size_t rows, std::size_t columns, float* to) {
  constexpr std::size_t tile = 8;
  const std::size_t whole = rows / tile * tile;
  for (std::size_t row = 0; row < whole; row += tile) {
    for (std::size_t column = 0; column < columns; ++column) {
#pragma GCC unroll 8
      for (std::size_t k = row; k < row + tile; ++k) {
        to[column * rows + k] = from[k * columns + column];
      }
    }
  }
  for (std::size_t column = 0; column < columns && whole < rows; ++column) {
    for (std::size_t k = whole; k < rows; ++k) to[column * rows + k] = from[k * columns + column];
  }
}

}  // namespace uniquant::detail::trellis

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/dequantizer.hpp"
#include "uniquant/linear/blocks.hpp"
#include "uniquant/pack/problem.hpp"

namespace uniquant::detail::linear {

/// A matrix whose packs do not suit panels. It stays as it is, and each product decodes it a tile
/// at a time.
class StoredMatrix {
 public:
  StoredMatrix(const QuantizedBase& q, const MatrixShape& shape) : shape_(shape) {
    Storage::assign(q_, q);
    for (std::size_t pack = 0; pack < q.pack_count(); ++pack) {
      if (!scalar::is_finite(q.scale(pack))) throw_damaged_scale();
    }
  }

  [[nodiscard]] std::size_t size_bytes() const noexcept { return q_.size_bytes(); }

  [[gnu::noinline]] void multiply(const Kernels& kernels, const Blocks& blocks,
                                  const Pass& whole) const {
    const DequantizeJob job{
        .kernels = kernels.decoding, .packed = Storage::of(q_), .sink = {}, .streaming = false};
    Dequantizer dequantizer(job);
    Tile tile;  // NOLINT(*-member-init)
    Pass pass{.weights = {.lines = reinterpret_cast<const std::uint8_t*>(tile.data()),
                          .line_bytes = sizeof tile[0],
                          .panel_bytes = panel_rows * sizeof(float),
                          .steps = blocks.padded_length() / step_inputs},
              .blocks = 1,
              .y = whole.y};
    for (std::size_t done = 0; done < whole.y.rows; done += tile_rows) {
      const std::size_t row = whole.first_panel * panel_rows + done;
      pass.y.data = whole.y.data + whole.y.index(done, 0);
      pass.y.rows = std::min(tile_rows, whole.y.rows - done);
      for (std::size_t i = 0; i < whole.blocks; ++i) {
        const std::size_t block = whole.first_block + i;
        decode(dequantizer, {row, row + pass.y.rows},
               {blocks.start(block), blocks.start(block + 1)}, tile);
        pass.staged = static_cast<const FloatBlock*>(whole.staged) + i * pass.y.count;
        pass.start = i == 0 && whole.start != nullptr ? whole.start + done : nullptr;
        kernels.by_floats[static_cast<std::size_t>(Cells::Floats)](pass);
      }
    }
  }

 private:
  static constexpr std::size_t tile_rows = 128;
  using Tile = std::array<std::array<float, tile_rows>, block_inputs>;

  void decode(Dequantizer& dequantizer, Share rows, Share inputs, Tile& tile) const {
    const std::size_t height = rows.end - rows.first;
    const std::size_t length = inputs.end - inputs.first;
    const auto decode_run = [&](std::size_t row, std::size_t input, std::size_t count, float* to) {
      dequantizer.run_part(shape_.element(rows.first + row, inputs.first + input),
                           {reinterpret_cast<std::uint8_t*>(to), ScalarType::Float32, count});
    };
    if (length < block_inputs || height < tile_rows) tile = {};
    if (shape_.order == Order::ColMajor) {
      for (std::size_t k = 0; k < length; ++k) decode_run(0, k, height, tile[k].data());
      return;
    }
    std::array<float, panel_rows * block_inputs> run;  // NOLINT(*-member-init)
    const std::size_t together = length == shape_.inputs ? panel_rows : 1;
    for (std::size_t first = 0; first < height; first += together) {
      const std::size_t count = std::min(together, height - first);
      decode_run(first, 0, count * length, run.data());
      for (std::size_t r = 0; r < count; ++r) {
        for (std::size_t k = 0; k < length; ++k) tile[k][first + r] = run[r * length + k];
      }
    }
  }

  Quantized<FormatSpec> q_;
  MatrixShape shape_;
};

}  // namespace uniquant::detail::linear

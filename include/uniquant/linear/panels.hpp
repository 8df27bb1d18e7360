#pragma once

// Rearranging a matrix into the panels of cpu/linear_kernels.hpp.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "uniquant/cpu/linear_kernels.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/cpu/staging.hpp"
#include "uniquant/linear/blocks.hpp"
#include "uniquant/pack/problem.hpp"

namespace uniquant::detail::linear {

class Panels {
 public:
  /// Codes of up to 4 bits become nibbles, and the others bytes. Half scales become floats.
  Panels(const Kernels& kernels, const Packed<const std::uint8_t>& packed, const MatrixShape& shape,
         const Blocks& blocks, const Workers& workers) {
    const FormatSpec& format = packed.format;
    view_.cells = format.bits <= 4 ? Cells::Nibbles : Cells::Bytes;
    if (format.scale_type == ScalarType::BFloat16) view_.type = format.scale_type;
    view_.zero_point = 1 << (format.bits - 1);
    view_.packs = blocks.packs();
    view_.blocks_per_pack = blocks.per_pack();
    const std::size_t parameters = ceil_div(shape.outputs, panel_rows) * panel_rows * view_.packs;
    scales_.resize(parameters * size_of(view_.type));
    zero_points_.resize(format.scheme == Scheme::Asymmetric ? parameters : 0);
    view_.scales = scales_.data();
    view_.zero_points = zero_points_.empty() ? nullptr : zero_points_.data();
    allocate(shape, blocks, code_line_bytes, format.bits <= 4 ? 8 : 4);

    workers.for_each_with(
        ceil_div(shape.outputs, band_rows), [] { return Buffer(); },
        [&](std::size_t band, Buffer& codes) {
          const std::size_t first = band * band_rows;
          const MatrixShape part{std::min(band_rows, shape.outputs - first), shape.inputs,
                                 shape.order};
          codes.reset(part.outputs * part.inputs);
          unpack(kernels.decoding, packed, shape.band(first, part.outputs), codes.data());
          arrange(packed, shape, blocks, first, part, codes);
        });
  }

  Panels(const std::uint8_t* floats, ScalarType type, const MatrixShape& shape,
         const Blocks& blocks) {
    view_.type = type;
    const std::size_t size = size_of(type);
    allocate(shape, blocks, panel_rows * size, 1);
    std::fill_n(storage_.data(), storage_.size(), std::uint8_t{0});
    for (std::size_t first = 0; first < shape.outputs; first += panel_rows) {
      for (std::size_t input = 0; input < shape.inputs; ++input) {
        std::uint8_t* to = block_at(first / panel_rows, 0) + input * view_.line_bytes;
        for (std::size_t row = first; row < std::min(first + panel_rows, shape.outputs); ++row) {
          const std::uint8_t* const from = floats + shape.element(row, input) * size;
          size == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, 2);  // which are inlined
          to += size;
        }
      }
    }
  }

  Panels(const Panels&) = delete;
  Panels& operator=(const Panels&) = delete;
  ~Panels() = default;

  [[nodiscard]] const PanelView& view() const noexcept { return view_; }
  [[nodiscard]] std::size_t size_bytes() const noexcept {
    return storage_.size() + scales_.size() + zero_points_.size();
  }

 private:
  /// Rows that are unpacked together: whole cache lines of a column-major matrix.
  static constexpr std::size_t band_rows = 256;

  void allocate(const MatrixShape& shape, const Blocks& blocks, std::size_t line_bytes,
                std::size_t line_inputs) {
    constexpr std::size_t alignment = 64;
    view_.line_bytes = line_bytes;
    view_.steps = blocks.padded_length() / step_inputs;
    view_.block_bytes = blocks.padded_length() / line_inputs * line_bytes;
    view_.panel_bytes = blocks.count() * view_.block_bytes;
    storage_.reset(ceil_div(shape.outputs, panel_rows) * view_.panel_bytes + alignment);
    void* start = storage_.data();
    std::size_t room = storage_.size();
    view_.lines = lines_ = static_cast<std::uint8_t*>(std::align(alignment, 0, start, room));
  }

  [[nodiscard]] std::uint8_t* block_at(std::size_t panel, std::size_t block) const noexcept {
    return lines_ + panel * view_.panel_bytes + block * view_.block_bytes;
  }

  /// Unpacks a band's codes as signed bytes, in the matrix's own order.
  static void unpack(const DequantizeKernels& kernels, const Packed<const std::uint8_t>& packed,
                     const Band& band, std::uint8_t* to) {
    CodeReader reader(kernels, packed);
    for (std::size_t row = 0; row < band.rows; ++row) {
      for (std::size_t done = 0; done < band.width; done += tuning::stage_values) {
        const std::size_t count = std::min(tuning::stage_values, band.width - done);
        to = std::copy_n(reader.read({band.first + row * band.pitch + done, count})[0], count, to);
      }
    }
  }

  void arrange(const Packed<const std::uint8_t>& packed, const MatrixShape& shape,
               const Blocks& blocks, std::size_t first, const MatrixShape& part,
               const Buffer& codes) {
    const auto bias = static_cast<std::uint8_t>(view_.zero_point);
    for (std::size_t block = 0; block < blocks.count(); ++block) {
      const std::size_t start = blocks.start(block);
      const std::size_t length = blocks.length(block);
      for (std::size_t row = 0; row < ceil_div(part.outputs, panel_rows) * panel_rows; ++row) {
        // Padding gets the zero point, so that it adds nothing whatever it meets.
        std::array<std::uint8_t, block_inputs> cells{};
        if (row < part.outputs) {
          const std::size_t pack = packed.layout.pack_of(shape.element(first + row, start));
          const Parameters parameters = packed.parameters(pack);
          keep(parameters, first + row, block / blocks.per_pack());
          cells.fill(zero_points_.empty() ? bias
                                          : static_cast<std::uint8_t>(parameters.zero_point));
          const std::uint8_t* const from = codes.data() + part.element(row, start);
          const std::size_t step = part.element(0, 1);
          for (std::size_t k = 0; k < length; ++k) {
            cells[k] = static_cast<std::uint8_t>(from[k * step] + bias);
          }
        }
        put(cells, block_at((first + row) / panel_rows, block) + row % panel_rows * 4);
      }
    }
  }

  void keep(const Parameters& parameters, std::size_t row, std::size_t pack) {
    if (!scalar::is_finite(parameters.scale)) throw_damaged_scale();
    const Packed<std::uint8_t> own{
        {.scale_type = view_.type}, {}, nullptr, scales_.data(), nullptr};
    const std::size_t first = (row / panel_rows * view_.packs + pack) * panel_rows;
    const std::size_t lane = row % panel_rows;
    const bool is_narrow = view_.type == ScalarType::BFloat16;
    own.set(first + (is_narrow ? lane % 16 * 2 + lane / 16 : lane), parameters);
    if (!zero_points_.empty()) {
      zero_points_[first + lane] = static_cast<std::uint8_t>(parameters.zero_point);
    }
  }

  /// Writes one row's words of a block.
  void put(const std::array<std::uint8_t, block_inputs>& cells, std::uint8_t* to) const {
    const auto quads = std::bit_cast<std::array<std::uint32_t, block_inputs / 4>>(cells);
    for (std::size_t line = 0; line * view_.line_bytes < view_.block_bytes; ++line) {
      const std::uint32_t word =
          view_.cells == Cells::Bytes ? quads[line] : quads[2 * line] | quads[2 * line + 1] << 4;
      std::memcpy(to + line * view_.line_bytes, &word, sizeof word);
    }
  }

  PanelView view_;
  Buffer storage_;
  std::uint8_t* lines_ = nullptr;  ///< The first cache line of `storage_`.
  std::vector<std::uint8_t> scales_;
  std::vector<std::uint8_t> zero_points_;
};

}  // namespace uniquant::detail::linear

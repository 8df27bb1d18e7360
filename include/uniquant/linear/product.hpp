#pragma once

// A layer's weights times a batch of activations: staging, passes and threads.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "uniquant/cpu/dequantizer.hpp"
#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/linear/operands.hpp"
#include "uniquant/linear/panels.hpp"

namespace uniquant::detail::linear {

inline Rounding rounding_for(const Activations& activations) {
  if (activations.kind != Activations::Kind::Calibrated) return {activations.kind};
  const auto [low, high] = activations.range;
  if (!scalar::is_finite(low) || !scalar::is_finite(high) || low > high) {
    throw OptionError("calibrated activations need a finite, rising range, not ", low, " to ",
                      high);
  }
  const DefaultFloatEnvironment environment;
  const Parameters parameters =
      Parameters::of(Format<8, Dynamic, float, Scheme::Asymmetric>{},
                     scalar::merge(scalar::extent_of(low), scalar::extent_of(high)));
  return {activations.kind, parameters.scale, parameters.zero_point - 128};
}

/// Never changes once it is made. A product works on the stack alone, and each thread stages its
/// own activations, so that threads meet only at the end.
class Product {
 public:
  Product(const Kernels& kernels, const QuantizedBase& q, const MatrixShape& shape,
          std::span<const float> bias, const Activations& activations, const Workers& workers)
      : Product(kernels, shape, bias, activations, workers) {
    const Packed<const std::uint8_t> packed = Storage::of(q);
    const std::optional<std::size_t> pack_size = pack_along_inputs(packed, shape);
    if (!pack_size) {
      check_scales(packed);
      Storage::assign(as_stored_.emplace(), q);
      return;
    }
    blocks_ = Blocks(shape.inputs, *pack_size);
    panels_.emplace(packed, shape, blocks_, workers);
    in_integers_ = activations.kind != Activations::Kind::Float;
    if (packed.format.scheme == Scheme::Symmetric) {
      rounding_.weights_zero_point = static_cast<float>(panels_->view().zero_point);
    }
    if (in_integers_ && rounding_.zero_point != 0) subtract_zero_point();
  }

  Product(const Kernels& kernels, const std::uint8_t* floats, ScalarType type,
          const MatrixShape& shape, std::span<const float> bias, const Activations& activations,
          const Workers& workers)
      : Product(kernels, shape, bias, activations, workers) {
    panels_.emplace(floats, type, shape, blocks_);
  }

  [[nodiscard]] const MatrixShape& shape() const noexcept { return shape_; }
  [[nodiscard]] const Activations& activations() const noexcept { return activations_; }
  [[nodiscard]] std::size_t size_bytes() const noexcept {
    return (panels_ ? panels_->size_bytes() : 0) + (as_stored_ ? as_stored_->size_bytes() : 0) +
           start_.size() * sizeof(float);
  }

  void run(const Input& x, const Columns<float>& y) const {
    check(x, y);
    const std::size_t panels = ceil_div(shape_.outputs, panel_rows);
    if (panels == 0 || x.count == 0) return;
    // Cutting the longer side repeats the least work.
    const bool by_columns = x.count > shape_.outputs;
    const std::size_t units = by_columns ? x.count : panels;
    const std::size_t work = shape_.outputs * shape_.inputs * x.count;
    const std::size_t tasks =
        workers_.at_most(std::min(units, work / tuning::task_products)).count();
    std::atomic<bool> finite = true;
    workers_.for_each(tasks, [&](std::size_t task) {
      const DefaultFloatEnvironment environment;
      const Share share{units * task / tasks, units * (task + 1) / tasks};
      const Share rows = by_columns ? Share{0, panels} : share;
      const Share columns = by_columns ? share : Share{0, x.count};
      if (!(in_integers_ ? run<CodedBlock>(x, y, rows, columns)
                         : run<FloatBlock>(x, y, rows, columns))) {
        finite = false;
      }
    });
    if (!finite) throw_non_finite(x);
  }

 private:
  struct Share {
    std::size_t first;
    std::size_t end;
  };

  /// Blocks of activations: those of one column, or the same one of several.
  struct Run {
    std::size_t block;
    std::size_t column;
    std::size_t count;
    bool along_blocks;
  };

  static constexpr std::size_t most_gathered = 16;

  Product(const Kernels& kernels, const MatrixShape& shape, std::span<const float> bias,
          const Activations& activations, const Workers& workers)
      : kernels_(kernels),
        shape_(shape),
        activations_(activations),
        rounding_(rounding_for(activations)),
        workers_(workers),
        blocks_(shape.inputs, shape.inputs),
        start_(bias.begin(), bias.end()) {
    if (!bias.empty() && bias.size() != shape.outputs) {
      throw OptionError("the layer has ", shape.outputs, " outputs, but the bias has ", bias.size(),
                        " values");
    }
    start_.resize(ceil_div(shape.outputs, panel_rows) * panel_rows);
    workers_.start();
  }

  static void check_scales(const Packed<const std::uint8_t>& packed) {
    for (std::size_t pack = 0; pack < packed.layout.pack_count(); ++pack) {
      if (!scalar::is_finite(packed.parameters(pack).scale)) throw_damaged_scale();
    }
  }

  /// The kernels take calibrated codes for levels. What that adds is the product with zeros.
  void subtract_zero_point() {
    std::vector<float> bias(start_.size());
    std::swap(bias, start_);
    const std::vector<float> zeros(shape_.inputs);
    std::vector<float> excess(shape_.outputs);
    run({{reinterpret_cast<const std::uint8_t*>(zeros.data()), zeros.size(), 1}},
        {excess.data(), excess.size(), 1});
    for (std::size_t i = 0; i < excess.size(); ++i) start_[i] = bias[i] - excess[i];
  }

  void check(const Input& x, const Columns<float>& y) const {
    if (x.rows != shape_.inputs) {
      throw OptionError("the layer has ", shape_.inputs, " inputs, but x has ", x.rows, " rows",
                        x.count == shape_.inputs ? "; samples are columns, so transpose it" : "");
    }
    if (y.rows != shape_.outputs || y.count != x.count) {
      throw OptionError("the product has the shape ", Shape{shape_.outputs, x.count},
                        ", but y has ", Shape{y.rows, y.count});
    }
    const Input written{{reinterpret_cast<const std::uint8_t*>(y.data), y.rows, y.count, y.row_step,
                         y.column_step}};
    if (x.rows * y.rows * x.count != 0 && overlap(x, written)) {
      throw OptionError("x and y overlap; use y = layer * x, which makes a new matrix");
    }
  }

  [[noreturn, gnu::cold]] static void throw_non_finite(const Input& x) {
    std::size_t index = 0;
    const auto value = [&] {
      return read_element(x.type, x.address(index % x.rows, index / x.rows));
    };
    while (index + 1 < x.rows * x.count && scalar::is_finite(value())) ++index;
    throw ValueError(text("the activation in row ", index % x.rows, ", column ", index / x.rows,
                          scalar::is_nan(value()) ? " is NaN" : " is infinite or beyond float"),
                     index);
  }

  /// False if an activation is not finite.
  template <class Block>
  [[nodiscard, gnu::noinline]] bool run(const Input& x, const Columns<float>& y, Share panels,
                                        Share columns) const {
    constexpr std::size_t room = tuning::staged_activation_bytes / sizeof(Block);
    alignas(64) std::array<Block, room> staged;  // NOLINT(*-member-init)
    const std::size_t first_row = panels.first * panel_rows;
    const std::size_t rows = std::min(panels.end * panel_rows, y.rows) - first_row;
    for (std::size_t column = columns.first; column < columns.end;) {
      const std::size_t count = std::min(most_columns, columns.end - column);
      Pass pass{.weights = panels_ ? panels_->view() : PanelView{},
                .first_panel = panels.first,
                .staged = staged.data(),
                .y = {y.data + y.index(first_row, column), rows, count, y.row_step, y.column_step},
                .start = start_.data() + first_row};
      do {
        pass.blocks = std::min(room / count, blocks_.count() - pass.first_block);
        if (!stage(x, column, pass, staged.data())) return false;
        multiply(pass);
        pass.start = nullptr;
        pass.first_block += pass.blocks;
      } while (pass.first_block < blocks_.count());
      column += count;
    }
    return true;
  }

  void multiply(const Pass& pass) const {
    const auto cells = static_cast<std::size_t>(pass.weights.cells);
    if (as_stored_) return multiply_as_stored(*as_stored_, pass);
    (in_integers_ ? kernels_.by_codes[cells] : kernels_.by_floats[cells])(pass);
  }

  /// Stages a pass's activations in runs along the columns or the blocks, whichever fill vectors.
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
      if (!stage_blocks({padded.bytes(), sizeof(FloatBlock)}, count, to + done * stride))
        return false;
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

  /// Decodes a few panels' block at a time, and multiplies that.
  [[gnu::noinline]] void multiply_as_stored(const QuantizedBase& q, const Pass& whole) const {
    constexpr std::size_t tile_rows = 128;
    const DequantizeJob job{detail::kernels_for<DequantizeKernels>(Isa::Avx512),
                            Storage::of(q),
                            {},
                            false,
                            true,
                            false};
    Dequantizer dequantizer(job);
    const auto decode = [&](std::size_t first, std::size_t count, float* to) {
      dequantizer.run_part(first,
                           {reinterpret_cast<std::uint8_t*>(to), ScalarType::Float32, count});
    };
    std::array<std::array<float, tile_rows>, block_inputs> tile;  // NOLINT(*-member-init)
    Pass pass = whole;
    pass.weights = {.lines = reinterpret_cast<const std::uint8_t*>(tile.data()),
                    .line_bytes = sizeof tile[0],
                    .panel_bytes = panel_rows * sizeof(float),
                    .steps = blocks_.padded_length() / step_inputs};
    pass.first_panel = pass.first_block = 0;
    pass.blocks = 1;
    for (std::size_t done = 0; done < whole.y.rows; done += tile_rows) {
      const std::size_t row = whole.first_panel * panel_rows + done;
      pass.y.data = whole.y.data + whole.y.index(done, 0);
      pass.y.rows = std::min(tile_rows, whole.y.rows - done);
      for (std::size_t i = 0; i < whole.blocks; ++i) {
        const std::size_t start = blocks_.start(whole.first_block + i);
        const std::size_t length = blocks_.length(whole.first_block + i);
        if (length < block_inputs || pass.y.rows < tile_rows) tile = {};
        for (std::size_t k = 0; k < length && shape_.order == Order::ColMajor; ++k) {
          decode(shape_.element(row, start + k), pass.y.rows, tile[k].data());
        }
        for (std::size_t r = 0; r < pass.y.rows && shape_.order == Order::RowMajor; ++r) {
          FloatBlock weights;  // NOLINT(*-member-init)
          decode(shape_.element(row + r, start), length, weights.data());
          for (std::size_t k = 0; k < length; ++k) tile[k][r] = weights[k];
        }
        pass.staged = static_cast<const FloatBlock*>(whole.staged) + i * pass.y.count;
        pass.start = i == 0 && whole.start != nullptr ? whole.start + done : nullptr;
        kernels_.by_floats[static_cast<std::size_t>(Cells::Floats)](pass);
      }
    }
  }

  const Kernels& kernels_;
  MatrixShape shape_;
  Activations activations_;
  Rounding rounding_;
  Workers workers_;
  Blocks blocks_;
  std::vector<float> start_;  ///< Where each output's sum starts.
  std::optional<Panels> panels_;
  std::optional<Quantized<FormatSpec>> as_stored_;  ///< Instead, if its packs do not suit panels.
  bool in_integers_ = false;
};

}  // namespace uniquant::detail::linear

#pragma once

// A layer's weights times a batch of activations: passes and threads.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/linear/panels.hpp"
#include "uniquant/linear/stager.hpp"
#include "uniquant/linear/stored_matrix.hpp"

namespace uniquant::detail::linear {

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
      as_stored_.emplace(q, shape);
      return;
    }
    blocks_ = Blocks(shape.inputs, *pack_size);
    panels_.emplace(kernels, packed, shape, blocks_, workers);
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
  Product(const Kernels& kernels, const MatrixShape& shape, std::span<const float> bias,
          const Activations& activations, const Workers& workers)
      : kernels_(kernels),
        shape_(shape),
        activations_(activations),
        rounding_(rounding_for(activations)),
        workers_(workers),
        blocks_(shape.inputs, shape.inputs),
        start_(bias.begin(), bias.end()) {
    start_.resize(ceil_div(shape.outputs, panel_rows) * panel_rows);
    workers_.start();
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
        if (!Stager(kernels_, blocks_, rounding_).stage(x, column, pass, staged.data())) {
          return false;
        }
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
    if (as_stored_) return as_stored_->multiply(kernels_, blocks_, pass);
    (in_integers_ ? kernels_.by_codes[cells] : kernels_.by_floats[cells])(pass);
  }

  const Kernels& kernels_;
  MatrixShape shape_;
  Activations activations_;
  Rounding rounding_;
  Workers workers_;
  Blocks blocks_;
  std::vector<float> start_;  ///< Where each output's sum starts.
  std::optional<Panels> panels_;
  std::optional<StoredMatrix> as_stored_;  ///< Instead, if its packs do not suit panels.
  bool in_integers_ = false;
};

}  // namespace uniquant::detail::linear

#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>

#include "uniquant/cpu/linear_kernels.hpp"
#include "uniquant/linear/weights.hpp"

namespace uniquant::detail::linear {

/// The indices [first, end).
struct Share {
  std::size_t first;
  std::size_t end;
};

/// The cut of a row into packs, and of those into blocks of equal length.
class Blocks {
 public:
  Blocks(std::size_t inputs, std::size_t pack_size)
      : inputs_(inputs),
        pack_size_(std::max<std::size_t>(std::min(pack_size, inputs), 1)),
        per_pack_(ceil_div(pack_size_, block_inputs)),
        length_(ceil_div(ceil_div(pack_size_, per_pack_), step_inputs) * step_inputs),
        count_(inputs / pack_size_ * per_pack_ + ceil_div(inputs % pack_size_, length_)) {}

  [[nodiscard]] std::size_t count() const noexcept { return count_; }
  [[nodiscard]] std::size_t per_pack() const noexcept { return per_pack_; }
  [[nodiscard]] std::size_t packs() const noexcept { return ceil_div(inputs_, pack_size_); }
  [[nodiscard]] std::size_t padded_length() const noexcept { return length_; }

  /// The first input of a block, or the number of inputs past the last.
  [[nodiscard]] std::size_t start(std::size_t block) const noexcept {
    return std::min(block / per_pack_ * pack_size_ + block % per_pack_ * length_, inputs_);
  }
  [[nodiscard]] std::size_t length(std::size_t block) const noexcept {
    return start(block + 1) - start(block);
  }

  /// How many blocks from the first on are 32 inputs each.
  [[nodiscard]] std::size_t whole() const noexcept {
    const bool has_gaps = pack_size_ % block_inputs != 0 && pack_size_ < inputs_;
    return length_ != block_inputs || has_gaps ? 0 : inputs_ / block_inputs;
  }

 private:
  std::size_t inputs_;
  std::size_t pack_size_;
  std::size_t per_pack_;
  std::size_t length_;
  std::size_t count_;
};

/// How many inputs of a row share their parameters, unless packs run across rows or are so short
/// that padding would outweigh them.
inline std::optional<std::size_t> pack_along_inputs(const Packed<const std::uint8_t>& packed,
                                                    const MatrixShape& shape) {
  const Layout& layout = packed.layout;
  std::size_t equal = 0;
  while (equal < layout.pack_count() && packed.parameters(equal) == packed.parameters(0)) ++equal;
  if (equal == layout.pack_count()) return shape.inputs;

  const std::size_t input_step = shape.order == Order::RowMajor ? 1 : shape.outputs;
  if (layout.inner != input_step || layout.axis % shape.inputs != 0) return std::nullopt;
  const std::size_t shared = layout.axis == shape.inputs ? std::min(layout.pack_size, shape.inputs)
                                                         : std::gcd(layout.pack_size, shape.inputs);
  if (shared < std::min(step_inputs, shape.inputs)) return std::nullopt;
  return shared;
}

}  // namespace uniquant::detail::linear

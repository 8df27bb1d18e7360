#pragma once

/// Storing a tensor in a given number of bits, with close to the least error that is possible.
/// Needs Eigen and threads.
///
///     auto c = uniquant::compress(weights, {.bits = 3.5});
///     auto back = uniquant::decompress(c);
///
/// The bytes and the decoded values never depend on the instruction set, the number of threads or
/// the compiler's flags. Zeros stay exact.

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "uniquant/quantize.hpp"
#include "uniquant/trellis/tensor.hpp"

namespace uniquant {

struct CompressOptions {
  /// For each value, counting all bytes: at least 1, and at most 16.
  double bits = 4.5;
  /// Counts the calling thread; 0 is one per core.
  int threads = 0;
  Eigen::ThreadPoolInterface* pool = nullptr;
  Isa isa = Isa::Avx512;
};

struct DecompressOptions {
  int threads = 0;
  Eigen::ThreadPoolInterface* pool = nullptr;
  Isa isa = Isa::Avx512;
};

/// Store all three members to keep a tensor. `Plain` is what `decompress` returns.
template <class Plain = std::vector<float>>
struct Compressed {
  Shape shape;
  Order order = Order::RowMajor;
  std::vector<std::uint8_t> bytes;

  [[nodiscard]] double bits_per_value() const {
    return bytes.empty()
               ? 0
               : 8 * static_cast<double>(bytes.size()) / static_cast<double>(shape.count());
  }
};

/// Throws a ValueError for NaN or infinity, and an OptionError if the tensor is too short for so
/// few bits.
template <Tensor Input>
[[nodiscard]] auto compress(const Input& input, const CompressOptions& options = {}) {
  Compressed<typename TensorTraits<Input>::Plain> result;
  const detail::Workers workers(options.threads, options.pool);
  TensorTraits<Input>::read(input, [&](const TensorView& view) {
    result = {view.shape, view.order,
              detail::trellis::TensorEncoder(view, workers, options.isa).encode(options.bits)};
  });
  return result;
}

/// Decodes into a tensor of the same shape, or into a range in the source's element order. Throws
/// an Error for bytes that cannot be of this shape; they have no checksum.
template <class Plain, Tensor Output>
void decompress_into(const Compressed<Plain>& compressed, Output&& output,
                     const DecompressOptions& options = {}) {
  const detail::Workers workers(options.threads, options.pool);
  detail::TraitsOf<Output>::write(
      output, compressed.shape, compressed.order, [&](const MutableTensorView& view) {
        detail::trellis::decode_tensor(compressed.bytes, view, workers, options.isa);
      });
}

template <class Plain>
[[nodiscard]] Plain decompress(const Compressed<Plain>& compressed,
                               const DecompressOptions& options = {}) {
  Plain plain = TensorTraits<Plain>::make(compressed.shape);
  decompress_into(compressed, plain, options);
  return plain;
}

}  // namespace uniquant

#pragma once

/// Quantizing tensors on the CPU. Needs Eigen and threads.
///
///     auto q = uniquant::quantize<uniquant::Format<4, 32>>(weights);
///     auto back = uniquant::dequantize(q);
///
/// The bytes depend on the values, the format and the axis: never on the instruction set, the
/// number of threads or the compiler's flags.

#include <vector>

#include "uniquant/cpu/dispatch.hpp"
#include "uniquant/cpu/driver.hpp"
#include "uniquant/error.hpp"
#include "uniquant/pack/format.hpp"
#include "uniquant/pack/reference.hpp"
#include "uniquant/tensor/bad_values.hpp"
#include "uniquant/tensor/eigen.hpp"
#include "uniquant/tensor/options.hpp"
#include "uniquant/tensor/quantized.hpp"
#include "uniquant/tensor/view.hpp"
#include "uniquant/value/error_stats.hpp"

namespace uniquant {

namespace detail {

/// Calls fill(source, packed), which is false for bad values, and handles those as the options say.
template <std::invocable<const Source&, const Packed<std::uint8_t>&> Fill>
void fill_or_throw(const TensorView& given, const TensorDescription& next, QuantizedBase& q,
                   NonFinite non_finite, const Fill& fill) {
  const Source source = elements_of(given);
  const auto packed = Storage::reset(q, next);
  if (packed.layout.size() == 0 || fill(source, packed)) return;
  TensorView view = given;
  std::vector<float> finite;
  if (non_finite == NonFinite::Replace) {
    finite = replace_non_finite(source, packed.layout);
    view = {finite.data(), ScalarType::Float32, view.shape, view.order};
    if (fill(elements_of(view), packed)) return;
  }
  Storage::clear(q);
  throw find_bad_value(view, packed.format, packed.layout);
}

inline void quantize_view(const QuantizeKernels& kernels, const FormatSpec& format,
                          const TensorView& view, QuantizedBase& q,
                          const QuantizeOptions& options) {
  const Workers workers(options.threads, options.pool);
  const auto fill = [&](const Source& source, const Packed<std::uint8_t>& packed) {
    return run(kernels, source, packed, workers);
  };
  const int axis = options.axis.value_or(q.axis());
  const bool is_as_before = q.size() != 0 && format == q.format() && view.shape == q.shape() &&
                            view.order == q.order() && axis == q.axis();
  if (is_as_before && fill(elements_of(view), Storage::writable(q))) return;
  fill_or_throw(view, {format, view.shape, view.order, axis}, q, options.non_finite, fill);
}

}  // namespace detail

/// Quantizes into `q`, reusing its storage. Its axis and pack size stay unless the options set
/// them. After a ValueError, `q` is empty.
template <Tensor Input, AnyFormat F, class Plain>
void quantize_into(const Input& input, Quantized<F, Plain>& q,
                   const QuantizeOptions& options = {}) {
  const FormatSpec format = detail::requested_format<F>(q.format(), options.pack_size);
  const auto& kernels = detail::kernels_for<detail::QuantizeKernels, F>(format, options.isa);
  TensorTraits<Input>::read(input, [&](const TensorView& view) {
    detail::quantize_view(kernels, format, view, q, options);
  });
}

/// Quantizes an Eigen object, a contiguous range or a view to the format `F`.
template <StaticFormat F, Tensor Input>
[[nodiscard]] auto quantize(const Input& input, const QuantizeOptions& options = {}) {
  Quantized<F, typename TensorTraits<Input>::Plain> q;
  quantize_into(input, q, options);
  return q;
}

template <StaticFormat F, class Input>
void quantize(const Input& /*input*/, const QuantizeOptions& /*options*/ = {}) {
  static_assert(
      Tensor<Input>,
      "uniquant: an input is an Eigen matrix or array, a contiguous range or a TensorView, of "
      "double, float, half or bfloat16; for xtensor, include <uniquant/xtensor.hpp>");
}

/// The same, to a format that is chosen at run time.
template <Tensor Input>
[[nodiscard]] auto quantize(const Input& input, const FormatSpec& format,
                            const QuantizeOptions& options = {}) {
  Quantized<FormatSpec, typename TensorTraits<Input>::Plain> q(format);
  quantize_into(input, q, options);
  return q;
}

/// Decodes into a tensor of the same shape, or into a range in the source's element order. Values
/// saturate at the ends of the output type's range.
template <AnyFormat F, class Plain, Tensor Output>
void dequantize_into(const Quantized<F, Plain>& q, Output&& output,
                     const DequantizeOptions& options = {}) {
  const detail::Workers workers(options.threads, options.pool);
  const auto& kernels = detail::kernels_for<detail::DequantizeKernels, F>(q.format(), options.isa);
  detail::TraitsOf<Output>::write(output, q.shape(), q.order(), [&](const MutableTensorView& view) {
    detail::run(kernels, detail::Storage::of(q), detail::elements_of(view), options.literal,
                options.balanced, workers);
  });
}

/// Decodes into a new tensor of the source's kind, shape and element type.
template <AnyFormat F, class Plain>
[[nodiscard]] Plain dequantize(const Quantized<F, Plain>& q,
                               const DequantizeOptions& options = {}) {
  Plain plain = TensorTraits<Plain>::make(q.shape());
  dequantize_into(q, plain, options);
  return plain;
}

/// The error of `decoded` against `original`, which has its shape and element order.
template <Tensor Original, Tensor Decoded>
[[nodiscard]] ErrorStats error_stats(const Original& original, const Decoded& decoded,
                                     int threads = 0) {
  ErrorStats stats;
  TensorTraits<Original>::read(original, [&](const TensorView& before) {
    TensorTraits<Decoded>::read(decoded, [&](const TensorView& after) {
      detail::check_comparable(before, after);
      stats = detail::run(detail::kernels_for<detail::CompareKernels>(Isa::Avx512),
                          detail::elements_of(before), detail::elements_of(after),
                          before.shape.count(), detail::Workers(threads));
    });
  });
  return stats;
}

/// The error of `q` against the tensor that it was made from.
template <Tensor Original, AnyFormat F, class Plain>
[[nodiscard]] ErrorStats error_stats(const Original& original, const Quantized<F, Plain>& q,
                                     int threads = 0) {
  detail::Buffer floats(q.size() * sizeof(float));
  const MutableTensorView decoded{floats.data(), ScalarType::Float32, q.shape(), q.order()};
  dequantize_into(q, decoded, {.threads = threads});
  return error_stats(original, decoded, threads);
}

}  // namespace uniquant

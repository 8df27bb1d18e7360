#pragma once

/// Choosing ranges by more than the least and the greatest value. Needs what quantize.hpp does.
///
///     auto q = uniquant::quantize(weights, config);
///
///     uniquant::Observer observer(uniquant::CalibrationMethod::Percentile(0.01F, 99.99F));
///     for (const auto& batch : batches) observer.observe(batch);
///     uniquant::Range range = observer.range();

#include <span>
#include <vector>

#include "uniquant/calibration/channels.hpp"
#include "uniquant/calibration/observer.hpp"
#include "uniquant/config/quantization_config.hpp"
#include "uniquant/quantize.hpp"

namespace uniquant {

namespace detail {

/// For a type of integers. Few scales cost nothing as floats, which ONNX's are too.
inline FormatSpec format_of(QuantizationType type, const QuantizationGranularity& granularity,
                            Scheme scheme) {
  const bool in_groups = granularity.kind == QuantizationGranularity::Kind::PerGroup;
  return {bits_of(type), in_groups ? granularity.group_size : whole_axis,
          in_groups ? ScalarType::BFloat16 : ScalarType::Float32,
          type == QuantizationType::Uint8 ? Scheme::Asymmetric : scheme};
}

inline Calibration calibration_of(QuantizationType type, Scheme scheme,
                                  const CalibrationMethod& method, Isa isa = Isa::Avx512) {
  return {method, type == QuantizationType::Uint8 && scheme == Scheme::Symmetric, isa};
}

inline void quantize_view(const TensorView& view, const QuantizationConfig& config,
                          QuantizedBase& q, const QuantizeOptions& options) {
  using enum QuantizationGranularity::Kind;
  validate(config);
  if (is_floating(config.qtype)) {
    throw OptionError(name_of(config.qtype), " has no codes or scales; cast the tensor instead");
  }
  const FormatSpec format = format_of(config.qtype, config.granularity, config.scheme);
  if (options.pack_size.value_or(format.pack_size) != format.pack_size) {
    throw OptionError("pack_size contradicts the granularity ", config.granularity);
  }
  const Calibration calibration =
      calibration_of(config.qtype, config.scheme, config.calibration, options.isa);
  const Workers workers(options.threads, options.pool);
  const int axis = config.granularity.kind == PerTensor ? all_axes : options.axis.value_or(-1);
  const TensorDescription next(format, view.shape, view.order, axis);
  fill_or_throw(
      view, next, q, options.non_finite,
      [&](const Source& source, const Packed<std::uint8_t>& packed) {
        if (config.granularity.kind != PerChannel || view.shape.rank() <= 2 || axis == all_axes) {
          return quantize_calibrated(source, packed, calibration, workers);
        }
        // A channel is then several packs, which all get its parameters.
        const bool packs_lead = axis == 0 || axis == -static_cast<int>(view.shape.rank());
        const ElementReader read = reader_of(source);
        const auto table = calibrate_channels(
            read, source.type, channels_of(view.shape, view.order, packs_lead ? -1 : 0), format,
            calibration, workers);
        if (table) table->fill(packed, 0);
        return table && run_given(configured_kernels(format, options.isa), source, packed, workers);
      });
}

}  // namespace detail

/// Quantizes with a configuration's type, granularity, scheme and calibration, reusing the storage
/// of `q`. A channel is a line along the options' axis: by default, a matrix's row.
template <Tensor Input, class Plain, std::same_as<QuantizationConfig> Config>
void quantize_into(const Input& input, Quantized<FormatSpec, Plain>& q, const Config& config,
                   const QuantizeOptions& options = {}) {
  TensorTraits<Input>::read(
      input, [&](const TensorView& view) { detail::quantize_view(view, config, q, options); });
}

template <Tensor Input, std::same_as<QuantizationConfig> Config>
[[nodiscard]] auto quantize(const Input& input, const Config& config,
                            const QuantizeOptions& options = {}) {
  Quantized<FormatSpec, typename TensorTraits<Input>::Plain> q;
  quantize_into(input, q, config, options);
  return q;
}

/// ONNX's QuantizeLinear, with parameters for each pack or one set for all. Scales are rounded to
/// the format's type, and values beyond their reach saturate.
template <Tensor Input>
[[nodiscard]] auto quantize_with(const Input& input, const FormatSpec& format,
                                 std::span<const Parameters> parameters,
                                 const QuantizeOptions& options = {}) {
  namespace scalar = detail::scalar;
  Quantized<FormatSpec, typename TensorTraits<Input>::Plain> q;
  const detail::Workers workers(options.threads, options.pool);
  TensorTraits<Input>::read(input, [&](const TensorView& view) {
    const TensorDescription next(detail::requested_format<FormatSpec>(format, options.pack_size),
                                 view.shape, view.order, options.axis.value_or(-1));
    if (parameters.size() != 1 && parameters.size() != next.pack_count()) {
      throw OptionError("there are ", next.pack_count(), " packs, but parameters for ",
                        parameters.size());
    }
    detail::fill_or_throw(
        view, next, q, options.non_finite, [&](const detail::Source& source, const auto& packed) {
          const detail::DefaultFloatEnvironment environment;
          for (std::size_t pack = 0; pack < next.pack_count(); ++pack) {
            auto [scale, zero_point] = parameters[parameters.size() == 1 ? 0 : pack];
            if (scalar::is_finite(scale)) scale = scalar::round_to(format.scale_type, scale);
            scalar::check_parameters(format, scale, zero_point);
            packed.set(pack, {scale, zero_point});
          }
          return run_given(detail::configured_kernels(packed.format, options.isa), source, packed,
                           workers);
        });
  });
  return q;
}

}  // namespace uniquant

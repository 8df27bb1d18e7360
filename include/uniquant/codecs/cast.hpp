#pragma once

#include <algorithm>
#include <memory>

#include "uniquant/codecs/codec.hpp"
#include "uniquant/cpu/calibration_kernels.hpp"

namespace uniquant::detail {

/// The elements, rounded to a narrower floating-point type.
class CastCodec final : public ElementwiseCodec {
 public:
  static constexpr std::string_view id = "cast";

  CastCodec(ScalarType stored, ScalarType own, std::size_t count)
      : stored_(stored), own_(own), count_(count) {}

  static std::shared_ptr<const Codec> read(Json parameters, const TensorInfo& tensor,
                                           ByteSpan /*tables*/) {
    const std::optional<ScalarType> stored = parameters["type"].choice(ScalarType::Float32);
    if (!stored) {
      throw TooNew("the tensor ", quote(tensor.name), " is cast to ",
                   quote(parameters["type"].string()));
    }
    const std::optional<ScalarType> own = tensor.scalar_type();
    if (!own) throw Malformed("only floating-point numbers can be cast");
    return std::make_shared<CastCodec>(*stored, *own, tensor.count());
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return true; }
  [[nodiscard]] std::optional<ScalarType> stored_type() const override { return stored_; }
  void write(JsonWriter& json) const override { json.field("type", name_of(stored_)); }

  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    return std::min(chunk_values, count_ - first);
  }
  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return size == run.count * size_of(stored_);
  }

  /// Refuses a value past the stored type's range, rather than make it infinite or clip it, and
  /// values that are all so small that a half would keep few of their bits.
  [[nodiscard]] bool encode(Run run, ByteSpan elements, const Device& /*device*/,
                            Buffer& chunk) const override {
    chunk.reset(run.count * size_of(stored_));
    const auto [low, high, nearest] =
        convert({elements.data(), own_, run.count}, stored_, chunk.data());
    const float peak = scalar::as_floats(scalar::peak_of({low, high}));
    const bool underflows = stored_ == ScalarType::Float16 && peak > 0 && peak < 0x1p-20F;
    return !underflows && scalar::as_bits(scalar::saturate(stored_, peak)) == scalar::as_bits(peak);
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& /*device*/,
              std::uint8_t* elements) const override {
    refuse_levels(options, "as floats");
    convert({chunk.data(), stored_, run.count}, type.value_or(own_), elements);
  }

 private:
  static Ends convert(const Source& source, ScalarType type, std::uint8_t* to) {
    const DefaultFloatEnvironment environment;
    const CalibrationKernels& kernels = calibration_kernels(Isa::Avx512);
    ValueStage floats;
    Ends ends;
    for (std::size_t done = 0; done < source.line; done += tuning::stage_values) {
      const std::size_t count = std::min(tuning::stage_values, source.line - done);
      kernels.widen(source.type, source.address(done), count, floats.data());
      kernels.find_ends(floats.bytes(), count, {}, ends);
      kernels_for<DequantizeKernels>(Isa::Avx512)
          .narrow(type, floats.data(), count, to + done * size_of(type));
    }
    return ends;
  }

  ScalarType stored_;
  ScalarType own_;
  std::size_t count_;
};

}  // namespace uniquant::detail

#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "uniquant/codecs/exact.hpp"
#include "uniquant/entropy/floats.hpp"

namespace uniquant::detail {

/// Floats with fewer significant bits and their whole range, so that none becomes zero or infinite.
/// Signs and exponents are entropy coded, which is too slow for more than vectors.
class FloatsCodec final : public Codec {
 public:
  static constexpr std::string_view id = "floats";

  FloatsCodec(int mantissa_bits, ScalarType type, std::size_t count)
      : bits_(mantissa_bits), type_(type), count_(count) {}

  static std::shared_ptr<const Codec> read(Json parameters, const TensorInfo& tensor,
                                           ByteSpan /*tables*/) {
    const std::uint64_t bits = parameters["bits"].count();
    const std::optional<ScalarType> type = tensor.scalar_type();
    if (!type || bits > 23) throw Malformed("it cannot be floats of ", bits, " bits");
    return std::make_shared<FloatsCodec>(static_cast<int>(bits), *type, tensor.count());
  }

  /// Whether rounding moves it by no more than a part of its size.
  static bool holds(float value) {
    return (bits_in(value) & magnitude_bits) == 0 || std::abs(exponent_of(value)) < 127;
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return true; }
  void write(JsonWriter& json) const override { json.field("bits", bits_); }
  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    return std::min(chunk_values, count_ - first);
  }
  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return run.count <= chunk_values && size != 0;
  }

  [[nodiscard]] bool encode(Run run, ByteSpan elements, const Device& /*device*/,
                            Buffer& chunk) const override {
    MixingCoder coder(MixingCoder::Effort::First, 0);
    float last = 0;
    for (std::size_t i = 0; i < run.count; ++i) {
      const float value = read_element(type_, &elements[i * size_of(type_)]);
      if (!holds(value)) return false;
      code(coder, with_mantissa(value, bits_), last);
    }
    chunk.assign(coder.finish_encoding());
    return true;
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& /*device*/,
              std::uint8_t* elements) const override {
    refuse_levels(options, "for a size target");
    MixingCoder coder(MixingCoder::Effort::First, 0, chunk);
    const ScalarType wanted = type.value_or(type_);
    float last = 0;
    for (std::size_t i = 0; i < run.count; ++i) {
      ExactCodec::write_number(wanted, code(coder, 0, last), elements + i * size_of(wanted));
    }
    coder.finish_decoding();
  }

 private:
  enum class Field : std::uint8_t { Float };

  float code(MixingCoder& coder, float value, float& last) const {
    return code_float(coder, Field::Float, 0, value, last, [&](int) { return bits_; });
  }

  int bits_;
  ScalarType type_;
  std::size_t count_;
};

}  // namespace uniquant::detail

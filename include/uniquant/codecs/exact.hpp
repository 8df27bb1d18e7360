#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#include "uniquant/codecs/codec.hpp"

namespace uniquant::detail {

/// The elements as they are.
class ExactCodec final : public ElementwiseCodec {
 public:
  static constexpr std::string_view id = "exact";

  explicit ExactCodec(const TensorInfo& tensor)
      : count_(tensor.count()),
        element_size_(tensor.element_size),
        type_(tensor.scalar_type()),
        read_number_(number_reader(tensor)) {}

  static std::shared_ptr<const Codec> read(Json /*parameters*/, const TensorInfo& tensor,
                                           ByteSpan /*tables*/) {
    return std::make_shared<ExactCodec>(tensor);
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return false; }
  void write(JsonWriter& /*json*/) const override {}

  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    return std::min(chunk_values, count_ - first);
  }

  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return size == run.count * element_size_;
  }

  [[nodiscard]] bool encode(Run /*run*/, ByteSpan elements, const Device& /*device*/,
                            Buffer& chunk) const override {
    chunk.assign(elements);
    return true;
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& /*options*/, const Device& /*device*/,
              std::uint8_t* elements) const override {
    if (!type || type == type_) {
      std::memcpy(elements, chunk.data(), chunk.size());
      return;
    }
    if (read_number_ == nullptr) throw OptionError("it does not hold numbers; read its bytes");
    for (std::size_t i = 0; i < run.count; ++i) {
      write_number(*type, read_number_(chunk.data() + i * element_size_),
                   elements + i * size_of(*type));
    }
  }

  /// Unlike the kernels, these keep NaN and infinity.
  static void write_number(ScalarType type, double number, std::uint8_t* to) {
    if (type == ScalarType::BFloat16) return write_as<bfloat16>(number, to);
    if (type == ScalarType::Float16) return write_as<half>(number, to);
    return type == ScalarType::Float32 ? write_as<float>(number, to) : write_as<double>(number, to);
  }

 private:
  template <class T>
  static double read_as(const std::uint8_t* from) {
    T value{};
    std::memcpy(static_cast<void*>(&value), from, sizeof value);
    return static_cast<double>(value);
  }

  template <class T>
  static void write_as(double number, std::uint8_t* to) {
    const auto value = static_cast<T>(number);
    std::memcpy(to, &value, sizeof value);
  }

  using NumberReader = double (*)(const std::uint8_t*);

  static NumberReader number_reader(const TensorInfo& tensor) {
    struct Type {
      std::string_view dtype;
      std::size_t size;
      NumberReader read;
    };
    static constexpr std::array<Type, 13> types{{
        {"bfloat16", 2, read_as<bfloat16>},
        {"float16", 2, read_as<half>},
        {"float32", 4, read_as<float>},
        {"float64", 8, read_as<double>},
        {"int8", 1, read_as<std::int8_t>},
        {"uint8", 1, read_as<std::uint8_t>},
        {"int16", 2, read_as<std::int16_t>},
        {"uint16", 2, read_as<std::uint16_t>},
        {"int32", 4, read_as<std::int32_t>},
        {"uint32", 4, read_as<std::uint32_t>},
        {"int64", 8, read_as<std::int64_t>},
        {"uint64", 8, read_as<std::uint64_t>},
        {"bool", 1, read_as<std::uint8_t>},
    }};
    for (const Type& type : types) {
      if (type.dtype == tensor.dtype && type.size == tensor.element_size) return type.read;
    }
    return nullptr;
  }

  std::size_t count_;
  std::size_t element_size_;
  std::optional<ScalarType> type_;
  NumberReader read_number_;
};

}  // namespace uniquant::detail

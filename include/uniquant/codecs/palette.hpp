#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <optional>
#include <string>

#include "uniquant/codecs/exact.hpp"

namespace uniquant::detail {

/// Up to 256 distinct elements of up to 8 bytes, numbered as they came.
class Palette {
 public:
  static constexpr std::size_t most = 256;

  explicit Palette(std::size_t element_size) : element_size_(element_size) {}

  [[nodiscard]] ByteSpan bytes() const { return bytes_of(elements_); }
  [[nodiscard]] std::size_t size() const { return elements_.size() / element_size_; }
  [[nodiscard]] int bits() const { return static_cast<int>(std::bit_width(size() - 1)); }

  /// False if they are too many.
  bool add(ByteSpan elements) {
    for (std::size_t i = 0; i < elements.size(); i += element_size_) {
      const std::uint64_t key = key_of(&elements[i]);
      Slot& slot = slots_[place_of(key)];
      if (slot.number != none) continue;
      if (size() == most) return false;
      slot = {key, static_cast<int>(size())};
      elements_ += text_of(elements.subspan(i, element_size_));
    }
    return true;
  }

  /// Negative if it is not there.
  [[nodiscard]] int number_of(const std::uint8_t* element) const {
    return slots_[place_of(key_of(element))].number;
  }

 private:
  static constexpr int none = -1;
  static constexpr int slot_bits = 10;

  struct Slot {
    std::uint64_t key = 0;
    int number = none;
  };

  [[nodiscard]] std::uint64_t key_of(const std::uint8_t* element) const {
    std::uint64_t key = 0;
    for (std::size_t i = 0; i < element_size_; ++i) key = key << 8 | element[i];
    return key;
  }

  [[nodiscard]] std::size_t place_of(std::uint64_t key) const {
    std::size_t place = key * 0x9e37'79b9'7f4a'7c15 >> (64 - slot_bits);
    while (slots_[place].number != none && slots_[place].key != key) {
      place = (place + 1) % slots_.size();
    }
    return place;
  }

  std::size_t element_size_;
  std::string elements_;
  std::array<Slot, 1 << slot_bits> slots_{};
};

/// Exact, for masks and for weights that are already on a grid. The tables are the distinct
/// elements, and a chunk is their numbers, packed as codes are.
class PaletteCodec final : public Codec {
 public:
  static constexpr std::string_view id = "palette";

  PaletteCodec(const TensorInfo& tensor, ByteSpan elements)
      : plain_(tensor),
        element_size_(tensor.element_size),
        elements_(text_of(elements)),
        bits_(palette().bits()) {}

  static std::shared_ptr<const Codec> read(Json /*parameters*/, const TensorInfo& tensor,
                                           ByteSpan tables) {
    if (tensor.element_size > sizeof(std::uint64_t) || tables.empty() ||
        tables.size() % tensor.element_size != 0 ||
        tables.size() / tensor.element_size > Palette::most) {
      throw Malformed("its palette does not fit its type");
    }
    return std::make_shared<PaletteCodec>(tensor, tables);
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return false; }
  [[nodiscard]] ByteSpan tables() const override { return bytes_of(elements_); }
  void write(JsonWriter& /*json*/) const override {}
  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    return plain_.chunk_length(first);
  }

  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return run.count <= chunk_values && size == packed_size(run.count, bits_);
  }

  [[nodiscard]] bool encode(Run run, ByteSpan elements, const Device& /*device*/,
                            Buffer& chunk) const override {
    const Palette numbers = palette();
    chunk.reset(packed_size(run.count, bits_));
    std::ranges::fill(chunk.span(), 0);
    for (std::size_t i = 0; i < run.count; ++i) {
      const int number = numbers.number_of(&elements[i * element_size_]);
      if (number < 0) return false;
      if (number != 0) scalar::write_field(chunk.data(), i, bits_, number);
    }
    return true;
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& device,
              std::uint8_t* elements) const override {
    Buffer plain(run.count * element_size_);
    for (std::size_t i = 0; i < run.count; ++i) {
      const std::size_t start =
          bits_ == 0 ? 0
                     : static_cast<std::size_t>(scalar::read_field(chunk.data(), i, bits_)) *
                           element_size_;
      if (start >= elements_.size()) throw Malformed("its palette is too short");
      std::memcpy(plain.data() + i * element_size_, &elements_[start], element_size_);
    }
    plain_.decode(run, plain.span(), type, options, device, elements);
  }

 private:
  [[nodiscard]] Palette palette() const {
    Palette result(element_size_);
    result.add(bytes_of(elements_));
    return result;
  }

  ExactCodec plain_;
  std::size_t element_size_;
  std::string elements_;
  int bits_;
};

}  // namespace uniquant::detail

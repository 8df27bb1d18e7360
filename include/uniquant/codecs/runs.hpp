#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#include "uniquant/codecs/exact.hpp"

namespace uniquant::detail {

/// Exact, for masks and the like: runs of equal elements, each a 4-byte length and the element.
class RunCodec final : public Codec {
 public:
  static constexpr std::string_view id = "runs";

  explicit RunCodec(const TensorInfo& tensor)
      : plain_(tensor), element_size_(tensor.element_size) {}

  static std::shared_ptr<const Codec> read(Json /*parameters*/, const TensorInfo& tensor,
                                           ByteSpan /*tables*/) {
    if (tensor.element_size > sizeof(double))
      throw Malformed("its elements are too large for runs");
    return std::make_shared<RunCodec>(tensor);
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return false; }
  void write(JsonWriter& /*json*/) const override {}
  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    return plain_.chunk_length(first);
  }

  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return run.count <= chunk_values && size != 0 && size % (length_size + element_size_) == 0;
  }

  [[nodiscard]] bool encode(Run run, ByteSpan elements, const Device& /*device*/,
                            Buffer& chunk) const override {
    const auto element = [&](std::size_t i) {
      return text_of(elements).substr(i * element_size_, element_size_);
    };
    std::string runs;
    for (std::size_t first = 0, end = 0; first < run.count; first = end) {
      while (end < run.count && element(end) == element(first)) ++end;
      runs += text_of(bytes_of_number(static_cast<std::uint32_t>(end - first)));
      runs += element(first);
    }
    chunk.assign(bytes_of(runs));
    return true;
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& device,
              std::uint8_t* elements) const override {
    Buffer plain(run.count * element_size_);
    std::size_t done = 0;
    for (; !chunk.empty(); chunk = chunk.subspan(length_size + element_size_)) {
      const auto length = number_in<std::uint32_t>(text_of(chunk));
      if (length > run.count - done) throw Malformed("its runs are too long");
      for (const std::size_t end = done + length; done < end; ++done) {
        std::memcpy(plain.data() + done * element_size_, &chunk[length_size], element_size_);
      }
    }
    if (done != run.count) throw Malformed("its runs are too short");
    plain_.decode(run, plain.span(), type, options, device, elements);
  }

 private:
  static constexpr std::size_t length_size = sizeof(std::uint32_t);

  ExactCodec plain_;
  std::size_t element_size_;
};

}  // namespace uniquant::detail

#pragma once

// A file of Uni-Quant 0.2 becomes one of ours in a scratch file. Its codes and scales are those of
// symmetric packs with float scales in another order, so no value changes.

#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/container.hpp"

namespace uniquant::detail::uni_quant {

/// Builds a chunk of the codec `packs`.
class ChunkBuilder {
 public:
  explicit ChunkBuilder(int bits) : bits_(bits) {}

  void add_scale(float scale) {
    scales_ += text_of(bytes_of_number(std::bit_cast<std::uint32_t>(scale)));
  }

  void add_level(int level) {
    codes_.resize(packed_size(count_ + 1, bits_));
    scalar::write_field(codes_.data(), count_++, bits_, level);
  }

  /// Uni-Quant's count from the lowest level, and have the high nibble first.
  void add_codes(ByteSpan codes, std::size_t count) {
    const std::size_t per_byte = bits_ == 8 ? 1 : 2;
    const std::size_t whole_bytes = count_ % per_byte == 0 ? count / per_byte : 0;
    for (const std::uint8_t byte : codes.first(whole_bytes)) {
      codes_.push_back(
          static_cast<std::uint8_t>(bits_ == 8 ? byte ^ 0x80 : std::rotl(byte, 4) ^ 0x88));
    }
    count_ += whole_bytes * per_byte;
    for (std::size_t i = whole_bytes * per_byte; i < count; ++i) {
      add_level((codes[i / 2] >> (1 - i % 2) * 4 & 15) - 8);
    }
  }

  [[nodiscard]] std::string bytes() const { return scales_ + std::string(text_of(codes_)); }

 private:
  int bits_;
  std::size_t count_ = 0;
  std::string scales_;
  std::vector<std::uint8_t> codes_;
};

/// Packs along the last axis.
inline std::shared_ptr<const Codec> codec_for(const TensorInfo& tensor, int bits,
                                              std::size_t pack_size) {
  const std::size_t row = tensor.shape.back();
  return std::make_shared<PackCodec>(
      FormatSpec{bits, static_cast<std::int64_t>(pack_size), ScalarType::Float32},
      Layout{tensor.count() / row, row, 1, pack_size}, ScalarType::Float32);
}

struct Migration {
  SourceModel model;  ///< Its tensors have no bytes.
  std::vector<std::shared_ptr<const Codec>> codecs;
  /// Called for each chunk, in order.
  std::function<std::string(std::size_t tensor, const Codec&, Run)> chunk;

  [[nodiscard]] Region write(std::string_view format) const {
    Manifest manifest;
    manifest.format = format;
    manifest.notes = {
        "this file was written by Uni-Quant 0.2, and does not tell the original's size"};
    for (const SourceFile& file : model.files) manifest.files.push_back({file.name, file.size});
    for (std::size_t i = 0; i < codecs.size(); ++i) {
      manifest.tensors.push_back(
          {model.tensors[i].info,
           model.tensors[i].place,
           codecs[i],
           codecs[i]->is_lossy() ? "as Uni-Quant stored it" : "shorter than a pack",
           {},
           {}});
      manifest.tensors.back().cut_into_chunks();
    }
    const auto payload = [&](const ByteSink& sink) {
      for (std::size_t i = 0; i < codecs.size(); ++i) {
        for (Chunk& own : manifest.tensors[i].chunks) {
          const std::string bytes = chunk(i, *codecs[i], own.run);
          own.size = bytes.size();
          own.checksum = checksum(bytes_of(bytes));
          sink(bytes_of(bytes));
        }
      }
    };
    const auto skeleton = [&](const ByteSink& sink) {
      for (const SourceFile& file : model.files) file.skeleton(sink);
    };
    const std::shared_ptr<File> scratch = scratch_file();
    write_container([&](ByteSpan bytes) { scratch->append(bytes); }, payload, skeleton, manifest,
                    ZipWriter::Method::Store);
    return Region::whole(scratch);
  }
};

}  // namespace uniquant::detail::uni_quant

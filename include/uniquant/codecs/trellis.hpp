#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "uniquant/codecs/codec.hpp"
#include "uniquant/trellis/channels.hpp"
#include "uniquant/trellis/decoder.hpp"
#include "uniquant/trellis/encoder.hpp"

namespace uniquant::detail {

/// Trellis-coded levels, entropy coded. The tables are the steps of rows and columns.
class TrellisCodec final : public Codec {
 public:
  static constexpr std::string_view id = "trellis";

  /// What stays the same while a step is sought.
  struct Shared {
    trellis::ScaledMatrix matrix;
    std::vector<std::uint8_t> tables{};

    explicit Shared(trellis::ScaledMatrix own) : matrix(std::move(own)) {
      if (matrix.row_steps.empty() && matrix.column_steps.empty()) return;
      MixingCoder coder = trellis::Header::encoder();
      matrix.code(coder);
      tables = coder.finish_encoding();
    }

    Shared(const trellis::Matrix& shape, ByteSpan coded) : matrix{shape} {
      if (coded.empty()) return;
      MixingCoder coder = trellis::Header::decoder(coded);
      matrix.code(coder);
      coder.finish_decoding();
    }
  };

  /// Only encoding needs the plan.
  TrellisCodec(std::shared_ptr<const Shared> shared, ScalarType type,
               const trellis::Plan& plan = {})
      : shared_(std::move(shared)), type_(type), plan_(plan) {}

  static std::shared_ptr<const Codec> read(Json parameters, const TensorInfo& tensor,
                                           ByteSpan tables) {
    const std::size_t rows = parameters["rows"].count();
    const std::optional<ScalarType> type = tensor.scalar_type();
    if (!type || rows == 0 || tensor.count() < rows || tensor.count() % rows != 0 ||
        (rows == 1 ? !tables.empty() : tensor.count() / rows > trellis::most_chunk_values)) {
      throw Malformed("its rows do not fit its shape or type");
    }
    const trellis::Matrix matrix{rows, tensor.count() / rows,
                                 parameters["rows_are_outputs"].is_true()};
    return std::make_shared<TrellisCodec>(std::make_shared<Shared>(matrix, tables), *type);
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return true; }
  [[nodiscard]] ByteSpan tables() const override { return shared_->tables; }

  void write(JsonWriter& json) const override {
    json.field("rows", matrix().rows);
    if (matrix().rows_are_outputs) json.field("rows_are_outputs", true);
  }

  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    return std::min(matrix().chunk_length(), matrix().count() - first);
  }

  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return run.count <= trellis::most_chunk_values &&
           (matrix().rows == 1 || run.count % matrix().columns == 0) &&
           size > sizeof(trellis::PerStream);
  }

  [[nodiscard]] bool encode(Run run, ByteSpan elements, const Device& /*device*/,
                            Buffer& chunk) const override {
    return trellis::ChunkEncoder().encode({elements.data(), type_, run.count}, 0,
                                          matrix().layout(run.first, run.count), plan_, chunk);
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& /*device*/,
              std::uint8_t* elements) const override {
    refuse_levels(options, "for a size target");
    trellis::ChunkDecoder(trellis::kernels_for(options.isa))
        .decode(chunk, matrix().layout(run.first, run.count),
                {elements, type.value_or(type_), run.count}, 0);
  }

 private:
  [[nodiscard]] const trellis::ScaledMatrix& matrix() const { return shared_->matrix; }

  std::shared_ptr<const Shared> shared_;
  ScalarType type_;
  trellis::Plan plan_;
};

}  // namespace uniquant::detail

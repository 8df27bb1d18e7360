#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "uniquant/calibration/channels.hpp"
#include "uniquant/codecs/codec.hpp"

namespace uniquant::detail {

inline void write_format(JsonWriter& json, const FormatSpec& format) {
  json.field("bits", format.bits);
  json.field("pack_size", format.pack_size);
  json.field("scale", name_of(format.scale_type));
  json.field("scheme", name_of(format.scheme));
}

/// A `Format`. A chunk is a small tensor of whole packs: its scales, then its zero points, as
/// densely packed as codes are, then its codes.
class PackCodec final : public Codec {
 public:
  static constexpr std::string_view id = "packs";

  /// Only encoding needs the last two: parameters come from the table, or else by calibration.
  PackCodec(const FormatSpec& format, const Layout& layout, ScalarType type,
            const Calibration& calibration = {}, std::optional<ChannelTable> table = {})
      : format_(format),
        layout_(layout),
        type_(type),
        calibration_(calibration),
        table_(std::move(table)) {}

  static std::shared_ptr<const Codec> read(Json parameters, const TensorInfo& tensor,
                                           ByteSpan /*tables*/) {
    const auto scale = parameters["scale"].choice(ScalarType::Float32);
    const auto scheme = parameters["scheme"].choice(Scheme::Asymmetric);
    if (!scale || !scheme) {
      throw TooNew("the tensor ", quote(tensor.name), " has ", quote(parameters["scheme"].string()),
                   " packs with ", quote(parameters["scale"].string()), " scales");
    }
    const FormatSpec format{
        static_cast<int>(std::min<std::uint64_t>(parameters["bits"].count(), 64)),
        static_cast<std::int64_t>(parameters["pack_size"].count()), *scale, *scheme};
    validate(format);
    TensorInfo view = tensor;
    view.shape.clear();
    for (const Json extent : parameters["view"].items(3)) view.shape.push_back(extent.count());
    const std::optional<ScalarType> type = tensor.scalar_type();
    if (!type || view.shape.size() != 3 || !has_sane_size(view) || view.count() != tensor.count()) {
      throw Malformed("its packs do not fit its shape or type");
    }
    const Layout layout{view.shape[0], view.shape[1], view.shape[2],
                        static_cast<std::size_t>(format.pack_size)};
    return std::make_shared<PackCodec>(format, layout, *type);
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return true; }
  [[nodiscard]] std::optional<FormatSpec> format() const override { return format_; }

  void write(JsonWriter& json) const override {
    write_format(json, format_);
    json.field("view", std::vector{layout_.outer, layout_.axis, layout_.inner});
  }

  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    if (plane() <= chunk_values) {
      return std::min(chunk_values / plane() * plane(), layout_.size() - first);
    }
    return std::min(std::max<std::size_t>(chunk_values / slab(), 1) * slab(),
                    plane() - first % plane());
  }

  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    const std::size_t start = run.first % plane();
    const std::size_t end = start + run.count;
    const bool whole_planes = start == 0 && run.count % plane() == 0;
    const bool whole_slabs =
        start % slab() == 0 && (end == plane() || (end < plane() && end % slab() == 0));
    return (whole_planes || whole_slabs) && size == parts_of(run).size;
  }

  [[nodiscard]] bool encode(Run run, ByteSpan elements, const Device& device,
                            Buffer& chunk) const override {
    const Parts parts = parts_of(run);
    chunk.reset(parts.size);
    std::vector<std::uint8_t> zero_points(parts.zero_point_count);
    const Packed<std::uint8_t> packed{format_, parts.layout, chunk.data() + parts.codes,
                                      chunk.data(), zero_points.data()};
    if (!quantize(run, elements, device, packed)) return false;
    std::fill(chunk.data() + parts.zero_points, chunk.data() + parts.codes, std::uint8_t{0});
    for (std::size_t i = 0; i < zero_points.size(); ++i) {
      scalar::write_field(chunk.data() + parts.zero_points, i, format_.bits, zero_points[i]);
    }
    return true;
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& device,
              std::uint8_t* elements) const override {
    const Parts parts = parts_of(run);
    Buffer zero_points(parts.zero_point_count);
    unpack_zero_points(parts, chunk, zero_points.data());
    const Packed<const std::uint8_t> packed = packed_in(parts, chunk, zero_points);
    const Sink sink{elements, type.value_or(type_), run.count};
    if (Accelerator* const accelerator = device.accelerator_for(sink.type)) {
      accelerator->dequantize(packed, elements, sink.type, options.literal, options.balanced);
    } else {
      detail::run(kernels_for<DequantizeKernels>(format_, options.isa), packed, sink,
                  options.literal, options.balanced, Workers(1));
    }
  }

  void decode_part(Run run, ByteSpan chunk, Run part, ScalarType type,
                   const DequantizeOptions& options, std::uint8_t* elements) const override {
    const Parts parts = parts_of(run);
    const std::size_t first = part.first - run.first;
    Buffer zero_points(parts.zero_point_count);
    if (parts.zero_point_count != 0) {
      const std::size_t inner = layout_.inner;
      unpack_zero_points(parts, chunk, zero_points.data(),
                         parts.layout.pack_of(first) / inner * inner,
                         (parts.layout.pack_of(first + part.count - 1) / inner + 1) * inner);
    }
    const DefaultFloatEnvironment environment;
    const DequantizeJob job{kernels_for<DequantizeKernels>(format_, options.isa),
                            packed_in(parts, chunk, zero_points),
                            {},
                            options.literal,
                            options.balanced,
                            false};
    if (!Dequantizer(job).run_part(first, {elements, type, part.count})) throw_damaged_scale();
  }

  [[nodiscard]] Quantized<FormatSpec> make_whole() const {
    return {format_, {layout_.outer, layout_.axis, layout_.inner}, 1};
  }

  /// Copies a chunk into its place in what `make_whole` gave.
  void gather(Run run, ByteSpan chunk, QuantizedBase& whole) const {
    const Parts parts = parts_of(run);
    const std::size_t pack = layout_.pack_of(run.first);
    std::memcpy(&whole.scale_bytes()[pack * size_of(format_.scale_type)], chunk.data(),
                parts.zero_points);
    if (parts.zero_point_count != 0) unpack_zero_points(parts, chunk, &whole.zero_points()[pack]);
    const ByteSpan codes = chunk.subspan(parts.codes);
    if (run.first % 8 == 0) {
      std::memcpy(&whole.codes()[packed_size(run.first, format_.bits)], codes.data(), codes.size());
      return;
    }
    for (std::size_t i = 0; i < run.count; ++i) {
      scalar::write_field(whole.codes().data(), run.first + i, format_.bits,
                          scalar::read_field(codes.data(), i, format_.bits));
    }
  }

 private:
  /// A chunk's own layout, and where its arrays start.
  struct Parts {
    Layout layout;
    std::size_t zero_point_count = 0;
    std::size_t zero_points = 0;
    std::size_t codes = 0;
    std::size_t size = 0;
  };

  [[nodiscard]] bool quantize(Run run, ByteSpan elements, const Device& device,
                              const Packed<std::uint8_t>& packed) const {
    const Source source{elements.data(), type_, run.count};
    if (table_) {
      table_->fill(packed, run.first);
      return detail::run_given(configured_kernels(format_, Isa::Avx512), source, packed,
                               Workers(1));
    }
    Accelerator* const accelerator = device.accelerator_for(type_);
    return accelerator != nullptr && calibration_.is_plain()
               ? accelerator->quantize(elements.data(), type_, packed)
               : quantize_calibrated(source, packed, calibration_, Workers(1));
  }

  /// The elements of one outer index, and those of `inner` packs side by side.
  [[nodiscard]] std::size_t plane() const { return layout_.axis * layout_.inner; }
  [[nodiscard]] std::size_t slab() const {
    return std::min(layout_.pack_size, layout_.axis) * layout_.inner;
  }

  [[nodiscard]] Parts parts_of(Run run) const {
    const Layout layout{std::max<std::size_t>(run.count / plane(), 1),
                        std::min(run.count, plane()) / layout_.inner, layout_.inner,
                        layout_.pack_size};
    const std::size_t zero_point_count =
        format_.scheme == Scheme::Asymmetric ? layout.pack_count() : 0;
    const std::size_t zero_points = layout.pack_count() * size_of(format_.scale_type);
    const std::size_t codes = zero_points + packed_size(zero_point_count, format_.bits);
    return {layout, zero_point_count, zero_points, codes,
            codes + packed_size(run.count, format_.bits)};
  }

  [[nodiscard]] Packed<const std::uint8_t> packed_in(const Parts& parts, ByteSpan chunk,
                                                     const Buffer& zero_points) const {
    return {format_, parts.layout, chunk.data() + parts.codes, chunk.data(), zero_points.data()};
  }

  void unpack_zero_points(const Parts& parts, ByteSpan chunk, std::uint8_t* to,
                          std::size_t first = 0, std::size_t end = SIZE_MAX) const {
    for (std::size_t i = first; i < std::min(end, parts.zero_point_count); ++i) {
      to[i] =
          static_cast<std::uint8_t>(scalar::read_field(&chunk[parts.zero_points], i, format_.bits));
    }
  }

  FormatSpec format_;
  Layout layout_;
  ScalarType type_;
  Calibration calibration_;
  std::optional<ChannelTable> table_;
};

}  // namespace uniquant::detail

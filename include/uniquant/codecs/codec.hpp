#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "uniquant/io/file.hpp"
#include "uniquant/io/json_reader.hpp"
#include "uniquant/io/json_writer.hpp"
#include "uniquant/io/tensor_info.hpp"
#include "uniquant/quantize.hpp"
#include "uniquant/tensor/device.hpp"

namespace uniquant::detail {

/// A file that is sound, but needs a later release.
class TooNew : public Error {
 public:
  template <class... Parts>
  explicit TooNew(const Parts&... parts)
      : Error(text(parts...), ", which this release of uniquant does not know; upgrade it") {}
};

/// Consecutive elements of a tensor.
struct Run {
  std::size_t first;
  std::size_t count;
};

/// About this many values make a chunk: its floats fit L2, and reading one row decodes little else.
inline constexpr std::size_t chunk_values = std::size_t{1} << 17;

/// For a codec that is lossy and has no levels.
inline void refuse_levels(const DequantizeOptions& options, const char* how) {
  if (!options.literal && options.balanced) return;
  throw OptionError("a tensor that is stored ", how,
                    " has no levels, so it cannot be literal or unbalanced");
}

/// How one tensor is stored: as chunks that are encoded and decoded independently. A codec has a
/// static `id` and a static `read(parameters, tensor, tables)`, and is listed in codecs/table.hpp.
class Codec {
 public:
  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  [[nodiscard]] virtual bool is_lossy() const = 0;

  /// Set if the codec has levels and scales.
  [[nodiscard]] virtual std::optional<FormatSpec> format() const { return std::nullopt; }

  /// Set if the codec holds floating-point numbers of another type.
  [[nodiscard]] virtual std::optional<ScalarType> stored_type() const { return std::nullopt; }

  /// Writes what `read` needs, as members of an object.
  virtual void write(JsonWriter& json) const = 0;

  /// What all chunks share, if that is too much for the manifest.
  [[nodiscard]] virtual ByteSpan tables() const { return {}; }

  /// The length of the chunk that is to start at `first`.
  [[nodiscard]] virtual std::size_t chunk_length(std::size_t first) const = 0;

  /// Whether `size` bytes can be a chunk for this run. `decode` relies on it.
  [[nodiscard]] virtual bool accepts(Run run, std::uint64_t size) const = 0;

  /// From elements of the tensor's own type. False if the codec cannot hold one of them.
  [[nodiscard]] virtual bool encode(Run run, ByteSpan elements, const Device& device,
                                    Buffer& chunk) const = 0;

  /// To elements of `type`, or else of the tensor's own type.
  virtual void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
                      const DequantizeOptions& options, const Device& device,
                      std::uint8_t* elements) const = 0;

  /// The same for a part of the run. Codecs that can, decode no other elements.
  virtual void decode_part(Run run, ByteSpan chunk, Run part, ScalarType type,
                           const DequantizeOptions& options, std::uint8_t* elements) const {
    Buffer whole(run.count * size_of(type));
    decode(run, chunk, type, options, Device(), whole.data());
    std::memcpy(elements, whole.data() + (part.first - run.first) * size_of(type),
                part.count * size_of(type));
  }
};

/// A codec in which each element has the same number of bytes to itself.
class ElementwiseCodec : public Codec {
 public:
  void decode_part(Run run, ByteSpan chunk, Run part, ScalarType type,
                   const DequantizeOptions& options, std::uint8_t* elements) const final {
    const std::size_t size = chunk.size() / run.count;
    decode(part, chunk.subspan((part.first - run.first) * size, part.count * size), type, options,
           Device(), elements);
  }
};

}  // namespace uniquant::detail

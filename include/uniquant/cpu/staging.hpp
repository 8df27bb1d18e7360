#pragma once

// Bringing values and codes to the kernels. Floats and 8-bit codes are used where they lie. Other
// types, and ends that a whole vector would overrun, go through a stage in L1.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "uniquant/cpu/kernels.hpp"

namespace uniquant::detail {

using ValueStage = Stage<float, tuning::stage_values>;

class ValueReader {
 public:
  ValueReader(const ReadKernels& kernels, const Source& source) noexcept
      : kernels_(kernels), source_(source) {}

  /// Whether runs that start and end at offsets with only these bits set are whole vectors.
  [[nodiscard]] bool whole_vectors(std::size_t offsets) const noexcept {
    return (offsets & (kernels_.lanes - 1)) == 0;
  }

  /// A band as floats, valid until the next call. Unless the caller takes only `whole_vectors`, a
  /// vector may start at any of them.
  ConstRows read(const Band& band, bool whole_vectors) noexcept {
    if (source_.type == ScalarType::Float32 &&
        source_.holds(band, whole_vectors ? 0 : kernels_.lanes)) {
      return {source_.address(band.first), source_.row_bytes(band)};
    }
    return stage(band);
  }

  ConstRows read(const Band& band) noexcept { return read(band, whole_vectors(band.width)); }

 private:
  [[gnu::noinline]] ConstRows stage(const Band& band) noexcept {
    source_.for_each_run(band,
                         [&](const std::uint8_t* from, std::size_t count, std::size_t offset) {
                           kernels_.widen(source_.type, from, count, stage_.data() + offset);
                         });
    return {stage_.bytes(), band.width * sizeof(float)};
  }

  const ReadKernels& kernels_;
  Source source_;
  ValueStage stage_;
};

/// Codes as signed bytes, with room in front for those that lead a `CodeRun`.
class CodeStage {
 public:
  std::uint8_t* data() noexcept { return stage_.data() + margin; }

 private:
  static constexpr std::size_t margin = 64;
  Stage<std::uint8_t, margin + tuning::stage_values> stage_;
};

/// Whether dense codes are already signed bytes.
constexpr bool codes_are_bytes(const FormatSpec& format) noexcept {
  return format.bits == 8 && format.scheme == Scheme::Symmetric;
}

/// A run of dense codes, extended back to the start of a byte.
struct CodeRun {
  constexpr CodeRun(int bits, std::size_t first, std::size_t count) noexcept
      : exact((bits == 8 || (bits == 4 && first % 2 == 0)) && count % 64 == 0),
        lead(exact ? 0 : first % 8),
        first_byte(packed_size(first - lead, bits)) {}

  bool exact;        ///< Whether the kernels touch its own bytes and no others.
  std::size_t lead;  ///< The codes that it was extended by.
  std::size_t first_byte;
};

/// Unpacks codes to signed bytes.
class CodeReader {
 public:
  CodeReader(const DequantizeKernels& kernels, const Packed<const std::uint8_t>& packed) noexcept
      : kernels_(kernels), packed_(packed) {}

  /// A band that fits the stage, valid until the next call.
  ConstRows read(const Band& band) noexcept {
    const Band runs = band.joined();
    for (std::size_t row = 0; row < runs.rows; ++row) {
      const CodeRun run(packed_.format.bits, runs.first + row * runs.pitch, runs.width);
      const std::size_t count = run.lead + runs.width;
      const std::uint8_t* const from = packed_.codes + run.first_byte;
      std::uint8_t* const to = codes_.data() + row * runs.width;
      if (!run.exact) std::memcpy(dense_.data(), from, packed_size(count, packed_.format.bits));
      // The codes that lead the run land on the end of the row before, which is put back.
      std::uint64_t previous = 0;
      if (run.lead != 0) std::memcpy(&previous, to - sizeof previous, sizeof previous);
      kernels_.unpack_codes(packed_.format, run.exact ? from : dense_.data(), count, to - run.lead);
      if (run.lead != 0) std::memcpy(to - sizeof previous, &previous, sizeof previous);
    }
    return {codes_.data(), band.width};
  }

 private:
  const DequantizeKernels& kernels_;
  const Packed<const std::uint8_t>& packed_;
  CodeStage dense_;
  CodeStage codes_;
};

}  // namespace uniquant::detail

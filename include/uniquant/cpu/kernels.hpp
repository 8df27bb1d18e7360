#pragma once

// What an instruction set supplies: loops over one tile, and the arrays that they pass along.
// Kernels see only floats and byte-sized codes. The code that walks the tiles and calls them
// (quantizer.hpp, dequantizer.hpp) is compiled once for all instruction sets, formats and types.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/elements.hpp"
#include "uniquant/pack/reference.hpp"
#include "uniquant/value/error_stats.hpp"

namespace uniquant::detail {

/// Uninitialized room for `Count` of `T`, and for the vectors that run over their end.
template <class T, std::size_t Count>
struct alignas(64) Stage {
  Stage() {}  // NOLINT: zeroing it would take as long as the work

  T* data() noexcept { return items.data(); }
  [[nodiscard]] const T* data() const noexcept { return items.data(); }
  std::uint8_t* bytes() noexcept { return reinterpret_cast<std::uint8_t*>(items.data()); }

  std::array<T, Count + 128> items;
};

template <class T>
using PerPack = Stage<T, std::max(tuning::strip_packs, tuning::panel_width)>;

/// See `Extent`. Lanes past the last pack hold zero.
struct Extents {
  PerPack<std::int32_t> low;
  PerPack<std::int32_t> high;
};

/// How values are divided by their scale. See `Encoder`.
enum class Quotient : std::uint8_t { Split, Corrected, Divided };

/// The scales between which a corrected product's rest is exact.
inline constexpr std::int32_t smallest_inverted_scale = power_of_two<-64>;
inline constexpr std::int32_t largest_inverted_scale = power_of_two<100>;

/// See `Encoder`.
struct Encoders {
  PerPack<float> high;
  PerPack<float> low;
  PerPack<std::int32_t> offset;
  Quotient quotient = Quotient::Divided;
};

/// See `Decoder`.
struct Decoders {
  PerPack<float> step;
  PerPack<std::int32_t> origin;
  bool centered = false;  ///< Whether every origin is 0.
  bool may_overflow = false;
};

/// Any address will do.
inline void prefetch([[maybe_unused]] std::uintptr_t address) noexcept {
#ifdef __GNUC__
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
  asm volatile("");  // or GCC finds a function of prefetches to have no effect, and drops its calls
#endif
}

/// What a kernel prefetches for a later tile while it works on the values of this one.
struct Lookahead {
  std::uintptr_t address;
  std::size_t quarter_bytes;  ///< Per value.
  std::size_t row_bytes = 0;

  [[nodiscard]] constexpr std::uintptr_t at(std::size_t value) const noexcept {
    return address + value * quarter_bytes / 4;
  }

  [[nodiscard]] constexpr Lookahead from(std::size_t value, std::size_t row = 0) const noexcept {
    return {at(value) + row * row_bytes, quarter_bytes, row_bytes};
  }
};

/// Kernels hold codes as signed bytes, so that one saturating narrowing serves both schemes. This
/// is what they subtract from a code to get there.
template <AnyFormat F>
constexpr std::int32_t code_bias(const F& format) noexcept {
  return format.scheme == Scheme::Symmetric ? 0 : 1 << (format.bits - 1);
}

/// A run-time format as the type that a kernel was instantiated for.
template <AnyFormat F>
constexpr F format_as(const FormatSpec& format) noexcept {
  if constexpr (StaticFormat<F>) {
    return {};
  } else {
    return format;
  }
}

using ConstRows = Rows<const std::uint8_t>;
using MutableRows = Rows<std::uint8_t>;

// Each function is described where it is defined, in cpu/kernels/. All of them read and write whole
// vectors, so a run whose length is no multiple of `lanes` must have room after it.

struct ReadKernels {
  std::size_t lanes;
  void (*widen)(ScalarType, const std::uint8_t* from, std::size_t count, float* to);
};

struct QuantizeKernels : ReadKernels {
  void (*invert_divisors)(const FormatSpec&, Encoders&, std::size_t packs);
  void (*measure_packs)(const std::uint8_t* values, const Bounds&, const Lookahead&, Extents&);
  void (*measure_columns)(ConstRows values, const Band&, const Lookahead&, Extents&,
                          std::size_t first_pack);
  bool (*derive_encoders)(const FormatSpec&, const Extents&, std::size_t packs, Encoders&,
                          std::uint8_t* scales, std::uint8_t* zero_points);
  void (*encode_packs)(const FormatSpec&, const Encoders&, const std::uint8_t* values,
                       const Bounds&, const Lookahead&, std::uint8_t* codes);
  void (*encode_columns)(const FormatSpec&, const Encoders&, std::size_t first_pack,
                         ConstRows values, const Band&, const Lookahead&, MutableRows codes);
  void (*pack_codes)(const FormatSpec&, const std::uint8_t* from, std::size_t count,
                     std::uint8_t* to);
};

struct DequantizeKernels {
  std::size_t lanes;
  bool (*load_decoders)(const FormatSpec&, const std::uint8_t* scales,
                        const std::uint8_t* zero_points, std::size_t packs, bool literal,
                        bool balanced, Decoders&);
  void (*unpack_codes)(const FormatSpec&, const std::uint8_t* from, std::size_t count,
                       std::uint8_t* to);
  void (*decode_packs)(const Decoders&, const std::uint8_t* codes, const Bounds&, bool streamed,
                       std::uint8_t* values);
  void (*decode_columns)(const Decoders&, std::size_t first_pack, ConstRows codes, const Band&,
                         bool streamed, MutableRows values);
  void (*narrow)(ScalarType, const float* from, std::size_t count, std::uint8_t* to);
  void (*stream_bytes)(const std::uint8_t* from, std::size_t size, std::uint8_t* to);
  void (*finish_streaming)();
};

struct CompareKernels : ReadKernels {
  ErrorStats (*compare)(const std::uint8_t* original, const std::uint8_t* decoded,
                        std::size_t count);
};

}  // namespace uniquant::detail

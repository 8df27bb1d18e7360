#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "uniquant/error.hpp"
#include "uniquant/value/scalar_type.hpp"

namespace uniquant {

/// A pack size that is chosen at run time. Equal to Eigen::Dynamic.
inline constexpr int Dynamic = -1;  // NOLINT(readability-identifier-naming): Eigen's spelling

/// A run-time pack size longer than any axis: one pack per channel.
inline constexpr std::int64_t whole_axis = std::int64_t{1} << 62;

enum class Scheme : std::uint8_t {
  Symmetric,   ///< Signed codes and a signed scale.
  Asymmetric,  ///< Unsigned codes, a positive scale and an integer zero point.
};

[[nodiscard]] constexpr std::string_view name_of(Scheme scheme) noexcept {
  return scheme == Scheme::Symmetric ? "symmetric" : "asymmetric";
}

/// A format chosen at run time. Code that reads `format.bits` serves this and `Format` alike.
struct FormatSpec {
  int bits = 4;
  std::int64_t pack_size = 32;
  ScalarType scale_type = ScalarType::BFloat16;
  Scheme scheme = Scheme::Symmetric;

  friend constexpr bool operator==(const FormatSpec&, const FormatSpec&) = default;
};

/// A format chosen at compile time: `Bits` for each value, and a `ScaleType` for each pack.
template <int Bits, int PackSize, class ScaleType = bfloat16, Scheme PackScheme = Scheme::Symmetric>
struct Format {
  static_assert(Bits >= 2 && Bits <= 8, "uniquant: a format has 2 to 8 bits");
  static_assert(PackSize == Dynamic || (PackSize > 0 && PackSize % 2 == 0),
                "uniquant: the pack size is a positive even number, or uniquant::Dynamic");
  static_assert(Scalar<ScaleType> && !std::is_same_v<ScaleType, double>,
                "uniquant: scales are uniquant::bfloat16, uniquant::half or float");

  using Scale = ScaleType;
  static constexpr int bits = Bits;
  static constexpr std::int64_t pack_size = PackSize;
  static constexpr ScalarType scale_type = scalar_type_of<ScaleType>;
  static constexpr Scheme scheme = PackScheme;
  static constexpr FormatSpec spec{bits, pack_size, scale_type, scheme};
};

template <class F>
concept StaticFormat = std::is_same_v<decltype(F::spec), const FormatSpec>;

template <class F>
concept AnyFormat = StaticFormat<F> || std::is_same_v<F, FormatSpec>;

/// The bytes that `count` densely packed codes take.
[[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t packed_size(std::size_t count,
                                                                     int bits) noexcept {
  return (count * static_cast<std::size_t>(bits) + 7) / 8;
}

/// Throws an OptionError for what `Format` would refuse to compile.
inline void validate(const FormatSpec& format) {
  if (format.bits < 2 || format.bits > 8) {
    throw OptionError("the bit width must be 2 to 8, not ", format.bits);
  }
  if (format.pack_size <= 0 || format.pack_size % 2 != 0) {
    throw OptionError("the pack size must be a positive even number, not ", format.pack_size);
  }
  if (format.scale_type == ScalarType::Float64) {
    throw OptionError("scales must be bfloat16, float16 or float32, not float64");
  }
}

namespace detail {

/// The format that a call asks for, given the one that its tensor has so far.
template <AnyFormat F>
FormatSpec requested_format(const FormatSpec& format,
                            const std::optional<std::int64_t>& pack_size) {
  if constexpr (StaticFormat<F>) {
    if (F::pack_size != Dynamic && pack_size.value_or(F::pack_size) != F::pack_size) {
      throw OptionError("this format's pack size is ", format.pack_size,
                        "; to choose one at run time, use uniquant::Dynamic");
    }
  }
  if (!pack_size && format.pack_size == Dynamic) {
    throw OptionError("a Dynamic format needs the option pack_size");
  }
  return {format.bits, pack_size.value_or(format.pack_size), format.scale_type, format.scheme};
}

/// Throws an OptionError unless `F` can stand for `format`.
template <AnyFormat F>
void check_matches(const FormatSpec& format) {
  if constexpr (StaticFormat<F>) {
    FormatSpec own = F::spec;
    if (own.pack_size == Dynamic) own.pack_size = format.pack_size;
    if (own != format) throw OptionError("the format differs from the template argument");
  }
}

}  // namespace detail

}  // namespace uniquant

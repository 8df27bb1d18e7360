#pragma once

// Seeded random cases, and what the scalar definition makes of them.

#include <cstring>
#include <random>
#include <vector>

#include "support/values.hpp"
#include "uniquant/cpu/elements.hpp"
#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/tensor/quantized.hpp"

namespace test {

namespace scalar = uq::detail::scalar;
using Bytes = std::vector<std::uint8_t>;

/// Builds values from integers alone, so that compiler flags cannot change them.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  /// Runs of ordinary, tiny, huge, one-signed and coarse values; the coarse ones tie often.
  std::vector<float> values(std::size_t count, std::uint32_t top_exponent) {
    std::vector<float> result;
    while (result.size() < count) {
      const auto exponent =
          std::min(top_exponent, pick({0U, 3U, 9U, 105U, 120U, 127U, 230U, 254U}));
      const auto keep = pick({~0U, ~0U, 0xffff'0000U, 0xfff0'0000U, 0x7fff'ffffU, 0x8000'0000U});
      for (std::size_t run = 1 + below(300); run > 0 && result.size() < count; --run) {
        const auto drop = static_cast<std::uint32_t>(below(std::min(exponent, 6U) + 1));
        const auto mantissa = static_cast<std::uint32_t>(random_()) & 0x807f'ffffU;
        result.push_back(std::bit_cast<float>((mantissa | (exponent - drop) << 23) & keep));
      }
    }
    return result;
  }

  uq::Layout layout(std::size_t pack_size) {
    const auto inner = pick<std::size_t>({1, 1, 1, 1, 2, 5, 16, 33, 64, 192, 1024, 1031});
    const std::size_t most = inner == 1 ? 12'000 : 30'000 / inner;
    const std::size_t packs = 1 + below(most / pack_size + 1);
    const std::size_t axis =
        below(2) == 0 || packs * pack_size > most ? 1 + below(1 + below(most)) : packs * pack_size;
    return {1 + below(std::min<std::size_t>(most / axis + 1, 70)), axis, inner, pack_size};
  }

  uq::FormatSpec format() {
    using enum uq::ScalarType;
    return {
        2 + static_cast<int>(below(7)), pick({2, 6, 16, 32, 34, 64, 256, 1030, 4096, 4100, 9000}),
        pick({BFloat16, Float16, Float32}), pick({uq::Scheme::Symmetric, uq::Scheme::Asymmetric})};
  }

 private:
  std::mt19937 random_;
};

/// Appends a float as `type`, saturating.
inline void append(Bytes& bytes, uq::ScalarType type, float value) {
  const float fitted = scalar::round_to(type, scalar::saturate(type, value));
  std::uint64_t word = bits(fitted);
  if (type == uq::ScalarType::BFloat16) word >>= 16;
  if (type == uq::ScalarType::Float16) word = static_cast<std::uint64_t>(scalar::to_half(fitted));
  if (type == uq::ScalarType::Float64) word = std::bit_cast<std::uint64_t>(double{fitted});
  for (std::size_t i = 0; i < size_of(type); ++i) {
    bytes.push_back(static_cast<std::uint8_t>(word >> 8 * i));
  }
}

struct Arrays {
  Bytes codes;
  Bytes scales;
  Bytes zero_points;
  Bytes decoded;

  static Arrays junk_like(const Arrays& other) {
    const auto junk = [](const Bytes& bytes) { return Bytes(bytes.size(), 0xa5); };
    return {junk(other.codes), junk(other.scales), junk(other.zero_points), junk(other.decoded)};
  }

  friend bool operator==(const Arrays&, const Arrays&) = default;
};

struct Case {
  uq::FormatSpec format;
  uq::Layout layout;
  uq::ScalarType type;
  bool literal;
  bool balanced;
  Bytes input;  ///< From byte 1 on, so that it is unaligned, and up to the allocation's very end.

  Case(Generator& generator, const uq::FormatSpec& spec, const uq::Layout& shape)
      : Case(generator, spec, shape,
             generator.below(2) == 0 ? uq::ScalarType::Float32
                                     : uq::ScalarType(generator.below(4))) {}

  Case(Generator& generator, const uq::FormatSpec& spec, const uq::Layout& shape,
       uq::ScalarType element, std::uint32_t top_exponent = 254)
      : format(spec),
        layout(shape),
        type(element),
        literal(generator.below(4) == 0),
        balanced(generator.below(4) != 0) {
    const uq::detail::DefaultFloatEnvironment environment;
    input.reserve(1 + layout.size() * size_of(type));
    input.push_back(0);
    const std::uint32_t top =
        std::min(top_exponent, format.scale_type == uq::ScalarType::Float16 ? 140U : 254U);
    for (const float value : generator.values(layout.size(), top)) append(input, type, value);
  }

  [[nodiscard]] uq::detail::Source source() const {
    return {input.data() + 1, type, layout.size()};
  }

  [[nodiscard]] std::string description() const {
    return uq::detail::text("bits ", format.bits, ", pack ", format.pack_size, ", scale ",
                            name_of(format.scale_type), ", ", name_of(format.scheme), ", ",
                            name_of(type), ", layout ", layout.outer, " x ", layout.axis, " x ",
                            layout.inner);
  }

  [[nodiscard]] Arrays expected() const {
    const uq::detail::DefaultFloatEnvironment environment;
    const auto value = [&](std::size_t i) {
      return uq::detail::read_element(type, source().address(i));
    };
    std::vector<scalar::Extent> extents(layout.pack_count());
    for (std::size_t i = 0; i < layout.size(); ++i) {
      auto& extent = extents[layout.pack_of(i)];
      extent = scalar::merge(extent, scalar::extent_of(value(i)));
    }
    Arrays result;
    std::vector<std::pair<float, int>> parameters;
    for (const auto& extent : extents) {
      const float scale = scalar::scale_of(format, extent);
      const int zero_point = scalar::zero_point_of(format, extent, scale);
      parameters.emplace_back(scale, zero_point);
      append(result.scales, format.scale_type, scale);
      if (format.scheme == uq::Scheme::Asymmetric) {
        result.zero_points.push_back(static_cast<std::uint8_t>(zero_point));
      }
    }
    result.codes.resize(uq::packed_size(layout.size(), format.bits));
    for (std::size_t i = 0; i < layout.size(); ++i) {
      const auto [scale, zero_point] = parameters[layout.pack_of(i)];
      const int code = scalar::encode(format, value(i), scale, zero_point);
      scalar::write_field(result.codes.data(), i, format.bits, code);
      const auto decoder = scalar::decoder_of(format, scale, zero_point, literal, balanced);
      append(result.decoded, type, scalar::decode(decoder, code));
    }
    return result;
  }
};

/// What `F` leaves open is taken from `format`.
template <class F>
uq::FormatSpec format_like(const uq::FormatSpec& format) {
  if constexpr (uq::StaticFormat<F>) {
    return {F::bits, F::pack_size == uq::Dynamic ? format.pack_size : F::pack_size, F::scale_type,
            F::scheme};
  } else {
    return format;
  }
}

/// Calls check(case, expected arrays) on `count` cases in the format `F`, or in random formats.
template <class F, class Check>
void for_random_cases(unsigned count, const Check& check) {
  for (unsigned seed = 0; seed < count; ++seed) {
    Generator generator(seed);
    const uq::FormatSpec format = format_like<F>(generator.format());
    const Case sample(generator, format,
                      generator.layout(static_cast<std::size_t>(format.pack_size)));
    check(sample, sample.expected());
  }
}

}  // namespace test

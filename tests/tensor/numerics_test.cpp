// The values that break other quantizers.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>

#include "support/values.hpp"
#include "uniquant/quantize.hpp"

namespace {

using Floats = std::vector<float>;
using enum uq::ScalarType;
using enum uq::Scheme;
constexpr float nan_value = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

/// Calls check(format, options) for every width and scheme on every instruction set.
template <class Check>
void for_formats(std::initializer_list<uq::ScalarType> scale_types, const Check& check) {
  for (const uq::Isa isa : test::available_isas()) {
    for (const auto scale_type : scale_types) {
      for (const auto scheme : {Symmetric, Asymmetric}) {
        for (int bits = 2; bits <= 8; ++bits) {
          INFO(int(isa), " ", int(scale_type), " ", int(scheme), " ", bits);
          check(uq::FormatSpec{bits, 32, scale_type, scheme}, uq::QuantizeOptions{.isa = isa});
        }
      }
    }
  }
}

template <class Check>
void for_formats(const Check& check) {
  for_formats({BFloat16, Float16, Float32}, check);
}

template <class Values>
Values round_trip(const Values& values, const uq::FormatSpec& format,
                  const uq::QuantizeOptions& options = {}) {
  return uq::dequantize(uq::quantize(values, format, options), {.isa = options.isa});
}

/// The rounding error of a scale, relative to it.
double scale_rounding(const uq::FormatSpec& format) {
  if (format.scale_type == BFloat16) return 0x1p-8;
  return format.scale_type == Float16 ? 0x1p-11 : 0x1p-22;
}

/// The bound in docs/formats.md: half a step, unless the code is at an end of its range.
void check_error_bound(const Floats& values, const uq::FormatSpec& format,
                       const uq::QuantizeOptions& options) {
  const auto q = uq::quantize(values, format, options);
  const Floats decoded = uq::dequantize(q, {.isa = options.isa});
  const int levels = 1 << format.bits;
  std::size_t violations = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    double steps = 0.5;
    if (format.scheme == Symmetric && q.code(i) == levels / 2 - 1) {
      steps = 1 + levels / 2.0 * scale_rounding(format);
    } else if (format.scheme == Asymmetric && (q.code(i) == levels - 1 || q.code(i) == 0)) {
      steps = 0.5 + levels * scale_rounding(format);
    }
    const double error = std::abs(double{decoded[i]} - values[i]);
    violations += error <= (steps + 1e-4) * std::abs(q.scale(i / 32)) ? 0U : 1U;
  }
  CHECK(violations == 0);
}

}  // namespace

TEST_CASE("half and bfloat16 conversions equal Eigen's, for every value and midpoint") {
  namespace scalar = uq::detail::scalar;
  std::size_t wrong = 0;
  for (std::uint32_t top = 0; top < (1U << 20); ++top) {
    for (const std::uint32_t low : {0U, 1U, 0xfffU}) {
      const auto value = std::bit_cast<float>(top << 12 | low);
      if (std::isnan(value)) continue;
      const Eigen::half half(value);
      wrong += scalar::to_half(value) == std::bit_cast<std::uint16_t>(half) ? 0U : 1U;
      wrong += test::bits(scalar::round_to(Float16, value)) == test::bits(half) ? 0U : 1U;
      wrong += scalar::round_to(BFloat16, value) == float(Eigen::bfloat16(value)) ? 0U : 1U;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("the worked example of the docs") {
  const Floats values{0.5F, -2.0F, 1.0F, 0.1F, 3.0F, -1.0F};
  const auto q = uq::quantize<uq::Format<4, 4>>(values);
  CHECK(std::ranges::equal(q.codes(), std::array{0x82, 0x04, 0x38}));
  CHECK(float(q.scales()[0]) == 0.25F);
  CHECK(float(q.scales()[1]) == -0.375F);
  CHECK(uq::dequantize(q) == Floats{0.5F, -2, 1, 0, 3, -1.125F});
  CHECK(uq::dequantize(q, {.literal = true}) == Floats{2, -8, 4, 0, 8, -3});
  CHECK(uq::dequantize(q, {.literal = true, .balanced = false}) == Floats{10, 0, 12, 8, 16, 5});
  CHECK(uq::dequantize(q, {.balanced = false}) == Floats{2.5F, 0, 3, 2, 6, 1.875F});
}

TEST_CASE("an asymmetric format's zero point") {
  const auto q = uq::quantize<uq::Format<4, 4, float, Asymmetric>>(Floats{-1.5F, 0, 2.2F, 6});
  CHECK(q.scale(0) == 0.5F);
  CHECK(q.zero_point(0) == 3);
  CHECK(uq::dequantize(q) == Floats{-1.5F, 0, 2, 6});
  CHECK(uq::dequantize(q, {.literal = true}) == Floats{-3, 0, 4, 12});
  CHECK(uq::dequantize(q, {.literal = true, .balanced = false}) == Floats{0, 3, 7, 15});
}

TEST_CASE("NaN or infinity is an error with the first index") {
  for_formats([](auto format, auto options) {
    for (const float bad : {nan_value, infinity, -infinity}) {
      Floats values(64, 1);
      values[0] = 100;
      values[30] = values[63] = bad;
      CHECK_ERROR(uq::ValueError, uq::quantize(values, format, options),
                  std::isnan(bad) ? "index 30, is NaN" : "index 30, is infinite");
    }
  });
  Floats large(1 << 21, 1);
  large[700'000] = large[2'000'000] = nan_value;
  try {
    (void)uq::quantize(large, uq::FormatSpec{});
    FAIL("no error");
  } catch (const uq::ValueError& error) {
    CHECK(error.index() == 700'000);
  }
}

TEST_CASE("replacing NaN and infinity leaves their neighbours intact") {
  for_formats([](auto format, auto options) {
    Floats clean = test::normal(70);
    clean[0] = 4;
    clean[1] = -5;
    Floats dirty = clean;
    for (const auto& [index, bad, good] :
         {std::tuple{5U, nan_value, 0.0F}, {6U, infinity, 4.0F}, {7U, -infinity, -5.0F}}) {
      dirty[index] = bad;
      clean[index] = good;
    }
    options.non_finite = uq::NonFinite::Replace;
    CHECK(uq::quantize(dirty, format, options) == uq::quantize(clean, format, options));
  });
}

TEST_CASE("a double beyond float's range is an error") {
  CHECK_ERROR(uq::ValueError, uq::quantize(std::vector{1.0, -1e39}, uq::FormatSpec{}),
              "index 1, is beyond float's range");
}

TEST_CASE("a given scale: quotients past int32 keep their sign") {
  using Signed = uq::Format<4, 32>;
  using Unsigned = uq::Format<8, 32, float, Asymmetric>;
  CHECK(uq::quantize_value<Signed>(3e9F, 1) == 7);
  CHECK(uq::quantize_value<Signed>(-3e9F, 1) == -8);
  CHECK(uq::quantize_value<Unsigned>(FLT_MAX, FLT_MIN, 1) == 255);
  CHECK(uq::quantize_value<Unsigned>(-3e9F, 1, 127) == 0);
  CHECK_ERROR(uq::ValueError, uq::quantize_value<Signed>(nan_value, 1), "NaN");
}

TEST_CASE("a given scale: zero and non-finite are refused, negative only where it has no meaning") {
  using Unsigned = uq::Format<8, 32, float, Asymmetric>;
  using Signed = uq::Format<8, 32>;
  for (const float scale : {0.0F, nan_value, infinity, -1.0F}) {
    CHECK_ERROR(uq::OptionError, uq::quantize_value<Unsigned>(1, scale), "scale");
  }
  CHECK_ERROR(uq::OptionError, uq::quantize_value<Unsigned>(1, 1, 256), "zero point");
  CHECK(uq::quantize_value<Signed>(3, -1) == -3);
  CHECK(uq::dequantize_value(-3, -1) == 3);
}

TEST_CASE("ties go to even, and the zero point is added afterwards") {
  const Floats ties{0.5F, 1.5F, 2.5F, -0.5F, -1.5F, -2.5F, -8, 7};
  for (const uq::Isa isa : test::available_isas()) {
    CHECK(round_trip(ties, {}, {.isa = isa}) == Floats{0, 2, 2, 0, -2, -2, -8, 7});
    const Floats odd_zero_point{0.5F, 1.5F, 2.5F, -0.5F, -1.5F, -2.5F, -3, 12};
    CHECK(round_trip(odd_zero_point, {.scheme = Asymmetric}, {.isa = isa}) ==
          Floats{0, 2, 2, 0, -2, -2, -3, 12});
  }
}

TEST_CASE("the code comes from a division, not from a rounded reciprocal") {
  using Q8 = uq::Format<8, 32, float>;
  CHECK(uq::quantize_value<Q8>(0.83475F, 0.0371F) == 22);
  for (const uq::Isa isa : test::available_isas()) {
    const Floats values{0.83475F, -128 * 0.0371F};
    CHECK(uq::quantize(values, Q8::spec, {.isa = isa}).code(0) == 22);
  }
}

TEST_CASE("zeros of either sign have one encoding, and decode to +0") {
  for_formats([](auto format, auto options) {
    const auto q = uq::quantize(Floats(40, -0.0F), format, options);
    CHECK(q == uq::quantize(Floats(40, 0.0F), format, options));
    CHECK(q == uq::Quantized<uq::FormatSpec>(format, {40}));
    for (const float value : uq::dequantize(q)) CHECK(test::bits(value) == 0);
  });
}

TEST_CASE("pruned weights stay +0") {
  Floats values = test::normal(640);
  for (std::size_t i = 0; i < values.size(); i += 2) values[i] = i % 4 == 0 ? 0.0F : -0.0F;
  for_formats([&](auto format, auto options) {
    const Floats decoded = round_trip(values, format, options);
    std::uint32_t any_bits = 0;
    for (std::size_t i = 0; i < values.size(); i += 2) any_bits |= test::bits(decoded[i]);
    CHECK(any_bits == 0);
  });
}

TEST_CASE("a constant is exact up to the rounding of the scale") {
  for_formats([](auto format, auto options) {
    for (const float constant : {3.7F, -3.7F}) {
      const double error =
          std::abs(round_trip(Floats(32, constant), format, options)[9] - constant);
      CHECK(error <= 3.7 * scale_rounding(format));
    }
  });
}

TEST_CASE("the error bound holds on ordinary, one-signed, tiny and huge values") {
  Floats positive = test::normal(640);
  for (float& value : positive) value = 100.5F + value / 8;
  for_formats([&](auto format, auto options) {
    check_error_bound(test::normal(3200), format, options);
    check_error_bound(positive, format, options);
  });
  for_formats({BFloat16, Float32}, [](auto format, auto options) {
    for (const float size : {1e-30F, 1e-8F, 1e-6F, 1e-5F, 5.3e5F, 1e7F, 5e37F}) {
      check_error_bound(test::normal(320, 2, size), format, options);
    }
  });
}

TEST_CASE("a scale that underflows flushes its pack to zero, which the statistics show") {
  for_formats([](auto format, auto options) {
    const Floats values(32, format.scale_type == Float16 ? 1e-8F : 1e-40F);
    const auto q = uq::quantize(values, format, options);
    CHECK(test::bits(q.scale(0)) == 0);
    CHECK(uq::error_stats(values, q).zeroed == 32);
  });
}

TEST_CASE("a scale that overflows half is an error") {
  const Floats values{1, 1e8F, -3e8F};
  for_formats({Float16}, [&](auto format, auto options) {
    CHECK_ERROR(uq::ValueError, uq::quantize(values, format, options),
                "index 2, is too large for a float16 scale");
  });
}

TEST_CASE("the ends of float's range stay finite") {
  for_formats({BFloat16, Float32}, [](auto format, auto options) {
    for (const float end : {3e38F, FLT_MAX}) {
      const Floats decoded = round_trip(Floats{end, -end, 0}, format, options);
      CHECK((decoded[0] >= end * 0.49F && decoded[0] <= FLT_MAX));
      CHECK((decoded[1] <= -end * 0.49F && decoded[1] >= -FLT_MAX));
      CHECK(decoded[2] == 0);
    }
  });
}

TEST_CASE("the ends of half's range stay finite") {
  for_formats([](auto format, auto options) {
    for (const auto value :
         round_trip(std::vector{uq::half(65504), uq::half(-65504)}, format, options)) {
      CHECK((std::abs(float(value)) > 32000 && std::abs(float(value)) <= 65504));
    }
  });
}

TEST_CASE("an outlier harms only its own pack, and the statistics show it") {
  const Floats values = test::normal(96);
  Floats spiked = values;
  spiked[40] = 1e4F;
  Floats expected = round_trip(values, {});
  std::fill_n(expected.begin() + 32, 32, 0.0F);
  expected[40] = 9984;
  CHECK(round_trip(spiked, {}) == expected);
  CHECK(uq::error_stats(spiked, expected).zeroed >= 31);
}

TEST_CASE("with both +max and -max the scale is positive, and +max is one step short") {
  for (const uq::Isa isa : test::available_isas()) {
    CHECK(round_trip(Floats{8, -8}, {}, {.isa = isa}) == Floats{7, -8});
    CHECK(round_trip(Floats{-8, 8}, {}, {.isa = isa}) == Floats{-8, 7});
  }
}

TEST_CASE("any length works, and what follows the end does not affect the scale") {
  const Floats values = test::normal(64);
  for_formats([&](auto format, auto options) {
    for (const std::size_t length : {0U, 1U, 31U, 33U}) {
      Floats followed = values;
      std::fill(followed.begin() + static_cast<std::ptrdiff_t>(length), followed.end(), nan_value);
      const auto q = uq::quantize(std::span(followed).first(length), format, options);
      CHECK(q == uq::quantize(std::span(values).first(length), format, options));
      CHECK(q.pack_count() == (length + 31) / 32);
      CHECK(uq::dequantize(q).size() == length);
    }
  });
}

TEST_CASE("quantizing again changes nothing if symmetric, and does not drift if not") {
  const Floats values = test::normal(32'000);
  for_formats([&](auto format, auto options) {
    const auto first = uq::quantize(values, format, options);
    const Floats once = uq::dequantize(first);
    if (format.scheme == Symmetric) {
      CHECK(uq::quantize(once, format, options) == first);
      return;
    }
    Floats later = once;
    for (int round = 0; round < 3; ++round) later = round_trip(later, format, options);
    // Float scales may still move by their last bit.
    Floats much_later = later;
    for (int round = 0; round < 30; ++round) much_later = round_trip(much_later, format, options);
    CHECK(uq::error_stats(later, much_later).max_error < 1e-5);
    CHECK(uq::error_stats(once, later).mse() < uq::error_stats(values, once).mse());
  });
}

TEST_CASE("the error on normal data is ggml's, at ggml's size") {
  const Floats values = test::normal(1 << 20);
  for (const auto& [bits, ggml] : {std::pair{4, 21.3}, {8, 45.4}}) {
    const auto q = uq::quantize(values, uq::FormatSpec{.bits = bits});
    CHECK(q.bits_per_value() == bits + 0.5);
    CHECK(std::abs(uq::error_stats(values, q).sqnr() - ggml) < 0.15);
  }
}

TEST_CASE("error statistics") {
  const auto stats = uq::error_stats(Floats{3, -4, 0.5F, 0}, std::vector{3.0, -2.0, 0.0, 0.0});
  CHECK(stats.count == 4);
  CHECK(stats.mse() == 4.25 / 4);
  CHECK(stats.max_error == 2);
  CHECK(stats.zeroed == 1);
  CHECK(stats.sqnr() == doctest::Approx(10 * std::log10(25.25 / 4.25)));
  CHECK(std::isinf(uq::error_stats(Floats{1}, Floats{1}).sqnr()));
  CHECK(uq::error_stats(Floats{3e38F}, Floats{1.5e38F}).sqnr() == doctest::Approx(6.0206));
}

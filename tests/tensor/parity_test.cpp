// Every kernel gives the scalar definition's bytes. Also built with other flags and compilers.

#include "support/parity.hpp"

#include <cfenv>

#include "uniquant/quantize.hpp"

namespace {

using uq::detail::DequantizeKernels;
using uq::detail::QuantizeKernels;

template <class F>
void check_on_every_isa(const test::Case& sample, const test::Arrays& expected, int threads = 1) {
  for (const uq::Isa isa : test::available_isas()) {
    test::check_kernels(sample, expected, uq::detail::kernels_for<QuantizeKernels, F>(isa),
                        uq::detail::kernels_for<DequantizeKernels, F>(isa), threads);
  }
}

using Odd = uq::Format<3, 6, uq::half, uq::Scheme::Asymmetric>;
using Wide = uq::Format<5, 64, float>;
using Q4 = uq::Format<4, 32>;
using Q8 = uq::Format<8, 32>;

}  // namespace

TEST_CASE_TEMPLATE("kernels equal the definition", F, uq::FormatSpec, Q4, Q8, Odd, Wide) {
  test::for_random_cases<F>(
      uq::StaticFormat<F> ? 150 : 1200,
      [](auto& sample, const auto& expected) { check_on_every_isa<F>(sample, expected); });
}

TEST_CASE("every short length") {
  test::Generator generator(7);
  for (int bits = 2; bits <= 8; ++bits) {
    for (std::size_t length = 1; length <= 140; ++length) {
      const test::Case sample(generator, {.bits = bits}, {1, length, 1, 32});
      check_on_every_isa<uq::FormatSpec>(sample, sample.expected());
    }
  }
}

TEST_CASE("threads share bytes, and long packs, without changing them") {
  test::Generator generator(11);
  for (const uq::Layout layout :
       {uq::Layout{1001, 777, 1, 32}, uq::Layout{3, 131, 2051, 6},
        uq::Layout{3, 300'001, 1, 300'000}, uq::Layout{99, 9001, 1, 9000}}) {
    const auto pack_size = static_cast<std::int64_t>(layout.pack_size);
    const test::Case sample(
        generator, {3, pack_size, uq::ScalarType::BFloat16, uq::Scheme::Asymmetric}, layout);
    check_on_every_isa<uq::FormatSpec>(sample, sample.expected(), 0);
  }
}

// The kernels multiply by a reciprocal. This is every case in which that could differ from
// dividing.
TEST_CASE("ties and their neighbours, for every bfloat16 and half significand") {
  for (const auto& [type, step] :
       {std::pair{uq::ScalarType::BFloat16, 8}, {uq::ScalarType::Float16, 1}}) {
    std::vector<float> values;
    std::vector<int> codes;
    for (int significand = 1024; significand < 2048; significand += step) {
      values.push_back(static_cast<float>(-128 * significand));
      codes.push_back(-128);
      for (int below = -128; below < 127; ++below) {
        const auto tie = test::bits(static_cast<float>((2 * below + 1) * significand) * 0.5F);
        const std::uint32_t up = below < 0 ? tie - 1 : tie + 1;
        for (const std::uint32_t bits : {2 * tie - up, tie, up}) {
          values.push_back(std::bit_cast<float>(bits));
        }
        codes.insert(codes.end(), {below, below + (below & 1), below + 1});
      }
    }
    for (const uq::Isa isa : test::available_isas()) {
      const auto q = uq::quantize(values, uq::FormatSpec{8, 1 + 255 * 3, type}, {.isa = isa});
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < codes.size(); ++i) wrong += q.code(i) == codes[i] ? 0U : 1U;
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("the caller's rounding mode is neither used nor changed") {
  const auto values = test::normal(5000);
  const auto expected = uq::quantize<Q4>(values);
  REQUIRE(std::fesetround(FE_UPWARD) == 0);
  const auto got = uq::quantize<Q4>(values);
  const volatile float tiny = 1e-30F;
  const volatile float sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  CHECK(got == expected);
  CHECK(test::bits(sum) == test::bits(1) + 1);
}

TEST_CASE("NaN and infinity are found wherever they are") {
  constexpr std::size_t count = std::size_t{37} * 41;
  for (const uq::Isa isa : test::available_isas()) {
    for (const std::uint32_t bad : {0x7fc0'0000U, 0xffc0'0001U, 0x7f80'0000U, 0xff80'0000U}) {
      for (std::size_t index = 0; index < count; index += 19) {
        auto values = test::normal(count);
        std::memcpy(&values[index], &bad, sizeof bad);
        for (const int axis : {0, 1}) {
          CHECK_ERROR(uq::ValueError,
                      uq::quantize<Q4>(uq::reshaped(values, {37, 41}), {.axis = axis, .isa = isa}),
                      "index " + std::to_string(index) + ",");
        }
      }
    }
  }
}

// One number for all bytes of 300 cases: the same from every build, on every machine.
TEST_CASE("golden bytes") {
  std::uint64_t hash = 0;
  test::for_random_cases<uq::FormatSpec>(300, [&](auto&, const test::Arrays& arrays) {
    for (const auto* bytes :
         {&arrays.codes, &arrays.scales, &arrays.zero_points, &arrays.decoded}) {
      for (const std::uint8_t byte : *bytes) {
        hash = (hash + byte) * 0x9e37'79b9'7f4a'7c15 + (hash >> 59);
      }
    }
  });
  CHECK(hash == 12488167215776372100U);
}

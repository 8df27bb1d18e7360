// The AVX-512 kernels on SIMDe's emulation of the intrinsics, for machines that have only AVX2.

#include "support/parity.hpp"
#include "support/products.hpp"
#include "support/trellis.hpp"
#include "uniquant/calibration.hpp"

// After the library, whose own AVX-512 code must keep the real intrinsics.
#include "support/avx512_emulation.hpp"

// clang-format off
namespace uniquant::detail::emulated {
#define asm(...)  // no register holds an emulated vector
#include "uniquant/cpu/simd/avx512.inl"
#include "uniquant/cpu/kernels/all.inl"
#include "uniquant/cpu/kernels/calibrate.inl"
#include "uniquant/cpu/kernels/linear/all.inl"
#include "uniquant/cpu/kernels/trellis.inl"
#undef asm
}  // namespace uniquant::detail::emulated
// clang-format on

using Q4 = uq::Format<4, 32>;
using Q8 = uq::Format<8, 32>;

TEST_CASE_TEMPLATE("emulated AVX-512 kernels equal the definition", F, uq::FormatSpec, Q4, Q8) {
  using namespace uq::detail;
  test::for_random_cases<F>(
      uq::StaticFormat<F> ? 100 : 600, [](auto& sample, const auto& expected) {
        test::check_kernels(sample, expected, emulated::kernels<QuantizeKernels, F>,
                            emulated::kernels<DequantizeKernels, F>, 1);
      });
}

TEST_CASE("emulated AVX-512 kernels find NaN, and measure errors") {
  using namespace uq::detail;
  auto values = test::normal(1001);
  auto q = uq::quantize<Q4>(values);
  const auto decoded = uq::dequantize(q);
  const auto source = [](const auto& range) { return elements_of(uq::reshaped(range, {1001})); };
  const auto stats =
      run(emulated::kernels<CompareKernels, Q4>, source(values), source(decoded), 1001, Workers(1));
  const auto expected = uq::error_stats(values, decoded);
  CHECK(stats.error_energy == doctest::Approx(expected.error_energy).epsilon(1e-12));
  CHECK(stats.max_error == expected.max_error);
  CHECK(stats.zeroed == expected.zeroed);

  const auto packed = Storage::writable(q);
  for (float& value : values) {
    const float saved = std::exchange(value, std::numeric_limits<float>::quiet_NaN());
    CHECK_FALSE(run(emulated::kernels<QuantizeKernels, Q4>, source(values), packed, Workers(1)));
    value = saved;
  }
}

namespace {

/// SIMDe's VNNI, on the vectors of the emulated AVX-512 or of the real AVX2.
template <class Ints>
struct EmulatedVnni {
  static constexpr bool takes_bytes = true;

  static Ints of(Ints codes, Ints four) { return add(Ints{}, codes, four); }
  static Ints add(Ints sums, Ints codes, Ints four) {
    if constexpr (sizeof(Ints) == 32) {
      return Ints(simde_mm256_dpbusd_epi32(__m256i(sums), __m256i(codes), __m256i(four)));
    } else {
      return Ints(simde_mm512_dpbusd_epi32(__m512i(sums), __m512i(codes), __m512i(four)));
    }
  }
  static Ints total(Ints sums) { return sums; }
};

}  // namespace

TEST_CASE("emulated VNNI kernels multiply within the bound") {
  using namespace uq::detail;
  for (const auto& kernels : {emulated::linear_kernels<EmulatedVnni<emulated::Ints>>,
                              avx2::linear_kernels<EmulatedVnni<avx2::Ints>>}) {
    test::check_random_products(kernels, 100);
    test::check_extreme_codes(kernels);
  }
}

TEST_CASE("emulated AVX-512 kernels code the same trellis") {
  test::check_trellis_kernels(uq::detail::emulated::trellis_kernels);
}

TEST_CASE("emulated AVX-512 kernels find the same ends and scales") {
  using namespace uq::detail;
  const auto values = test::normal(16 * 34 + 16);
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  for (const std::size_t count : {1U, 15U, 16U, 77U, 500U}) {
    Ends ends;
    emulated::calibration.find_ends(bytes, count, {}, ends);
    const float greatest = std::ranges::max(std::span(values).first(count));
    CHECK(scalar::as_floats(ends.high >= 0 ? ends.high : ends.nearest) == greatest);
  }
  for (const auto scheme : {uq::Scheme::Symmetric, uq::Scheme::Asymmetric}) {
    const auto config = uq::QuantizationConfig(uq::QuantizationType::Int4)
                            .with_scheme(scheme)
                            .with_granularity(uq::QuantizationGranularity::PerGroup(34))
                            .with_calibration(uq::CalibrationMethod::Mse);
    const auto q = uq::quantize(values, config);
    std::vector<float> columns(values.size());
    std::array<uq::Parameters, 16> found{};
    emulated::calibration.transpose(bytes, 34, columns.data());
    emulated::calibration.search_packs(q.format(), 0, columns.data(), 34,
                                       search_rounds(q.format(), 34), found.data());
    for (std::size_t i = 0; i < found.size(); ++i) {
      CHECK(found[i] == uq::Parameters{q.scale(i), q.zero_point(i)});
    }
  }
}

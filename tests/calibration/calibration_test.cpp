#include "uniquant/calibration.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "support/cases.hpp"

namespace {

using Floats = std::vector<float>;
using Method = uq::CalibrationMethod;
using Granularity = uq::QuantizationGranularity;
using uq::QuantizationConfig;
using uq::QuantizationType;
namespace scalar = uq::detail::scalar;

constexpr std::array<Method, 5> methods{Method::MinMax, Method::Percentile(0.01F, 99.99F),
                                        Method::MovingAverage(0.9F), Method::Mse, Method::Entropy};
constexpr uq::FormatSpec four_bits{4, uq::whole_axis, uq::ScalarType::Float32};

uq::Range range_of(const Floats& values, const Method& method,
                   const uq::FormatSpec& format = uq::activation_format) {
  uq::Observer observer(method);
  observer.observe(values);
  return observer.range(format);
}

double error_with(const Floats& values, const Method& method, const uq::FormatSpec& format) {
  uq::Observer observer(method);
  observer.observe(values);
  return uq::error_stats(values, uq::quantize_with(values, format, observer.parameters(format)))
      .mse();
}

Floats relu(Floats values) {
  for (float& value : values) value = std::max(value, 0.0F);
  return values;
}

Floats heavy_tailed(std::size_t count) {
  std::mt19937 random(1);
  std::student_t_distribution<float> distribution(3);
  Floats values(count);
  for (float& value : values) value = distribution(random);
  return values;
}

}  // namespace

TEST_CASE("constant data gives its own range and a usable scale, and no data is an error") {
  for (const Method& method : methods) {
    for (const float constant : {0.0F, 1e4F, -3.7F}) {
      const Floats values(5000, constant);
      CHECK(range_of(values, method) == uq::Range{constant, constant});
      CHECK(error_with(values, method, uq::activation_format) < 1e-5);
    }
    CHECK_ERROR(uq::OptionError, range_of({}, method), "no values");
  }
}

TEST_CASE("a batch with NaN or infinity is refused, and changes nothing") {
  for (const Method& method : methods) {
    uq::Observer observer(method);
    observer.observe(test::normal(20'000));
    uq::Observer untouched = observer;
    for (const float bad : {NAN, -INFINITY}) {
      Floats values = test::normal(20'000, 2, 5);
      values[19'999] = bad;
      CHECK_ERROR(uq::ValueError, observer.observe(values), "index 19999");
    }
    for (uq::Observer* both : {&observer, &untouched}) both->observe(test::normal(20'000, 3));
    CHECK(observer.range() == untouched.range());
  }
}

TEST_CASE("a percentile is within 1/128 of the exact one, whatever the outlier") {
  for (const float outlier : {1e4F, FLT_MAX}) {
    Floats values = test::normal(100'000);
    values[7] = outlier;
    const uq::Range range = range_of(values, Method::Percentile(0.1F, 99.99F));
    std::sort(values.begin(), values.end());
    CHECK(range.min == doctest::Approx(values[100]).epsilon(1.0 / 128).scale(0));
    CHECK(range.max == doctest::Approx(values[99'989]).epsilon(1.0 / 128).scale(0));
  }
  Floats sparse(100'000);
  sparse[5] = 2;
  CHECK(range_of(sparse, Method::Percentile(1, 99)) == uq::Range{0, 2});
}

TEST_CASE("entropy really searches, and is not misled by a ReLU's zeros") {
  const Floats heavy = heavy_tailed(100'000);
  CHECK(range_of(heavy, Method::Entropy, four_bits).max < range_of(heavy, Method::MinMax).max / 2);
  CHECK(error_with(heavy, Method::Entropy, four_bits) <
        error_with(heavy, Method::MinMax, four_bits) / 2);
  const Floats rectified = relu(test::normal(100'000));
  CHECK(error_with(rectified, Method::Entropy, uq::activation_format) <
        2 * error_with(rectified, Method::MinMax, uq::activation_format));
}

TEST_CASE("MSE uses the true number of levels, and an observer's never loses to min/max") {
  CHECK(error_with(test::normal(100'000), Method::Mse, four_bits) < 0.0122);
  Floats spiked = test::normal(100'000);
  spiked[0] = 1e4F;
  for (const Floats& values :
       {test::normal(100'000), relu(test::normal(100'000)), heavy_tailed(100'000), spiked,
        test::normal(50), Floats{-8, 1, 2, 3, 7}}) {
    for (int bits = 2; bits <= 8; ++bits) {
      for (const auto scheme : {uq::Scheme::Symmetric, uq::Scheme::Asymmetric}) {
        const uq::FormatSpec format{bits, uq::whole_axis, uq::ScalarType::Float32, scheme};
        INFO(bits, " bits, ", values.size(), " values");
        CHECK(error_with(values, Method::Mse, format) <=
              error_with(values, Method::MinMax, format));
      }
    }
  }
}

TEST_CASE(
    "neither the order, the size nor the merging of batches matters, but to a moving average") {
  const Floats small = test::normal(300, 1, 1e-3F);
  const Floats large = test::normal(50'000, 2);
  for (const Method& method : methods) {
    uq::Observer forward(method);
    uq::Observer backward(method);
    uq::Observer other(method);
    forward.observe(small);
    forward.observe(large);
    backward.observe(std::span(large).first(77));
    other.observe(std::span(large).subspan(77));
    other.observe(small);
    if (method.kind == Method::Kind::MovingAverage) {
      CHECK_ERROR(uq::OptionError, backward.merge(other), "cannot be merged");
      continue;
    }
    backward.merge(other);
    CHECK(forward.range() == backward.range());
  }
  uq::Observer average(Method::MovingAverage(0.99F));
  for (const float peak : {1.0F, 2.0F, 9.0F}) average.observe(Floats{peak});
  CHECK(average.range().max == doctest::Approx(1.0899));
}

TEST_CASE("each channel gets what it would alone, on every instruction set") {
  const uq::Shape shape{9, 131, 21};
  Floats values = test::normal(shape.count());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] += static_cast<float>(i / 21 % 131 % 3) * 9 - 9;
  }
  for (const uq::Isa isa : test::available_isas()) {
    for (const Method& method : {methods[0], methods[1]}) {
      for (const std::size_t axis : {0U, 1U, 2U}) {
        uq::Observer observer(method, {static_cast<int>(axis), isa});
        observer.observe(uq::reshaped(values, shape));
        std::vector<Floats> channels(shape[axis]);
        for (std::size_t i = 0; i < values.size(); ++i) {
          channels[i / shape.count(axis + 1, 3) % shape[axis]].push_back(values[i]);
        }
        for (std::size_t i = 0; i < channels.size(); ++i) {
          const auto [min, max] = std::ranges::minmax(channels[i]);
          REQUIRE(observer.range(uq::activation_format, i) ==
                  (method == Method::MinMax ? uq::Range{min, max} : range_of(channels[i], method)));
        }
        CHECK_ERROR(uq::OptionError,
                    observer.observe(uq::reshaped(std::span(values).first(8), {2, 2, 2})),
                    "the batch has 2");
      }
    }
  }
}

TEST_CASE("given parameters give the definition's codes, however far out the values are") {
  test::for_random_cases<uq::FormatSpec>(300, [](const test::Case& sample, const test::Arrays&) {
    const uq::FormatSpec& format = sample.format;
    const uq::Layout& layout = sample.layout;
    test::Generator generator(static_cast<unsigned>(layout.size()));
    std::vector<uq::Parameters> parameters(layout.pack_count());
    const int exponent =
        format.scale_type == uq::ScalarType::Float16 ? 120 : generator.pick({2, 100, 120, 250});
    for (auto& [scale, zero_point] : parameters) {
      scale = scalar::round_to(
          format.scale_type,
          scalar::as_floats(exponent << 23 | static_cast<int>(generator.below(1 << 23))));
      zero_point = format.scheme == uq::Scheme::Symmetric
                       ? 0
                       : static_cast<int>(generator.below(std::size_t{1} << format.bits));
    }
    const uq::TensorView view{
        sample.source().data, sample.type, {layout.outer, layout.axis, layout.inner}};
    for (const uq::Isa isa : test::available_isas()) {
      const auto q = uq::quantize_with(view, format, parameters, {.axis = 1, .isa = isa});
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < q.size(); ++i) {
        const auto [scale, zero_point] = parameters[layout.pack_of(i)];
        wrong += q.code(i) == scalar::encode(format, uq::detail::element_at(sample.source(), i),
                                             scale, zero_point)
                     ? 0U
                     : 1U;
      }
      REQUIRE_MESSAGE(wrong == 0, sample.description());
    }
  });
  const auto with = [](const Floats& values, float scale) {
    return uq::quantize_with(values, {}, std::array{uq::Parameters{scale, 0}});
  };
  CHECK_ERROR(uq::OptionError, with({1}, 0), "scale");
  CHECK_ERROR(uq::ValueError, with({1, NAN}, 1), "index 1, is NaN");
}

TEST_CASE("a pack's MSE scale never loses to min/max, and is the same on every instruction set") {
  std::uint64_t hash = 0;
  test::for_random_cases<uq::FormatSpec>(80, [&](const test::Case& sample, const test::Arrays&) {
    const uq::Layout& layout = sample.layout;
    const uq::TensorView view{
        sample.source().data, sample.type, {layout.outer, layout.axis, layout.inner}};
    const auto plain = QuantizationConfig(static_cast<QuantizationType>(sample.format.bits - 2))
                           .with_granularity(Granularity::PerGroup(sample.format.pack_size))
                           .with_scheme(sample.format.scheme);
    const auto pack_errors = [&](const auto& q) {
      const uq::detail::DefaultFloatEnvironment environment;
      std::vector<double> errors(layout.pack_count());
      for (std::size_t i = 0; i < q.size(); ++i) {
        const std::size_t pack = layout.pack_of(i);
        const double decoded = static_cast<double>(q.code(i) - q.zero_point(pack)) * q.scale(pack);
        errors[pack] += std::pow(decoded - uq::detail::element_at(sample.source(), i), 2);
      }
      return errors;
    };
    const auto q = uq::quantize(view, plain.with_calibration(Method::Mse), {.axis = 1});
    REQUIRE_MESSAGE(
        std::ranges::equal(pack_errors(q), pack_errors(uq::quantize(view, plain, {.axis = 1})),
                           std::less_equal()),
        sample.description());
    for (const std::uint8_t byte : q.scale_bytes()) hash = hash * 1'000'003 + byte;
    for (const uq::Isa isa : test::available_isas()) {
      REQUIRE(q == uq::quantize(view, plain.with_calibration(Method::Mse),
                                {.axis = 1, .threads = 1, .isa = isa}));
    }
  });
  CHECK(hash == 1682787653047984940U);  // from every build, on every machine
  const Floats values = test::normal(1 << 20);
  CHECK(uq::error_stats(
            values,
            uq::quantize(values, QuantizationConfig::for_networks().with_calibration(Method::Mse)))
            .sqnr() >= 21.8);
}

TEST_CASE("each field of a config changes a tensor") {
  const Floats values = heavy_tailed(std::size_t{40} * 2048);
  const auto matrix = uq::reshaped(values, {40, 2048});
  const QuantizationConfig base(QuantizationType::Int4);
  const auto symmetric = [](QuantizationType type) {
    return QuantizationConfig(type).with_scheme(uq::Scheme::Symmetric);
  };
  std::vector<double> errors;
  for (const QuantizationConfig& config :
       {base, symmetric(QuantizationType::Int4), symmetric(QuantizationType::Int8),
        symmetric(QuantizationType::Uint8), base.with_granularity(Granularity::PerTensor),
        base.with_granularity(Granularity::PerGroup(64)), base.with_calibration(methods[1]),
        base.with_calibration(Method::Mse), base.with_calibration(Method::Entropy),
        base.with_granularity(Granularity::PerTensor).with_calibration(Method::Mse)}) {
    const uq::ErrorStats error = uq::error_stats(matrix, uq::quantize(matrix, config));
    CHECK(std::ranges::count(errors, error.mse()) == 0);
    errors.push_back(error.mse());
    Floats bad = values;
    bad[77] = NAN;
    CHECK_ERROR(uq::ValueError, uq::quantize(uq::reshaped(bad, {40, 2048}), config), "index 77");
  }
  CHECK(uq::quantize(matrix, base).pack_count() == 40);
  CHECK(uq::quantize(matrix, symmetric(QuantizationType::Uint8)).zero_point(3) == 128);
  const auto filters = uq::quantize(uq::reshaped(values, {40, 32, 64}), base);
  CHECK((filters.scale(0) == filters.scale(31) &&
         filters.scale(32) == uq::quantize(matrix, base).scale(1)));
  CHECK_ERROR(uq::OptionError, uq::quantize(matrix, QuantizationConfig(QuantizationType::Fp16)),
              "cast");
}

TEST_CASE("entropy keeps the tail of values that crowd near zero, and drops a lone outlier") {
  Floats silu = test::normal(100'000);
  for (float& value : silu) value = (4 * value - 6) / (1 + std::exp(6 - 4 * value));
  CHECK(error_with(silu, Method::Entropy, uq::activation_format) <
        2.1 * error_with(silu, Method::MinMax, uq::activation_format));
  for (const float outlier : {20.0F, 100.0F, -1e6F}) {
    Floats values = test::normal(30'000);
    values[3] = outlier;
    const uq::Range range = range_of(values, Method::Entropy);
    CHECK((range.min > -5 && range.min < -3 && range.max > 3 && range.max < 5));
  }
}

TEST_CASE("every method's range lies within that of the values") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    test::Generator generator(seed);
    Floats values = generator.values(1 + generator.below(3000), 254);
    if (seed % 3 == 0) values = Floats(4095, seed % 2 == 0 ? 0.9999F : -0.9999F);
    values.push_back(values[0] / 1.003F);
    const uq::Range all = range_of(values, Method::MinMax);
    for (const Method& method : methods) {
      const auto [min, max] = range_of(values, method, generator.format());
      REQUIRE((all.min <= min && min <= max && max <= all.max));
    }
  }
}

TEST_CASE("MSE never loses on weights: unsigned, off zero, or already on a grid") {
  Floats offset = test::normal(140'000, 1, 0.1F);
  Floats whole = test::normal(140'000, 2, 15);
  for (float& value : offset) value += 100;
  for (float& value : whole) value = std::round(170 + value);
  whole[0] = 255;
  CHECK(error_with(whole, Method::Mse, uq::activation_format) == 0);
  for (const Floats& values : {test::normal(140'000), offset, whole}) {
    for (const Granularity granularity : std::vector<Granularity>{
             Granularity::PerGroup(32), Granularity::PerTensor, Granularity::PerChannel}) {
      for (const auto scheme : {uq::Scheme::Symmetric, uq::Scheme::Asymmetric}) {
        const auto config = QuantizationConfig(QuantizationType::Uint8)
                                .with_granularity(granularity)
                                .with_scheme(scheme);
        const auto error = [&](const Method& method) {
          return uq::error_stats(values, uq::quantize(uq::reshaped(values, {70'000, 2}),
                                                      config.with_calibration(method), {.axis = 0}))
              .mse();
        };
        CHECK(error(Method::Mse) <= error(Method::MinMax));
      }
    }
  }
}

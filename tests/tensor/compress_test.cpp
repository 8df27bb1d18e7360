#include <numeric>

#include "support/trellis.hpp"

TEST_CASE("every instruction set, compiler and flag gives the same bytes") {
  for (const uq::Isa isa : test::available_isas()) {
    test::check_trellis_kernels(test::trellis::kernels_for(isa));
  }
}

TEST_CASE("the error is close to the bound") {
  std::vector<float> heavy(1 << 20);
  std::mt19937 random(1);
  std::student_t_distribution<float> student(5);
  for (float& value : heavy) value = student(random);
  const std::vector<float> normal = test::normal(heavy.size());
  const auto check = [](const std::vector<float>& values, double bits, double least, double most) {
    const auto compressed = uq::compress(values, {.bits = bits});
    CHECK(compressed.bits_per_value() <= bits);
    CHECK(compressed.bits_per_value() >= 0.999 * bits);
    const double sqnr = uq::error_stats(values, uq::decompress(compressed)).sqnr();
    CHECK(sqnr >= least);
    CHECK(sqnr <= most);
    CHECK(compressed.bytes ==
          uq::compress(values, {.bits = bits, .threads = 1, .isa = uq::Isa::Portable}).bytes);
  };
  check(normal, 4.5, 26.5, 27.1);
  check(heavy, 4.5, 26.9, 27.6);
  check(normal, 2.63, 15.1, 15.9);
  check(normal, 1, 4.9, 6.1);
  check(normal, 16, 95.6, 96.4);
}

TEST_CASE("each output's errors cancel") {
  constexpr std::size_t side = 256;
  const std::vector<float> values = test::normal(side * side);
  for (const bool outputs_first : {false, true}) {
    std::array<double, 2> drift{};
    for (const bool cancels : {false, true}) {
      const test::trellis::Layout layout{side, side, outputs_first};
      uq::detail::Buffer chunk;
      std::vector<float> decoded(values.size());
      REQUIRE(test::trellis::ChunkEncoder().encode(
          uq::detail::elements_of(uq::reshaped(values, {side, side})), 0, layout,
          {0.1F, 1, false, cancels}, chunk));
      test::trellis::ChunkDecoder().decode(
          chunk.span(), layout, uq::detail::elements_of(uq::reshaped(decoded, {side, side})), 0);
      std::array<double, side> sums{};
      for (std::size_t i = 0; i < values.size(); ++i) {
        sums[outputs_first ? i / side : i % side] += decoded[i] - values[i];
      }
      drift[cancels ? 1 : 0] = std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0);
    }
    CHECK(20 * drift[1] < drift[0]);
  }
}

TEST_CASE("matrices, blocks and other types") {
  const std::vector<float> values = test::normal(std::size_t{500} * 401);
  const Eigen::MatrixXf matrix = Eigen::Map<const Eigen::MatrixXf>(values.data(), 500, 401);
  const auto compressed = uq::compress(matrix.block(3, 5, 490, 390), {.bits = 6});
  const Eigen::MatrixXf back = uq::decompress(compressed);
  CHECK(uq::error_stats(matrix.block(3, 5, 490, 390).eval(), back).sqnr() > 35.3);
  Eigen::MatrixXd wide = Eigen::MatrixXd::Zero(500, 401);
  uq::decompress_into(compressed, wide.block(3, 5, 490, 390));
  CHECK(wide.block(3, 5, 490, 390) == back.cast<double>());
  CHECK(wide.row(2).isZero(0));

  const std::vector<uq::half> halves(values.begin(), values.end());
  CHECK(uq::error_stats(halves, uq::decompress(uq::compress(halves))).sqnr() > 26.4);
  CHECK(uq::decompress(uq::compress(std::vector<float>())).empty());
}

TEST_CASE("zeros stay, and any size of value is held") {
  for (const float deviation : {0x1p-70F, 1.0F, 0x1p100F}) {
    std::vector<float> values = test::normal(50'000, 2, deviation);
    for (float& value : values) value = std::abs(value) < deviation ? 0 : value;
    const std::vector<float> back = uq::decompress(uq::compress(values, {.bits = 2.5}));
    CHECK(std::ranges::equal(values, back, [](float a, float b) { return (a == 0) == (b == 0); }));
    CHECK(uq::error_stats(values, back).sqnr() > 30);
  }
  std::vector<float> late = test::normal(400'000, 3, 0.02F);
  std::fill_n(late.begin(), 300'000, 0.0F);
  const std::vector<float> plain = late;
  late[5] = -1e9;
  std::vector<float> back = uq::decompress(uq::compress(late, {.bits = 2}));
  CHECK(std::exchange(back[5], 0) == -1e9);
  CHECK(uq::error_stats(plain, back).sqnr() > 38);

  const std::vector<float> zeros(10'000);
  CHECK(uq::decompress(uq::compress(zeros)) == zeros);
  const std::vector<float> largest(10'000, std::numeric_limits<float>::max());
  CHECK(uq::decompress(uq::compress(largest))[7] / 2 > 1.6e38F);
}

TEST_CASE("errors name their cause") {
  std::vector<float> values = test::normal(200'000);
  CHECK_ERROR(uq::OptionError, uq::compress(values, {.bits = 0.5}), "from 1 to 16");
  CHECK_ERROR(uq::OptionError, uq::compress(std::span(values).first(40)), "too small");
  auto compressed = uq::compress(values);
  compressed.shape = {199'000};
  CHECK_ERROR(uq::Error, uq::decompress(compressed), "damaged");
  values[150'001] = std::bit_cast<float>(uq::detail::not_a_number);
  CHECK_ERROR(uq::ValueError, uq::compress(values), "index 150001, is NaN");
}

TEST_CASE("damaged bytes are refused, or decode to some values") {
  test::Generator generator(5);
  const auto whole = uq::compress(test::weights(generator, 3000), {.bits = 7});
  int refused = 0;
  for (std::size_t i = 0; i < 1000; ++i) {
    auto damaged = whole;
    damaged.bytes[generator.below(i % 2 == 0 ? 200 : damaged.bytes.size())] ^=
        static_cast<std::uint8_t>(1 << i % 8);
    try {
      std::ignore = uq::decompress(damaged);
    } catch (const uq::Error&) {
      ++refused;
    }
  }
  CHECK(refused > 500);
}

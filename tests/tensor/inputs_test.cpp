// The kinds of object that can be quantized and decoded into, and the options.

#include <sys/mman.h>

#include <array>
#include <limits>

#include "support/values.hpp"
#include "uniquant/quantize.hpp"

namespace {

using Q4 = uq::Format<4, 32>;
using Free = uq::Format<4, uq::Dynamic>;
using ColMajor = Eigen::MatrixXf;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

RowMajor random_matrix(Eigen::Index rows, Eigen::Index cols) {
  return RowMajor::Map(test::normal(static_cast<std::size_t>(rows * cols)).data(), rows, cols);
}

/// What a matrix must decode to: each of its rows, quantized as a range.
RowMajor by_rows(RowMajor matrix) {
  for (Eigen::Index row = 0; row < matrix.rows(); ++row) {
    const std::span values(&matrix(row, 0), static_cast<std::size_t>(matrix.cols()));
    uq::dequantize_into(uq::quantize<Q4>(values), values);
  }
  return matrix;
}

}  // namespace

TEST_CASE_TEMPLATE("matrices, blocks, maps and expressions are packed along rows", M, ColMajor,
                   RowMajor) {
  const M matrix = random_matrix(150, 201);
  const auto check = [](const auto& input) {
    CHECK((uq::dequantize(uq::quantize<Q4>(input)) == by_rows(input)));
  };
  check(matrix);
  check(matrix.block(3, 5, 77, 99));
  check(matrix.block(3, 5, 64, 128));
  check(matrix.bottomRightCorner(9, 33));
  check(matrix.transpose());
  check(M(matrix).reverse());
  check(Eigen::Map<const M, 0, Eigen::Stride<Eigen::Dynamic, 2>>(matrix.data(), 40, 50, {120, 2}));
  check(Eigen::Ref<const M>(matrix.middleCols(2, 70)));
}

TEST_CASE_TEMPLATE("decoding into a block of either order leaves its surroundings", M, ColMajor,
                   RowMajor) {
  for (const auto& [rows, cols] : {std::pair{70, 45}, {64, 96}}) {
    const RowMajor source = random_matrix(rows, cols);
    M expected = M::Constant(100, 110, 7);
    M from_rows = expected;
    M from_cols = expected;
    expected.block(2, 3, rows, cols) = by_rows(source);
    uq::dequantize_into(uq::quantize<Q4>(source), from_rows.block(2, 3, rows, cols));
    uq::dequantize_into(uq::quantize<Q4>(ColMajor(source)), from_cols.block(2, 3, rows, cols));
    CHECK((from_rows == expected));
    CHECK((from_cols == expected));
  }
}

TEST_CASE("a vector is packed along its length") {
  ColMajor matrix = random_matrix(70, 70);
  CHECK(uq::quantize<Q4>(matrix.col(1)).pack_count() == 3);
  CHECK(uq::quantize<Q4>(Eigen::Vector4f(1, 2, 3, 4)).pack_count() == 1);
  const Eigen::RowVectorXf expected = by_rows(matrix.row(1));
  const auto q = uq::quantize<Q4>(matrix.row(1));
  CHECK((uq::dequantize(q) == expected));
  uq::dequantize_into(q, matrix.row(2));
  CHECK((matrix.row(2) == expected));
}

TEST_CASE_TEMPLATE("every element type, in and out", T, double, uq::half, uq::bfloat16) {
  const Eigen::ArrayXX<T> input = random_matrix(45, 67).cast<T>();
  const ColMajor floats = input.template cast<float>();
  const auto q = uq::quantize<Q4>(input);
  CHECK(q == uq::quantize<Q4>(floats));
  const Eigen::ArrayXX<T> decoded = uq::dequantize(q);
  CHECK((decoded == by_rows(floats).cast<T>().array()).all());
}

TEST_CASE("a range receives the source's element order") {
  const ColMajor matrix = random_matrix(5, 40);
  std::array<float, 200> values{};
  uq::dequantize_into(uq::quantize<Q4>(matrix), values);
  CHECK((ColMajor::Map(values.data(), 5, 40) == by_rows(matrix)));
}

TEST_CASE("axes, per-channel and per-tensor") {
  const auto values = test::normal(std::size_t{3} * 41 * 5);
  const auto tensor = uq::reshaped(values, {3, 41, 5});
  CHECK(uq::quantize<Q4>(tensor, {.axis = 1}).layout() == uq::Layout{3, 41, 5, 32});
  CHECK(uq::quantize<Q4>(tensor, {.axis = -3}).layout() == uq::Layout{1, 3, 205, 32});
  CHECK(uq::quantize<Q4>(uq::reshaped(values, {3, 41, 5}, uq::Order::ColMajor), {.axis = 1})
            .layout() == uq::Layout{5, 41, 3, 32});
  CHECK(uq::quantize<Free>(tensor, {.axis = 1, .pack_size = uq::whole_axis}).pack_count() == 15);

  const ColMajor matrix = random_matrix(300, 200);
  const auto block = matrix.block(1, 1, 250, 150);
  const auto q = uq::quantize<Free>(block, {.axis = uq::all_axes, .pack_size = uq::whole_axis});
  REQUIRE(q.pack_count() == 1);
  CHECK(std::abs(q.scale(0)) == float(uq::bfloat16(block.cwiseAbs().maxCoeff() / 8)));
  CHECK(uq::error_stats(block, q).max_error <= std::abs(q.scale(0)));
}

TEST_CASE("quantize_into keeps the storage, the axis and the pack size") {
  auto q = uq::quantize<Free>(random_matrix(64, 10), {.axis = 0, .pack_size = 16});
  const auto* const storage = q.codes().data();
  RowMajor other = random_matrix(32, 10);
  uq::quantize_into(other, q, {.threads = 1});
  CHECK(q.codes().data() == storage);
  CHECK(q == uq::quantize<Free>(other, {.axis = 0, .pack_size = 16}));

  other(3, 4) = std::numeric_limits<float>::infinity();
  CHECK_ERROR(uq::ValueError, uq::quantize_into(other, q), "at [3, 4], index 34,");
  CHECK(uq::dequantize(q).size() == 0);
}

TEST_CASE("stored bytes make the same tensor again") {
  const auto q = uq::quantize<Q4>(test::normal(100));
  uq::Quantized<Q4> copy(Q4::spec, {100});
  std::ranges::copy(q.codes(), copy.codes().begin());
  std::ranges::copy(q.scale_bytes(), copy.scale_bytes().begin());
  CHECK(uq::dequantize(copy) == uq::dequantize(q));
  copy.scale_bytes()[0] = copy.scale_bytes()[1] = 0xff;
  CHECK_ERROR(uq::Error, uq::dequantize(copy), "damaged");
}

TEST_CASE("shapes from any integers") {
  const auto values = test::normal(12);
  const ColMajor matrix(3, 4);
  CHECK(uq::reshaped(values, {matrix.rows(), matrix.cols()}).shape == uq::Shape{3, 4});
  CHECK(uq::reshaped(values, std::vector{3, 4}).shape == uq::Shape{3U, 4L});
  CHECK_ERROR(uq::OptionError, uq::reshaped(values, {-3, -4}), "negative");
}

TEST_CASE("empty tensors") {
  CHECK(uq::dequantize(uq::quantize<Q4>(ColMajor(0, 5))).cols() == 5);
  CHECK(uq::dequantize(uq::quantize<Q4>(RowMajor(5, 0))).rows() == 5);
  CHECK(uq::dequantize(uq::Quantized<Q4>()).empty());
}

TEST_CASE("wrong calls are named") {
  const RowMajor matrix = random_matrix(4, 6);
  const auto q = uq::quantize<Q4>(matrix);
  CHECK_ERROR(uq::OptionError, uq::quantize<Free>(matrix), "needs the option pack_size");
  CHECK_ERROR(uq::OptionError, uq::quantize<Free>(matrix, {.pack_size = 7}), "even number, not 7");
  CHECK_ERROR(uq::OptionError, uq::quantize<Q4>(matrix, {.pack_size = 8}), "pack size is 32");
  CHECK_ERROR(uq::OptionError, uq::quantize<Q4>(matrix, {.axis = 2}), "[4, 6] has no axis 2");
  CHECK_ERROR(uq::OptionError, uq::quantize<Q4>(matrix, {.threads = -1}), "threads");
  CHECK_ERROR(uq::OptionError, uq::dequantize_into(q, RowMajor(6, 4)), "[4, 6], not [6, 4]");
  CHECK_ERROR(uq::OptionError, uq::dequantize_into(q, std::vector<float>(23)), "[24], not [23]");
  CHECK_ERROR(uq::OptionError, uq::dequantize_into(q, Eigen::VectorXf()), "cannot take the shape");
  CHECK_ERROR(uq::OptionError, q.code(24), "not below 24");
  CHECK_ERROR(uq::OptionError, uq::detail::parse_isa_cap("sse"), "UNIQUANT_ISA");
  CHECK(uq::detail::parse_isa_cap("AVX2") == uq::Isa::Avx2);
}

TEST_CASE("the caller's pool, also from one of its own threads") {
  const auto values = test::normal(3'000'001);
  const auto expected = uq::quantize<Q4>(values, {.threads = 1});
  Eigen::ThreadPool pool(3);
  CHECK(uq::quantize<Q4>(values, {.pool = &pool}) == expected);
  std::array<uq::Quantized<Q4>, 4> results;
  uq::detail::Workers(0, &pool).for_each(results.size(), [&](std::size_t i) {
    uq::quantize_into(values, results.at(i), {.pool = &pool});
  });
  for (const auto& result : results) CHECK(result == expected);
}

// Untouched pages read as zeros, so the 4 GiB input takes no memory.
TEST_CASE("more than 2^31 elements") {
  constexpr std::size_t count = (std::size_t{1} << 31) + 4096;
  void* const memory = mmap(nullptr, 2 * count, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  uq::detail::expect_to_fill(memory, 2 * count);
  const std::span values(static_cast<uq::bfloat16*>(memory), count);
  for (const int axis : {0, 1}) {
    values[count - 2] = uq::bfloat16(-4);
    const auto q = uq::quantize<Q4>(uq::reshaped(values, {count / 4096, 4096}), {.axis = axis});
    CHECK(q.code(count - 2) == -8);
    CHECK(q.scale(q.layout().pack_of(count - 2)) == 0.5F);
    if (axis == 0) continue;
    values[count - 2] = values[count - 1] = uq::bfloat16(1);
    uq::dequantize_into(q, values);
    CHECK(float(values[count - 2]) == -4);
    CHECK(float(values[count - 1]) == 0);
  }
  munmap(memory, 2 * count);
}

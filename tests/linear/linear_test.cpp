#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#define EIGEN_RUNTIME_NO_MALLOC
#include "support/products.hpp"

namespace {

using Eigen::MatrixXf;
using Eigen::VectorXf;
using test::normal_matrix;
using Q4 = uq::Format<4, 32>;

std::atomic<std::size_t> allocations = 0;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* const memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

TEST_CASE("products are within the bound, and extreme codes exact, on every instruction set") {
  for (const uq::Isa isa : test::available_isas()) {
    test::check_random_products(test::linear::kernels_for(isa), 250);
    test::check_extreme_codes(test::linear::kernels_for(isa));
  }
  if (uq::best_isa() != uq::Isa::Portable) {  // which a processor with VNNI does not choose
    test::check_extreme_codes(uq::detail::avx2::linear_kernels<uq::detail::avx2::ShortProducts>);
  }
}

TEST_CASE("activations of 8 bits cost little, even beside an outlier") {
  const MatrixXf weights = normal_matrix(64, 4096);
  const auto q = uq::quantize<Q4>(weights);
  MatrixXf x = normal_matrix(4096, 4, 2);
  const MatrixXf exact = uq::dequantize(q).lazyProduct(x);
  const double sqnr = uq::error_stats(exact, uq::Linear(q) * x).sqnr();
  CHECK(sqnr > 44);
  CHECK(sqnr < 47);

  MatrixXf blind = weights;
  blind.leftCols(32).setZero();
  const uq::Linear layer(uq::quantize<Q4>(blind));
  const MatrixXf before = layer * x;
  x.row(0).setConstant(1e9);
  CHECK((layer * x == before));
}

TEST_CASE("vectors, blocks, maps, expressions, ranges and other types give the same") {
  const uq::Linear layer(uq::quantize<Q4>(normal_matrix(45, 70)), normal_matrix(45, 1, 2));
  const MatrixXf all = normal_matrix(150, 9, 3).cast<uq::half>().cast<float>();
  const MatrixXf x = all.block(3, 2, 70, 5);
  const MatrixXf y = layer * x;
  CHECK((layer * all.block(3, 2, 70, 5) == y));
  CHECK((layer * test::RowMatrix(x) == y));
  CHECK((layer * x.cast<double>() == y));
  CHECK((layer * test::RowMatrix(x).cast<uq::half>() == y));
  CHECK((layer * (x.array() + 0) == y));
  const MatrixXf samples = x.transpose();
  const VectorXf second = layer * samples.row(1).transpose();
  CHECK((second == y.col(1)));
  CHECK((layer * std::span(x.data(), 70) == y.col(0)));
  CHECK((layer * uq::reshaped(std::span(samples.data(), 350), {70, 5}) == y));

  test::RowMatrix rows = test::RowMatrix::Zero(50, 8);
  layer.multiply_into(x, rows.block(2, 1, 45, 5));
  CHECK((rows.block(2, 1, 45, 5) == y));
  CHECK(rows.count() == y.count());
  std::vector<float> flat(225);
  layer.multiply_into(x, flat);
  CHECK((MatrixXf::Map(flat.data(), 45, 5) == y));
  MatrixXf shared = all;
  layer.multiply_into(shared.block(3, 2, 70, 5), shared.block(80, 2, 45, 5));
  CHECK((shared.block(80, 2, 45, 5) == y));

  const uq::Linear one_output(uq::quantize<Q4>(normal_matrix(1, 4)));
  test::RowMatrix both = normal_matrix(4, 6);
  one_output.multiply_into(both.leftCols(3), both.block(1, 3, 1, 3));
  CHECK((both.block(1, 3, 1, 3) == one_output * both.leftCols(3)));
}

TEST_CASE("empty layers and batches") {
  const uq::Linear no_inputs(uq::quantize<Q4>(MatrixXf(3, 0)), Eigen::Vector3d(1, 2, 3));
  CHECK((no_inputs * VectorXf() == Eigen::Vector3f(1, 2, 3)));
  CHECK((uq::Linear(uq::quantize<Q4>(MatrixXf(0, 3))) * VectorXf::Ones(3)).size() == 0);
  CHECK((uq::Linear(uq::quantize<Q4>(normal_matrix(4, 3))) * MatrixXf(3, 0)).rows() == 4);
}

TEST_CASE("long rows, and long packs, take several passes") {
  const MatrixXf weights = normal_matrix(35, 40'000);
  const MatrixXf x = normal_matrix(40'000, 1, 2);
  const auto q = uq::quantize<uq::Format<8, uq::Dynamic, float>>(weights, {.pack_size = 3000});
  const test::Reference reference(q, {35, 40'000, uq::Order::ColMajor}, VectorXf::Zero(35));
  for (const uq::Activations activations : {uq::Activations::Float, uq::Activations::RunTime}) {
    reference.check(x, activations, uq::Linear(q, {.activations = activations}) * x);
  }
}

TEST_CASE("weights are not expanded") {
  const MatrixXf weights = normal_matrix(256, 1024);
  for (const int axis : {1, 0, uq::all_axes}) {
    for (const std::int64_t pack_size : {std::int64_t{2}, std::int64_t{32}, uq::whole_axis}) {
      const auto q = uq::quantize(weights, {.pack_size = pack_size}, {.axis = axis});
      CHECK(uq::Linear(q).size_bytes() <= q.size_bytes() + 2048);
    }
  }
}

TEST_CASE("a product into the caller's storage allocates nothing") {
  const MatrixXf weights = normal_matrix(1000, 777);
  const MatrixXf x = normal_matrix(777, 40, 2);
  const test::RowMatrix by_rows = x;
  MatrixXf y(1000, 40);
  for (const int axis : {1, 0}) {
    for (const uq::Activations activations : {uq::Activations::Float, uq::Activations::RunTime}) {
      const uq::Linear layer(uq::quantize<Q4>(weights, {.axis = axis}),
                             {.activations = activations});
      const std::size_t before = allocations;
      REQUIRE(before > 0);
      Eigen::internal::set_is_malloc_allowed(false);
      layer.multiply_into(x, y);
      layer.multiply_into(by_rows.col(3), y.col(0));
      Eigen::internal::set_is_malloc_allowed(true);
      CHECK(allocations == before);
    }
  }
}

TEST_CASE("threads share a layer, and their number changes nothing") {
  const auto q = uq::quantize<Q4>(normal_matrix(300, 1000));
  Eigen::ThreadPool pool(3);
  for (const Eigen::Index columns : {4, 310}) {
    const MatrixXf x = normal_matrix(1000, columns, 2);
    const MatrixXf y = uq::Linear(q, {.threads = 1}) * x;
    const std::array layers{uq::Linear(q), uq::Linear(q, {.pool = &pool})};
    std::atomic<int> equal = 0;
    std::array<std::thread, 4> threads;
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        for (std::size_t i = 0; i < 10; ++i) equal += layers[i % 2] * x == y ? 1 : 0;
      });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(equal == 40);
  }
}

TEST_CASE("errors name their cause") {
  auto q = uq::quantize<Q4>(normal_matrix(64, 64));
  const uq::Linear layer(q);
  MatrixXf x = normal_matrix(64, 3);
  CHECK_ERROR(uq::OptionError, layer * x.topRows(60), "64 inputs, but x has 60 rows");
  CHECK_ERROR(uq::OptionError, layer * x.transpose(), "transpose it");
  MatrixXf y(64, 2);
  CHECK_ERROR(uq::OptionError, layer.multiply_into(x, y), "[64, 3], but y has [64, 2]");
  CHECK_ERROR(uq::OptionError, layer.multiply_into(x, x), "overlap");
  MatrixXf tall = normal_matrix(130, 3);
  CHECK_ERROR(uq::OptionError, layer.multiply_into(tall.topRows(64), tall.middleRows(63, 64)),
              "overlap");
  CHECK_ERROR(uq::OptionError, uq::Linear(q, VectorXf::Ones(5)), "the bias has the shape [5]");
  CHECK_ERROR(uq::OptionError, uq::Linear(uq::quantize<Q4>(test::normal(64))), "a matrix");
  CHECK_ERROR(uq::OptionError, uq::Linear(q, {.activations = uq::Activations::Calibrated({2, 1})}),
              "rising range");
  CHECK_ERROR(uq::OptionError,
              uq::Linear(q, {.activations = uq::Activations::Calibrated({0, 1e36F})}),
              "within 2^100");

  for (const uq::Isa isa : test::available_isas()) {
    for (const uq::Activations activations :
         {uq::Activations::Float, uq::Activations::RunTime, uq::Activations::Calibrated({0, 1})}) {
      const uq::Linear each(q, {.isa = isa, .activations = activations});
      x(37, 2) = test::scalar::as_floats(uq::detail::not_a_number);
      CHECK_ERROR(uq::ValueError, each * x, "row 37, column 2 is NaN");
      x(37, 2) = test::scalar::as_floats(uq::detail::largest_float + 1);
      CHECK_ERROR(uq::ValueError, each * x.col(2), "row 37, column 0 is infinite");
    }
  }
  CHECK_ERROR(uq::ValueError, layer * Eigen::VectorXd::Constant(64, 1e300), "beyond float");
  q.scale_bytes()[2] = q.scale_bytes()[3] = 0xff;
  CHECK_ERROR(uq::Error, uq::Linear(q), "damaged");
}

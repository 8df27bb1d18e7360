// Every threaded path, briefly. scripts/check-platforms runs these under ThreadSanitizer.

#include <thread>

#include "model/folder.hpp"
#include "support/products.hpp"
#include "uniquant/compress.hpp"
#include "uniquant/inference.hpp"
#include "uniquant/model.hpp"

namespace threads_test {

template <class Action>
void at_once(const Action& action) {
  std::array<std::thread, 3> threads;
  for (std::thread& thread : threads) thread = std::thread(action);
  for (std::thread& thread : threads) thread.join();
}

TEST_CASE("each task runs once, from many callers, within tasks, and after exceptions") {
  Eigen::ThreadPool pool(2);
  for (const uq::detail::Workers& workers :
       {uq::detail::Workers(0), uq::detail::Workers(0, &pool)}) {
    at_once([&] {
      for (int round = 0; round < 300; ++round) {
        std::array<std::array<int, 3>, 5> runs{};
        workers.for_each(
            5, [&](std::size_t i) { workers.for_each(3, [&](std::size_t k) { ++runs[i][k]; }); });
        CHECK(std::ranges::count(runs, std::array{1, 1, 1}) == 5);
        const auto throwing = [](std::size_t i) {
          if (i % 2 == 1) throw uq::Error("odd");
        };
        CHECK_THROWS_AS(workers.for_each(9, throwing), uq::Error);
      }
    });
  }
}

TEST_CASE("tensors give on several threads what they give on one") {
  const Eigen::MatrixXf values = test::normal_matrix(701, 777);
  Eigen::ThreadPool pool(2);
  for (const int axis : {0, 1, uq::all_axes}) {
    const uq::FormatSpec format{3, axis == uq::all_axes ? uq::whole_axis : 18};
    const auto q = uq::quantize(values, format, {.axis = axis, .pool = &pool});
    CHECK(q == uq::quantize(values, format, {.axis = axis, .threads = 1}));
    CHECK((uq::dequantize(q, {.pool = &pool}) == uq::dequantize(q, {.threads = 1})));
    CHECK(uq::error_stats(values, q).error_energy == uq::error_stats(values, q, 1).error_energy);
  }
  const auto config =
      uq::QuantizationConfig::for_networks().with_calibration(uq::CalibrationMethod::Mse);
  CHECK(uq::quantize(values, config).size() == 701 * 777);
  uq::Observer observer(uq::CalibrationMethod::Mse);
  observer.observe(values);
  CHECK(observer.range().max > 3);
  CHECK(uq::error_stats(values, uq::decompress(uq::compress(values))).sqnr() > 26);

  const uq::Linear layer(uq::quantize<uq::Format<4, 32>>(values), {.pool = &pool});
  const Eigen::VectorXf y = layer * values.row(0).transpose();
  at_once([&] { CHECK((layer * values.row(0).transpose() == y)); });
}

TEST_CASE("models are written and read on several threads") {
  const test::Folder folder;
  test::write_safetensors(folder / "net.safetensors");
  const test::fs::path trees = test::fs::path(UNIQUANT_ROOT) / "tests/model/trees.json";
  const std::vector<std::pair<test::fs::path, uq::ModelOptions>> jobs{
      {folder / "net.keras", {}},
      {trees, {}},
      {folder / "net.safetensors", {.target_bits = 4}},
      {folder / "net.safetensors", {.precision = uq::QuantizationPrecision::Mixed}}};
  for (auto [source, options] : jobs) {
    options.overwrite = true;
    options.output = folder / "net.uniq";
    uq::quantize(source, options);
    const std::string shared = test::content_of(options.output);
    uq::dequantize_save(options.output, {.overwrite = true});
    options.threads = 1;
    uq::quantize(source, options);
    CHECK((test::content_of(options.output) == shared));
  }
  const uq::Model model(folder / "net.uniq");
  const uq::Embedding table(model, "embedding");
  at_once([&] {
    CHECK(table.lookup(2099)[76] == model.values("embedding.weight").back());
    const uq::Report report = uq::inspect(folder / "net.keras");
    CHECK(report.parameters() == 33'578);
  });
}

}  // namespace threads_test

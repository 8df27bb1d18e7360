// `Linear` beside ggml, ONNX Runtime, Eigen and a plain read, in one run. See docs/performance.md.
// An argument selects the rows whose names contain it.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <limits>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "../limits.hpp"
#include "problem.hpp"
#include "uniquant/linear.hpp"

namespace {

namespace uq = uniquant;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

struct Case {
  Eigen::Index outputs;
  Eigen::Index inputs;
  Eigen::Index columns;
  int bits = 4;
  bool float_activations = false;
};

template <class Matrix>
Matrix normal(Eigen::Index rows, Eigen::Index columns) {
  constexpr Eigen::Index period = 1'000'003;
  std::mt19937 random(1);
  std::normal_distribution<float> distribution;
  Matrix matrix(rows, columns);
  for (Eigen::Index i = 0; i < matrix.size(); ++i) {
    matrix(i) = i < period ? distribution(random) : matrix(i - period);
  }
  return matrix;
}

Contender uniquant_contender(const Problem& problem) {
  const uq::Linear layer(uq::quantize(problem.weights, {.bits = problem.bits}),
                         {.threads = problem.threads,
                          .activations = problem.float_activations ? uq::Activations::Float
                                                                   : uq::Activations::RunTime});
  return [=] { layer.multiply_into(problem.x, problem.y); };
}

Contender eigen_contender(const Problem& problem) {
  if (problem.threads > 1) return {};
  return [=] {
    eigen_product(problem.weights.data(), problem.x.data(), problem.y.data(), problem.y.rows(),
                  problem.x.rows(), problem.x.cols());
  };
}

/// Reads as many bytes as the packs take, from the same kind of pages.
Contender reader(const Problem& problem) {
  if (problem.x.cols() > 1) return {};
  const auto threads = static_cast<std::size_t>(problem.threads);
  const std::size_t floats =
      static_cast<std::size_t>(problem.weights.size() / 64 * (2 * problem.bits + 1)) / threads /
      64 * 64;
  const auto buffer = std::make_shared<uq::detail::Buffer>(threads * floats * sizeof(float) + 256);
  std::ranges::fill(buffer->span(), 1);
  const auto* const first = reinterpret_cast<const float*>(
      buffer->data() + -reinterpret_cast<std::uintptr_t>(buffer->data()) % 256);
  return [buffer, first, floats, workers = uq::detail::Workers(problem.threads)] {
    workers.for_each(workers.count(),
                     [&](std::size_t i) { limits::read({first + i * floats, floats}); });
  };
}

/// Microseconds for a call, over about 20 ms.
double time_of(const Contender& contender) {
  for (std::clock_t before = 0; std::clock() - before > CLOCKS_PER_SEC / 1000;) {
    before = std::clock();
    std::this_thread::sleep_for(10ms);  // until the last contender's threads have stopped spinning
  }
  for (const auto start = Clock::now(); Clock::now() - start < 5ms;) contender();
  const auto start = Clock::now();
  int calls = 0;
  for (; Clock::now() - start < 20ms; ++calls) contender();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / calls;
}

void run(const std::string& name, const Problem& problem) {
  const Eigen::MatrixXf expected = problem.weights.topRows(16) * problem.x;
  const std::array contenders{uniquant_contender(problem), ggml_contender(problem),
                              onnxruntime_contender(problem), eigen_contender(problem),
                              reader(problem)};
  constexpr double skipped = std::numeric_limits<double>::infinity();
  std::array<double, contenders.size()> best{};
  best.fill(skipped);
  for (int round = 0; round < 5; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      if (!contenders[i]) continue;
      problem.y.setZero();
      best[i] = std::min(best[i], time_of(contenders[i]));
      if (i + 1 < contenders.size() && !expected.isApprox(problem.y.topRows(16), 0.2F)) {
        throw std::runtime_error(name + ": a contender's product is wrong");
      }
    }
  }
  std::printf("| %s |", name.c_str());
  const auto print = [](int decimals, double value) {
    value == skipped ? std::printf(" skipped |") : std::printf(" %.*f |", decimals, value);
  };
  for (std::size_t i = 0; i < 3; ++i) print(1, best[i]);
  for (const double rival : {std::min(best[1], best[2]), best[3], best[4]}) {
    print(2, rival / best[0]);
  }
  std::printf("\n");
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<Case> cases;
  for (const int bits : {4, 8}) {
    cases.insert(cases.end(), {{768, 768, 1, bits},
                               {4096, 4096, 1, bits},
                               {65536, 4096, 1, bits},
                               {4096, 4096, 64, bits}});
    for (const int columns : {1, 2, 3, 4, 5, 8, 16}) cases.push_back({1000, 777, columns, bits});
  }
  cases.insert(cases.end(), {{32, 144, 4096}, {4096, 4096, 1, 4, true}, {4096, 4096, 64, 4, true}});

  std::printf("Instruction set: %s\n", std::string(name_of(uq::best_isa())).c_str());
  std::printf(
      "| Product | us | ggml, us | ONNX Runtime, us | x best peer | x Eigen float | x read |\n"
      "|---|---|---|---|---|---|---|\n");
  for (const auto& [outputs, inputs, columns, bits, float_activations] : cases) {
    RowMatrix weights;
    for (const int threads : {1, 2}) {
      const std::string name = uq::detail::text(bits, " bits, ", outputs, " x ", inputs, " x ",
                                                columns, float_activations ? " floats, " : ", ",
                                                threads, " thread", threads == 1 ? "" : "s");
      if (argc > 1 && name.find(argv[1]) == std::string::npos) continue;
      if (weights.size() == 0) weights = normal<RowMatrix>(outputs, inputs);
      Eigen::MatrixXf y(outputs, columns);
      run(name,
          {weights, normal<Eigen::MatrixXf>(inputs, columns), y, bits, threads, float_activations});
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// The tensor kernels beside ggml and the memory system, in one run. See docs/performance.md.

#include <benchmark/benchmark.h>

#include <functional>
#include <random>
#include <string>
#include <vector>

#ifdef UNIQUANT_HAVE_GGML
#include <ggml-cpu.h>
#include <ggml.h>
#endif

#include "limits.hpp"
#include "ratio_reporter.hpp"
#include "uniquant/calibration.hpp"

namespace {

namespace uq = uniquant;
using Names = std::vector<std::string>;
using Action = std::function<void()>;
using enum uq::ScalarType;

constexpr std::size_t in_cache = std::size_t{1} << 16;
constexpr std::size_t in_memory = std::size_t{1} << 26;

/// Normal values on ordinary pages, from the start of one. Every contender uses the same buffers.
template <class T>
std::span<T> buffer(int which) {
  constexpr std::size_t page = 4096;
  static std::array<std::vector<T>, 2> buffers;
  std::vector<T>& values = buffers.at(static_cast<std::size_t>(which));
  if (values.empty()) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    values.resize(in_memory + page);
    constexpr std::size_t period = 1'000'003;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = i < period ? T(normal(random)) : values[i - period];
    }
  }
  const std::size_t skip =
      (page - reinterpret_cast<std::uintptr_t>(values.data()) % page) / sizeof(T);
  return std::span(values).subspan(skip, in_memory);
}

template <class T = float>
std::span<T> input(std::size_t count) {
  return buffer<T>(0).first(count);
}

template <class T = float>
std::span<T> output(std::size_t count) {
  return buffer<T>(1).first(count);
}

RatioReporter reporter;

/// Registers `prepare(count)`, which returns the action to time, at both sizes.
void add(const std::string& name, const Names& rivals,
         const std::function<Action(std::size_t)>& prepare) {
  for (const std::size_t count : {in_cache, in_memory}) {
    const std::string sized = name + (count == in_cache ? "/256 KiB" : "/256 MiB");
    reporter.add_row(sized, rivals);
    benchmark::RegisterBenchmark(
        sized.c_str(),
        [=](benchmark::State& state) {
          const Action action = prepare(count);
          action();
          for ([[maybe_unused]] auto iteration : state) action();
          state.SetBytesProcessed(state.iterations() *
                                  static_cast<std::int64_t>(count * sizeof(float)));
        })
        ->UseRealTime()
        ->MinTime(0.02);
  }
}

void add_limits() {
  add("read", {}, [](std::size_t count) { return [=] { limits::read(input(count)); }; });
  add("write", {}, [](std::size_t count) { return [=] { limits::write(output(count)); }; });
  add("stream", {}, [](std::size_t count) { return [=] { limits::stream(output(count)); }; });
}

#ifdef UNIQUANT_HAVE_GGML
void add_ggml(const std::string& name, ggml_type type, int bits) {
  const auto quantize = ggml_get_type_traits_cpu(type)->from_float;
  const auto dequantize = ggml_get_type_traits(type)->to_float;
  const auto blocks_of = [=](std::size_t count) {
    uq::detail::Buffer blocks(ggml_row_size(type, static_cast<std::int64_t>(count)));
    quantize(input(count).data(), blocks.data(), static_cast<std::int64_t>(count));
    return blocks;
  };
  add("ggml quantize " + name, {}, [=](std::size_t count) {
    return [=, blocks = blocks_of(count)]() mutable {
      quantize(input(count).data(), blocks.data(), static_cast<std::int64_t>(count));
    };
  });
  add("ggml dequantize " + name, {}, [=](std::size_t count) {
    return [=, blocks = blocks_of(count)] {
      dequantize(blocks.data(), output(count).data(), static_cast<std::int64_t>(count));
    };
  });
  constexpr std::size_t count = std::size_t{1} << 20;
  dequantize(blocks_of(count).data(), output(count).data(), count);
  std::printf("%d bits on normal data: uniquant %.2f dB, ggml %s %.2f dB\n", bits,
              uq::error_stats(input(count), uq::quantize(input(count), {.bits = bits})).sqnr(),
              name.c_str(), uq::error_stats(input(count), output(count)).sqnr());
}
#endif

struct Variant {
  std::size_t columns = 0;  ///< 0 for a vector.
  uq::QuantizeOptions options{.threads = 1};
  Names quantize_rivals{"quantize 4 bits"};
  Names dequantize_rivals{"dequantize 4 bits"};
};

template <class F, class T = float>
void add_ours(const std::string& name, const Variant& variant = {},
              const uq::Quantized<F>& empty = uq::Quantized<F>()) {
  const auto view = [=](std::span<T> values) {
    if (variant.columns == 0) return uq::reshaped(values, {values.size()});
    const std::size_t rows = values.size() / variant.columns;
    return uq::reshaped(values.first(rows * variant.columns), {rows, variant.columns});
  };
  add("quantize " + name, variant.quantize_rivals, [=](std::size_t count) {
    return [=, q = empty, values = view(input<T>(count))]() mutable {
      uq::quantize_into(values, q, variant.options);
    };
  });
  add("dequantize " + name, variant.dequantize_rivals, [=](std::size_t count) {
    auto q = empty;
    uq::quantize_into(view(input<T>(count)), q, variant.options);
    const uq::DequantizeOptions options{.threads = variant.options.threads,
                                        .isa = variant.options.isa};
    return [q = std::move(q), options, values = view(output<T>(count))] {
      uq::dequantize_into(q, values, options);
    };
  });
}

Variant against_ggml(const std::string& type, uq::Isa isa = uq::Isa::Avx512) {
  return {0,
          {.threads = 1, .isa = isa},
          {"ggml quantize " + type, "read"},
          {"ggml dequantize " + type, "write", "stream"}};
}

void add_calibration() {
  using Method = uq::CalibrationMethod;
  for (const auto& [name, method] :
       {std::pair{"observe min/max", Method::MinMax}, {"observe histogram", Method::Mse}}) {
    add(name, {"read"}, [method = method](std::size_t count) {
      return [=, observer = uq::Observer(method)]() mutable { observer.observe(input(count)); };
    });
  }
  const auto add_config = [](const std::string& name, const Names& rivals,
                             const uq::QuantizationConfig& config) {
    add(name, rivals, [=](std::size_t count) {
      return [=, q = uq::Quantized<uq::FormatSpec>()]() mutable {
        uq::quantize_into(uq::reshaped(input(count), {count / 4096, 4096}), q, config,
                          {.threads = 1});
      };
    });
  };
  const auto searched = uq::QuantizationConfig::for_networks().with_calibration(Method::Mse);
  add_config("config 8 bits per channel", {"read"}, {});
  add_config("config 4 bits by MSE", {"ggml quantize Q4_K"}, searched);
  const auto values = input(std::size_t{1} << 20);
  std::printf("4 bits by MSE on normal data: %.2f dB\n",
              uq::error_stats(values, uq::quantize(values, searched)).sqnr());
#ifdef UNIQUANT_HAVE_GGML
  add("ggml quantize Q4_K", {}, [](std::size_t count) {
    return [=, blocks = uq::detail::Buffer(
                   ggml_row_size(GGML_TYPE_Q4_K, static_cast<std::int64_t>(count)))]() mutable {
      ggml_get_type_traits_cpu(GGML_TYPE_Q4_K)
          ->from_float(input(count).data(), blocks.data(), static_cast<std::int64_t>(count));
    };
  });
#endif
}

void add_all() {
  using Q4 = uq::Format<4, 32>;
  using Free = uq::Format<4, uq::Dynamic>;
  add_ours<Q4>("4 bits", against_ggml("Q4_0"));
  add_ours<uq::Format<8, 32>>("8 bits", against_ggml("Q8_0"));
  for (const uq::Isa isa : {uq::Isa::Avx2, uq::Isa::Portable}) {
    if (isa < uq::best_isa()) add_ours<Q4>(std::string(name_of(isa)), against_ggml("Q4_0", isa));
  }
  add_ours<Q4>("all threads", {.options = {}});
  add_ours<uq::Format<3, 32>>("3 bits");
  add_ours<uq::Format<7, 32>>("7 bits");
  add_ours<uq::Format<4, 16>>("packs of 16");
  add_ours<uq::Format<4, 18>>("packs of 18");
  add_ours<uq::Format<4, 128>>("packs of 128");
  add_ours<uq::Format<4, 32, uq::half>>("half scales");
  add_ours<uq::Format<4, 32, float>>("float scales");
  add_ours<uq::Format<4, 32, uq::bfloat16, uq::Scheme::Asymmetric>>("asymmetric");
  add_ours<Q4, uq::half>("half values");
  add_ours<Q4, uq::bfloat16>("bfloat16 values");
  add_ours<Q4, double>("double values");
  add_ours<Q4>("rows of 777", {777});
  for (const std::size_t columns : {4U, 10U, 64U, 777U, 4096U}) {
    add_ours<Q4>("strided by " + std::to_string(columns), {columns, {.axis = 0, .threads = 1}});
  }
  add_ours<Free>("per row", {4096, {.pack_size = uq::whole_axis, .threads = 1}});
  add_ours<Free>("per column", {16384, {.axis = 0, .pack_size = uq::whole_axis, .threads = 1}});
  add_ours<Free>("per tensor", {0, {.pack_size = uq::whole_axis, .threads = 1}});
  for (const uq::FormatSpec& format :
       {uq::FormatSpec{4, 32}, {2, 16}, {5, 34}, {6, 64, Float32, uq::Scheme::Asymmetric}}) {
    add_ours(uq::detail::text("run-time ", format.bits, " bits, packs of ", format.pack_size), {},
             uq::Quantized<uq::FormatSpec>(format));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  // Repetitions take turns, so that a busy neighbour on the machine hurts all contenders alike.
  Names defaults{argv[0], "--benchmark_repetitions=7",
                 "--benchmark_enable_random_interleaving=true"};
  std::vector<char*> arguments;
  for (std::string& argument : defaults) arguments.push_back(argument.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  argc = static_cast<int>(arguments.size());
  benchmark::Initialize(&argc, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(argc, arguments.data())) return 2;

  std::printf("Instruction set: %s\n", std::string(name_of(uq::best_isa())).c_str());
  add_limits();
#ifdef UNIQUANT_HAVE_GGML
  ggml_cpu_init();
  add_ggml("Q4_0", GGML_TYPE_Q4_0, 4);
  add_ggml("Q8_0", GGML_TYPE_Q8_0, 8);
#endif
  add_all();
  add_calibration();
  benchmark::RunSpecifiedBenchmarks(&reporter);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

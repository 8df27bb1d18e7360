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
#include "uniquant/compress.hpp"

namespace {

namespace uq = uniquant;
using Names = std::vector<std::string>;
using Action = std::function<void()>;
using enum uq::ScalarType;

struct Size {
  const char* name;
  std::size_t count;
};

constexpr std::array<Size, 5> all_sizes{{{"64 values", 64},
                                         {"16 KiB", 1 << 12},
                                         {"256 KiB", 1 << 16},
                                         {"256 MiB", 1 << 26},
                                         {"1 GiB", 1 << 28}}};
constexpr auto cache_and_memory = std::span(all_sizes).subspan(2, 2);

/// Normal values on ordinary pages, from the start of one. Every contender uses the same buffers.
template <class T>
std::span<T> buffer(int which) {
  constexpr std::size_t page = 4096;
  constexpr std::size_t in_memory =
      (std::same_as<T, float> ? all_sizes.back() : cache_and_memory.back()).count;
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

/// Registers `prepare(count)`, which returns the action to time, at each size.
void add(const std::string& name, const Names& rivals,
         const std::function<Action(std::size_t)>& prepare,
         std::span<const Size> sizes = cache_and_memory) {
  for (const Size& size : sizes) {
    const std::size_t count = size.count;
    const std::string sized = name + '/' + size.name;
    reporter.add_row(sized, count * sizeof(float), rivals);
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
  add("read", {}, [](std::size_t count) { return [=] { limits::read(input(count)); }; }, all_sizes);
  add(
      "write", {}, [](std::size_t count) { return [=] { limits::write(output(count)); }; },
      all_sizes);
  add(
      "stream", {}, [](std::size_t count) { return [=] { limits::stream(output(count)); }; },
      all_sizes);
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
  add(
      "ggml quantize " + name, {},
      [=](std::size_t count) {
        return [=, blocks = blocks_of(count)]() mutable {
          quantize(input(count).data(), blocks.data(), static_cast<std::int64_t>(count));
        };
      },
      all_sizes);
  add(
      "ggml dequantize " + name, {},
      [=](std::size_t count) {
        return [=, blocks = blocks_of(count)] {
          dequantize(blocks.data(), output(count).data(), static_cast<std::int64_t>(count));
        };
      },
      all_sizes);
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
  std::span<const Size> sizes = cache_and_memory;
};

template <class F, class T = float>
void add_ours(const std::string& name, const Variant& variant = {},
              const uq::Quantized<F>& empty = uq::Quantized<F>()) {
  const auto view = [=](std::span<T> values) {
    if (variant.columns == 0) return uq::reshaped(values, {values.size()});
    const std::size_t rows = values.size() / variant.columns;
    return uq::reshaped(values.first(rows * variant.columns), {rows, variant.columns});
  };
  add(
      "quantize " + name, variant.quantize_rivals,
      [=](std::size_t count) {
        return [=, q = empty, values = view(input<T>(count))]() mutable {
          uq::quantize_into(values, q, variant.options);
        };
      },
      variant.sizes);
  add(
      "dequantize " + name, variant.dequantize_rivals,
      [=](std::size_t count) {
        auto q = empty;
        uq::quantize_into(view(input<T>(count)), q, variant.options);
        const uq::DequantizeOptions options{.threads = variant.options.threads,
                                            .isa = variant.options.isa};
        return [q = std::move(q), options, values = view(output<T>(count))] {
          uq::dequantize_into(q, values, options);
        };
      },
      variant.sizes);
}

Variant against_ggml(const std::string& type, uq::Isa isa = uq::Isa::Avx512) {
  return {0,
          {.threads = 1, .isa = isa},
          {"ggml quantize " + type, "read"},
          {"ggml dequantize " + type, "write", "stream"},
          all_sizes};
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
  add(
      "ggml quantize Q4_K", {},
      [](std::size_t count) {
        return [=, blocks = uq::detail::Buffer(
                       ggml_row_size(GGML_TYPE_Q4_K, static_cast<std::int64_t>(count)))]() mutable {
          ggml_get_type_traits_cpu(GGML_TYPE_Q4_K)
              ->from_float(input(count).data(), blocks.data(), static_cast<std::int64_t>(count));
        };
      },
      std::span(all_sizes).subspan(1, 2));
#endif
}

/// The calls that return new storage, and those of size targets.
void add_owning() {
  using Q4 = uq::Format<4, 32>;
  const auto matrix = [](std::size_t count) {
    return Eigen::MatrixXf::Map(input(count).data(), 256, static_cast<Eigen::Index>(count / 256));
  };
  add("quantize a new matrix", {"quantize 4 bits"}, [=](std::size_t count) {
    return [=] { benchmark::DoNotOptimize(uq::quantize<Q4>(matrix(count), {.threads = 1})); };
  });
  add("dequantize a new matrix", {"dequantize 4 bits"}, [=](std::size_t count) {
    return [q = uq::quantize<Q4>(matrix(count))] {
      benchmark::DoNotOptimize(uq::dequantize(q, {.threads = 1}));
    };
  });
  const auto sizes = std::span(all_sizes).subspan(1, 3);
  add(
      "compress", {"ggml quantize Q4_K"},
      [](std::size_t count) {
        return [=] { benchmark::DoNotOptimize(uq::compress(input(count), {.threads = 1})); };
      },
      sizes);
  add(
      "decompress", {"ggml dequantize Q4_0"},
      [](std::size_t count) {
        return [=, compressed = uq::compress(input(count))] {
          uq::decompress_into(compressed, output(count), {.threads = 1});
        };
      },
      sizes);
}

void add_all() {
  using Q4 = uq::Format<4, 32>;
  using Free = uq::Format<4, uq::Dynamic>;
  add_ours<Q4>("4 bits", against_ggml("Q4_0"));
  add_ours<uq::Format<8, 32>>("8 bits", against_ggml("Q8_0"));
  for (const uq::Isa isa : {uq::Isa::Avx2, uq::Isa::Portable}) {
    if (isa < uq::best_isa()) add_ours<Q4>(std::string(name_of(isa)), against_ggml("Q4_0", isa));
  }
  add_ours<Q4>("two threads", {.options = {.threads = 2}, .sizes = all_sizes});
  add_ours("run-time 4 bits", against_ggml("Q4_0"), uq::Quantized<uq::FormatSpec>());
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
       {uq::FormatSpec{2, 16}, {5, 34}, {6, 64, Float32, uq::Scheme::Asymmetric}}) {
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
  add_owning();
  benchmark::RunSpecifiedBenchmarks(&reporter);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

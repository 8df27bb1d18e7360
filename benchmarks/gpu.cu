// Times the GPU kernels beside a device-to-device copy. Usage: benchmark_gpu [MiB of values]...
//
// Bandwidth counts each byte of the values and of the quantized tensor once, as it does both sides
// of the copy. A case that reads its values twice therefore shows about half.

#include <algorithm>
#include <cstdio>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "uniquant/cuda/arrays.cuh"
#include "uniquant/cuda/statistics.cuh"

namespace {

namespace uq = uniquant;
namespace gpu = uq::detail::gpu;
using Q4 = uq::Format<4, 32>;
using Q8 = uq::Format<8, 32>;

class Benchmark {
 public:
  explicit Benchmark(std::size_t bytes) : bytes_(bytes) {
    gpu::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    for (cudaEvent_t* event : {&start_, &end_}) {
      gpu::check(cudaEventCreateWithFlags(event, 0), "create an event");
    }
    values_.reserve(bytes);
    decoded_.reserve(bytes);
    fill<float>();
    const double copy = time([&] { gpu::copy(decoded_.data(), values_.data(), bytes, stream_); });
    limit_ = 2 * static_cast<double>(bytes) / copy;
    std::printf("\n%zu MiB of values. A copy takes %.1f us: %.0f GB/s.\n", bytes >> 20, copy,
                limit_ / 1e3);
    std::printf("%-34s %18s %18s\n", "", "quantize", "dequantize");
  }
  Benchmark(const Benchmark&) = delete;
  Benchmark& operator=(const Benchmark&) = delete;
  ~Benchmark() {
    for (cudaEvent_t event : {start_, end_}) cudaEventDestroy(event);
    cudaStreamDestroy(stream_);
  }

  /// With normal values. A prime number of them repeats, so that packs differ.
  template <uq::cuda::DeviceScalar T>
  void fill() {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<T> values(std::min<std::size_t>(bytes_ / sizeof(T), 4'194'301));
    for (T& value : values) value = T(normal(random));
    const std::size_t size = values.size() * sizeof(T);
    for (std::size_t done = 0; done < bytes_; done += size) {
      gpu::copy(values_.data() + done, values.data(), std::min(size, bytes_ - done), stream_);
    }
    gpu::await(stream_);
  }

  /// As a matrix with so many columns, and packs along its rows or else down its columns.
  template <uq::cuda::DeviceScalar T, uq::AnyFormat F = uq::FormatSpec>
  void run(const std::string& name, const uq::FormatSpec& format, std::size_t columns = 4096,
           bool strided = false) {
    const std::size_t rows = bytes_ / sizeof(T) / columns;
    const auto pack_size = static_cast<std::size_t>(format.pack_size);
    const uq::Layout layout =
        strided ? uq::Layout{1, rows, columns, pack_size} : uq::Layout{rows, columns, 1, pack_size};
    const uq::ArraySizes sizes(format, layout);
    arrays_.reserve(sizes);
    const auto q = arrays_.view<F>(format, layout);
    const std::size_t scratch_size = uq::cuda::scratch_size(values_.data<T>(), layout);
    scratch_.reserve(scratch_size);
    const std::size_t moved =
        layout.size() * sizeof(T) + sizes.codes + sizes.scales + sizes.zero_points;
    std::printf("%-34s", name.c_str());
    print(moved, [&] {
      uq::cuda::quantize_async(values_.data<T>(), q,
                               {stream_, nullptr, scratch_.data(), scratch_size});
    });
    print(moved, [&] { uq::cuda::dequantize_async(q, decoded_.data<T>(), {stream_}); });
    std::puts("");
  }

  void run_passes() {
    const std::size_t size = bytes_ / sizeof(float);
    const uq::Bins bins(2048, {-6, 6});
    scratch_.reserve(2048 * sizeof(std::uint64_t));
    gpu::fill(scratch_.data(), 0, 2048 * sizeof(std::uint64_t), stream_);
    std::printf("%-34s", "min/max; histogram of 2,048 bins");
    print(bytes_, [&] {
      uq::cuda::min_max_async(values_.data<float>(), size, scratch_.data<uq::Range>(), {stream_});
    });
    print(bytes_, [&] {
      uq::cuda::histogram_async(values_.data<float>(), size, bins, scratch_.data<std::uint64_t>(),
                                {stream_});
    });
    std::puts("");
  }

 private:
  /// Microseconds: the median over replays of a graph, which leaves out the host's share.
  double time(const std::function<void()>& call) {
    const int calls = bytes_ < std::size_t{64} << 20 ? 50 : 4;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    gpu::check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), "capture a graph");
    for (int i = 0; i < calls; ++i) call();
    gpu::check(cudaStreamEndCapture(stream_, &graph), "capture a graph");
    gpu::check(cudaGraphInstantiate(&ready, graph, 0), "prepare a graph");
    std::vector<float> times(11);
    for (float& milliseconds : times) {
      gpu::check(cudaEventRecord(start_, stream_), "read the clock");
      gpu::check(cudaGraphLaunch(ready, stream_), "run a graph");
      gpu::check(cudaEventRecord(end_, stream_), "read the clock");
      gpu::await(stream_);
      gpu::check(cudaEventElapsedTime(&milliseconds, start_, end_), "read the clock");
    }
    cudaGraphExecDestroy(ready);
    cudaGraphDestroy(graph);
    std::ranges::sort(times);
    return 1e3 * times[times.size() / 2] / calls;
  }

  void print(std::size_t moved, const std::function<void()>& call) {
    const double microseconds = time(call);
    std::printf(" %9.1f us %4.0f%%", microseconds,
                100 * static_cast<double>(moved) / microseconds / limit_);
  }

  std::size_t bytes_;
  double limit_ = 0;  ///< Bytes a microsecond.
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
  gpu::DeviceBuffer values_;
  gpu::DeviceBuffer decoded_;
  gpu::DeviceBuffer scratch_;
  gpu::DeviceArrays arrays_;
};

void run_all(std::size_t bytes) {
  using enum uq::ScalarType;
  Benchmark benchmark(bytes);
  benchmark.run<float, Q4>("4 bits in packs of 32", Q4::spec);
  benchmark.run<float, Q8>("8 bits", Q8::spec);
  benchmark.run<float, Q4>("4 bits, strided", Q4::spec, 4096, true);
  if (bytes >= std::size_t{64} << 20) {
    for (const int bits : {2, 3, 4, 5, 6, 7}) {
      benchmark.run<float>("run-time format: " + std::to_string(bits) + " bits", {bits});
    }
    for (const int size : {4, 16, 18, 128}) {
      benchmark.run<float>("packs of " + std::to_string(size), {4, size}, 4608);
    }
    benchmark.run<float>("asymmetric", {.scheme = uq::Scheme::Asymmetric});
    benchmark.run<float>("float scales", {.scale_type = Float32});
    benchmark.run<float>("strided packs of 128", {4, 128}, 4096, true);
    benchmark.run<float>("strided by 10", {}, 10, true);
    benchmark.run<float>("rows of 777", {}, 777);
    benchmark.run<float>("8 bits per row of 16,384", {8, uq::whole_axis}, 16384);
    benchmark.run<float>("strided by 777 (read twice)", {}, 777, true);
    benchmark.run<float>("8 bits per column (read twice)", {8, uq::whole_axis}, 4096, true);
    benchmark.run<float>("8 bits per tensor (read twice)", {8, uq::whole_axis},
                         bytes / sizeof(float));
    benchmark.run_passes();
  }
  benchmark.fill<__nv_bfloat16>();
  benchmark.run<__nv_bfloat16, Q4>("bfloat16 values: 4 bits", Q4::spec);
  benchmark.run<__nv_bfloat16, Q8>("bfloat16 values: 8 bits", Q8::spec);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> sizes(argv + 1, argv + argc);
  if (sizes.empty()) sizes = {"1024", "1"};
  for (const std::string& mebibytes : sizes) run_all(std::stoul(mebibytes) << 20);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

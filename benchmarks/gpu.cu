// Times the GPU kernels beside a device-to-device copy. Usage: benchmark_gpu [MiB of values]...
//
// Bandwidth counts each byte of the values and of the quantized tensor once, as it does both sides
// of the copy. A case that reads its values twice therefore shows about half. From 256
// MiB on, figures below their aim are marked, and make the exit status 3.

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

/// Percent of a copy's bandwidth.
enum class Aim : std::uint8_t { None = 0, Other = 75, Headline = 95 };

__global__ void copy_vectors(const uint4* from, uint4* to) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  to[i] = from[i];
}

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
    const double copy = time_copy();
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
  void run(Aim aim, const std::string& name, const uq::FormatSpec& format,
           std::size_t columns = 4096, bool strided = false) {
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
    print(aim, moved, [&] {
      uq::cuda::quantize_async(values_.data<T>(), q,
                               {stream_, nullptr, scratch_.data(), scratch_size});
    });
    print(aim, moved, [&] { uq::cuda::dequantize_async(q, decoded_.data<T>(), {stream_}); });
    std::puts("");
  }

  void run_passes() {
    const std::size_t size = bytes_ / sizeof(float);
    const uq::Bins bins(2048, {-6, 6});
    scratch_.reserve(2048 * sizeof(std::uint64_t));
    gpu::fill(scratch_.data(), 0, 2048 * sizeof(std::uint64_t), stream_);
    std::printf("%-34s", "min/max; histogram of 2,048 bins");
    print(Aim::None, bytes_, [&] {
      uq::cuda::min_max_async(values_.data<float>(), size, scratch_.data<uq::Range>(), {stream_});
    });
    print(Aim::None, bytes_, [&] {
      uq::cuda::histogram_async(values_.data<float>(), size, bins, scratch_.data<std::uint64_t>(),
                                {stream_});
    });
    std::puts("");
  }

  [[nodiscard]] int misses() const { return misses_; }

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
    const double replay =
        median([&] { gpu::check(cudaGraphLaunch(ready, stream_), "run a graph"); });
    cudaGraphExecDestroy(ready);
    cudaGraphDestroy(graph);
    return replay / calls;
  }

  /// The fastest way: the runtime's copy, inside a graph and outside, or a kernel.
  double time_copy() {
    const auto copy = [&] { gpu::copy(decoded_.data(), values_.data(), bytes_, stream_); };
    const auto kernel = [&] {
      gpu::launch(copy_vectors, {bytes_ / sizeof(uint4) / 256, 256}, stream_, values_.data<uint4>(),
                  decoded_.data<uint4>());
    };
    return std::min({time(copy), median(copy), time(kernel)});
  }

  double median(const std::function<void()>& call) {
    std::vector<float> times(11);
    for (float& milliseconds : times) {
      gpu::check(cudaEventRecord(start_, stream_), "read the clock");
      call();
      gpu::check(cudaEventRecord(end_, stream_), "read the clock");
      gpu::await(stream_);
      gpu::check(cudaEventElapsedTime(&milliseconds, start_, end_), "read the clock");
    }
    std::ranges::sort(times);
    return 1e3 * times[times.size() / 2];
  }

  void print(Aim aim, std::size_t moved, const std::function<void()>& call) {
    const double microseconds = time(call);
    const double percent = 100 * static_cast<double>(moved) / microseconds / limit_;
    const bool missed = bytes_ >= std::size_t{256} << 20 && percent < static_cast<int>(aim);
    misses_ += missed ? 1 : 0;
    std::printf(" %9.1f us %4.0f%%%c", microseconds, percent, missed ? '!' : ' ');
    std::fflush(stdout);
  }

  std::size_t bytes_;
  int misses_ = 0;
  double limit_ = 0;  ///< Bytes a microsecond.
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
  gpu::DeviceBuffer values_;
  gpu::DeviceBuffer decoded_;
  gpu::DeviceBuffer scratch_;
  gpu::DeviceArrays arrays_;
};

/// Returns how many figures have missed their aim.
int run_all(std::size_t bytes) {
  using enum Aim;
  Benchmark benchmark(bytes);
  benchmark.run<float, Q4>(Headline, "4 bits in packs of 32", Q4::spec);
  benchmark.run<float, Q8>(Headline, "8 bits", Q8::spec);
  benchmark.run<float, Q4>(Headline, "4 bits, strided", Q4::spec, 4096, true);
  if (bytes >= std::size_t{64} << 20) {
    for (const int bits : {2, 3, 4, 5, 6, 7}) {
      benchmark.run<float>(Other, "run-time format: " + std::to_string(bits) + " bits", {bits});
    }
    for (const int size : {4, 16, 18, 128}) {
      benchmark.run<float>(Other, "packs of " + std::to_string(size), {4, size}, 4608);
    }
    for (const int size : {8, 16, 128}) {
      benchmark.run<float>(Other, "strided packs of " + std::to_string(size), {4, size}, 4096,
                           true);
    }
    benchmark.run<float>(Other, "asymmetric", {.scheme = uq::Scheme::Asymmetric});
    benchmark.run<float>(Other, "float scales", {.scale_type = uq::ScalarType::Float32});
    benchmark.run<float>(Other, "strided by 10", {}, 10, true);
    benchmark.run<float>(Other, "rows of 777", {}, 777);
    benchmark.run<float>(Other, "8 bits per row of 1,500", {8, uq::whole_axis}, 1500);
    benchmark.run<float>(Other, "8 bits per row of 16,384", {8, uq::whole_axis}, 16384);
    benchmark.run<float>(None, "strided by 777 (read twice)", {}, 777, true);
    benchmark.run<float>(None, "8 bits per column (read twice)", {8, uq::whole_axis}, 4096, true);
    benchmark.run<float>(None, "8 bits per tensor (read twice)", {8, uq::whole_axis},
                         bytes / sizeof(float));
    benchmark.run_passes();
  }
  benchmark.fill<__nv_bfloat16>();
  benchmark.run<__nv_bfloat16, Q4>(Headline, "bfloat16 values: 4 bits", Q4::spec);
  benchmark.run<__nv_bfloat16, Q8>(Headline, "bfloat16 values: 8 bits", Q8::spec);
  benchmark.run<__nv_bfloat16, Q4>(Other, "bfloat16 values: 4 bits, strided", Q4::spec, 4096, true);
  return benchmark.misses();
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> sizes(argv + 1, argv + argc);
  if (sizes.empty()) sizes = {"1024", "1"};
  int misses = 0;
  for (const std::string& mebibytes : sizes) misses += run_all(std::stoul(mebibytes) << 20);
  if (misses != 0) std::printf("\n%d figures, marked !, are below their aim.\n", misses);
  return misses == 0 ? 0 : 3;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

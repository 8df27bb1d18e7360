// Streams, graphs, devices, ownership and wrong calls.

#include <cmath>
#include <cstdio>
#include <span>

#include "cuda/device_memory.cuh"
#include "uniquant/cuda.cuh"

namespace {

using Q8 = uq::Format<8, uq::Dynamic, float>;
using Floats = std::vector<float>;
using DeviceFloats = thrust::device_vector<float>;
namespace gpu = test::gpu;

class Stream {
 public:
  Stream() { REQUIRE(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking) == cudaSuccess); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(stream_); }

  operator cudaStream_t() const { return stream_; }  // NOLINT(*-explicit-*)

 private:
  cudaStream_t stream_ = nullptr;
};

Floats on_host(const DeviceFloats& values) {
  return test::DeviceBytes::read_part(values.data().get(), values.size());
}

/// Whole numbers that each pack of 8 bits holds exactly.
Floats exact_values(std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = i % 2 == 0 ? -128 : static_cast<float>(i % 100);
  }
  return values;
}

int device_count() {
  int count = 0;
  cudaGetDeviceCount(&count);
  return count;
}

}  // namespace

TEST_CASE("the one-liners, with a shape, an order and an axis") {
  const DeviceFloats values(Floats{-128, 1, 64, 2, -256, 6});
  auto q = uq::cuda::quantize<Q8>(
      values, {.shape = {2, 3}, .order = uq::Order::ColMajor, .pack_size = uq::whole_axis});
  CHECK(q.layout() == uq::Layout{1, 3, 2, uq::whole_axis});
  CHECK(q.size_bytes() == 6 + 2 * 4);
  CHECK(q.to_host().scale(0) == 2);
  CHECK(on_host(uq::cuda::dequantize(q, {.literal = true})) == Floats{-64, 21, 32, 43, -128, 128});

  SUBCASE("quantizing again keeps the shape, the axis, the pack size and the storage") {
    const std::uint8_t* const codes = q.view().codes;
    uq::cuda::quantize_into(values, q);
    CHECK(q.layout() == uq::Layout{1, 3, 2, uq::whole_axis});
    uq::cuda::quantize_into(std::span(values.data().get(), 4), q);
    CHECK(q.layout() == uq::Layout{1, 4, 1, uq::whole_axis});
    CHECK(q.view().codes == codes);
  }
  SUBCASE("it goes to the host and back, and moves") {
    uq::cuda::Quantized uploaded(q.to_host());
    const auto moved = std::move(uploaded);
    CHECK(moved.to_host() == q.to_host());
    CHECK(uploaded.to_host().size() == 0);  // NOLINT(bugprone-use-after-move)
    CHECK_ERROR(uq::OptionError, (uq::cuda::Quantized<uq::Format<4, 32>>(q.to_host())),
                "format differs");
  }
  SUBCASE("a wrong call leaves it as it was, and bad data leaves it empty") {
    CHECK_ERROR(uq::OptionError, uq::cuda::quantize_into(values, q, {.axis = 2}), "no axis 2");
    CHECK_ERROR(uq::OptionError, uq::cuda::quantize_into(values, q, {.shape = {2, 2}}),
                "the range has 6");
    CHECK_ERROR(uq::OptionError, uq::cuda::quantize_into(Floats(4), q), "must be in device");
    CHECK_ERROR(uq::OptionError, uq::cuda::dequantize_into(q, DeviceFloats(5)), "the range has 5");
    CHECK(q.size() == 6);
    CHECK_ERROR(uq::ValueError, uq::cuda::quantize_into(DeviceFloats(3, NAN), q),
                "index 0, is NaN");
    CHECK(uq::cuda::dequantize(q).empty());
  }
  SUBCASE("a damaged scale is an error") {
    gpu::fill(q.view().scales, 0xff, 4, nullptr);
    CHECK_ERROR(uq::Error, uq::cuda::dequantize(q), "is damaged");
  }
}

TEST_CASE("the one-liners use the caller's stream, and wait for it") {
  const Stream stream;
  const Floats values = exact_values(5000);
  const DeviceFloats source(values);
  DeviceFloats filled(values.size());
  gpu::copy(filled.data().get(), source.data().get(), values.size() * sizeof(float), stream);
  const auto q = uq::cuda::quantize<Q8>(filled, {.pack_size = 32, .stream = stream});
  CHECK(on_host(uq::cuda::dequantize(q, {.stream = stream})) == values);
}

TEST_CASE("a graph captures the asynchronous calls, and replays them on new values") {
  const Stream stream;
  for (const uq::Layout layout :
       std::vector<uq::Layout>{{1, 4000, 1, 32}, {1, 40'000, 1, 40'000}, {2, 33'002, 1, 40'000}}) {
    const test::DeviceTensor<Q8, float> tensor({8, 2, uq::ScalarType::Float32}, layout);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    tensor.quantize(stream);
    tensor.dequantize(true, true, stream);
    REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&ready, graph, 0) == cudaSuccess);
    for (const float scale : {4.0F, 0.25F}) {
      Floats values = exact_values(layout.size());
      for (float& value : values) value *= scale;
      tensor.values.write(values.data(), values.size() * sizeof(float));
      REQUIRE(cudaGraphLaunch(ready, stream) == cudaSuccess);
      gpu::await(stream);
      CHECK((tensor.values.read<float>() == exact_values(layout.size())));
    }
    cudaGraphExecDestroy(ready);
    cudaGraphDestroy(graph);
  }
}

TEST_CASE("calls run on the data's device, and leave the current one as it was") {
  if (device_count() < 2) return static_cast<void>(std::puts("Not tested: data on a second GPU"));
  const Floats values = exact_values(100);
  const auto elsewhere = [&] {
    const gpu::DeviceScope scope(1);
    return DeviceFloats(values);
  }();
  auto q = uq::cuda::quantize<Q8>(DeviceFloats(200), {.pack_size = 32});
  uq::cuda::quantize_into(elsewhere, q);
  CHECK(q.device() == 1);
  CHECK(on_host(uq::cuda::dequantize(q)) == values);
  CHECK(gpu::current_device() == 0);
  CHECK_ERROR(uq::OptionError, uq::cuda::dequantize_into(q, DeviceFloats(100)),
              "GPU 1 holds the codes, but GPU 0");
}

TEST_CASE("a wrong pointer or too little scratch space is refused before any kernel runs") {
  const test::DeviceTensor<Q8, float> tensor({8, 2, uq::ScalarType::Float32},
                                             {2, 40'000, 1, 40'000});
  const auto* const values = tensor.values.data<float>();
  const auto quantize = [&](const float* from, auto change) {
    auto view = tensor.view;
    change(view);
    uq::cuda::quantize_async(from, view);
  };
  const auto as_it_is = [](auto&) {};
  CHECK_ERROR(uq::OptionError, quantize(values, as_it_is), "need 16 bytes of scratch space, not 0");
  CHECK_ERROR(uq::OptionError, quantize(Floats(9).data(), as_it_is),
              "the values must be in device");
  CHECK_ERROR(uq::OptionError,
              quantize(reinterpret_cast<const float*>(tensor.values.data() + 1), as_it_is),
              "not a multiple of 4");
  CHECK_ERROR(uq::OptionError, quantize(values, [](auto& view) { view.codes = nullptr; }),
              "the codes is null");
  CHECK_ERROR(uq::OptionError, quantize(values, [](auto& view) { view.layout.pack_size = 3; }),
              "even number, not 3");
}

TEST_CASE("a pack size that was left out is not guessed") {
  const uq::cuda::MutableQuantizedView<Q8> view{.layout = {5, 70, 1}};
  CHECK(view.sizes().scales == 0);
  CHECK_ERROR(uq::OptionError, uq::cuda::quantize_async<float>(nullptr, view),
              "even number, not 0");
}

TEST_CASE("an error that the caller has handled is not thrown again") {
  const DeviceFloats values(exact_values(40'000));
  for (const std::int64_t pack_size : {std::int64_t{32}, uq::whole_axis}) {
    REQUIRE(cudaSetDevice(1000) != cudaSuccess);
    CHECK(uq::cuda::quantize<Q8>(values, {.pack_size = pack_size}).size() == values.size());
    cudaGetLastError();
  }
}

TEST_CASE("too little memory is a clear error, after which the GPU still works") {
  const DeviceFloats values(exact_values(64));
  const std::span too_many(values.data().get(), std::size_t{1} << 42);
  CHECK_ERROR(uq::DeviceError, uq::cuda::quantize<Q8>(too_many, {.pack_size = 32}),
              "too little free memory");
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(uq::cuda::dequantize(uq::cuda::quantize<Q8>(values, {.pack_size = 32})).size() == 64);
}

// Run-time formats give the CPU's bytes and the CPU's errors.

#include <cfloat>
#include <cmath>
#include <limits>
#include <thread>

#include "cuda/device_memory.cuh"
#include "uniquant/cuda.cuh"
#include "uniquant/cuda/observe.cuh"
#include "uniquant/cuda_device.cuh"
#include "uniquant/quantize.hpp"

namespace {

using Floats = std::vector<float>;
using enum uq::ScalarType;
using enum uq::Scheme;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

/// One for each kernel that quantizes, and each way through it.
constexpr std::array<uq::Layout, 14> every_tiling{{
    {3, 2048, 1, 32},
    {5, 1800, 1, 18},
    {9, 777, 1, 18},
    {2, 600, 3, 32},
    {2, 20'000, 1, 20'000},
    {2, 5001, 1, 5002},
    {2, 40'000, 1, 40'000},
    {1, 40'001, 1, 50'000},
    {2, 70, 64, 32},
    {3, 21, 96, 4},
    {1, 40, 264, 16},
    {1, 200, 40, 200},
    {1, 1100, 32, 1100},
    {1, 70, 77, 32},
}};

/// The bytes and the decoded values, or else the error.
void check_as_on_cpu(const Floats& values, const uq::FormatSpec& format, const uq::Shape& shape,
                     int axis, uq::NonFinite non_finite = uq::NonFinite::Throw) {
  const auto on_gpu = [&] {
    return uq::cuda::quantize(thrust::device_vector<float>(values), format,
                              {.shape = shape, .axis = axis, .non_finite = non_finite});
  };
  uq::Quantized<uq::FormatSpec> expected;
  try {
    expected =
        uq::quantize(uq::reshaped(values, shape), format, {.axis = axis, .non_finite = non_finite});
  } catch (const uq::ValueError& error) {
    CHECK(test::message_of<uq::ValueError>(on_gpu) == std::string(error.what()));
    return;
  }
  const auto q = on_gpu();
  CHECK(q.to_host() == expected);
  const auto decoded = uq::cuda::dequantize(q);
  const Floats got = test::DeviceBytes::read_part(decoded.data().get(), decoded.size());
  CHECK(std::ranges::equal(got, uq::dequantize(expected), {}, test::bits, test::bits));
}

}  // namespace

TEST_CASE_TEMPLATE("run-time formats equal the definition", T, float, __half, __nv_bfloat16) {
  test::check_random_cases<uq::FormatSpec, T>(250);
}

TEST_CASE("every width on every tiling") {
  test::Generator generator(3);
  for (int bits = 2; bits <= 8; ++bits) {
    for (const uq::Layout& layout : every_tiling) {
      const uq::FormatSpec format{bits, static_cast<std::int64_t>(layout.pack_size), BFloat16,
                                  bits % 2 == 0 ? Symmetric : Asymmetric};
      test::check_on_gpu<uq::FormatSpec, float>({generator, format, layout, Float32, 230}, 0);
    }
  }
}

TEST_CASE("every short length") {
  test::Generator generator(7);
  for (std::size_t length = 1; length <= 140; ++length) {
    const uq::FormatSpec format{.bits = 2 + static_cast<int>(length % 7), .scheme = Asymmetric};
    test::check_on_gpu<uq::FormatSpec, float>({generator, format, {1, length, 1, 32}, Float32}, 0);
  }
}

TEST_CASE("the values that break other quantizers") {
  std::vector<Floats> cases{
      {},
      Floats(40, -0.0F),
      Floats(33, 3.7F),
      Floats(31, 1e-40F),
      {1e-38F, FLT_MIN * 8, -FLT_MIN * 5, 7e-39F},
      {0.5F, 1.5F, 2.5F, -0.5F, -1.5F, -2.5F, -8, 7},
      {0.83475F, -128 * 0.0371F},
      {8, -8},
      {3e38F, -3e38F, 0},
      {FLT_MAX, -FLT_MAX, 1},
      {65504, -65504},
      {1, 1e8F, -3e8F},
      {100, 1, not_a_number, 1},
      {1e30F, -infinity, not_a_number},
  };
  for (const float size : {1e-8F, 1e-6F, 1e-5F, 5.3e5F, 1e7F}) {
    cases.push_back(test::normal(64, 2, size));
  }
  Floats& positive = cases.emplace_back(test::normal(64));
  for (float& value : positive) value = 100.5F + value / 8;
  cases.emplace_back(test::normal(96))[40] = 1e4F;
  Floats& pruned = cases.emplace_back(test::normal(64));
  for (std::size_t i = 0; i < pruned.size(); i += 2) pruned[i] = 0;

  for (const Floats& values : cases) {
    for (const auto scale_type : {BFloat16, Float16, Float32}) {
      for (const auto scheme : {Symmetric, Asymmetric}) {
        for (const int bits : {2, 4, 7, 8}) {
          check_as_on_cpu(values, {bits, 32, scale_type, scheme}, {values.size()}, 0);
        }
      }
    }
  }
}

TEST_CASE("every tiling reports the first bad value, or replaces them") {
  test::Generator generator(5);
  for (const uq::Layout& layout : every_tiling) {
    const uq::FormatSpec format{4, static_cast<std::int64_t>(layout.pack_size), Float16};
    const uq::Shape shape{layout.outer, layout.axis, layout.inner};
    for (const float bad : {not_a_number, -infinity, 1e9F}) {
      Floats values = test::normal(layout.size());
      values[generator.below(values.size())] = 1e8F;
      for (int i = 0; i < 3; ++i) values[generator.below(values.size())] = bad;
      check_as_on_cpu(values, format, shape, 1);
    }
    Floats values = test::normal(layout.size());
    values.back() = infinity;
    check_as_on_cpu(values, format, shape, 1);
    for (const float bad : {not_a_number, infinity, -infinity}) {
      values[generator.below(values.size())] = bad;
    }
    check_as_on_cpu(values, format, shape, 1, uq::NonFinite::Replace);
  }
}

TEST_CASE("without a status, a bad pack decodes to NaN and the others are whole") {
  for (const uq::Layout& layout : every_tiling) {
    const uq::FormatSpec format{4, static_cast<std::int64_t>(layout.pack_size)};
    const test::DeviceTensor<uq::FormatSpec, float> tensor(format, layout);
    Floats values(layout.size(), 1);
    const std::size_t bad = layout.size() / 3;
    values[bad] = infinity;
    tensor.values.write(values.data(), values.size() * sizeof(float));
    uq::cuda::quantize_async(
        tensor.values.data<float>(), tensor.view,
        {.scratch = tensor.scratch.data(), .scratch_size = tensor.scratch_size});
    tensor.dequantize();
    CHECK(tensor.read_status().problem() == uq::Problem::DamagedScale);
    CHECK(tensor.read_status().index() == layout.start_of(layout.pack_of(bad)));
    values = tensor.values.read<float>();
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      wrong += (layout.pack_of(i) == layout.pack_of(bad) ? std::isnan(values[i]) : values[i] == 1)
                   ? 0U
                   : 1U;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("an observer finds the same ranges in device memory") {
  using Method = uq::CalibrationMethod;
  for (const Method method :
       std::vector<Method>{Method::MovingAverage(0.5F), Method::Percentile(1, 99), Method::Mse}) {
    for (const std::optional<int> axis : std::vector<std::optional<int>>{{}, 1, 2}) {
      uq::Observer host(method, {axis});
      uq::Observer device = host;
      for (const unsigned seed : {1U, 2U}) {
        Floats values = test::normal(std::size_t{20} * 3 * 70, seed);
        for (float& value : values) value = value < -1 ? 0 : value;
        host.observe(uq::reshaped(values, {20, 3, 70}));
        uq::cuda::observe(device, thrust::device_vector<float>(values), {.shape = {20, 3, 70}});
      }
      const thrust::device_vector<float> bad(4200, infinity);
      CHECK_ERROR(uq::ValueError, uq::cuda::observe(device, bad, {.shape = {20, 3, 70}}),
                  "index 0, is infinite");
      CHECK((device.parameters() == host.parameters()));
    }
  }
}

TEST_CASE("a device for models serves several threads through pinned memory") {
  const uq::Device device = uq::cuda::device(0);
  const auto serve = [&](unsigned seed, const uq::Layout& layout, uq::ScalarType type) {
    test::Generator generator(seed);
    const test::Case sample(generator,
                            {5, static_cast<std::int64_t>(layout.pack_size), BFloat16, Asymmetric},
                            layout, type, 127);
    const test::Arrays wanted = sample.expected();
    test::Arrays got = test::Arrays::junk_like(wanted);
    uq::detail::Accelerator& accelerator = *device.accelerator_for(type);
    CHECK(accelerator.quantize(
        sample.source().data, type,
        {sample.format, layout, got.codes.data(), got.scales.data(), got.zero_points.data()}));
    accelerator.dequantize(
        {sample.format, layout, got.codes.data(), got.scales.data(), got.zero_points.data()},
        got.decoded.data(), type, sample.literal, sample.balanced);
    CHECK((got == wanted));
  };
  const std::jthread other([&] {
    serve(1, {1, 100, 77, 32}, Float16);
    serve(2, {2, 40'000, 1, 40'000}, BFloat16);
  });
  serve(3, {1, 400'000, 1, 32}, Float32);  // more than the ring holds
  serve(4, {1, 3, 1, 32}, Float32);

  const std::array values{1.0F, infinity};
  std::array<std::uint8_t, 8> bytes{};
  uq::detail::Accelerator& accelerator = *device.accelerator_for(Float32);
  CHECK(!accelerator.quantize(reinterpret_cast<const std::uint8_t*>(values.data()), Float32,
                              {{}, {1, 2, 1, 32}, &bytes[2], bytes.data(), nullptr}));
  CHECK_ERROR(uq::Error,
              accelerator.dequantize({{}, {1, 2, 1, 32}, &bytes[2], bytes.data(), nullptr},
                                     bytes.data(), Float32, false, true),
              "damaged");
  CHECK_ERROR(uq::DeviceError, uq::cuda::device(1000), "cannot use GPU 1000");
}

namespace {

/// A tensor of zeros past 2^32 elements, but for whole slabs at its end.
void check_past_32_bits(const uq::Layout& layout, const uq::Layout& tail) {
  const uq::FormatSpec format{3, static_cast<std::int64_t>(layout.pack_size)};
  test::Generator generator(9);
  const test::Case sample(generator, format, tail, BFloat16, 127);
  const test::Arrays wanted = sample.expected();
  const std::size_t first = layout.size() - tail.size();
  const uq::ArraySizes sizes(format, layout);
  REQUIRE((first > std::size_t{1} << 32 && first % 8 == 0));

  test::gpu::DeviceBuffer values;
  test::gpu::DeviceArrays arrays;
  test::gpu::Workspace workspace;
  values.reserve(layout.size() * 2);
  arrays.reserve(sizes);
  test::gpu::fill(values.data(), 0, layout.size() * 2, nullptr);
  test::gpu::copy(values.data() + first * 2, sample.source().data, tail.size() * 2, nullptr);
  const auto q = arrays.view<uq::FormatSpec>(format, layout);
  const auto ends_with = [](const std::uint8_t* end, const test::Bytes& bytes) {
    return test::DeviceBytes::read_part(end - bytes.size(), bytes.size()) == bytes;
  };
  workspace.quantize(values.data<__nv_bfloat16>(), q, nullptr);
  REQUIRE(workspace.await_status(nullptr).ok());
  CHECK(ends_with(arrays.scales.data() + sizes.scales, wanted.scales));
  CHECK(ends_with(arrays.codes.data() + sizes.codes, wanted.codes));
  workspace.dequantize(q, values.data<__nv_bfloat16>(), sample.literal, sample.balanced, nullptr);
  CHECK(ends_with(values.data() + layout.size() * 2, wanted.decoded));

  test::gpu::fill(values.data<__nv_bfloat16>() + layout.size() - 5, 0xff, 2, nullptr);
  workspace.quantize(values.data<__nv_bfloat16>(), q, nullptr);
  CHECK(workspace.await_status(nullptr).index() == layout.size() - 5);
}

constexpr std::size_t huge = (std::size_t{1} << 32) + (1 << 24);

}  // namespace

TEST_SUITE("12 GiB") {
  TEST_CASE("past 2^32 elements: strips") {
    check_past_32_bits({1, huge, 1, 32}, {1, 8192, 1, 32});
  }
  TEST_CASE("past 2^32 elements: windows") {
    check_past_32_bits({huge / 777 / 8 * 8, 777, 1, 18}, {16, 777, 1, 18});
  }
  TEST_CASE("past 2^32 elements: long rows") {
    check_past_32_bits({huge / 8192, 8192, 1, 8192}, {2, 8192, 1, 8192});
  }
  TEST_CASE("past 2^32 elements: panels") {
    check_past_32_bits({1, huge / 256, 256, 32}, {1, 64, 256, 32});
  }
  TEST_CASE("past 2^32 elements: odd panels") {
    check_past_32_bits({1, huge / 777 / 32 * 32, 777, 32}, {1, 32, 777, 32});
  }

  // CUB's few blocks go through all of it, which would take the simulator five minutes.
  TEST_CASE("past 2^32 elements: one pack (slow)") {
    test::gpu::DeviceBuffer values;
    values.reserve(huge * 2);
    test::gpu::fill(values.data(), 0, huge * 2, nullptr);
    const __nv_bfloat16 last = -4.0F;
    test::gpu::copy(values.data<__nv_bfloat16>() + huge - 1, &last, 2, nullptr);
    const auto q =
        uq::cuda::quantize(std::span(values.data<__nv_bfloat16>(), huge), {3, uq::whole_axis});
    CHECK(test::DeviceBytes::read_part(static_cast<const __nv_bfloat16*>(q.view().scales), 1)[0] ==
          __nv_bfloat16(1.0F));
    CHECK(test::DeviceBytes::read_part(q.view().codes + q.sizes().codes - 1, 1)[0] == 0x80);
  }
}

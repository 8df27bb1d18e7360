// Compile-time formats. This file is built with --use_fast_math, which must change nothing.

#include "cuda/device_memory.cuh"
#include "uniquant/cuda/decode_pack.cuh"

namespace {

template <class Format, class Element>
struct Instance {
  using F = Format;
  using T = Element;
};

using Q4 = Instance<uq::Format<4, 32>, float>;
using Q8 = Instance<uq::Format<8, 32>, __nv_bfloat16>;
using Q2 = Instance<uq::Format<2, uq::Dynamic, __half>, __half>;
using Odd = Instance<uq::Format<5, uq::Dynamic, float, uq::Scheme::Asymmetric>, float>;

template <class F>
__global__ void decode_twice(const uq::cuda::QuantizedView<F> q, float* by_pack, float* by_value) {
  const std::size_t pack = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (pack >= q.layout.pack_count()) return;
  float values[F::pack_size];
  const int length = uq::cuda::decode_pack(q, pack, values);
  std::size_t element = q.layout.start_of(pack);
#pragma unroll
  for (int i = 0; i < F::pack_size; ++i) {
    if (i < length) by_pack[element + static_cast<std::size_t>(i) * q.layout.inner] = values[i];
  }
#pragma unroll 1
  for (int i = 0; i < length; ++i, element += q.layout.inner) {
    by_value[element] = uq::cuda::decode_value(q, element);
  }
}

}  // namespace

TEST_CASE_TEMPLATE("compile-time formats equal the definition", I, Q4, Q8, Q2, Odd) {
  test::check_random_cases<typename I::F, typename I::T>(100);
}

TEST_CASE_TEMPLATE("a user's kernel decodes packs and values", F, uq::Format<4, 32>,
                   uq::Format<3, 32, __half, uq::Scheme::Asymmetric>, uq::Format<7, 6, float>) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    test::Generator generator(seed);
    const uq::Layout layout{1 + seed % 3, generator.pick<std::size_t>({96, 96, 70}),
                            generator.pick<std::size_t>({1, 1, 5}), F::pack_size};
    test::Case sample(generator, F::spec, layout, uq::ScalarType::Float32);
    sample.literal = false;
    sample.balanced = true;
    const test::Arrays wanted = sample.expected();
    const test::DeviceBytes codes(wanted.codes, seed % 4 == 0 ? 1 : 0);
    const test::DeviceBytes scales(wanted.scales);
    const test::DeviceBytes zero_points(wanted.zero_points);
    const test::DeviceBytes by_pack(wanted.decoded.size());
    const test::DeviceBytes by_value(wanted.decoded.size());
    decode_twice<F><<<static_cast<unsigned>(layout.pack_count() / 32 + 1), 32>>>(
        {layout, codes.data(), scales.data(), zero_points.data()}, by_pack.data<float>(),
        by_value.data<float>());
    CHECK((by_pack.read() == wanted.decoded));
    CHECK((by_value.read() == wanted.decoded));
  }
}

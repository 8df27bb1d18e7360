// Quantizes a matrix on the GPU, and multiplies it by a vector without expanding it.

#include <cmath>
#include <cub/warp/warp_reduce.cuh>
#include <iostream>
#include <random>
#include <uniquant/cuda.cuh>
#include <vector>

namespace uq = uniquant;
using Q4 = uq::Format<4, 32>;

/// A warp for each row, and a pack at a time for each lane. Rows are whole packs.
__global__ void multiply(const uq::cuda::QuantizedView<Q4> matrix, const float* x, float* y) {
  const std::size_t packs_per_row = matrix.layout.packs_per_axis();
  float sum = 0;
  for (std::size_t pack = threadIdx.x; pack < packs_per_row; pack += blockDim.x) {
    float weights[Q4::pack_size];
    uq::cuda::decode_pack(matrix, blockIdx.x * packs_per_row + pack, weights);
#pragma unroll
    for (unsigned i = 0; i < Q4::pack_size; ++i) sum += weights[i] * x[pack * Q4::pack_size + i];
  }
  __shared__ cub::WarpReduce<float>::TempStorage storage;
  sum = cub::WarpReduce<float>(storage).Sum(sum);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

int main() try {
  constexpr std::size_t rows = 64;
  constexpr std::size_t columns = 2048;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> host(rows * columns);
  for (float& weight : host) weight = normal(random);

  const thrust::device_vector<float> weights(host);
  const auto q = uq::cuda::quantize<Q4>(weights, {.shape = {rows, columns}});
  std::cout << q.bits_per_value() << " bits per weight\n";

  // The first row's product with itself.
  thrust::device_vector<float> y(rows);
  multiply<<<rows, 32>>>(q.view(), weights.data().get(), y.data().get());
  float exact = 0;
  for (std::size_t i = 0; i < columns; ++i) exact += host[i] * host[i];
  const float product = y[0];
  std::cout << "Quantized: " << product << ", exact: " << exact << '\n';
  return std::abs(product - exact) < 0.01F * exact ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

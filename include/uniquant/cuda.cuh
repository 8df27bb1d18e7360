#pragma once

/// Quantizing tensors on a GPU, to the same bytes as on the CPU. Needs CUDA 12.8 and sm_75, or
/// later.
///
///     thrust::device_vector<float> weights = ...;
///     auto q = uniquant::cuda::quantize<uniquant::Format<4, 32>>(weights);
///     auto back = uniquant::cuda::dequantize(q);
///
/// Each of these headers also stands alone, and only the last includes Thrust's containers.

#if !defined(__CUDACC__) || __cplusplus < 202002L
#error "uniquant: include this in a .cu file that is compiled with -std=c++20"
#endif

#include "uniquant/cuda/async.cuh"
#include "uniquant/cuda/decode_pack.cuh"
#include "uniquant/cuda/statistics.cuh"
#include "uniquant/cuda/vectors.cuh"

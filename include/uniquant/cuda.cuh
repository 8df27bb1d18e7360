#pragma once

/// Quantizing tensors on a GPU, to the same bytes as on the CPU. Needs CUDA 12.8 and sm_75, or
/// later.
///
///     thrust::device_vector<float> weights = ...;
///     auto q = uniquant::cuda::quantize<uniquant::Format<4, 32>>(weights);
///     auto back = uniquant::cuda::dequantize(q);
///
/// Each of these headers also stands alone, and only the last includes Thrust's containers.

#include "uniquant/cuda/async.cuh"
#include "uniquant/cuda/decode_pack.cuh"
#include "uniquant/cuda/statistics.cuh"
#include "uniquant/cuda/vectors.cuh"

#pragma once

// What the manual's snippets take for given.

#include <vector>

#include "uniquant/calibration.hpp"

namespace uq = uniquant;
using Q4 = uq::Format<4, 32>;

// NOLINTBEGIN(readability-identifier-naming)
extern Eigen::MatrixXf weights, out, matrix, W;
// NOLINTEND(readability-identifier-naming)
extern Eigen::VectorXf x, bias;
extern std::vector<Eigen::MatrixXf> batches;

#ifdef __CUDACC__
#include "uniquant/cuda.cuh"
#include "uniquant/cuda/observe.cuh"

extern thrust::device_vector<float> device_vector;
extern std::size_t rows, columns, batch, channels, pixels, size;
extern float *values, *decoded;
extern cudaStream_t stream;
extern uq::cuda::Status* device_status;
extern uq::Observer observer;
#endif

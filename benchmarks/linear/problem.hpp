#pragma once

#include <Eigen/Core>
#include <functional>

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// y = weights * x, with the weights in packs of 32.
struct Problem {
  const RowMatrix& weights;
  const Eigen::MatrixXf& x;
  Eigen::MatrixXf& y;
  int bits = 4;
  int threads = 1;
  bool float_activations = false;
};

/// Computes `y` from `x`, with weights that are ready. Empty if a peer is missing or cannot.
using Contender = std::function<void()>;

Contender ggml_contender(const Problem& problem);
Contender onnxruntime_contender(const Problem& problem);

void eigen_product(const float* weights, const float* x, float* y, Eigen::Index outputs,
                   Eigen::Index inputs, Eigen::Index columns);

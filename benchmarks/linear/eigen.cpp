// Built for the machine, under a name of its own so that it shares no code with the library's side.
#define Eigen NativeEigen  // NOLINT(readability-identifier-naming)
#include <Eigen/Core>

void eigen_product(const float* weights, const float* x, float* y, Eigen::Index outputs,
                   Eigen::Index inputs, Eigen::Index columns) {
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::MatrixXf::Map(y, outputs, columns).noalias() =
      Rows::Map(weights, outputs, inputs) * Eigen::MatrixXf::Map(x, inputs, columns);
}

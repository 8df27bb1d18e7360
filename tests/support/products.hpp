#pragma once

// Checks a set of `Linear`'s kernels against products in double precision.

#include "support/cases.hpp"
#include "uniquant/linear.hpp"

namespace test {

namespace linear = uq::detail::linear;
using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline Eigen::MatrixXf normal_matrix(Eigen::Index rows, Eigen::Index columns, unsigned seed = 1) {
  const std::vector<float> values = normal(static_cast<std::size_t>(rows * columns), seed);
  return Eigen::MatrixXf::Map(values.data(), rows, columns);
}

/// A matrix as a layer holds it, and the width of each weight's pack: 2^bits steps.
struct Reference {
  Eigen::MatrixXd weights;
  Eigen::MatrixXd widths;
  Eigen::VectorXd bias;

  Reference(const Eigen::MatrixXf& floats, const Eigen::VectorXf& added)
      : weights(floats.cast<double>()), widths(weights.cwiseAbs()), bias(added.cast<double>()) {}

  Reference(const uq::QuantizedBase& q, const linear::MatrixShape& shape,
            const Eigen::VectorXf& added)
      : weights(shape.outputs, shape.inputs), widths(weights), bias(added.cast<double>()) {
    for (Eigen::Index i = 0; i < weights.rows(); ++i) {
      for (Eigen::Index k = 0; k < weights.cols(); ++k) {
        const auto element =
            shape.element(static_cast<std::size_t>(i), static_cast<std::size_t>(k));
        const std::size_t pack = q.layout().pack_of(element);
        weights(i, k) = double{q.scale(pack)} * (q.code(element) - q.zero_point(pack));
        widths(i, k) = std::abs(double{q.scale(pack)}) * (1 << q.format().bits);
      }
    }
  }

  /// The bound of docs/linear.md.
  void check(const Eigen::MatrixXf& given, const uq::Activations& activations,
             const Eigen::MatrixXf& y) const {
    Eigen::MatrixXd x = given.cast<double>();
    Eigen::MatrixXd steps = Eigen::MatrixXd::Zero(x.rows(), x.cols());
    if (activations.kind == uq::Activations::Kind::Calibrated) {
      const double low = std::min(activations.range.min, 0.0F);
      const double high = std::max(activations.range.max, 0.0F);
      x = x.cwiseMax(low).cwiseMin(high);
      steps.setConstant((high - low) / 255);
    } else if (activations.kind == uq::Activations::Kind::RunTime) {
      for (Eigen::Index k = 0; k < x.rows(); ++k) {
        const Eigen::Index first = std::max<Eigen::Index>(k - 31, 0);
        const auto near = x.middleRows(first, std::min(k + 32, x.rows()) - first);
        steps.row(k) = near.cwiseAbs().colwise().maxCoeff() / 127;
      }
    }
    const Eigen::MatrixXd sizes =
        widths.lazyProduct(x.cwiseAbs() + 256 * steps).colwise() + bias.cwiseAbs();
    const Eigen::MatrixXd bound = weights.cwiseAbs().lazyProduct(steps) / 2 +
                                  sizes * (static_cast<double>(x.rows()) / 4 + 64) * 0x1p-24;
    const Eigen::MatrixXd exact = weights.lazyProduct(x).colwise() + bias;
    REQUIRE(((y.cast<double>() - exact).array().abs() <= bound.array()).all());
  }
};

inline Eigen::MatrixXf times(const linear::Product& product, const Eigen::MatrixXf& x) {
  Eigen::MatrixXf y(product.shape().outputs, x.cols());
  linear::with_input(
      x, [&](const linear::Input& input) { product.run(input, linear::columns_of(y.data(), y)); });
  return y;
}

/// Every width, scheme, granularity, order and kind of activations, in any shape.
inline void check_random_products(const linear::Kernels& kernels, int count) {
  Generator generator(8);
  for (int i = 0; i < count; ++i) {
    uq::FormatSpec format = generator.format();
    format.pack_size =
        generator.pick<std::int64_t>({2, 8, 16, 18, 32, 32, 34, 64, 100, uq::whole_axis});
    if (i % 4 == 0) format = {.bits = generator.pick({4, 8})};
    const linear::MatrixShape shape{
        generator.pick<std::size_t>({1, 3, 31, 32, 33, 70, 140, 290}),
        generator.pick<std::size_t>({1, 7, 32, 33, 64, 100, 192, 777, 1100}),
        generator.pick({uq::Order::RowMajor, uq::Order::ColMajor})};
    const int axis = generator.pick({1, 1, 1, 1, 0, uq::all_axes});
    const auto columns = generator.pick<Eigen::Index>({1, 1, 2, 3, 5, 17, 35});
    const uq::Activations activations = generator.pick(
        {uq::Activations::Float, uq::Activations::RunTime, uq::Activations::RunTime,
         uq::Activations::Calibrated({-1, 2}), uq::Activations::Calibrated({0.5, 9})});
    INFO(i, ": ", format.bits, " bits in packs of ", format.pack_size, " along ", axis, ", ",
         shape.outputs, " x ", shape.inputs, " x ", columns, ", ", int(activations.kind));

    const auto seed = static_cast<unsigned>(i);
    const std::vector<float> values = normal(shape.outputs * shape.inputs, seed);
    const auto q = uq::quantize(uq::reshaped(values, {shape.outputs, shape.inputs}, shape.order),
                                format, {.axis = axis});
    const Eigen::VectorXf bias =
        normal_matrix(static_cast<Eigen::Index>(shape.outputs), 1, seed + 1);
    const linear::Product product(kernels, q, shape, {bias.data(), shape.outputs}, activations,
                                  uq::detail::Workers(0));
    const Eigen::MatrixXf x =
        normal_matrix(static_cast<Eigen::Index>(shape.inputs), columns, seed + 2);
    const Eigen::MatrixXf y = times(product, x);
    Reference(q, shape, bias).check(x, activations, y);
    REQUIRE((times(product, x.rightCols(1)) == y.rightCols(1)));
  }
}

/// With scales of 1, products of whole numbers are exact unless a 16-bit sum saturates.
inline void check_extreme_codes(const linear::Kernels& kernels) {
  constexpr linear::MatrixShape shape{4, 64};
  for (int bits = 2; bits <= 8; ++bits) {
    for (const auto scheme : {uq::Scheme::Symmetric, uq::Scheme::Asymmetric}) {
      uq::Quantized<uq::FormatSpec> q({.bits = bits, .scheme = scheme}, {4, 64});
      const auto packed = uq::detail::Storage::writable(q);
      for (std::size_t i = 0; i < q.size(); ++i) {
        const std::size_t row = i / 64;
        const bool is_high = row % 2 == 0;
        scalar::write_field(
            packed.codes, i, bits,
            is_high ? scalar::highest_code(q.format()) : scalar::lowest_code(q.format()));
        packed.set(i / 32, {1, row < 2 ? 0 : (1 << bits) - 1});
      }
      const Reference reference(q, shape, Eigen::VectorXf::Zero(4));
      for (const auto activations :
           {uq::Activations::RunTime, uq::Activations::Calibrated({-128, 127}),
            uq::Activations::Calibrated({0, 255})}) {
        const bool at_run_time = activations == uq::Activations::RunTime;
        const linear::Product product(kernels, q, shape, {}, activations, uq::detail::Workers(1));
        for (const Eigen::Index columns : {1, 9}) {
          for (const float value : {at_run_time ? -127 : activations.range.min,
                                    at_run_time ? 127 : activations.range.max}) {
            INFO(bits, " bits, ", columns, " columns of ", value);
            const Eigen::MatrixXf x = Eigen::MatrixXf::Constant(64, columns, value);
            REQUIRE((times(product, x).cast<double>() ==
                     reference.weights.lazyProduct(x.cast<double>())));
          }
        }
      }
    }
  }
}

}  // namespace test

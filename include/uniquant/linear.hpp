#pragma once

/// Multiplying by quantized weights, without expanding them. Needs Eigen and threads.
///
///     uniquant::Linear layer(uniquant::quantize<uniquant::Format<4, 32>>(weights));
///     Eigen::VectorXf y = layer * x;

#include <concepts>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "uniquant/linear/product.hpp"
#include "uniquant/quantize.hpp"

namespace uniquant {

class Model;

// Options are set with designated initializers, so their order is part of the interface.
struct LinearOptions {
  /// Counts the calling thread; 0 is one per core. Small products stay on the calling thread.
  int threads = 0;
  Eigen::ThreadPoolInterface* pool = nullptr;
  /// The best instruction set that may be used.
  Isa isa = Isa::Avx512;
  /// Unset, what the file says, or else `Activations::RunTime`.
  std::optional<Activations> activations{};
  /// Lets a layer that is entropy coded, as under a size target, be held as floats.
  bool allow_expanding = false;
  /// Those of a stored tensor's axes that number the outputs, instead of its `channel_axes`.
  std::optional<Axes> output_axes{};
};

/// y = W x + bias. It never changes, so threads may share it, and copies share the weights.
class Linear {
 public:
  /// From a matrix of outputs by inputs. It is fastest with packs along the inputs, the default.
  explicit Linear(const QuantizedBase& weights, const LinearOptions& options = {})
      : Linear(weights, std::vector<float>(shape_of(weights).outputs), options) {}

  template <Tensor Bias>
  Linear(const QuantizedBase& weights, const Bias& bias, const LinearOptions& options = {})
      : product_(std::make_shared<Product>(
            detail::linear::kernels_for(options.isa), weights, shape_of(weights),
            floats_of(bias, shape_of(weights).outputs),
            options.activations.value_or(Activations::RunTime), workers_for(options))) {}

  /// From a layer of a .uniq file, with its bias, or from one tensor, without. The model need not
  /// outlive it.
  template <std::same_as<Model> OpenModel>
  Linear(const OpenModel& model, std::string_view name, const LinearOptions& options = {})
      : product_(product_of(model.weights_of(name, options.allow_expanding, options.output_axes),
                            options)) {}

  // Without moves, which would leave an unusable layer behind.
  Linear(const Linear&) = default;
  Linear& operator=(const Linear&) = default;
  ~Linear() = default;

  [[nodiscard]] Eigen::Index outputs() const noexcept {
    return static_cast<Eigen::Index>(product_->shape().outputs);
  }
  [[nodiscard]] Eigen::Index inputs() const noexcept {
    return static_cast<Eigen::Index>(product_->shape().inputs);
  }
  [[nodiscard]] const Activations& activations() const noexcept { return product_->activations(); }

  /// The memory that the weights and the bias take.
  [[nodiscard]] std::size_t size_bytes() const noexcept { return product_->size_bytes(); }

  /// For a vector, or a matrix with a sample in each column.
  template <Tensor X>
  [[nodiscard]] auto operator*(const X& x) const {
    constexpr bool is_vector =
        detail::ScalarRange<X> || requires { requires X::ColsAtCompileTime == 1; };
    std::conditional_t<is_vector, Eigen::VectorXf, Eigen::MatrixXf> y;
    multiply_into(x, y);
    return y;
  }

  /// The same into floats that do not overlap `x`. Allocates nothing, unless `x` is an expression
  /// or `y` is an empty matrix. After a ValueError, `y` holds anything.
  template <Tensor X, Tensor Y>
  void multiply_into(const X& x, Y&& y) const {
    detail::linear::with_input(x, [&](const detail::linear::Input& input) {
      detail::linear::with_output(y, product_->shape().outputs, input.count,
                                  [&](const auto& output) { product_->run(input, output); });
    });
  }

 private:
  using Product = detail::linear::Product;

  static detail::Workers workers_for(const LinearOptions& options) {
    return detail::Workers(options.threads, options.pool);
  }

  static detail::linear::MatrixShape shape_of(const QuantizedBase& weights) {
    const Shape& shape = weights.shape();
    if (shape.rank() != 2) {
      throw OptionError("a layer's weights are a matrix, not the shape ", shape);
    }
    return {shape[0], shape[1], weights.order()};
  }

  template <Tensor Bias>
  static std::vector<float> floats_of(const Bias& bias, std::size_t outputs) {
    std::vector<float> floats;
    TensorTraits<Bias>::read(bias, [&](const TensorView& view) {
      if (view.shape.count() != outputs || !detail::is_vector(view.shape)) {
        throw OptionError("the layer has ", outputs, " outputs, but the bias has the shape ",
                          view.shape);
      }
      const detail::Source source = detail::elements_of(view);
      for (std::size_t i = 0; i < view.shape.count(); ++i) {
        floats.push_back(detail::read_element(view.type, source.address(i)));
      }
    });
    return floats;
  }

  static std::shared_ptr<const Product> product_of(const detail::linear::LayerWeights& layer,
                                                   const LinearOptions& options) {
    const detail::linear::Kernels& kernels = detail::linear::kernels_for(options.isa);
    const Activations activations = options.activations.value_or(layer.activations);
    if (layer.codes) {
      return std::make_shared<Product>(kernels, *layer.codes, layer.shape, layer.bias, activations,
                                       workers_for(options));
    }
    return std::make_shared<Product>(kernels, layer.floats.data(), layer.float_type, layer.shape,
                                     layer.bias, activations, workers_for(options));
  }

  std::shared_ptr<const Product> product_;
};

}  // namespace uniquant

// ggml's product, with the weights repacked if it can do that for their type and shape.

#include "problem.hpp"

#ifdef UNIQUANT_HAVE_GGML

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include <memory>
#include <vector>

namespace {

class Product {
 public:
  explicit Product(const Problem& problem) {
    // It takes only whole packs.
    const Eigen::Index inputs = (problem.weights.cols() + 31) / 32 * 32;
    const ggml_type type = problem.bits == 4 ? GGML_TYPE_Q4_0 : GGML_TYPE_Q8_0;
    ggml_tensor* const weights =
        ggml_new_tensor_2d(context_.get(), type, inputs, problem.weights.rows());
    place(weights);
    std::vector<char> blocks(ggml_nbytes(weights));
    Eigen::VectorXf row = Eigen::VectorXf::Zero(inputs);
    for (Eigen::Index i = 0; i < problem.weights.rows(); ++i) {
      row.head(problem.weights.cols()) = problem.weights.row(i);
      ggml_get_type_traits_cpu(type)->from_float(
          row.data(), &blocks[static_cast<std::size_t>(i) * weights->nb[1]], inputs);
    }
    ggml_backend_tensor_set(weights, blocks.data(), 0, blocks.size());

    x_.setZero(inputs, problem.x.cols());
    x_.topRows(problem.x.rows()) = problem.x;
    ggml_tensor* const x = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, inputs, x_.cols());
    ggml_tensor* const y = ggml_mul_mat(context_.get(), weights, x);
    x->data = x_.data();
    y->data = problem.y.data();
    ggml_build_forward_expand(graph_, y);
    ggml_threadpool_params parameters = ggml_threadpool_params_default(problem.threads);
    pool_.reset(ggml_threadpool_new(&parameters));
    plan_ = ggml_graph_plan(graph_, problem.threads, pool_.get());
    work_.resize(plan_.work_size);
    plan_.work_data = work_.data();
  }

  void run() { ggml_graph_compute(graph_, &plan_); }

 private:
  void place(ggml_tensor* weights) {
    ggml_backend_reg* const cpu = ggml_backend_cpu_reg();
    const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
    for (auto* type = extra_types(ggml_backend_reg_dev_get(cpu, 0)); weights->extra == nullptr;
         ++type) {
      weights->buffer = nullptr;
      weights->data = nullptr;
      auto* const chosen = *type != nullptr ? *type : ggml_backend_cpu_buffer_type();
      buffer_.reset(ggml_backend_buft_alloc_buffer(
          chosen, ggml_backend_buft_get_alloc_size(chosen, weights)));
      ggml_backend_tensor_alloc(buffer_.get(), weights,
                                ggml_backend_buffer_get_base(buffer_.get()));
      if (*type == nullptr) break;
    }
  }

  ggml_context_ptr context_{ggml_init({std::size_t{1} << 20, nullptr, true})};
  ggml_cgraph* graph_ = ggml_new_graph(context_.get());
  ggml_backend_buffer_ptr buffer_;
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
  ggml_cplan plan_{};
  std::vector<std::uint8_t> work_;
  Eigen::MatrixXf x_;
};

}  // namespace

Contender ggml_contender(const Problem& problem) {
  if (problem.float_activations) return {};
  ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  return [product = std::make_shared<Product>(problem)] { product->run(); };
}

#else

Contender ggml_contender(const Problem& /*problem*/) { return {}; }

#endif

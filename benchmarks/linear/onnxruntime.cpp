// ONNX Runtime's MatMulNBits, through its C++ interface with bound inputs and outputs.

#include "problem.hpp"

#ifdef UNIQUANT_HAVE_ONNXRUNTIME

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cmath>
#include <memory>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace {

using protozero::pbf_writer;

// The numbers are those of the fields in onnx.proto.

void add_tensor(pbf_writer& graph, const char* name, ONNXTensorElementDataType type,
                const std::vector<std::int64_t>& shape, std::string_view bytes) {
  pbf_writer tensor(graph, 5);
  for (const std::int64_t extent : shape) tensor.add_int64(1, extent);
  tensor.add_int32(2, type);
  tensor.add_string(8, name);
  tensor.add_bytes(9, bytes.data(), bytes.size());
}

void add_weights(pbf_writer& graph, const Problem& problem) {
  const Eigen::Index rows = problem.weights.rows();
  const Eigen::Index packs = (problem.weights.cols() + 31) / 32;
  const int middle = 1 << (problem.bits - 1);
  std::string codes(static_cast<std::size_t>(rows * packs * 4 * problem.bits), '\0');
  std::vector<float> scales;
  for (Eigen::Index pack = 0; pack < rows * packs; ++pack) {
    const Eigen::Index first = pack % packs * 32;
    const auto values =
        problem.weights.row(pack / packs)
            .segment(first, std::min<Eigen::Index>(32, problem.weights.cols() - first));
    scales.push_back(values.cwiseAbs().maxCoeff() / static_cast<float>(middle - 1));
    for (Eigen::Index k = 0; k < values.size(); ++k) {
      const auto bit = static_cast<std::size_t>((pack * 32 + k) * problem.bits);
      const auto code = std::lrint(values[k] / scales.back()) + middle;
      codes[bit / 8] = static_cast<char>(codes[bit / 8] | code << bit % 8);
    }
  }
  add_tensor(graph, "codes", ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
             {rows, packs, std::int64_t{4} * problem.bits}, codes);
  add_tensor(graph, "scales", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, {rows * packs},
             {reinterpret_cast<const char*>(scales.data()), scales.size() * sizeof(float)});
}

void add_node(pbf_writer& graph, const Problem& problem) {
  pbf_writer node(graph, 1);
  for (const char* input : {"x", "codes", "scales"}) node.add_string(1, input);
  node.add_string(2, "y");
  node.add_string(4, "MatMulNBits");
  node.add_string(7, "com.microsoft");
  using Attribute = std::pair<const char*, std::int64_t>;
  for (const auto& [name, value] : {Attribute{"N", problem.weights.rows()},
                                    {"K", problem.weights.cols()},
                                    {"bits", problem.bits},
                                    {"block_size", 32},
                                    {"accuracy_level", problem.float_activations ? 1 : 4}}) {
    pbf_writer attribute(node, 5);
    attribute.add_string(1, name);
    attribute.add_int64(3, value);
    attribute.add_int32(20, 2);
  }
}

std::string model_of(const Problem& problem) {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 9);
  for (const auto& [domain, version] : {std::pair{"", 21}, {"com.microsoft", 1}}) {
    pbf_writer operators(model, 8);
    operators.add_string(1, domain);
    operators.add_int64(2, version);
  }
  pbf_writer graph(model, 7);
  graph.add_string(2, "product");
  add_node(graph, problem);
  add_weights(graph, problem);
  for (const auto& [field, name] : {std::pair{11U, "x"}, {12U, "y"}}) {
    pbf_writer value(graph, field);
    value.add_string(1, name);
    pbf_writer type(value, 2);
    pbf_writer(type, 1).add_int32(1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }
  graph.commit();
  return bytes;
}

Ort::Value tensor_of(const Eigen::MatrixXf& columns) {
  const std::array<std::int64_t, 2> shape{columns.cols(), columns.rows()};
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                                  const_cast<float*>(columns.data()),
                                  static_cast<std::size_t>(columns.size()), shape.data(), 2);
}

}  // namespace

Contender onnxruntime_contender(const Problem& problem) {
  static const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(problem.threads);
  const std::string model = model_of(problem);
  const auto session =
      std::make_shared<Ort::Session>(environment, model.data(), model.size(), options);
  const auto binding = std::make_shared<Ort::IoBinding>(*session);
  binding->BindInput("x", tensor_of(problem.x));
  binding->BindOutput("y", tensor_of(problem.y));
  return [session, binding] { session->Run(Ort::RunOptions(nullptr), *binding); };
}

#else

Contender onnxruntime_contender(const Problem& /*problem*/) { return {}; }

#endif

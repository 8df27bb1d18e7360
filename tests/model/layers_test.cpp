// `Linear` and `Embedding` from .uniq files. tests/frameworks holds the example to Keras.

#include <fstream>

#include "model/folder.hpp"
#include "support/products.hpp"
#include "uniquant/inference.hpp"
#include "uniquant/model.hpp"

namespace layers_test {

using Eigen::MatrixXf;
using Eigen::VectorXf;
using enum uq::QuantizationType;
using Granularity = uq::QuantizationGranularity;

/// Against the tensors as they are restored, whose errors a second rounding would add to.
void check_layer(const uq::Model& model, const std::string& name, const std::string& matrix,
                 const std::string& bias, const uq::Activations& activations) {
  INFO(name);
  const uq::Linear layer(model, name, {.allow_expanding = true});
  CHECK((layer.activations() == activations));
  const std::vector<float> values = model.values(matrix);
  MatrixXf weights = MatrixXf::Map(values.data(), layer.outputs(), layer.inputs());
  if (model.report().format == "safetensors") {
    weights = test::RowMatrix::Map(values.data(), layer.outputs(), layer.inputs());
  }
  VectorXf added = VectorXf::Zero(layer.outputs());
  if (!bias.empty()) {
    model.read(bias, std::span(added.data(), static_cast<std::size_t>(added.size())));
  }
  test::Reference reference(weights, added);
  reference.widths.setConstant(2 * reference.weights.cwiseAbs().maxCoeff());
  const MatrixXf x = test::normal_matrix(layer.inputs(), 3);
  reference.check(x, activations, layer * x);
}

TEST_CASE("layers of a file, under each kind of config") {
  const test::Folder folder;
  test::write_safetensors(folder / "net.safetensors");
  const auto usual = uq::QuantizationConfig::for_networks();
  auto float_activations = usual;
  float_activations.quantize_activations = false;
  auto float_weights = usual;
  float_weights.quantize_weights = false;
  const std::vector<std::pair<uq::ModelOptions, uq::Activations>> cases{
      {{}, uq::Activations::RunTime},
      {{.config = uq::QuantizationConfig()}, uq::Activations::RunTime},
      {{.config = uq::QuantizationConfig(Int3).with_granularity(Granularity::PerTensor)},
       uq::Activations::RunTime},
      {{.config = float_weights}, uq::Activations::RunTime},
      {{.config = float_activations}, uq::Activations::Float},
      {{.config = uq::QuantizationConfig(Fp16)}, uq::Activations::Float},
      {{.config = uq::QuantizationConfig(BFloat16)}, uq::Activations::Float},
      {{.config = usual.force_fp32_layer("*")}, uq::Activations::Float}};
  for (auto [options, activations] : cases) {
    options.overwrite = true;
    const uq::Model keras(uq::quantize(folder / "net.keras", options).output);
    for (const std::string name : {"edges", "shapes", "hidden", "classes"}) {
      check_layer(keras, name, name + "/kernel", name + "/bias", activations);
    }
    const uq::Model torch(uq::quantize(folder / "net.safetensors", options).output);
    check_layer(torch, "fc", "fc.weight", "fc.bias", activations);
    check_layer(torch, "fc.weight", "fc.weight", "", activations);
    check_layer(torch, "narrow_fc", "narrow_fc.weight", "", activations);
  }
}

TEST_CASE("calibrated ranges, size targets and refusals") {
  const test::Folder folder;
  uq::quantize(folder / "net.keras", {.activation_ranges = {{"hidden", {-0.5F, 2}}}});
  const uq::Model model(folder / "net.uniq");
  check_layer(model, "hidden", "hidden/kernel", "hidden/bias",
              uq::Activations::Calibrated({-0.5F, 2}));
  CHECK(uq::Linear(model, "hidden").size_bytes() < 288 * 96 * 5 / 8);
  const VectorXf x = test::normal_matrix(288, 1);
  const uq::Linear outliving(uq::dequantize(folder / "net.uniq", {.literal = true}), "hidden");
  CHECK((outliving * x == uq::Linear(model, "hidden") * x));
  CHECK_ERROR(uq::OptionError, uq::Linear(model, "hiden"), "has no layer or tensor 'hiden'");
  CHECK_ERROR(uq::OptionError, uq::Linear(model, "norm"), "not one matrix and its bias");
  CHECK_ERROR(uq::OptionError, uq::Linear(model, "hidden/bias"), "is not a matrix");

  test::write_safetensors(folder / "small.safetensors");
  const uq::Model small(uq::quantize(folder / "small.safetensors", {.target_bits = 4}).output);
  CHECK_ERROR(uq::OptionError, uq::Linear(small, "rnn"), "'rnn/weight_ih'");
  CHECK_ERROR(uq::OptionError, uq::Linear(small, "narrow_fc"), "set allow_expanding");
  CHECK_ERROR(uq::OptionError, uq::Linear(small, "block"), "set output_axes");
  CHECK_ERROR(uq::OptionError, uq::Embedding(model, "hidden"), "is a kernel");
  const uq::Linear flipped(model, "hidden/kernel", {.output_axes = uq::Axes{0, 1}});
  const std::vector<float> kernel = model.values("hidden/kernel");
  const MatrixXf columns = flipped * MatrixXf::Identity(96, 96);
  CHECK(columns.isApprox(test::RowMatrix::Map(kernel.data(), 288, 96)));
  check_layer(small, "narrow_fc", "narrow_fc.weight", "", uq::Activations::RunTime);
}

TEST_CASE("an equation tells a kernel's outputs") {
  using uq::detail::keras::einsum_outputs;
  CHECK((einsum_outputs("ab,cb->ac", 2) == uq::Axes{0, 1}));
  CHECK((einsum_outputs("...b,bcd->...cd", 3) == uq::Axes{1, 3}));
  CHECK_FALSE(einsum_outputs("ab,cbd->acd", 3));
  CHECK_FALSE(einsum_outputs("ab,b->a", 1));
  CHECK_FALSE(einsum_outputs("ab", 2));
}

TEST_CASE("rows are those of the whole table, in every codec") {
  const test::Folder folder;
  test::write_safetensors(folder / "net.safetensors");
  const auto odd = uq::QuantizationConfig(Int3).with_granularity(Granularity::PerGroup(18));
  for (uq::ModelOptions options :
       std::vector<uq::ModelOptions>{{},
                                     {.config = odd},
                                     {.config = uq::QuantizationConfig()},
                                     {.config = uq::QuantizationConfig(Fp16)},
                                     {.precision = uq::QuantizationPrecision::FP32},
                                     {.target_bits = 3}}) {
    options.overwrite = true;
    const uq::Model model(uq::quantize(folder / "net.safetensors", options).output);
    for (const std::string name : {"embedding", "tiny_embedding"}) {
      const uq::Embedding table(model, name);
      const std::vector<float> values = model.values(name + ".weight");
      const auto all = MatrixXf::Map(values.data(), table.width(), table.rows());
      // Row 1702 lies across two chunks of floats.
      const std::vector<Eigen::Index> rows{5, 0, table.rows() - 1, 5, 6, 1702 % table.rows()};
      const MatrixXf found = table.lookup(rows);
      for (Eigen::Index i = 0; const Eigen::Index row : rows) {
        CHECK((found.col(i++) == all.col(row)));
      }
      CHECK((table.lookup(7U) == all.col(7)));
      Eigen::MatrixXd wide = Eigen::MatrixXd::Zero(table.width() + 2, 6);
      table.lookup_into(rows, wide.topRows(table.width()));
      CHECK((wide.topRows(table.width()) == found.cast<double>()));
      CHECK_ERROR(uq::OptionError, table.lookup(-1), "no row -1");
      CHECK_ERROR(uq::OptionError, table.lookup(table.rows()), "rows, and so no row");
    }
  }
}

TEST_CASE("a look-up checks the chunks that it touches, and no others") {
  const test::Folder folder;
  test::write_safetensors(folder / "net.safetensors");
  const test::fs::path path = uq::quantize(folder / "net.safetensors").output;
  const VectorXf last = uq::Embedding(uq::Model(path), "embedding").lookup(2099);
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(5000) << "damage";
  const uq::Embedding table(uq::Model(path), "embedding");
  CHECK((table.lookup(2099) == last));
  CHECK_ERROR(uq::FileError, table.lookup(0), "checksum");
  CHECK_ERROR(uq::FileError, table.lookup(0), "checksum");
}

}  // namespace layers_test

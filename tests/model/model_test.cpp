// The model calls from C++. tests/cli has the bad files, and tests/frameworks the real loaders.

#include "uniquant/model.hpp"

#include <filesystem>
#include <fstream>

#include "model/folder.hpp"
#include "support/cases.hpp"

namespace {

namespace fs = std::filesystem;
using test::content_of;
using test::example;
using test::Folder;

/// A weights file with one Dense kernel.
void write_kernel(const fs::path& path, const std::vector<float>& values, hsize_t columns) {
  namespace hdf5 = uq::detail::hdf5;
  const hdf5::Id file(H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
  for (const char* group : {"layers", "layers/dense", "layers/dense/vars"}) {
    const hdf5::Id created(H5Gcreate2(file, group, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  }
  const std::array<hsize_t, 2> shape{values.size() / columns, columns};
  const hdf5::Id space(H5Screate_simple(2, shape.data(), nullptr));
  const hdf5::Id kernel(H5Dcreate2(file, "layers/dense/vars/0", H5T_IEEE_F32LE, space, H5P_DEFAULT,
                                   H5P_DEFAULT, H5P_DEFAULT));
  hdf5::check(H5Dwrite(kernel, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
}

}  // namespace

TEST_CASE("the default policy and the report") {
  const Folder folder;
  const uq::Report report = uq::quantize(folder / "net.keras");
  CHECK(report.output_bytes == fs::file_size(folder / "net.uniq"));
  CHECK(report.source_bytes == fs::file_size(example()));
  CHECK(report.parameters() == 33'578);
  CHECK(report.left_out_tensors == 22);

  std::string plan;
  for (const uq::TensorReport& tensor : report.tensors) {
    plan += uq::detail::text(tensor.label(), ':', tensor.format ? tensor.format->bits : 32, ' ');
  }
  CHECK(plan ==
        "edges/kernel:8 edges/bias:32 norm/gamma:32 norm/beta:32 norm/moving_mean:32 "
        "norm/moving_variance:32 shapes/kernel:4 shapes/bias:32 hidden/kernel:4 hidden/bias:32 "
        "classes/kernel:8 classes/bias:32 ");
}

TEST_CASE("output names") {
  const Folder folder;
  fs::copy_file(example(), folder / "net.v2");
  fs::copy_file(example(), folder / "LOUD.KERAS");
  for (const char* name : {"net.keras", "net.v2", "LOUD.KERAS"}) uq::quantize(folder / name);
  uq::quantize(folder / "net.keras", {.quant_directory = folder / "a/b", .quant_name = "x.1"});
  uq::quantize(folder / "net.keras", {.quant_name = "y.uniq"});
  CHECK(uq::dequantize_save(folder / "net.uniq").saved_path() == folder / "net.dequantized.keras");
  uq::dequantize_save(folder / "net.uniq",
                      {.model_directory = folder / "a", .model_name = "small"});
  uq::dequantize_save(folder / "net.uniq", {.model_name = "z.keras"});
  CHECK(folder.names() == std::set<std::string>{"LOUD.KERAS", "LOUD.uniq", "a", "a/b",
                                                "a/b/x.1.uniq", "a/small.keras",
                                                "net.dequantized.keras", "net.keras", "net.uniq",
                                                "net.v2", "net.v2.uniq", "y.uniq", "z.keras"});
}

TEST_CASE("a stored kernel is the tensor call's result, across chunks that split bytes") {
  const Folder folder;
  constexpr std::size_t rows = 700;
  constexpr std::size_t columns = 1001;
  const auto values = test::normal(rows * columns);
  write_kernel(folder / "w.weights.h5", values, columns);
  uq::quantize(folder / "w.weights.h5", {.pack_size = 10, .quant_size = 3});
  const auto expected =
      uq::quantize(uq::reshaped(values, {1, rows, columns}), uq::FormatSpec{3, 10}, {.axis = 1});

  const uq::Model model = uq::dequantize(folder / "w.uniq");
  CHECK(model.quantized("dense/kernel") == expected);
  CHECK(model.values("layers/dense/vars/0") == uq::dequantize(expected));
  CHECK(model.tensor("dense/kernel").error.value_or(uq::ErrorStats{}).mse() ==
        doctest::Approx(uq::error_stats(values, expected).mse()).epsilon(1e-4));
  CHECK(uq::dequantize(folder / "w.uniq", {.literal = true, .balanced = false})
            .values("dense/kernel") ==
        uq::dequantize(expected, {.literal = true, .balanced = false}));

  const auto all = model.values<double>("dense/kernel");
  for (const auto& [first, count] :
       {std::pair{0, 1}, {129'000, 300'000}, {700'699, 1}, {700'700, 0}}) {
    std::vector<double> part(static_cast<std::size_t>(count));
    model.read("dense/kernel", part, static_cast<std::size_t>(first));
    CHECK(std::equal(part.begin(), part.end(), all.begin() + first));
  }
  CHECK_ERROR(uq::OptionError, model.read("dense/kernel", std::vector<float>(2), 700'699),
              "too few");
  CHECK_ERROR(uq::OptionError, model.values("dense/bias"), "has no tensor 'dense/bias'");
}

TEST_CASE("exact tensors ignore literal and balanced, and convert on request") {
  const Folder folder;
  uq::quantize(folder / "net.keras", {.keep_optimizer = true});
  const uq::Model model = uq::dequantize(folder / "net.uniq");
  const uq::Model literal =
      uq::dequantize(folder / "net.uniq", {.literal = true, .balanced = false});
  CHECK(literal.bytes("hidden/bias") == model.bytes("hidden/bias"));
  CHECK(model.values<double>("hidden/bias")[5] == double{model.values("hidden/bias")[5]});
  CHECK(model.values("optimizer/vars/0") == std::vector<float>{6 * 469});
  CHECK_ERROR(uq::OptionError, model.quantized("hidden/bias"), "has no codes");
}

TEST_CASE("the pack codec's chunks equal the whole tensor, in any format and layout") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    test::Generator generator(seed);
    const uq::FormatSpec format = generator.format();
    uq::Layout layout = generator.layout(static_cast<std::size_t>(format.pack_size));
    (seed % 2 == 0 ? layout.outer : layout.axis) *= 300'001 / layout.size() + 1;
    const auto values = test::normal(layout.size(), seed);
    const auto expected = uq::quantize(
        uq::reshaped(values, {layout.outer, layout.axis, layout.inner}), format, {.axis = 1});

    const uq::detail::PackCodec codec(format, layout, uq::ScalarType::Float32);
    auto gathered = codec.make_whole();
    std::vector<float> decoded(values.size());
    uq::detail::Buffer chunk;
    for (uq::detail::Run run{0, 0}; (run.first += run.count) < values.size();) {
      run.count = codec.chunk_length(run.first);
      const auto* const elements = reinterpret_cast<const std::uint8_t*>(&values[run.first]);
      REQUIRE(codec.encode(run, {elements, 4 * run.count}, {}, chunk));
      REQUIRE(codec.accepts(run, chunk.size()));
      codec.gather(run, chunk.span(), gathered);
      codec.decode(run, chunk.span(), {}, {}, {},
                   reinterpret_cast<std::uint8_t*>(&decoded[run.first]));
    }
    CHECK(gathered == expected);
    CHECK((decoded == uq::dequantize(expected)));
  }
}

TEST_CASE("a tensor with NaN in its last chunk stays exact") {
  const Folder folder;
  auto values = test::normal(500'000);
  values.back() = std::bit_cast<float>(0x7fc0'1234);
  write_kernel(folder / "w.weights.h5", values, 500);
  CHECK(uq::quantize(folder / "w.weights.h5").tensors[0].reason == "holds NaN or infinity");
  const auto bytes = uq::dequantize(folder / "w.uniq").bytes("dense/kernel");
  CHECK(std::ranges::equal(std::as_bytes(std::span(bytes)), std::as_bytes(std::span(values))));
  CHECK(folder.names() == std::set<std::string>{"net.keras", "w.uniq", "w.weights.h5"});
}

TEST_CASE("progress rises to the total, and cancelling at any point leaves nothing new") {
  const Folder folder;
  std::vector<uq::Progress> seen;
  uq::quantize(folder / "net.keras", {.progress = [&](uq::Progress progress) {
                 seen.push_back(progress);
                 return true;
               }});
  CHECK(std::ranges::is_sorted(seen, {}, &uq::Progress::done));
  CHECK(seen.back().done == 4 * 33'578);
  CHECK(seen.back().total == seen.back().done);

  const std::string before = content_of(folder / "net.uniq");
  for (const uq::Progress point : seen) {
    const auto stop = [&](uq::Progress progress) { return progress.done < point.done; };
    CHECK_THROWS_AS(
        uq::quantize(folder / "net.keras", {.quant_size = 2, .overwrite = true, .progress = stop}),
        uq::Cancelled);
    CHECK_THROWS_AS(uq::dequantize_save(folder / "net.uniq",
                                        {.model_directory = folder / "new", .progress = stop}),
                    uq::Cancelled);
  }
  CHECK(folder.names() == std::set<std::string>{"net.keras", "net.uniq"});
  CHECK((content_of(folder / "net.uniq") == before));
}

TEST_CASE("a flipped byte or a cut gives an error or the same model") {
  const Folder folder;
  write_kernel(folder / "w.weights.h5", test::normal(120), 3);
  uq::quantize(folder / "w.weights.h5");
  const std::string whole = content_of(folder / "w.uniq");
  const auto restore = [&](const std::string& bytes) {
    std::ofstream(folder / "x.uniq", std::ios::binary) << bytes;
    return content_of(uq::dequantize_save(folder / "x.uniq", {.overwrite = true}).saved_path());
  };
  const std::string expected = restore(whole);
  std::size_t refused = 0;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << i % 8));
    for (const std::string& bytes : {flipped, whole.substr(0, i)}) {
      try {
        const bool same = restore(bytes) == expected;
        CHECK_MESSAGE(same, i);
      } catch (const uq::FileError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > whole.size() * 3 / 2);
}

TEST_CASE("names are made harmless") {
  CHECK(uq::printable("a\x1b[2J\n\xc2\x9b\xe2\x80\xae\xe2\x80\xac\xff層") ==
        "a\\u001b[2J\\u000a\\u009b\\u202e\\u202c\\xff層");
  for (const char* name : {"", "/a", "../a", "a/../../b", "a/", "."}) {
    CHECK_FALSE(uq::detail::stays_inside(name));
  }
  CHECK(uq::detail::stays_inside("assets/a..b"));
}

TEST_CASE("only a model's compile_config is spliced out of a config") {
  const auto config = [](const char* inner, const char* outer) {
    return uq::detail::text("\xef\xbb\xbf",
                            R"({"a": [Infinity, {"class_name": "M", "compile_config")", inner,
                            R"( }], "config": {"compile_config": {"gain": 2}}, "compile_config")",
                            outer, R"(, "class_name": "M"})");
  };
  const std::string before =
      config(" :\r\n {\"compile_config\": {}, \"s\": \"}\"}", ":{\"x\": NaN}");
  const uq::detail::JsonDocument parsed(before, "compile_config");
  CHECK(uq::detail::keras::without_compile_configs(before, parsed) == config(": null", ": null"));
}

TEST_CASE("a config, and ranges from observers, are applied and recorded") {
  const Folder folder;
  const auto config = uq::QuantizationConfig(uq::QuantizationType::Int4)
                          .skip_layer("shapes")
                          .force_fp32_layer("output");
  uq::Observer observer;
  observer.observe(std::vector{-0.1F, 2.5F});
  uq::quantize(folder / "net.keras",
               {.config = config, .activation_ranges = {{"hidden", observer.range()}}});
  const uq::Model model = uq::dequantize(folder / "net.uniq");
  CHECK(model.report().config == config);
  CHECK(model.tensor("shapes/kernel").codec == "exact");
  CHECK(model.tensor("hidden/kernel").granularity == uq::QuantizationGranularity::PerChannel);
  CHECK(model.tensor("hidden/kernel").activations.value_or(uq::Activations{}).range ==
        uq::Range{-0.1F, 2.5F});
  CHECK_ERROR(uq::OptionError,
              uq::quantize(folder / "net.keras", {.quant_size = 8, .config = config}),
              "contradict");
}

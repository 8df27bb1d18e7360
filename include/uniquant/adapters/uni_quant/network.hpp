#pragma once

// Uni-Quant's networks. `quant.bin` is every weight in turn, with no names or shapes: those follow
// from `model.json`.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/adapters/keras.hpp"
#include "uniquant/adapters/uni_quant/migration.hpp"
#include "uniquant/io/region_reader.hpp"

namespace uniquant::detail::uni_quant {

using Shape = std::vector<std::size_t>;

struct Weight {
  const char* name;
  Role role;
  Shape shape;
};

/// The weights of a layer, from its config. Throws Malformed.
class LayerWeights {
 public:
  explicit LayerWeights(Json layer)
      : settings_(layer["config"]), input_(layer["build_config"]["input_shape"]) {
    const std::string kind = layer["class_name"].string();
    if (kind == "Dense") {
      add_kernel("dense", {input_extent(-1), number("units")});
    } else if (kind == "Conv1D" || kind == "Conv2D") {
      add_convolution(lower_case(kind));
    } else if (kind == "GRU" || kind == "LSTM" || kind == "SimpleRNN") {
      add_recurrent(kind);
    } else if (kind == "Embedding") {
      group = "embedding";
      weights = {{"embeddings", Role::Embedding, {number("input_dim"), number("output_dim")}}};
    } else if (kind == "LayerNormalization" || kind == "BatchNormalization") {
      add_normalization(kind == "BatchNormalization");
    }
  }

  std::string group;  ///< The class as Keras spells it in a weights file; empty if it is not known.
  bool in_cell = false;
  std::vector<Weight> weights;

 private:
  [[nodiscard]] std::size_t number(const char* key) const { return settings_[key].count(); }
  [[nodiscard]] bool has(const char* key) const {
    return !settings_[key].exists() || settings_[key].flag();
  }

  [[nodiscard]] std::size_t input_extent(double axis) const {
    const std::vector<Json> extents = input_.items();
    const auto rank = static_cast<double>(extents.size());
    if (!scalar::is_finite(static_cast<float>(axis)) || axis < -rank || axis >= rank) {
      throw Malformed("its input has no such axis");
    }
    return extents[static_cast<std::size_t>(axis < 0 ? axis + rank : axis)].count();
  }

  void add_kernel(std::string name, const Shape& shape) {
    group = std::move(name);
    weights.push_back({"kernel", Role::Kernel, shape});
    if (has("use_bias")) weights.push_back({"bias", Role::Bias, {shape.back()}});
  }

  void add_convolution(std::string name) {
    Shape shape;
    for (const Json extent : settings_["kernel_size"].items()) shape.push_back(extent.count());
    const bool channels_first = settings_["data_format"].string() == "channels_first";
    shape.push_back(input_extent(channels_first ? 1 : -1) /
                    std::max<std::size_t>(number("groups"), 1));
    shape.push_back(number("filters"));
    add_kernel(std::move(name), shape);
  }

  void add_recurrent(const std::string& kind) {
    const bool is_simple = kind == "SimpleRNN";
    const std::size_t gated = kind == "GRU" ? 3 : 4;
    const std::size_t outputs = number("units") * (is_simple ? 1 : gated);
    add_kernel(is_simple ? "simple_rnn" : lower_case(kind), {input_extent(-1), outputs});
    in_cell = true;
    if (kind == "GRU" && has("reset_after") && has("use_bias")) weights.back().shape = {2, outputs};
    weights.insert(weights.begin() + 1,
                   {"recurrent_kernel", Role::Kernel, {number("units"), outputs}});
  }

  void add_normalization(bool of_batches) {
    group = of_batches ? "batch_normalization" : "layer_normalization";
    const Json axes = settings_["axis"];
    Shape shape;
    for (const Json axis : axes.is_array() ? axes.items() : std::vector{axes}) {
      shape.push_back(input_extent(axis.number()));
    }
    const auto add = [&](const char* name) {
      weights.push_back({name, Role::Normalization, shape});
    };
    const bool is_rms = settings_["rms_scaling"].is_true();
    if (has("scale") || is_rms) add("gamma");
    if (has("center") && !is_rms) add("beta");
    if (of_batches) add("moving_mean");
    if (of_batches) add("moving_variance");
  }

  Json settings_;
  Json input_;
};

/// Throws Malformed.
class NetworkMigrator {
 public:
  NetworkMigrator(const Region& values, int bits, std::size_t pack_size)
      : reader_(values), bits_(bits), pack_size_(pack_size) {}

  /// To the files of a .keras model.
  Region migrate(const std::string& config, std::string_view format) {
    const JsonDocument document(config, "compile_config");
    const std::vector<Json> layers = Json(document)["config"]["layers"].items();
    SourceModel& model = migration_.model;
    model.files = {
        SourceFile::of("metadata.json", std::string(R"({"keras_version": "3.0.0"})")),
        SourceFile::of(keras::config_name, keras::without_compile_configs(config, document))};
    carve(layers).add_to(model, keras::weights_name);
    if (stored_size_ != reader_.left()) throw unexplained(layers);
    migration_.chunk = [&](std::size_t tensor, const Codec& codec, Run run) {
      return codec.is_lossy() ? read_packs(run, model.tensors[tensor].info.shape.back())
                              : read_floats(run);
    };
    return migration_.write(format);
  }

 private:
  /// Layers of other classes are taken to have no weights, which the size of the values then
  /// proves.
  hdf5::Parts carve(const std::vector<Json>& layers) {
    hdf5::Parts parts;
    const hdf5::Access access;
    const hdf5::Driver driver;
    const hdf5::Carver carver;
    const hdf5::Id file = driver.create(*parts.skeleton);
    const hdf5::Id own_variables = carver.group(file, "vars");
    const hdf5::Id list = carver.group(file, "layers");
    std::map<std::string, std::size_t> counters;
    for (const Json json : layers) {
      try {
        const LayerWeights layer(json);
        if (layer.group.empty()) continue;
        const std::size_t counter = counters[layer.group]++;
        std::string path = counter == 0 ? layer.group : text(layer.group, '_', counter);
        std::optional<hdf5::Id> owner(carver.group(list, path));
        if (layer.in_cell) owner.emplace(carver.group(list, path += "/cell"));
        const hdf5::Id variables = carver.group(*owner, "vars");
        for (std::size_t i = 0; i < layer.weights.size(); ++i) {
          const auto& [name, role, shape] = layer.weights[i];
          SourceTensor tensor{{text("layers/", path, "/vars/", i),
                               name_of_layer(json),
                               name,
                               role,
                               "float32",
                               4,
                               shape,
                               {}},
                              {},
                              {}};
          plan(tensor.info);
          carver.hole(variables, text(i), H5T_IEEE_F32LE, tensor);
          parts.tensors.push_back(std::move(tensor));
        }
      } catch (const Malformed& error) {
        throw Malformed("the layer ", quote(name_of_layer(json)), ": ", error.what());
      }
    }
    hdf5::check(H5Fflush(file, H5F_SCOPE_LOCAL));
    return parts;
  }

  static std::string name_of_layer(Json layer) {
    return valid_utf8(layer["config"]["name"].string());
  }

  void plan(const TensorInfo& tensor) {
    if (tensor.shape.empty() || !has_sane_size(tensor) || tensor.count() == 0) {
      throw Malformed("its size is impossible");
    }
    const std::size_t row = tensor.shape.back();
    const bool is_packed = row >= pack_size_;
    migration_.codecs.push_back(is_packed ? codec_for(tensor, bits_, pack_size_)
                                          : std::make_shared<ExactCodec>(tensor));
    stored_size_ +=
        is_packed ? tensor.count() / row * (4 * ceil_div(row, pack_size_) + packed_size(row, bits_))
                  : tensor.size_bytes();
    if (stored_size_ > reader_.left()) throw Malformed("quant.bin ends before its weights do");
  }

  static Malformed unexplained(const std::vector<Json>& layers) {
    for (const Json layer : layers) {
      const std::string kind = layer["class_name"].string();
      const bool has_none = Words(kind).have(
          {"input",     "dropout",  "pooling",     "flatten",   "activation ", " relu ",
           "leakyrelu", " elu ",    "softmax",     "reshape",   "permute",     "repeatvector",
           "padding",   "cropping", "upsampling",  "rescaling", "resizing",    "noise",
           " random",   " add ",    "subtract",    "multiply",  " average ",   "maximum",
           "minimum",   " dot ",    "concatenate", "masking",   "identity",    "lambda"});
      if (!has_none && LayerWeights(layer).group.empty()) {
        return Malformed("the layer ", quote(name_of_layer(layer)), " of the class ", quote(kind),
                         " seems to have weights, whose shapes the file does not tell; quantize "
                         "the original model again");
      }
    }
    return Malformed("quant.bin holds more than the weights of its layers");
  }

  std::string read_floats(Run run) {
    std::string bytes;
    for (std::size_t i = 0; i < run.count; ++i) {
      bytes += text_of(bytes_of_number(reader_.big_endian_number<std::uint32_t>()));
    }
    return bytes;
  }

  /// A pack is a scale and then its codes.
  std::string read_packs(Run run, std::size_t row) {
    ChunkBuilder chunk(bits_);
    for (std::size_t first = run.first; first < run.first + run.count;) {
      const std::size_t length = std::min(pack_size_, row - first % row);
      chunk.add_scale(reader_.big_endian_number<float>());
      chunk.add_codes(reader_.take(packed_size(length, bits_)), length);
      first += length;
    }
    return chunk.bytes();
  }

  RegionReader reader_;
  int bits_;
  std::size_t pack_size_;
  std::uint64_t stored_size_ = 0;
  Migration migration_;
};

}  // namespace uniquant::detail::uni_quant

#pragma once

// The .h5 files of Keras 1 to 3: a group for each layer, whose attributes list its weights by name.
// A full model has these under `model_weights`, and a weights file at its root.

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/adapters/folder.hpp"
#include "uniquant/adapters/hdf5/split.hpp"
#include "uniquant/adapters/named_roles.hpp"
#include "uniquant/io/json_reader.hpp"

namespace uniquant::detail::keras {

inline bool is_legacy(const fs::path& path) {
  if (!is_file_that(path, hdf5::has_signature)) return false;
  const hdf5::Access access;
  hdf5::Storage storage(Region::open(path));
  try {
    const hdf5::Driver driver;
    const hdf5::Id file = driver.open(storage);
    return H5Lexists(file, "model_weights", H5P_DEFAULT) > 0 ||
           H5Aexists(file, "layer_names") > 0 || H5Aexists(file, "layer_names0") > 0;
  } catch (const Malformed&) {
    return false;  // the next adapter names the damage
  }
}

/// A long list is cut into the attributes NAME0, NAME1 and so on.
inline std::vector<std::string> list_attribute(hid_t group, const std::string& name) {
  std::vector<std::string> list = hdf5::texts_attribute(group, name.c_str());
  for (int i = 0; H5Aexists(group, (name + std::to_string(i)).c_str()) > 0; ++i) {
    const std::vector<std::string> more =
        hdf5::texts_attribute(group, (name + std::to_string(i)).c_str());
    list.insert(list.end(), more.begin(), more.end());
  }
  return list;
}

/// What a legacy file says of its weights, as its groups pass.
class LegacyIndex {
 public:
  void visit(const std::string& path, hid_t group) {
    if (path.empty()) {
      root_ = H5Lexists(group, "model_weights", H5P_DEFAULT) > 0 ? "model_weights/" : "";
      read_classes(hdf5::text_attribute(group, "model_config"));
    }
    if ((path.empty() ? path : path + '/') == root_) {
      for (std::string& name : list_attribute(group, "layer_names")) {
        positions_.emplace(std::move(name), positions_.size());
      }
      positions_.emplace(top_level, positions_.size());
    }
    const auto layer = positions_.find(path.substr(std::min(root_.size(), path.size())));
    if (!path.starts_with(root_) || layer == positions_.end()) return;
    std::size_t number = 0;
    for (const std::string& name : list_attribute(group, "weight_names")) {
      weights_.emplace(valid_utf8(text(path, '/', name)), Weight{&*layer, number++});
    }
  }

  /// Sets the layer, the variable and the role of each tensor, and puts them in the model's order.
  void label(SourceModel& model) const {
    std::vector<std::pair<std::size_t, std::size_t>> positions;
    for (SourceTensor& tensor : model.tensors) {
      TensorInfo& info = tensor.info;
      const auto weight = weights_.find(info.name);
      if (weight != weights_.end()) {
        positions.emplace_back(weight->second.layer->second, weight->second.number);
        const std::string layer = valid_utf8(weight->second.layer->first);
        name(info, layer, info.name.substr(root_.size() + layer.size() + 1));
      } else {
        positions.emplace_back(SIZE_MAX, 0);
        set_layer_and_variable(info, info.name);
        if (info.name.starts_with("optimizer_weights/")) info.role = Role::Optimizer;
      }
    }
    reorder(model.tensors, order_by(positions, std::identity()));
    label_by_names(model.infos(), AxisOrder::OutputsLast, classes_);
  }

 private:
  static constexpr const char* top_level = "top_level_model_weights";

  struct Weight {
    const std::pair<const std::string, std::size_t>* layer;
    std::size_t number;
  };

  /// A config is only a hint, and Keras itself cannot read many old ones.
  void read_classes(const std::string& config) try {
    const JsonDocument document(config);
    add_classes(Json(document)["config"], "");
  } catch (const Malformed&) {
    classes_.clear();
  }

  void add_classes(Json model, const std::string& scope) {
    const Json layers = model.is_array() ? model : model["layers"];
    for (const Json layer : layers.is_array() ? layers.items() : std::vector<Json>()) {
      const std::string name = scope + valid_utf8(layer["config"]["name"].string());
      if (classes_.size() >= most_classes || name.size() > longest_name) return;
      classes_.emplace(name, layer["class_name"].string());
      if (layer["config"]["layers"].exists()) add_classes(layer["config"], name + '/');
    }
  }

  /// `path` is "sequential/lstm/lstm_cell/kernel:0", or "dense_1_W" in Keras 1. The scopes up to
  /// the layer's own are dropped; those after it tell nested layers apart.
  static void name(TensorInfo& tensor, const std::string& layer, std::string path) {
    if (path.ends_with(":0")) path.resize(path.size() - 2);
    path.insert(0, 1, '/');
    if (const std::size_t own = path.find('/' + layer + '/'); own != std::string::npos) {
      path.erase(0, own + 1 + layer.size());
    } else if (path.starts_with('/' + layer + '_')) {  // "dense_1/kernel", for a second "dense"
      const std::size_t end = path.find_first_not_of("0123456789", layer.size() + 2);
      if (path.rfind('/') == 0) {
        path.erase(1, layer.size() + 1);
      } else if (path[end] == '/') {
        path.erase(0, end);
      }
    }
    set_layer_and_variable(tensor, layer == top_level ? path.substr(1) : layer + path);
  }

  static constexpr std::size_t most_classes = std::size_t{1} << 17;
  static constexpr std::size_t longest_name = 1024;

  std::string root_;
  std::map<std::string, std::size_t> positions_;  ///< Of the layers.
  std::map<std::string, Weight> weights_;         ///< By path.
  std::map<std::string, std::string> classes_;
};

/// `training_config` stays, or Keras would warn that the model was never compiled.
inline SourceModel read_legacy(const fs::path& path, const ReadOptions& options) {
  SourceModel model;
  LegacyIndex index;
  bool is_full_model = false;
  hdf5::Splitter::split(model.inputs.emplace_back(Region::open(path)), path,
                        [&](const std::string& name, hid_t group) {
                          index.visit(name, group);
                          is_full_model |= name == "model_weights";  // which is seen first
                          return is_full_model && name == "optimizer_weights" &&
                                 !options.keep_optimizer;
                        })
      .add_to(model, "model.h5");
  index.label(model);
  return model;
}

}  // namespace uniquant::detail::keras

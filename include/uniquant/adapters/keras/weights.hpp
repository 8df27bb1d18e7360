#pragma once

// A weights file of Keras 3, or of Keras 2.13 and later: each dataset is <object>/vars/<variable>.

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "uniquant/adapters/hdf5/split.hpp"
#include "uniquant/adapters/keras/layers.hpp"
#include "uniquant/adapters/keras/roles.hpp"

namespace uniquant::detail::keras {

/// Whether a path with slashes passes through an attribute.
inline bool is_under(const std::string& path, const std::string& attribute) {
  return ('/' + path + '/').find('/' + attribute + '/') != std::string::npos;
}

inline bool names_an_optimizer(const std::string& name) {
  constexpr std::array classes{"adadelta", "adafactor", "adagrad", "adam", "adamax",
                               "adamw",    "ftrl",      "lamb",    "lion", "muon",
                               "nadam",    "rmsprop",   "sgd"};
  const std::string kind = kind_of(split_counter(name).first);
  return kind.find("optimi") != std::string::npos ||
         std::find(classes.begin(), classes.end(), kind) != classes.end();
}

/// The optimizer of the model, of a compiled model inside it, or one of a GAN's. Leaving out a
/// layer would lose it, so it takes all three: the name, a step count first, and nothing else
/// inside.
inline bool is_optimizer(const std::string& path, hid_t group) {
  const auto variables = hdf5::open_child(group, "vars");
  if (!variables || !(names_an_optimizer(fs::path(with_slashes(path)).filename().string()) ||
                      names_an_optimizer(hdf5::text_attribute(*variables, "name")))) {
    return false;
  }
  for (const hdf5::Link& child : hdf5::links_of(group)) {
    if (child.name != "vars" && !names_an_optimizer(child.name)) return false;
  }
  const auto first = hdf5::open_child(*variables, "0");
  return first && H5Iget_type(*first) == H5I_DATASET && is_count(hdf5::describe(*first));
}

inline void refuse_legacy(const fs::path& path, hid_t root) {
  if (H5Lexists(root, "model_weights", H5P_DEFAULT) > 0 || H5Aexists(root, "layer_names") > 0 ||
      H5Aexists(root, "layer_names0") > 0) {
    throw file_error(path,
                     "is in Keras's legacy HDF5 format, which this release does not read; "
                     "load it in Keras and call model.save(\"model.keras\")");
  }
}

/// Sets the layer, the variable and the role of each tensor, and puts them in the model's order.
inline void label_tensors(std::vector<SourceTensor>& tensors, const LayerIndex& index,
                          const std::set<std::string>& optimizers) {
  std::map<std::string, std::vector<TensorInfo*>> by_object;
  for (SourceTensor& tensor : tensors) {
    const std::string path = '/' + with_slashes(tensor.info.name);
    const std::size_t vars = path.rfind("/vars/");
    tensor.info.variable = path.substr(vars == std::string::npos ? 1 : vars + 6);
    if (vars != std::string::npos) {
      by_object[vars == 0 ? "" : path.substr(1, vars - 1)].push_back(&tensor.info);
    }
  }
  std::map<std::string, std::pair<std::size_t, std::size_t>> positions;
  for (auto& [path, variables] : by_object) {
    std::sort(variables.begin(), variables.end(), [](const TensorInfo* a, const TensorInfo* b) {
      return std::pair(a->variable.size(), a->variable) <
             std::pair(b->variable.size(), b->variable);
    });
    const Layer layer = index.at(path);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      variables[i]->layer = layer.name;
      positions[variables[i]->name] = {layer.position, i};
    }
    if (optimizers.contains(path)) {
      label_all(variables, Role::Optimizer);
    } else if (is_under(path, "metrics")) {
      label_all(variables, Role::Metric);
    } else {
      assign_roles(layer.kind, variables);
    }
  }
  std::stable_sort(tensors.begin(), tensors.end(),
                   [&](const SourceTensor& a, const SourceTensor& b) {
                     return positions[a.info.name] < positions[b.info.name];
                   });
}

/// `config` may be missing.
inline hdf5::Parts split_weights(const Region& file, const fs::path& shown_as, Json config,
                                 const ReadOptions& options) {
  std::set<std::string> optimizers;
  hdf5::Parts parts =
      hdf5::Splitter::split(file, shown_as, [&](const std::string& path, hid_t group) {
        if (path.empty()) refuse_legacy(shown_as, group);
        if (path.empty() || !is_optimizer(path, group)) return false;
        optimizers.insert(with_slashes(valid_utf8(path)));
        return !options.keep_optimizer;
      });
  const auto is_vars = [](const auto& group) { return is_under(group.first, "vars"); };
  if (std::none_of(parts.groups.begin(), parts.groups.end(), is_vars)) {
    throw file_error(shown_as, "is an HDF5 file, but holds no Keras weights");
  }
  label_tensors(parts.tensors, LayerIndex(parts.groups, config), optimizers);
  return parts;
}

}  // namespace uniquant::detail::keras

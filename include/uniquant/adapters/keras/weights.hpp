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
  using Position = std::pair<std::size_t, std::size_t>;
  std::map<const TensorInfo*, Position> positions;
  for (auto& [path, variables] : by_object) {
    sort_by(variables, [](const TensorInfo* info) {
      return std::pair(info->variable.size(), std::string_view(info->variable));
    });
    const Layer layer = index.at(path);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      variables[i]->layer = layer.name;
      positions[variables[i]] = {layer.position, i};
    }
    if (optimizers.contains(path)) {
      label_all(variables, Role::Optimizer);
    } else if (is_under(path, "metrics")) {
      label_all(variables, Role::Metric);
    } else {
      assign_roles(layer.kind, variables);
      if (TensorInfo& first = *variables[0];
          first.role == Role::Kernel && !layer.equation.empty()) {
        first.channel_axes = einsum_outputs(layer.equation, first.shape.size());
      }
    }
  }
  std::vector<Position> keys;
  keys.reserve(tensors.size());
  for (const SourceTensor& tensor : tensors) keys.push_back(positions[&tensor.info]);
  reorder(tensors, order_by(keys, std::identity()));
}

/// Adds the weights files of one model: a single one, or its shards in order.
class WeightsReader {
 public:
  WeightsReader(SourceModel& model, const ReadOptions& options)
      : model_(model), options_(options) {}

  void add(const Region& file, const fs::path& shown_as, std::string name) {
    const auto leaves_out = [&](const std::string& group_path, hid_t group) {
      const std::string path = with_slashes(valid_utf8(group_path));
      if (is_under(path, "vars")) {
        if (std::string& known = groups_[group_path]; known.empty()) {
          known = hdf5::text_attribute(group, "name");
        }
        return false;
      }
      // An optimizer may go on in later shards, which lack its step count.
      if (path.empty() || (!optimizers_.contains(path) && !is_optimizer(path, group))) return false;
      optimizers_.insert(path);
      return !options_.keep_optimizer;
    };
    hdf5::Splitter::split(file, shown_as, leaves_out).add_to(model_, std::move(name));
  }

  /// Whether a group, as in "/optimizer/vars", has been left out.
  [[nodiscard]] bool has_left_out(const std::string& group) const {
    const auto holds = [&](const std::string& path) { return group.starts_with('/' + path + '/'); };
    return !options_.keep_optimizer && std::ranges::any_of(optimizers_, holds);
  }

  [[nodiscard]] bool has(const std::string& group) const {
    return groups_.contains(group.substr(group.starts_with('/') ? 1 : 0));
  }

  /// After the last file. `config` may be missing.
  void label(const fs::path& shown_as, Json config) {
    if (groups_.empty()) {
      throw file_error(shown_as, "is an HDF5 file, but holds no Keras weights");
    }
    const LayerIndex index(std::exchange(groups_, {}), config);
    label_tensors(model_.tensors, index, optimizers_);
  }

 private:
  SourceModel& model_;
  const ReadOptions& options_;
  std::map<std::string, std::string> groups_;  ///< Those of variables, and their attribute "name".
  std::set<std::string> optimizers_;
};

}  // namespace uniquant::detail::keras

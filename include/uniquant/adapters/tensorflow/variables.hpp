#pragma once

// What a checkpoint's variables are called, and which of them are an optimizer's. Keys do not tell:
// a compiled Keras 3 model has its real weights under "optimizer/".

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/adapters/name_words.hpp"
#include "uniquant/adapters/tensorflow/bundle.hpp"

namespace uniquant::detail::tensorflow {

inline constexpr std::string_view object_graph_key = "_CHECKPOINTABLE_OBJECT_GRAPH";

enum class Owner : std::uint8_t {
  Model,
  Optimizer,  ///< Its step or learning rate, or what may be its state. Always kept.
  Slot,       ///< Certainly state that inference does not read.
};

struct Variable {
  std::string path;  ///< "dense/kernel"
  Owner owner = Owner::Model;
};

/// TensorFlow's TrackableObjectGraph. It refers to the message's bytes.
class ObjectGraph {
 public:
  explicit ObjectGraph(std::string_view message) {
    for_field(message, 1, [&](std::string_view node) { nodes_.push_back(node); });
  }

  /// Calls visit(key, the variable's own name, owner).
  template <std::invocable<std::string_view, std::string_view, Owner> Visit>
  void for_variables(const Visit& visit) const {
    const std::vector<Owner> owners = find_owners();
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      for_field(nodes_[i], 2, [&](std::string_view attribute) {
        visit(bytes_in(attribute, 3), bytes_in(attribute, 2), owners[i]);
      });
    }
  }

 private:
  [[nodiscard]] std::size_t node_in(std::string_view reference, std::uint32_t tag) const {
    const std::uint64_t node = varint_in(reference, tag).value_or(0);
    if (node >= nodes_.size()) throw Malformed("its object graph refers to a missing node");
    return node;
  }

  template <std::invocable<std::size_t, std::string_view> Visit>
  void for_children(std::size_t node, const Visit& visit) const {
    for_field(nodes_[node], 1,
              [&](std::string_view child) { visit(node_in(child, 1), bytes_in(child, 2)); });
  }

  [[nodiscard]] bool has_child(std::size_t node,
                               std::initializer_list<std::string_view> names) const {
    bool found = false;
    for_children(node, [&](std::size_t, std::string_view name) {
      found |= std::ranges::find(names, name) != names.end();
    });
    return found;
  }

  /// One with slots, or one of Keras's newer kind: a step count and a list of all its variables.
  [[nodiscard]] bool is_optimizer(std::size_t node) const {
    return !bytes_in(nodes_[node], 3).empty() ||
           (has_child(node, {"_variables"}) && has_child(node, {"_iterations", "iterations"}));
  }

  /// Only what an optimizer declares as its state is a slot, and only if the model does not lead to
  /// it. Averages of the weights are weights: people deploy them, and Keras ends a fit with them.
  [[nodiscard]] std::vector<Owner> find_owners() const {
    std::vector<Owner> owners(nodes_.size(), Owner::Model);
    std::vector<bool> optimizers(nodes_.size());
    std::map<std::size_t, Owner> lists;
    std::vector<std::size_t> open;
    if (!nodes_.empty()) open.push_back(0);
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
      optimizers[node] = is_optimizer(node);
      if (!optimizers[node]) continue;
      const bool is_of_keras = has_child(node, {"_trainable_variables", "_index_dict"});
      for_children(node, [&](std::size_t child, std::string_view name) {
        owners[child] = Owner::Optimizer;
        if (name == "_variables") lists[child] = is_of_keras ? Owner::Slot : Owner::Optimizer;
        if (name == "_trainable_variables" || name.ends_with("moving_average")) {
          open.push_back(child);
        }
      });
    }
    for (const auto& list : lists) {
      for_children(list.first,
                   [&](std::size_t item, std::string_view) { owners[item] = list.second; });
    }
    for (const std::string_view node : nodes_) {
      for_field(node, 3, [&](std::string_view slot) {
        owners[node_in(slot, 3)] = Owner::Slot;
        open.push_back(node_in(slot, 1));
        if (Words(bytes_in(slot, 2)).have({"average", " ema ", " slow "})) {
          open.push_back(node_in(slot, 3));
        }
      });
    }
    for (std::vector<bool> seen(nodes_.size()); !open.empty();) {
      const std::size_t node = open.back();
      open.pop_back();
      if (seen[node] || optimizers[node]) continue;
      seen[node] = true;
      owners[node] = Owner::Model;
      for_children(node, [&](std::size_t child, std::string_view) { open.push_back(child); });
    }
    return owners;
  }

  std::vector<std::string_view> nodes_;
};

/// The variable's own name if it says more than the attributes that lead to it.
inline std::string path_of(std::string_view key, std::string_view own_name) {
  constexpr std::string_view marker = "/.ATTRIBUTES";
  std::string attributes(key.substr(0, key.rfind("/.ATTRIBUTES/VARIABLE_VALUE")));
  attributes.erase(std::min(attributes.rfind(marker), attributes.size()), marker.size());
  const bool is_list_item =
      last_part(attributes).find_first_not_of("0123456789") == std::string_view::npos;
  const bool has_scope = own_name.find('/') != std::string_view::npos;
  const bool says_more = !own_name.empty() && (has_scope || is_list_item) &&
                         !last_part(own_name).starts_with("Variable");
  return says_more ? std::string(own_name) : attributes;
}

/// Without a graph, a slot is [scope/]variable/Adam, with the shape of that variable.
inline Owner owner_by_name(const Index& index, const Entry& entry) {
  constexpr std::array<std::string_view, 8> slots{"Adam",     "Momentum", "RMSProp", "Adagrad",
                                                  "Adadelta", "Ftrl",     "adam_m",  "adam_v"};
  const std::string_view key = entry.key;
  std::string_view last = key.substr(key.rfind('/') + 1);
  std::string_view variable = key.substr(0, std::max<std::size_t>(key.size() - last.size(), 1) - 1);
  if (last.starts_with("beta1_power") || last.starts_with("beta2_power")) return Owner::Optimizer;
  if (last == "ExponentialMovingAverage") return Owner::Model;  // inference may read it
  if (last.ends_with("_1") || last.ends_with("_2")) last.remove_suffix(2);
  const bool has_slot_name = std::ranges::find(slots, last) != slots.end();
  constexpr int deepest_scope = 8;
  for (int depth = 0; depth <= deepest_scope && !variable.empty(); ++depth) {
    const Entry* const found = index.find(variable);
    if (found != nullptr && found->shape == entry.shape) {
      if (has_slot_name) return Owner::Slot;
      if (depth == 0 || last == "m" || last == "v") return Owner::Optimizer;
    }
    variable.remove_prefix(std::min(variable.find('/'), variable.size() - 1) + 1);
  }
  return has_slot_name ? Owner::Optimizer : Owner::Model;
}

/// One for each entry of the index. Throws Malformed.
inline std::vector<Variable> variables_of(const Bundle& bundle) {
  const Index& index = bundle.index();
  const Entry* const graph = index.find(object_graph_key);
  std::vector<Variable> variables;
  variables.reserve(index.entries.size());
  for (const Entry& entry : index.entries) {
    variables.push_back(graph == nullptr ? Variable{entry.key, owner_by_name(index, entry)}
                                         : Variable{path_of(entry.key, "")});
  }
  if (graph == nullptr) return variables;
  const std::string message = bundle.read_string(*graph);
  parsing([&] {
    ObjectGraph(message).for_variables(
        [&](std::string_view key, std::string_view own_name, Owner owner) {
          if (const Entry* const entry = index.find(key)) {
            variables[index.position_of(*entry)] = {path_of(key, own_name), owner};
          }
        });
  });
  return variables;
}

}  // namespace uniquant::detail::tensorflow

#pragma once

// Finding the user's name and the class of the layer behind a group of a Keras weights file.
//
// A group's path follows Python attributes. Within a list, such as `layers`, an item is called by
// its class in snake case, and a counter for each class: `layers/dense_1` is the second Dense.

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/io/json_reader.hpp"

namespace uniquant::detail::keras {

struct Layer {
  std::string name;  ///< With those of the models and layers around it: "encoder/attention/query".
  std::string kind;  ///< The class in lower case, without underscores: "conv2dtranspose".
  std::size_t position = 0;  ///< In the model, as far as its config tells.
  std::string equation{};    ///< Of an EinsumDense.
};

/// "dense_12" gives "dense" and 12.
inline std::pair<std::string, std::size_t> split_counter(const std::string& word) {
  const std::size_t last = word.find_last_not_of("0123456789");
  const std::size_t digits = word.size() - (last + 1);
  if (last == std::string::npos || word[last] != '_' || digits == 0 || digits > 9) return {word, 0};
  return {word.substr(0, last), std::stoul(word.substr(last + 1))};
}

/// Makes a class name and its snake case equal.
inline std::string kind_of(std::string_view name) {
  std::string kind = lower_case(name);
  std::erase(kind, '_');
  return kind;
}

/// Keras 2 on Windows wrote backslashes.
inline std::string with_slashes(std::string path) {
  std::replace(path.begin(), path.end(), '\\', '/');
  return path;
}

/// Walks the groups and the model's config side by side. Either may lack what the other has: files
/// before Keras 3.6 hold no names, and subclassed models and weights files no config.
class LayerIndex {
 public:
  /// `groups` maps each path to its attribute "name".
  LayerIndex(const std::map<std::string, std::string>& groups, Json config) {
    for (const auto& [path, name] : groups) {
      Node* node = &root_;
      for (const auto& part : std::filesystem::path(with_slashes(valid_utf8(path)))) {
        if (part == "vars") {
          node->name = valid_utf8(name);
          node->is_layer = true;
          break;
        }
        node = &node->children[part.string()];
      }
    }
    visit(root_, "", {"", class_of(config)}, config);
  }

  /// For a path with slashes, less its "/vars".
  [[nodiscard]] Layer at(const std::string& path) const {
    const auto found = layers_.find(path);
    return found == layers_.end() ? Layer{path, ""} : found->second;
  }

 private:
  struct Node {
    std::string name;
    bool is_layer = false;  ///< Or else a list.
    std::map<std::string, Node> children;
  };

  static std::string text_or_empty(Json json) {
    return json.is_string() ? valid_utf8(json.string()) : "";
  }
  static std::string class_of(Json config) { return kind_of(text_or_empty(config["class_name"])); }
  static std::string name_in(Json config) { return text_or_empty(config["config"]["name"]); }

  static std::string join(const std::string& outer, const std::string& inner) {
    return outer.empty() ? inner : outer + '/' + inner;
  }

  /// The class of a layer that is an attribute of another. Failing a config, the attributes of
  /// Keras's own layers tell as much, and so does a default name such as "dense_3".
  static std::string kind_of_attribute(const std::string& attribute, const Node& node,
                                       Json config) {
    if (config.exists()) return class_of(config);
    const bool telling = attribute == "cell" || attribute.ends_with("_dense") || node.name.empty();
    return kind_of(split_counter(telling ? attribute : node.name).first);
  }

  void visit(const Node& node, const std::string& path, const Layer& layer, Json config) {
    const Json settings = config["config"];
    layers_.emplace(
        path, Layer{layer.name, layer.kind, layers_.size(), text_or_empty(settings["equation"])});
    for (const auto& [attribute, child] : node.children) {
      const std::string child_path = join(path, attribute);
      if (!child.is_layer) {
        const bool is_2_13 = attribute == "_layer_checkpoint_dependencies";
        visit_list(child, child_path, layer.name, settings[is_2_13 ? "layers" : attribute.c_str()]);
        continue;
      }
      const Json inner = settings[attribute == "forward_layer" ? "layer" : attribute.c_str()];
      visit(child, child_path,
            {join(layer.name, name_for(child, inner, attribute)),
             kind_of_attribute(attribute, child, inner)},
            inner);
    }
  }

  // Counters may skip, so each class's groups are matched with its configs by order alone.
  void visit_list(const Node& list, const std::string& path, const std::string& outer,
                  Json configs) {
    std::map<std::string, std::map<std::size_t, std::string>> waiting;
    for (const auto& [item, child] : list.children) {
      const auto [word, counter] = split_counter(item);
      waiting[kind_of(word)][counter] = item;
    }
    const auto visit_next = [&](const std::string& kind, Json config) {
      auto& items = waiting[kind];
      if (items.empty()) return;
      const std::string item = std::move(items.extract(items.begin()).mapped());
      const Node& child = list.children.at(item);
      visit(child, join(path, item), {join(outer, name_for(child, config, item)), kind}, config);
    };
    for (const Json config : configs.is_array() ? configs.items() : std::vector<Json>()) {
      // A shared layer is stored at its first use only.
      const bool is_new = seen_.insert(name_in(config)).second;
      if (is_new || !config["shared_object_id"].exists()) visit_next(class_of(config), config);
    }
    for (const auto& [kind, items] : waiting) {
      while (!items.empty()) visit_next(kind, Json());
    }
  }

  static std::string name_for(const Node& node, Json config, const std::string& attribute) {
    if (!node.name.empty()) return node.name;
    // Both directions of a Bidirectional may have one config.
    return name_in(config).empty() || attribute.ends_with("ward_layer") ? attribute
                                                                        : name_in(config);
  }

  std::set<std::string> seen_;
  Node root_;
  std::map<std::string, Layer> layers_;
};

}  // namespace uniquant::detail::keras

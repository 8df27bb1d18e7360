#pragma once

// From the names and globs that users give to a model's layers.

#include <fnmatch.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/io/text.hpp"

namespace uniquant::detail {

inline std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < b.size(); ++i) {
      diagonal = std::exchange(
          row[i + 1], std::min({row[i] + 1, row[i + 1] + 1, diagonal + (letter == b[i] ? 0 : 1)}));
    }
  }
  return row.back();
}

using LayerSet = std::set<std::string>;

/// The layers that have weights.
class LayerNames {
 public:
  explicit LayerNames(const SourceModel& model) : is_ordered_(model.is_ordered) {
    for (const SourceTensor& tensor : model.tensors) {
      if (tensor.info.role == Role::Optimizer || tensor.info.role == Role::Metric) continue;
      names_.insert(last_ = tensor.info.layer);
    }
  }

  /// A name covers the layers nested in it, after a slash or a dot. Throws an OptionError, about
  /// `where`, if none matches.
  [[nodiscard]] LayerSet matching(const std::string& pattern, std::string_view where) const {
    const auto globs = [](const std::string& glob, const std::string& name) {
      return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
    };
    LayerSet found = those([&](const std::string& name) {
      return name == pattern || name.starts_with(pattern + '/') || name.starts_with(pattern + '.');
    });
    if (found.empty() && pattern == "output" && !names_.empty()) {
      if (!is_ordered_ && names_.size() > 1) {
        throw OptionError(where,
                          ": this file does not tell which layer is the output; name it as "
                          "`uniquant inspect` does");
      }
      found = {last_};
    }
    for (const std::string& glob : {pattern, "*[/.]" + pattern}) {
      if (found.empty()) {
        found = those([&](const std::string& name) {
          return globs(glob, name) || globs(glob + "[/.]*", name);
        });
      }
    }
    if (found.empty()) throw unknown(pattern, where);
    return found;
  }

  [[nodiscard]] LayerSet matching(const std::vector<std::string>& patterns,
                                  std::string_view where) const {
    LayerSet all;
    for (const std::string& pattern : patterns) all.merge(matching(pattern, where));
    return all;
  }

  /// The layers that get this one's input: itself, or a recurrent layer's cell in each direction.
  [[nodiscard]] LayerSet fed_by(const std::string& layer, std::string_view where) const {
    if (names_.contains(layer)) return {layer};
    const LayerSet nested =
        those([&](const std::string& name) { return name.starts_with(layer + '/'); });
    if (nested.empty()) throw unknown(layer, where);
    const auto has = [&](const std::string& name, const char* word) {
      return name.find(word, layer.size()) != std::string::npos;
    };
    const std::string& first = *nested.begin();
    const std::string& last = *nested.rbegin();
    const bool are_directions =
        nested.size() == 2 && has(first, "backward") && has(last, "forward");
    if ((nested.size() == 1 || are_directions) && first.ends_with("cell") &&
        last.ends_with("cell")) {
      return nested;
    }
    throw OptionError(where, ": ", quote(layer),
                      " holds layers with inputs of their own; name those, such as ", quote(first));
  }

 private:
  template <std::predicate<const std::string&> Wanted>
  [[nodiscard]] LayerSet those(const Wanted& wanted) const {
    LayerSet found;
    std::copy_if(names_.begin(), names_.end(), std::inserter(found, found.end()), wanted);
    return found;
  }

  [[nodiscard]] OptionError unknown(const std::string& pattern, std::string_view where) const {
    constexpr std::size_t compared = 200;
    std::multimap<std::size_t, std::string_view> by_distance;
    for (const std::string& name : names_) {
      by_distance.emplace(edit_distance(lower_case(pattern.substr(0, compared)),
                                        lower_case(name.substr(0, compared))),
                          name);
    }
    std::string nearest;
    std::size_t count = 0;
    for (const auto& [distance, name] : by_distance) {
      if (++count <= 3) nearest += (count == 1 ? "; the nearest are " : ", ") + quote(name);
    }
    return OptionError(where, ": no layer with weights matches ", quote(pattern), nearest);
  }

  LayerSet names_;
  std::string last_;
  bool is_ordered_;
};

}  // namespace uniquant::detail

#pragma once

/// XGBoost's models, as JSON or UBJSON.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "uniquant/adapters/folder.hpp"
#include "uniquant/adapters/name_words.hpp"
#include "uniquant/adapters/xgboost/joiner.hpp"
#include "uniquant/adapters/xgboost/json.hpp"
#include "uniquant/cpu/float_environment.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant::detail::xgboost {

template <Spelling Own>
bool is_spelled(const fs::path& path) {
  return is_file_that(path, [](const Region& file) {
    constexpr const char* spaces = " \t\r\n";
    const std::string start = file.peek(std::size_t{1} << 20);
    if (Own == Spelling::Ubjson) {
      return start.find_first_of("LlIiU") == 1 && start[0] == '{' &&
             start.find("learner{") != std::string::npos;
    }
    const std::size_t brace =
        start.find_first_not_of(spaces, start.starts_with(byte_order_mark) ? 3 : 0);
    const std::size_t key = start.find("\"learner\"");
    return key != std::string::npos && start[brace] == '{' &&
           start[start.find_first_not_of(spaces, brace + 1)] == '"';
  });
}

inline bool is_model(const fs::path& path) {
  return is_spelled<Spelling::Json>(path) || is_spelled<Spelling::Ubjson>(path);
}

inline Parts split(const Region& file, Spelling spelling, const ReadOptions& options) {
  Splitter splitter(options.pulse);
  if (spelling == Spelling::Json) {
    read_json(file, splitter);
  } else {
    UbjsonReader reader{RegionReader(file)};
    do {
      splitter(reader.next());
    } while (reader.depth() != 0);
    if (reader.left() != 0) throw Malformed("other bytes follow its end");
  }
  return std::move(splitter).finish();
}

/// The base score reaches the margin as it is, as its logarithm or as its log-odds.
inline float largest_base(std::string_view scores, std::string_view objective) {
  const bool is_plain =
      objective.starts_with("reg:") && !Words(objective).have({"logistic", "gamma", "tweedie"});
  float largest = 0;
  while (!scores.empty()) {
    const std::size_t end = std::min(scores.find_first_of("[], "), scores.size());
    const float score = std::abs(Token{.text = scores.substr(0, end)}.parsed<float>().value_or(0));
    scores.remove_prefix(std::min(end + 1, scores.size()));
    if (!is_finite(score)) continue;
    largest = std::max(largest, score);
    for (const float part : {score, 1 - score}) {
      if (part > 0 && !is_plain) {
        largest = std::max(largest, static_cast<float>(1 - exponent_of(part)));
      }
    }
  }
  return largest;
}

inline Forest forest_of(Parts& parts) {
  const auto count = [&](const char* key) {
    return Token{.text = parts.parameters[key]}.parsed<std::uint64_t>().value_or(0);
  };
  const std::uint64_t outputs =
      std::max({count("num_class"), count("num_target"), std::uint64_t{1}});
  const std::uint64_t features = count("num_feature");
  if (outputs > most_outputs) throw Malformed("it has over ", most_outputs, " outputs");
  Forest forest{std::move(parts.trees), parts.tree_factors.value_or(std::vector<float>()),
                static_cast<std::uint32_t>(outputs),
                largest_base(parts.parameters["base_score"], parts.objective)};
  const std::size_t trees = forest.trees.size();
  if (parts.tree_outputs.size() != trees) {
    throw Malformed("tree_info does not list its ", trees, " trees");
  }
  if (parts.tree_factors &&
      (forest.factors.size() != trees || !std::ranges::all_of(forest.factors, is_finite))) {
    throw Malformed("weight_drop does not have a finite weight for each of its ", trees, " trees");
  }
  for (std::size_t t = 0; t < trees; ++t) {
    Tree& tree = forest.trees[t];
    if (parts.tree_outputs[t] < 0 || parts.tree_outputs[t] + tree.width > forest.outputs) {
      throw Malformed("tree ", t, ": its output is out of range, since the model has ", outputs);
    }
    tree.output = static_cast<std::uint32_t>(parts.tree_outputs[t]);
    for (const Node& node : tree.live_nodes()) {
      if (!node.is_split || node.feature < features) continue;
      throw Malformed("tree ", t, ": node ", node.number, " has the feature ", node.feature,
                      ", which is out of range, since num_feature is ", features);
    }
  }
  return forest;
}

/// As a last file of the model, which is never restored.
inline void add_leaves(const Forest& forest, SourceModel& model) {
  std::size_t count = 0;
  for (const Tree& tree : forest.trees) count += tree.leaves.size();
  const TensorInfo info{"leaves",      "",      "leaves", Role::Leaves, "float32",
                        sizeof(float), {count}, {}};
  model.tensors.push_back({info, {}, {model.files.size(), 0}});
  model.files.push_back({"leaves", info.size_bytes(), [](const ByteSink&) {}});
}

inline SourceModel read_model(const fs::path& path, Spelling spelling,
                              const ReadOptions& options) try {
  const DefaultFloatEnvironment environment;
  SourceModel model;
  Parts parts = split(model.inputs.emplace_back(Region::open(path)), spelling, options);
  if (!parts.has_trees && !parts.has_weights) {
    throw file_error(path,
                     "has neither trees nor weights, like the output of XGBoost's save_config(); "
                     "run booster.save_model('model.ubj') instead");
  }
  if (!parts.has_trees) model.notes.emplace_back("a linear model is kept exact");
  if (parts.is_snapshot) {
    model.notes.emplace_back(
        "this is a memory snapshot; its Model comes back, and not its training Config");
  }
  for (std::size_t i = 0; const char* name : {"document", "runs", "rounds"}) {
    model.files.push_back(SourceFile::of(name, std::move(parts.skeleton[i++])));
  }
  const Forest& forest = model.forest.emplace(forest_of(parts));
  if (!forest.trees.empty()) add_leaves(forest, model);
  return model;
} catch (const Malformed& error) {
  throw file_error(path, "this XGBoost model is damaged: ", error.what());
}

template <Spelling Own>
SourceModel read(const fs::path& path, const ReadOptions& options) {
  return read_model(path, Own, options);
}

/// XGBoost goes by the name, if that has one of these suffixes.
template <Spelling Own>
void write(const RestoredFiles& files, Output& output) {
  const std::string name = output.target().string();
  const Spelling spelling = has_suffix(name, ".json")  ? Spelling::Json
                            : has_suffix(name, ".ubj") ? Spelling::Ubjson
                                                       : Own;
  const DefaultFloatEnvironment environment;
  output.write_file([&](const ByteSink& sink) { Joiner(files, spelling, sink).join(); });
}

template <Spelling Own>
constexpr Adapter adapter(std::string_view format, std::string_view suffix,
                          std::string_view other_suffix) {
  return {format, suffix, is_spelled<Own>, read<Own>, write<Own>, nullptr, other_suffix};
}

}  // namespace uniquant::detail::xgboost

namespace uniquant::adapters {

inline constexpr std::array xgboost{
    detail::xgboost::adapter<detail::xgboost::Spelling::Json>("xgboost-json", ".json", ".ubj"),
    detail::xgboost::adapter<detail::xgboost::Spelling::Ubjson>("xgboost-ubjson", ".ubj", ".json")};

}  // namespace uniquant::adapters

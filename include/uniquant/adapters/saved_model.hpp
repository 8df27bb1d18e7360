#pragma once

/// TensorFlow SavedModels. The variables are quantized; the graph and the assets are carried.

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "uniquant/adapters/tensorflow/restore.hpp"
#include "uniquant/adapters/tensorflow/split.hpp"
#include "uniquant/io/mapping.hpp"

namespace uniquant::detail::tensorflow {

inline constexpr const char* graph_name = "saved_model.pb";
inline constexpr const char* text_graph_name = "saved_model.pbtxt";

/// It holds a hash of the variables, and would go on giving the original's identity.
inline constexpr const char* fingerprint_name = "fingerprint.pb";

/// The bytes of the Const nodes in a SavedModel's graphs and their functions.
inline std::uint64_t constant_bytes(const Region& file) {
  const Mapping mapping(file);  // so that the constants themselves are never read
  std::uint64_t size = 0;
  const auto add_node = [&](std::string_view node) {
    if (bytes_in(node, 2) == "Const") {
      for_field(node, 5, [&](std::string_view attribute) {
        if (bytes_in(attribute, 1) == "value") size += bytes_in(attribute, 2).size();
      });
    }
  };
  try {
    parsing([&] {
      for_field(text_of(mapping.bytes()), 2, [&](std::string_view meta) {
        const std::string_view graph = bytes_in(meta, 2);
        for_field(graph, 1, add_node);
        for_field(bytes_in(graph, 2), 1,
                  [&](std::string_view function) { for_field(function, 3, add_node); });
      });
    });
  } catch (const Malformed& error) {
    throw file_error(file.file->path(), "is damaged or cut off: ", error.what());
  }
  return size;
}

inline void note_constants(SourceModel& model, const Region& graph) {
  std::uint64_t total = 0;
  for (const Region& input : model.inputs) total += input.size;
  const std::uint64_t constants = constant_bytes(graph);
  constexpr std::uint64_t slow_to_deflate = std::uint64_t{4} << 20;
  model.skeleton_is_weights = constants > slow_to_deflate && constants > graph.size / 10 * 9;
  if (2 * constants <= total - std::min(total, model.left_out.bytes)) return;
  model.notes.push_back(text(100 * constants / total,
                             "% of the bytes are graph constants, which are not quantized; export "
                             "the model with its weights as variables"));
}

inline bool is_graph_name(const fs::path& path) {
  return path.filename() == graph_name || path.filename() == text_graph_name;
}

inline bool is_saved_model(const fs::path& path) {
  if (!fs::is_directory(path)) return is_graph_name(path) && fs::exists(path);
  return fs::exists(path / graph_name) || fs::exists(path / text_graph_name) ||
         fs::exists(path / "variables/variables.index");
}

inline SourceModel read_saved_model(const fs::path& path, const ReadOptions& options) {
  const fs::path folder = fs::is_directory(path) ? path : folder_of(path);
  const fs::path variables = folder / "variables";
  const bool is_binary = fs::exists(folder / graph_name) || !fs::exists(folder / text_graph_name);
  const char* const name = is_binary ? graph_name : text_graph_name;
  const Region graph = open_part(folder / name, "the graph");
  SourceModel model;
  if (fs::is_directory(variables) && !fs::is_empty(variables)) {
    model = BundleSplitter::split(variables / "variables.index", "variables/variables", options);
  } else {
    model.notes.emplace_back("it has no variables, so nothing is quantized");
  }
  model.files.push_back(SourceFile::of(name, model.inputs.emplace_back(graph)));
  for (const Region& input : model.inputs) refuse_links(folder, input.file->path());
  SideFiles others(model, folder);
  for (const char* other : {"keras_metadata.pb", "tfhub_module.pb", "assets", "assets.extra",
                            "debug/saved_model_debug_info.pb"}) {
    others.add(other);
  }
  others.note_others({"variables", fingerprint_name});
  if (is_binary) note_constants(model, graph);
  return model;
}

inline void write_saved_model(const RestoredFiles& files, Output& output) {
  output.remove_from_folder(fingerprint_name);
  (is_graph_name(files.names.front()) ? write_all_files : write_bundle)(files, output);
}

inline constexpr Adapter saved_model_adapter{
    "saved-model", "", is_saved_model, read_saved_model, write_saved_model, nullptr, {}, {".pb"}};

}  // namespace uniquant::detail::tensorflow

namespace uniquant::adapters {

inline constexpr std::array saved_model{detail::tensorflow::saved_model_adapter};

}  // namespace uniquant::adapters

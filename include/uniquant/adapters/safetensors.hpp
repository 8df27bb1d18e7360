#pragma once

/// safetensors: one file, the index of several, or a Hugging Face folder with either.

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/adapters/named_roles.hpp"
#include "uniquant/adapters/shard_index.hpp"
#include "uniquant/io/safetensors.hpp"

namespace uniquant::detail::safetensors {

inline constexpr std::string_view index_suffix = ".safetensors.index.json";

/// Whether Transformers or PEFT reads a file of this name beside the weights.
inline bool is_side_file(std::string_view name) {
  static constexpr std::array names{"config.json",
                                    "adapter_config.json",
                                    "generation_config.json",
                                    "quantize_config.json",
                                    "special_tokens_map.json",
                                    "added_tokens.json",
                                    "normalizer.json",
                                    "tokenizer.json",
                                    "merges.txt",
                                    "vocab.txt",
                                    "dict.txt",
                                    "bpe.codes",
                                    "vocab.json",
                                    "vocab-src.json",
                                    "vocab-tgt.json",
                                    "entity_vocab.json",
                                    "target_vocab.json",
                                    "byte_maps.json",
                                    "emoji.json",
                                    "tekken.json",
                                    "word_pronunciation.json",
                                    "word_shape.json",
                                    "prophetnet.tokenizer",
                                    "source.spm",
                                    "target.spm",
                                    "tokenizer.model",
                                    "tiktoken.model",
                                    "spiece.model",
                                    "spm.model",
                                    "spm_char.model",
                                    "sentencepiece.model",
                                    "sentencepiece.bpe.model",
                                    "chat_template.jinja",
                                    "chat_template.json",
                                    "additional_chat_templates"};
  return std::ranges::find(names, name) != names.end() || name.ends_with("processor_config.json") ||
         name.ends_with("tokenizer_config.json");
}

/// The header is the skeleton, so names, their order and the metadata come back byte for byte.
inline void add_file(SourceModel& model, const Region& file, std::string name) {
  model.inputs.push_back(file);
  std::vector<Entry> entries = list(file);
  const Region header = file.part(0, entries.empty() ? file.size : entries.front().bytes.offset);
  if (model.tensors.empty()) model.tensors.reserve(entries.size());
  for (auto& [info, bytes] : entries) {
    set_layer_and_variable(info, info.name, "./");
    model.tensors.push_back({std::move(info), bytes, {model.files.size(), bytes.offset}});
  }
  model.files.push_back({std::move(name), file.size, SourceFile::of("", header).skeleton});
}

/// Names must be unique, and each that the index lists must be where it says.
inline void check_names(const SourceModel& model, const ShardIndex* index) {
  std::map<std::string_view, std::size_t> files;
  for (const SourceTensor& tensor : model.tensors) {
    if (!files.emplace(tensor.info.name, tensor.place.file).second) {
      throw file_error(tensor.bytes.file->path(), "the tensor ", quote(tensor.info.name),
                       " is there twice");
    }
  }
  if (index == nullptr) return;
  for (const auto& [key, shards, is_list] : index->items()) {
    const auto found = files.find(key);
    for (const std::string& shard : shards) {
      if (found == files.end() || model.files[found->second].name != shard) {
        throw index->lacks(shard, key);
      }
    }
  }
}

inline SourceModel read_weights(const fs::path& path, std::string name) {
  SourceModel model;
  model.is_ordered = false;
  if (const Region file = open_part(path, "the weights"); !ShardIndex::recognises(file)) {
    add_file(model, file, std::move(name));
    check_names(model, nullptr);
  } else {
    const ShardIndex index(path);
    for (const std::string& shard : index.shards()) add_file(model, index.open(shard), shard);
    check_names(model, &index);
    model.files.push_back(SourceFile::of(index.name(), model.inputs.emplace_back(file)));
  }
  label_by_names(model.infos(), AxisOrder::OutputsFirst);
  return model;
}

inline bool is_file(const fs::path& path) {
  return !is_checkpoint_data_suffix(path.extension().string()) && is_file_that(path, has_signature);
}

inline SourceModel read_file(const fs::path& path, const ReadOptions& /*options*/) {
  SourceModel model = read_weights(path, "model.safetensors");
  note_lone_shard(model, path, "-00000-of-00000.safetensors");
  return model;
}

inline bool is_folder_or_index(const fs::path& path) {
  if (!fs::is_directory(path)) return ShardIndex::leads_to(path, has_signature);
  return !names_ending(path, suffix).empty() || !names_ending(path, index_suffix).empty();
}

/// The one that Transformers would load, or else the only one.
inline fs::path weights_in(const fs::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  const std::vector<std::string> indices = names_ending(folder, index_suffix);
  return only_one(folder, indices.empty() ? names_ending(folder, suffix) : indices);
}

inline SourceModel read_folder(const fs::path& path, const ReadOptions& /*options*/) {
  if (!fs::is_directory(path)) return read_weights(path, "");
  const fs::path weights = weights_in(path);
  SourceModel model = read_weights(weights, weights.filename().string());
  SideFiles others(model, path);
  for (const std::string& name : names_ending(path, "")) {
    if (is_side_file(name)) others.add(name);
  }
  others.note_others();
  return model;
}

inline void write_folder(const RestoredFiles& files, Output& output) {
  const fs::path single = output.target() / "model.safetensors";
  if (std::ranges::count(files.names, "model.safetensors.index.json") != 0 && fs::exists(single)) {
    throw file_error(
        single,
        "would be loaded in place of this model's shards; remove it, or choose another folder");
  }
  write_all_files(files, output);
}

inline constexpr Adapter file_adapter{"safetensors", suffix, is_file, read_file, write_one_file};
inline constexpr Adapter folder_adapter{
    "safetensors-folder", "", is_folder_or_index, read_folder, write_folder, nullptr, {},
    {index_suffix}};

}  // namespace uniquant::detail::safetensors

namespace uniquant::adapters {

inline constexpr std::array safetensors{detail::safetensors::file_adapter,
                                        detail::safetensors::folder_adapter};

}  // namespace uniquant::adapters

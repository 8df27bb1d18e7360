#pragma once

// An adapter knows a file format and nothing about quantization. It takes a model apart into
// tensors and a skeleton (everything else), and packages the restored files.

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "uniquant/io/output.hpp"
#include "uniquant/io/tensor_info.hpp"
#include "uniquant/trees/tree.hpp"

namespace uniquant::detail {

struct SourceTensor {
  TensorInfo info;
  Region bytes;  ///< Of no file, for a forest's leaves.
  Place place;
};

/// A file as it is to be restored.
struct SourceFile {
  std::string name;
  std::uint64_t size;
  Content skeleton;  ///< Its bytes, less those of its tensors.

  static SourceFile of(std::string name, const Region& file) {
    return {std::move(name), file.size, [file](const ByteSink& sink) { file.copy_to(sink); }};
  }

  static SourceFile of(std::string name, std::string bytes) {
    const std::uint64_t size = bytes.size();
    return {std::move(name), size,
            [bytes = std::move(bytes)](const ByteSink& sink) { sink(bytes_of(bytes)); }};
  }
};

struct SourceModel {
  std::vector<Region> inputs;  ///< The files that were read. The first is of the weights.
  std::vector<SourceFile> files;
  std::vector<SourceTensor> tensors;  ///< In the model's order.
  LeftOut left_out;
  std::vector<std::string> notes;
  std::vector<std::string> local_notes;  ///< Not stored, since they may name private files.
  /// If set, reads through the tensors' bytes to check the source's own checksums.
  Content verify;
  bool is_ordered = true;            ///< False if the file does not tell the order of its layers.
  bool skeleton_is_weights = false;  ///< Deflate would then take long and gain little.
  std::optional<Forest> forest;      ///< Its leaves are then the only tensor, if it has any.

  /// The descriptions of the tensors, for labelling.
  [[nodiscard]] std::vector<TensorInfo*> infos() {
    std::vector<TensorInfo*> result;
    result.reserve(tensors.size());
    for (SourceTensor& tensor : tensors) result.push_back(&tensor.info);
    return result;
  }
};

struct ReadOptions {
  bool keep_optimizer = false;
  std::function<void()> pulse = [] {};  ///< For a long read to call now and then. May throw.
};

/// Appends a tree, which has this number in its forest, to bytes. Threads call it at once.
using TreePrinter = std::function<void(std::size_t, const Tree&, std::string&)>;

/// The files of a restored model, which must be written in order.
struct RestoredFiles {
  std::vector<std::string> names;
  std::vector<std::uint64_t> sizes;
  std::function<void(std::size_t file, const ByteSink&)> write;
  /// Writes what the printer makes of each tree, in order.
  std::function<void(const TreePrinter&, const ByteSink&)> write_trees{};

  /// For a small file that the adapter has to look at. Throws Malformed for a large one.
  [[nodiscard]] std::string read(std::size_t file, std::uint64_t limit) const {
    if (file >= sizes.size() || sizes[file] > limit) {
      throw Malformed("its files do not fit its format");
    }
    std::string bytes;
    bytes.reserve(sizes[file]);
    write(file, [&](ByteSpan piece) { bytes += text_of(piece); });
    return bytes;
  }
};

inline void write_one_file(const RestoredFiles& files, Output& output) {
  output.write_file([&](const ByteSink& sink) { files.write(0, sink); });
}

inline void write_all_files(const RestoredFiles& files, Output& output) {
  output.write_folder(files.names, files.write);
}

/// An entry of a list in the namespace `adapters`.
struct Adapter {
  std::string_view format;  ///< Stored in the manifest.
  std::string_view suffix;  ///< That the framework expects of a restored file; none for a folder.
  /// The path need not exist: it may be what the names of several files start with.
  bool (*recognises)(const fs::path&);
  SourceModel (*read)(const fs::path&, const ReadOptions&);
  void (*write)(const RestoredFiles&, Output&);
  /// For an adapter that reads no models, in place of `recognises` and `read`: turns another
  /// program's .uniq file into one of ours.
  std::optional<Region> (*migrate)(const Region&) = nullptr;
  std::string_view other_suffix{};  ///< Of another spelling, which `write` uses for a name with it.
  /// More that the name of a source may end in, and that an output's name then leaves out.
  std::array<std::string_view, 2> source_suffixes{};
};

}  // namespace uniquant::detail

#pragma once

// An adapter knows a file format and nothing about quantization. It takes a model apart into
// tensors and a skeleton (everything else), and packages the restored files.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/container/tensor_info.hpp"
#include "uniquant/io/output.hpp"

namespace uniquant::detail {

struct SourceTensor {
  TensorInfo info;
  Region bytes;
  Place place;
};

/// A file as it is to be restored.
struct SourceFile {
  std::string name;
  std::uint64_t size;
  Content skeleton;  ///< Its bytes, less those of its tensors.
};

struct SourceModel {
  std::vector<Region> inputs;  ///< The files that were read. The first holds weights.
  std::vector<SourceFile> files;
  std::vector<SourceTensor> tensors;  ///< In the model's order.
  std::vector<TensorInfo> left_out;
  std::vector<std::string> notes;
  /// If set, reads through the tensors' bytes to check the source's own checksums.
  Content verify;
  bool is_ordered = true;  ///< False if the file does not tell the order of its layers.
};

struct ReadOptions {
  bool keep_optimizer = false;
};

/// The files of a restored model, which must be written in order.
struct RestoredFiles {
  std::vector<std::string> names;
  std::vector<std::uint64_t> sizes;
  std::function<void(std::size_t file, const ByteSink&)> write;
};

/// An entry of adapters/table.hpp.
struct Adapter {
  std::string_view format;  ///< Stored in the manifest.
  std::string_view suffix;  ///< That the framework expects of a restored file; none for a folder.
  bool (*recognises)(const fs::path&);
  SourceModel (*read)(const fs::path&, const ReadOptions&);
  void (*write)(const RestoredFiles&, Output&);
};

}  // namespace uniquant::detail

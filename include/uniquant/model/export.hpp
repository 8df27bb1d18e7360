#pragma once

// The tensors of any model as one safetensors file.

#include <cstdint>
#include <string>
#include <vector>

#include "uniquant/io/safetensors.hpp"
#include "uniquant/model/restorer.hpp"

namespace uniquant::detail {

/// The JSON of the model's first file if that is in safetensors, and otherwise an empty object.
inline std::string first_header(const Container& container) {
  if (!container.manifest().files.front().name.ends_with(safetensors::suffix)) return "{}";
  std::string start;
  ZipReader(container.content()).extract(container.member(skeleton_member), [&](ByteSpan bytes) {
    if (start.size() <= safetensors::length_size + safetensors::header_length(start)) {
      start += text_of(bytes);
    }
  });
  const std::uint64_t length = safetensors::header_length(start);
  return length == 0 ? "{}" : start.substr(safetensors::length_size, length);
}

inline void export_tensors(const Container& container, ModelRestorer& restorer,
                           const fs::path& target, bool overwrite) {
  const std::vector<StoredTensor>& tensors = container.manifest().tensors;
  // The widest first, so that each is aligned.
  const Indices order = order_by(
      tensors, [](const StoredTensor& tensor) { return SIZE_MAX - tensor.info.element_size; });
  std::vector<const TensorInfo*> infos;
  infos.reserve(order.size());
  for (const std::size_t i : order) infos.push_back(&tensors[i].info);

  Output output(target, restorer.rules(overwrite));
  output.write_file([&](const ByteSink& sink) {
    try {
      const JsonDocument header(first_header(container));
      safetensors::write_header(infos, Json(header)[safetensors::metadata_key], sink);
    } catch (const Malformed& error) {
      throw file_error(container.path(), "holds a damaged header: ", error.what());
    }
    restorer.decode(order, [&](ChunkId, ByteSpan elements) { sink(elements); });
  });
  output.commit();
}

}  // namespace uniquant::detail

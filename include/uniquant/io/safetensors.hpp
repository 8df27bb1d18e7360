#pragma once

// The index of a safetensors file: a length, that much JSON, and then the tensors' bytes.

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "uniquant/io/file.hpp"
#include "uniquant/io/json_reader.hpp"

namespace uniquant::detail::safetensors {

struct Entry {
  std::string name;
  std::string dtype;  ///< "F32", "BF16", "I64", ...
  std::vector<std::size_t> shape;
  Region bytes;
};

inline std::vector<Entry> list(const Region& file) {
  const std::string start = file.peek(9);
  std::uint64_t length = 0;
  if (start.size() == 9) std::memcpy(&length, start.data(), sizeof length);
  if (length == 0 || length > max_json_size || start[8] != '{') {
    throw file_error(file.file->path(), "is not a safetensors file");
  }
  const std::string header = file.part(8, length).peek(length);
  const Region data = file.part(8 + length, file.size - 8 - length);
  std::vector<Entry> entries;
  try {
    const JsonDocument document(header);
    for (const Json json : Json(document).members()) {
      if (json.key() == "__metadata__") continue;
      const std::vector<Json> ends = json["data_offsets"].items(2);
      Entry entry{std::string(json.key()),
                  json["dtype"].string(),
                  {},
                  data.part(ends[0].count(), ends[1].count() - ends[0].count())};
      for (const Json extent : json["shape"].items()) entry.shape.push_back(extent.count());
      entries.push_back(std::move(entry));
    }
  } catch (const Malformed& error) {
    throw file_error(file.file->path(), "has a damaged header: ", error.what());
  }
  return entries;
}

}  // namespace uniquant::detail::safetensors

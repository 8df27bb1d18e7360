#pragma once

// A safetensors file: a length, that much JSON, and then the tensors' bytes.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "uniquant/io/file.hpp"
#include "uniquant/io/json_reader.hpp"
#include "uniquant/io/json_writer.hpp"
#include "uniquant/io/tensor_info.hpp"

namespace uniquant::detail::safetensors {

inline constexpr std::string_view suffix = ".safetensors";
inline constexpr std::string_view metadata_key = "__metadata__";
inline constexpr std::uint64_t length_size = sizeof(std::uint64_t);

struct Type {
  std::string_view code;
  std::string_view dtype;
  std::size_t size;
};

inline constexpr std::array<Type, 19> types{{
    {"F32", "float32", 4},
    {"F16", "float16", 2},
    {"BF16", "bfloat16", 2},
    {"F64", "float64", 8},
    {"BOOL", "bool", 1},
    {"I8", "int8", 1},
    {"U8", "uint8", 1},
    {"I16", "int16", 2},
    {"U16", "uint16", 2},
    {"I32", "int32", 4},
    {"U32", "uint32", 4},
    {"I64", "int64", 8},
    {"U64", "uint64", 8},
    {"C64", "complex64", 8},
    {"F8_E5M2", "float8_e5m2", 1},
    {"F8_E4M3", "float8_e4m3fn", 1},
    {"F8_E8M0", "float8_e8m0fnu", 1},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 1},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 1},
}};

struct Entry {
  TensorInfo info;  ///< Its name, type and shape. Any other type is a vector of opaque bytes.
  Region bytes;
};

/// Of the JSON, from a file's first bytes; zero if they are not those of a safetensors file.
inline std::uint64_t header_length(std::string_view start) {
  if (start.size() <= length_size || start[length_size] != '{') return 0;
  const auto length = number_in<std::uint64_t>(start);
  return length <= max_json_size ? length : 0;
}

inline bool has_signature(const Region& file) {
  return header_length(file.peek(length_size + 1)) != 0;
}

inline Entry read_entry(Json json, const Region& data) {
  const std::vector<Json> ends = json["data_offsets"].items(2);
  const std::uint64_t first = ends[0].count();
  const std::uint64_t end = ends[1].count();
  if (first > end) throw Malformed("it ends before it starts");
  if (end > data.size) {
    throw file_error(data.file->path(), "is cut off in or before the tensor ", quote(json.key()),
                     "; download or copy it again");
  }
  Entry entry{{}, data.part(first, end - first)};
  TensorInfo& info = entry.info;
  info.name = valid_utf8(json.key());
  const auto* const type = std::ranges::find(types, json["dtype"].string(), &Type::code);
  if (type == types.end()) {
    info.dtype = "opaque";
    info.element_size = 1;
    info.shape = {entry.bytes.size};
    return entry;
  }
  info.dtype = type->dtype;
  info.element_size = type->size;
  for (const Json extent : json["shape"].items()) info.shape.push_back(extent.count());
  if (!has_sane_size(info)) throw Malformed(size_problem);
  if (info.size_bytes() != entry.bytes.size) {
    throw Malformed("its bytes do not fit its shape");
  }
  return entry;
}

/// In the order of their bytes, which fill the file after its header.
inline std::vector<Entry> list(const Region& file) {
  const fs::path& path = file.file->path();
  const std::uint64_t length = header_length(file.peek(length_size + 1));
  if (length == 0) throw file_error(path, "is not a safetensors file");
  const std::string header = file.part(length_size, length).peek(length);
  const Region data = file.part(length_size + length, file.size - length_size - length);
  std::vector<Entry> entries;
  std::string where;
  try {
    const JsonDocument document(header);
    const std::vector<Json> members = Json(document).members();
    entries.reserve(members.size());
    for (const Json json : members) {
      where = json.key();
      if (where != metadata_key) entries.push_back(read_entry(json, data));
    }
  } catch (const Malformed& error) {
    throw file_error(path, "has a damaged header", where.empty() ? "" : " at " + quote(where), ": ",
                     error.what());
  }
  sort_by(entries,
          [](const Entry& entry) { return std::pair(entry.bytes.offset, entry.bytes.size); });
  std::uint64_t end = data.offset;
  for (const auto& [info, bytes] : entries) {
    if (std::exchange(end, bytes.offset + bytes.size) != bytes.offset) {
      throw file_error(path, "is damaged: the tensor ", quote(info.name),
                       " does not start where the one before it ends");
    }
  }
  if (end != file.offset + file.size) throw file_error(path, "has bytes after its last tensor");
  return entries;
}

/// Writes what comes before these tensors. One of a type that the format lacks becomes bytes, along
/// one more axis. `metadata` may be missing.
inline void write_header(std::span<const TensorInfo* const> tensors, Json metadata,
                         const ByteSink& sink) {
  std::string header;
  JsonWriter json([&](std::string_view text) { header += text; });
  json.object([&] {
    if (metadata.is_object()) {
      json.key(metadata_key).object([&] {
        for (const Json item : metadata.members()) {
          if (item.is_string()) json.field(item.key(), item.string());
        }
      });
    }
    std::uint64_t offset = 0;
    for (const TensorInfo* tensor : tensors) {
      const auto* const type = std::ranges::find(types, tensor->dtype, &Type::dtype);
      const bool is_known = type != types.end() && type->size == tensor->element_size;
      std::vector<std::size_t> shape = tensor->shape;
      if (!is_known && tensor->element_size != 1) shape.push_back(tensor->element_size);
      json.key(tensor->name).object([&] {
        json.field("dtype", is_known ? type->code : "U8");
        json.field("shape", shape);
        json.field("data_offsets", std::vector{offset, offset + tensor->size_bytes()});
      });
      offset += tensor->size_bytes();
    }
  });
  json.finish();
  header.resize((header.size() + 7) / 8 * 8, ' ');  // so that the tensors can be mapped
  sink(bytes_of_number<std::uint64_t>(header.size()));
  sink(bytes_of(header));
}

}  // namespace uniquant::detail::safetensors

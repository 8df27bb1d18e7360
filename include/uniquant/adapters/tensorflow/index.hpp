#pragma once

// The index of a tensor bundle: where each tensor lies in the data files, and its checksum.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/adapters/tensorflow/table.hpp"
#include "uniquant/io/tensor_info.hpp"

namespace uniquant::detail::tensorflow {

using Message = protozero::pbf_reader;

inline std::string_view view_of(protozero::data_view bytes) { return {bytes.data(), bytes.size()}; }

/// Calls `visit` with each occurrence of a field that is a string or a message.
template <std::invocable<std::string_view> Visit>
void for_field(std::string_view message, std::uint32_t tag, const Visit& visit) {
  for (Message reader(message.data(), message.size());
       reader.next(tag, protozero::pbf_wire_type::length_delimited);) {
    visit(view_of(reader.get_view()));
  }
}

inline std::string_view bytes_in(std::string_view message, std::uint32_t tag) {
  std::string_view last;
  for_field(message, tag, [&](std::string_view bytes) { last = bytes; });
  return last;
}

inline std::optional<std::uint64_t> varint_in(std::string_view message, std::uint32_t tag) {
  std::optional<std::uint64_t> last;
  for (Message reader(message.data(), message.size());
       reader.next(tag, protozero::pbf_wire_type::varint);) {
    last = reader.get_uint64();
  }
  return last;
}

/// A piece's range along one axis of its variable. Without a length, it is the whole axis.
struct SliceExtent {
  std::uint64_t start;
  std::optional<std::uint64_t> length;
};

using Slice = std::vector<SliceExtent>;

inline std::string serialized_slice(const Slice& slice) {
  std::string message;
  for (const auto& [start, length] : slice) {
    std::string extent;
    protozero::pbf_writer writer(extent);
    writer.add_uint64(1, start);
    if (length) writer.add_uint64(2, *length);
    protozero::pbf_writer(message).add_message(1, extent);
  }
  return message;
}

/// How much longer than all that is kept a run of zeros may be: a half variable has float slots.
inline constexpr std::uint64_t most_zeros = 2;

/// TensorFlow's BundleEntryProto.
struct Entry {
  static constexpr std::uint64_t string_type = 7;
  static constexpr std::uint64_t variant_type = 21;

  std::string key;
  std::uint64_t type = 0;
  std::vector<std::size_t> shape;
  std::uint64_t shard = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint32_t checksum = 0;
  std::vector<Slice> slices;  ///< If there are any, entries of their own hold the bytes.

  /// Whether its bytes are its elements. The others are carried as they are, with their checksums.
  [[nodiscard]] bool is_dense() const { return type != string_type && type != variant_type; }

  /// Whether this is a piece of a sliced variable.
  [[nodiscard]] bool is_piece() const { return key.starts_with('\0'); }

  static Entry parse(std::string_view key, std::string_view message) {
    Entry entry;
    entry.key = key;
    entry.type = varint_in(message, 1).value_or(0);
    for_field(bytes_in(message, 2), 2, [&](std::string_view axis) {
      entry.shape.push_back(varint_in(axis, 1).value_or(0));
    });
    entry.shard = varint_in(message, 3).value_or(0);
    entry.offset = varint_in(message, 4).value_or(0);
    entry.size = varint_in(message, 5).value_or(0);
    Message reader(message.data(), message.size());
    if (reader.next(6, protozero::pbf_wire_type::fixed32)) entry.checksum = reader.get_fixed32();
    for_field(message, 7, [&](std::string_view slice) {
      entry.slices.emplace_back();
      for_field(slice, 1, [&](std::string_view extent) {
        entry.slices.back().push_back({varint_in(extent, 1).value_or(0), varint_in(extent, 2)});
      });
    });
    if (entry.offset > max_size || entry.size > max_size || entry.shape.size() > 255) {
      throw Malformed("the tensor ", quote(key), " has an impossible size");
    }
    return entry;
  }

  [[nodiscard]] std::string serialized() const {
    const auto add = [](protozero::pbf_writer& writer, std::uint32_t tag, std::uint64_t number) {
      if (number != 0) writer.add_uint64(tag, number);
    };
    std::string axes;
    for (const std::size_t extent : shape) {
      std::string axis;
      protozero::pbf_writer writer(axis);
      add(writer, 1, extent);
      protozero::pbf_writer(axes).add_message(2, axis);
    }
    std::string message;
    protozero::pbf_writer writer(message);
    add(writer, 1, type);
    writer.add_message(2, axes);
    add(writer, 3, shard);
    add(writer, 4, offset);
    add(writer, 5, size);
    if (checksum != 0) writer.add_fixed32(6, checksum);
    for (const Slice& slice : slices) writer.add_message(7, serialized_slice(slice));
    return message;
  }

  /// The name, type and shape of a dense entry. An unknown type is a vector of opaque bytes.
  [[nodiscard]] TensorInfo describe() const {
    struct Type {
      std::uint64_t code;
      std::string_view dtype;
      std::size_t size;
    };
    // 11 to 13, 15 and 16 are TensorFlow's own quantized integers.
    static constexpr std::array<Type, 22> types{{
        {1, "float32", 4},      {2, "float64", 8},        {3, "int32", 4},     {4, "uint8", 1},
        {5, "int16", 2},        {6, "int8", 1},           {8, "complex64", 8}, {9, "int64", 8},
        {10, "bool", 1},        {11, "int8", 1},          {12, "uint8", 1},    {13, "int32", 4},
        {14, "bfloat16", 2},    {15, "int16", 2},         {16, "uint16", 2},   {17, "uint16", 2},
        {18, "complex128", 16}, {19, "float16", 2},       {22, "uint32", 4},   {23, "uint64", 8},
        {24, "float8_e5m2", 1}, {25, "float8_e4m3fn", 1},
    }};
    const auto* const known = std::ranges::find(types, type, &Type::code);
    TensorInfo info{valid_utf8(key), "", "", Role::Unknown, "opaque", 1, {size}, {}};
    if (known == types.end()) return info;
    info.dtype = known->dtype;
    info.element_size = known->size;
    info.shape = shape;
    if (!has_sane_size(info) || (slices.empty() && info.size_bytes() != size)) {
      throw Malformed("the bytes of the tensor ", quote(key), " do not fit its shape");
    }
    return info;
  }
};

struct Index {
  std::string header;  ///< A BundleHeaderProto.
  std::uint64_t shards = 0;
  std::vector<Entry> entries;  ///< By key.

  /// The old format, in which one such table holds the values too.
  struct IsVersion1 : std::exception {};

  /// Throws Malformed.
  static Index parse(std::string_view table) {
    Index index;
    TableReader::visit(table, [&](std::string_view key, std::string_view value) {
      if (key.empty()) return index.read_header(value);
      const Entry& entry = index.entries.emplace_back(Entry::parse(key, value));
      if (entry.shard >= index.shards) {
        throw Malformed("the tensor ", quote(key), " is in no shard");
      }
    });
    if (index.shards == 0) throw Malformed("it has no header");
    return index;
  }

  [[nodiscard]] std::string serialized() const {
    TableWriter table;
    table.add("", header);
    for (const Entry& entry : entries) table.add(entry.key, entry.serialized());
    return std::move(table).finish();
  }

  [[nodiscard]] const Entry* find(std::string_view key) const {
    const auto found = std::ranges::lower_bound(entries, key, {}, &Entry::key);
    return found != entries.end() && found->key == key ? &*found : nullptr;
  }

  [[nodiscard]] std::size_t position_of(const Entry& entry) const {
    return static_cast<std::size_t>(&entry - entries.data());
  }

  /// The positions of the entries, in the order of their bytes.
  [[nodiscard]] std::vector<std::size_t> in_stored_order() const {
    return order_by(entries, [](const Entry& entry) {
      return std::tuple(entry.shard, entry.offset, entry.size);
    });
  }

 private:
  void read_header(std::string_view message) {
    if (!varint_in(message, 1)) throw IsVersion1();
    header = message;
    shards = varint_in(message, 1).value_or(0);
    if (shards > 99'999) throw Malformed("it has an impossible number of shards");
    if (varint_in(message, 2).value_or(0) != 0) throw Malformed("it is big-endian");
  }
};

}  // namespace uniquant::detail::tensorflow

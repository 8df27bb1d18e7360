#pragma once

// The sorted table that holds a checkpoint's index, in LevelDB's layout: blocks of keys and values,
// a block that lists those blocks, and a footer that points to it.

#include <snappy.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>

#include "uniquant/adapters/tensorflow/crc.hpp"

namespace uniquant::detail::tensorflow {

inline constexpr std::string_view table_magic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
inline constexpr std::size_t footer_size = 48;

/// Of a table's keys and values, and of an object graph. That is about two million tensors.
inline constexpr std::uint64_t max_index_size = std::uint64_t{256} << 20;

inline bool is_table(const Region& file) {
  return file.size >= footer_size && file.peek(8, file.size - 8) == table_magic;
}

/// Turns the protobuf library's exceptions into Malformed.
template <std::invocable Parse>
auto parsing(const Parse& parse) {
  try {
    return parse();
  } catch (const protozero::exception& error) {
    throw Malformed("it is not valid protobuf: ", error.what());
  }
}

using TableVisitor = std::function<void(std::string_view key, std::string_view value)>;

/// Checks every block's checksum. Throws Malformed.
class TableReader {
 public:
  /// In the order of the keys.
  static void visit(std::string_view table, const TableVisitor& visitor) {
    if (table.size() < footer_size || !table.ends_with(table_magic)) {
      throw Malformed("it is cut off");
    }
    TableReader reader(table);
    std::string_view footer = table.substr(table.size() - footer_size);
    std::optional<std::string> previous;
    const TableVisitor in_order = [&](std::string_view key, std::string_view value) {
      if (previous && key <= *previous) throw Malformed("its keys are out of order");
      previous = key;
      visitor(key, value);
    };
    parsing([&] {
      reader.visit_block(footer, [](std::string_view, std::string_view) {});
      reader.visit_block(footer, [&](std::string_view, std::string_view handle) {
        reader.visit_block(handle, in_order);
      });
    });
  }

 private:
  explicit TableReader(std::string_view table) : table_(table) {}

  static std::uint64_t take_varint(std::string_view& bytes) {
    const char* next = bytes.data();
    const std::uint64_t number = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(static_cast<std::size_t>(next - bytes.data()));
    return number;
  }

  static std::string_view take(std::string_view& bytes, std::uint64_t size) {
    if (size > bytes.size()) throw Malformed("a block is cut off");
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
  }

  void spend(std::uint64_t size) {
    if (size > budget_) throw Malformed("it unpacks to more than 256 MiB");
    budget_ -= size;
  }

  /// Takes a block's offset and size from `handle`.
  std::string read_block(std::string_view& handle) {
    std::string_view rest = table_;
    take(rest, take_varint(handle));
    const std::string_view stored = take(rest, take_varint(handle));
    const std::string_view compression = take(rest, 1);
    if (!checksums_match(Crc().add(bytes_of(stored)).add(bytes_of(compression)).masked(),
                         number_in<std::uint32_t>(take(rest, 4)))) {
      throw Malformed("a block has a wrong checksum");
    }
    spend(stored.size());
    if (compression[0] == 0) return std::string(stored);
    std::size_t size = 0;
    std::string block;
    if (compression[0] == 1 && snappy::GetUncompressedLength(stored.data(), stored.size(), &size)) {
      spend(size);
      if (snappy::Uncompress(stored.data(), stored.size(), &block)) return block;
    }
    throw Malformed("a block is neither plain nor valid Snappy");
  }

  void visit_block(std::string_view& handle, const TableVisitor& visitor) {
    const std::string block = read_block(handle);
    std::string_view rest = block;
    take(rest, block.size() - 4);
    const std::uint64_t restarts_size = 4 * (std::uint64_t{number_in<std::uint32_t>(rest)} + 1);
    rest = block;
    std::string key;
    for (std::string_view entries = take(rest, block.size() - restarts_size); !entries.empty();) {
      const std::uint64_t shared = take_varint(entries);
      const std::uint64_t unshared = take_varint(entries);
      const std::uint64_t value_size = take_varint(entries);
      if (shared > key.size()) throw Malformed("a key is cut off");
      spend(shared);
      key.resize(shared);
      key += take(entries, unshared);
      visitor(key, take(entries, value_size));
    }
  }

  std::string_view table_;
  std::uint64_t budget_ = max_index_size;
};

/// Takes keys in order, and writes plain blocks.
class TableWriter {
 public:
  void add(std::string_view key, std::string_view value) {
    data_.add(key, value);
    if (data_.bytes.size() >= block_size) end_data_block();
  }

  std::string finish() && {
    if (!data_.bytes.empty()) end_data_block();
    std::string footer = write(Block());
    footer += write(std::move(index_));
    footer.resize(footer_size - table_magic.size());
    return std::move(table_.append(footer).append(table_magic));
  }

 private:
  static constexpr std::size_t block_size = std::size_t{256} << 10;

  /// A key repeats only what differs from the one before, but for those where a search can restart.
  struct Block {
    std::string bytes;
    std::string restarts = std::string(4, '\0');
    std::string last_key;
    std::size_t count = 0;

    void add(std::string_view key, std::string_view value) {
      if (count != 0 && count % 16 == 0) {
        restarts += text_of(bytes_of_number(static_cast<std::uint32_t>(bytes.size())));
        last_key.clear();
      }
      const auto shared =
          static_cast<std::size_t>(std::ranges::mismatch(key, last_key).in1 - key.begin());
      for (const std::size_t size : {shared, key.size() - shared, value.size()}) {
        protozero::add_varint_to_buffer(&bytes, size);
      }
      bytes.append(key.substr(shared)).append(value);
      last_key = key;
      ++count;
    }
  };

  void end_data_block() {
    const std::string last_key = data_.last_key;
    index_.add(last_key, write(std::exchange(data_, {})));
  }

  /// Returns the block's handle.
  std::string write(Block block) {
    block.bytes += block.restarts;
    block.bytes += text_of(bytes_of_number(static_cast<std::uint32_t>(block.restarts.size() / 4)));
    std::string handle;
    protozero::add_varint_to_buffer(&handle, table_.size());
    protozero::add_varint_to_buffer(&handle, block.bytes.size());
    block.bytes += '\0';
    table_.append(block.bytes)
        .append(text_of(bytes_of_number(Crc().add(bytes_of(block.bytes)).masked())));
    return handle;
  }

  std::string table_;
  Block data_;
  Block index_;
};

}  // namespace uniquant::detail::tensorflow

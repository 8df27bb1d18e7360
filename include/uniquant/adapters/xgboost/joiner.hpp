#pragma once

// Puts a skeleton and restored trees together again, as JSON or as UBJSON.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/xgboost/json_speller.hpp"
#include "uniquant/adapters/xgboost/splitter.hpp"

namespace uniquant::detail::xgboost {

enum class Spelling : std::uint8_t { Json, Ubjson };

/// Trees that differ only in their slots.
struct Run {
  std::size_t end = 0;
  std::string_view frame;
  bool lists_vectors = false;
};

inline UbjsonReader reader_of(std::string_view bytes) {
  return UbjsonReader(RegionReader(bytes_of(bytes)));
}

/// Writes what XGBoost would.
class DocumentWriter {
 public:
  explicit DocumentWriter(Spelling spelling, std::string start = {})
      : is_json_(spelling == Spelling::Json) {
    (is_json_ ? json_.bytes : ubjson_.bytes) = std::move(start);
  }

  /// Takes what has been written. No comma follows it.
  std::string finish() {
    if (json_.bytes.ends_with(',')) json_.bytes.pop_back();
    return std::exchange(is_json_ ? json_.bytes : ubjson_.bytes, {});
  }

  void write(const Token& token) {
    if (is_json_) return json_.write(token);
    if (token.mark != Mark::Digits) return ubjson_.write(token);
    const std::optional<std::int64_t> whole = token.parsed<std::int64_t>();
    ubjson_.write(whole ? Token::of(*whole)
                        : Token{.mark = Mark::Float, .real = token.as_float().value_or(0)});
  }

  void write_tree(const Run& run, std::size_t id, const Tree& tree) {
    columns_.fill(tree, run.lists_vectors);
    UbjsonReader reader = reader_of(run.frame);
    do {
      const Token token = reader.next();
      const auto slot = static_cast<Slot>(token.integer);
      if (token.mark != Mark::Char) {
        write(token);
      } else if (slot == Slot::Id) {
        write(Token::of(static_cast<std::int64_t>(id)));
      } else if (slot == Slot::NodeCount || slot == Slot::DeletedCount) {
        const std::size_t count = tree.nodes.size() - (slot == Slot::NodeCount ? 0 : tree.live);
        write({.mark = Mark::String, .text = std::to_string(count)});
      } else {
        write_column(slot);
      }
    } while (reader.depth() != 0);
  }

 private:
  void write_column(Slot slot) {
    const bool as_flags = slot == Slot::MissingLeftFlags && is_json_;
    if (slot == Slot::LeafChildren) columns_[slot] = columns_.leaf_children();
    if (slot == Slot::ParentsFromMinusOne) {
      slot = Slot::Parents;
      columns_[slot][0] = -1;
    }
    if (slot == Slot::MissingLeftFlags) slot = Slot::MissingLeft;
    if (slot > Slot::Covers) throw Malformed("a tree has an unknown part");
    const Mark type = spec_of(slot).type;
    write({Mark::Array, type, static_cast<std::int64_t>(columns_[slot].size())});
    if (as_flags) {
      for (const double item : columns_[slot]) write({item == 0 ? Mark::False : Mark::True});
    } else if (is_json_) {
      json_.write_items(type, columns_[slot]);
    } else {
      ubjson_.write_items(columns_[slot]);
    }
    write({Mark::ArrayEnd});
  }

  bool is_json_;
  JsonSpeller json_;
  UbjsonWriter ubjson_;
  Columns columns_;
};

/// Throws Malformed.
class Joiner {
 public:
  Joiner(const RestoredFiles& files, Spelling spelling, const ByteSink& sink)
      : files_(files), spelling_(spelling), sink_(sink), writer_(spelling) {
    for (std::size_t i = 0; i < skeleton_.size(); ++i) {
      skeleton_[i] = files.read(i, 2 * max_skeleton_size);
    }
  }

  void join() {
    UbjsonReader reader = reader_of(skeleton_[document_file]);
    do {
      const Token token = reader.next();
      if (token.mark != Mark::Char) {
        writer_.write(token);
      } else if (static_cast<Slot>(token.integer) == Slot::Trees) {
        write_trees();
      } else {
        write_rounds();
      }
    } while (reader.depth() != 0);
    sink_(bytes_of(writer_.finish()));
  }

 private:
  void write_rounds() {
    std::vector<std::int64_t> starts;
    for (UbjsonReader reader = reader_of(skeleton_[rounds_file]); reader.left() != 0;) {
      starts.push_back((starts.empty() ? 0 : starts.back()) +
                       static_cast<std::int32_t>(reader.next().integer));
    }
    writer_.write({.mark = Mark::Array, .integer = std::ssize(starts)});
    for (const std::int64_t start : starts) writer_.write(Token::of(start));
    writer_.write({Mark::ArrayEnd});
  }

  [[nodiscard]] std::vector<Run> read_runs() const {
    const std::string_view all = skeleton_[runs_file];
    std::vector<Run> runs;
    std::size_t trees = 0;
    for (UbjsonReader reader = reader_of(all); reader.left() != 0;) {
      Run& run = runs.emplace_back();
      run.end = trees += static_cast<std::uint32_t>(reader.next().integer);
      const std::size_t start = all.size() - reader.left();
      do {
        const Token token = reader.next();
        run.lists_vectors |=
            token.mark == Mark::Char && static_cast<Slot>(token.integer) == Slot::LeafVectors;
      } while (reader.depth() != 0);
      run.frame = all.substr(start, all.size() - reader.left() - start);
    }
    return runs;
  }

  void write_trees() {
    const std::vector<Run> runs = read_runs();
    const std::size_t count = runs.empty() ? 0 : runs.back().end;
    writer_.write({.mark = Mark::Array, .integer = static_cast<std::int64_t>(count)});
    sink_(bytes_of(writer_.finish()));
    std::atomic<std::size_t> written = 0;
    files_.write_trees(
        [&](std::size_t id, const Tree& tree, std::string& bytes) {
          const auto run = std::ranges::upper_bound(runs, id, {}, &Run::end);
          if (run == runs.end()) throw Malformed("it has more trees than its skeleton");
          if (id != 0 && spelling_ == Spelling::Json) bytes += ',';
          DocumentWriter writer(spelling_, std::move(bytes));
          writer.write_tree(*run, id, tree);
          bytes = writer.finish();
          ++written;
        },
        sink_);
    if (written != count) throw Malformed("it has fewer trees than its skeleton");
    writer_.write({Mark::ArrayEnd});
  }

  const RestoredFiles& files_;
  Spelling spelling_;
  const ByteSink& sink_;
  DocumentWriter writer_;
  Skeleton skeleton_;
};

}  // namespace uniquant::detail::xgboost

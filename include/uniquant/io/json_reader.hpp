#pragma once

// Reading JSON with RapidJSON's parser, which also takes the NaN and Infinity that Python writes.
// Its own document class knows no positions, and in the packaged release fails on current
// compilers.

#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "uniquant/io/text.hpp"

namespace uniquant::detail {

/// Limits of a JSON document, far above those of real models.
inline constexpr std::uint64_t max_json_size = std::uint64_t{256} << 20;
inline constexpr std::size_t max_json_depth = 512;

inline Malformed invalid_json(const rapidjson::ParseResult& result) {
  return Malformed("it is not valid JSON at byte ", result.Offset(), ": ",
                   rapidjson::GetParseError_En(result.Code()));
}

/// A parsed document: its keys and values in the order of the text.
class JsonDocument {
 public:
  /// A key or a string, in `strings_`.
  struct Text {
    std::uint32_t start;
    std::uint32_t size;
  };

  struct Array {
    std::uint32_t end;  ///< The first node after its items.
  };

  struct Object {
    std::uint32_t end;
  };

  using Node = std::variant<std::monostate, bool, std::uint64_t, double, Text, Array, Object>;

  /// The bytes from after a key's closing quote to the end of its value.
  struct Span {
    std::size_t begin;
    std::size_t end;
    std::size_t owner;  ///< The node of the object that has the key.
  };

  /// A long list in the root object. Its objects are handed over as they are parsed, and then
  /// forgotten.
  struct Streamed {
    std::string_view key;
    std::function<void(const JsonDocument&, std::size_t node)> take;
  };

  /// Also notes where the objects under the key `watched` lie, so that the text can be edited.
  explicit JsonDocument(std::string_view text, std::string_view watched = {},
                        const Streamed& streamed = {}) {
    rapidjson::MemoryStream bytes(text.data(), text.size());
    rapidjson::EncodedInputStream<rapidjson::UTF8<>, rapidjson::MemoryStream> stream(bytes);
    Builder builder{{}, *this, bytes, watched, streamed};
    const rapidjson::ParseResult result =
        rapidjson::Reader().Parse<rapidjson::kParseNanAndInfFlag>(stream, builder);
    if (result.Code() == rapidjson::kParseErrorTermination) {
      throw Malformed("it is nested more than ", max_json_depth, " deep");
    }
    if (result.IsError()) throw invalid_json(result);
  }

  /// In order, and none inside another.
  [[nodiscard]] const std::vector<Span>& watched() const { return spans_; }

 private:
  friend class Json;

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's handler concept
  struct Builder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
    JsonDocument& document;
    const rapidjson::MemoryStream& bytes;
    std::string_view watched;
    const Streamed& streamed;
    std::vector<std::size_t> open{};
    bool at_streamed_key = false;
    bool in_streamed_list = false;
    std::size_t strings_before_item = 0;
    std::size_t key_end = 0;  ///< Of the node just read, if that is the watched key.
    std::size_t span_depth = 0;

    bool add(Node node) {
      key_end = 0;
      document.nodes_.push_back(node);
      return true;
    }

    bool start() {
      open.push_back(document.nodes_.size());
      return add({}) && open.size() <= max_json_depth;
    }

    template <class Container>
    bool end() {
      document.nodes_[open.back()] = Container{static_cast<std::uint32_t>(document.nodes_.size())};
      open.pop_back();
      return true;
    }

    bool Null() { return add({}); }
    bool Bool(bool value) { return add(value); }
    bool Int(int value) { return Int64(value); }
    bool Int64(std::int64_t value) { return add(static_cast<double>(value)); }  // it is negative
    bool Uint(unsigned value) { return Uint64(value); }
    bool Uint64(std::uint64_t value) { return add(value); }
    bool Double(double value) { return add(value); }

    bool String(const char* text, unsigned size, bool /*copy*/) {
      const Text node{static_cast<std::uint32_t>(document.strings_.size()), size};
      document.strings_.append(text, size);
      return add(node);
    }

    bool Key(const char* text, unsigned size, bool copy) {
      String(text, size, copy);
      if (open.size() == 1) {
        at_streamed_key = streamed.take && std::string_view(text, size) == streamed.key;
        in_streamed_list = false;
      }
      if (span_depth == 0 && std::string_view(text, size) == watched) key_end = bytes.Tell();
      return true;
    }

    bool StartArray() {
      if (open.size() == 1) in_streamed_list = at_streamed_key;
      return start();
    }

    bool EndArray(unsigned /*size*/) { return end<Array>(); }

    bool StartObject() {
      if (open.size() == 2) strings_before_item = document.strings_.size();
      if (key_end != 0) {
        document.spans_.push_back({key_end, 0, open.back()});
        span_depth = open.size() + 1;
      }
      return start();
    }

    bool EndObject(unsigned /*size*/) {
      if (open.size() == span_depth) {
        document.spans_.back().end = bytes.Tell();
        span_depth = 0;
      }
      const std::size_t node = open.back();
      end<Object>();
      if (in_streamed_list && open.size() == 2) {
        streamed.take(document, node);
        document.nodes_.resize(node);
        document.strings_.resize(strings_before_item);
      }
      return true;
    }
  };
  // NOLINTEND(readability-identifier-naming)

  /// The node after a value and all that it holds.
  [[nodiscard]] std::size_t after(std::size_t node) const {
    if (const auto* array = std::get_if<Array>(&nodes_[node])) return array->end;
    if (const auto* object = std::get_if<Object>(&nodes_[node])) return object->end;
    return node + 1;
  }

  [[nodiscard]] std::string_view text_at(std::size_t node) const {
    const Text text = std::get<Text>(nodes_[node]);
    return std::string_view(strings_).substr(text.start, text.size);
  }

  std::deque<Node> nodes_;
  std::string strings_;
  std::vector<Span> spans_;
};

/// A value in a document, or a missing one. Asking for the wrong type throws Malformed.
class Json {
 public:
  Json() = default;
  explicit Json(const JsonDocument& document, std::size_t node = 0)
      : document_(&document), node_(node) {}

  [[nodiscard]] bool exists() const { return document_ != nullptr && !is<std::monostate>(); }
  [[nodiscard]] bool is_true() const { return is<bool>() && get<bool>(); }
  [[nodiscard]] bool is_string() const { return is<JsonDocument::Text>(); }
  [[nodiscard]] bool is_array() const { return is<JsonDocument::Array>(); }

  [[nodiscard]] bool is_object() const { return is<JsonDocument::Object>(); }
  [[nodiscard]] std::string_view key() const { return key_; }

  /// Of an object, in the order of the text.
  [[nodiscard]] std::vector<Json> members() const {
    require(is_object(), "an object");
    std::vector<Json> result;
    for (std::size_t i = node_ + 1; i < document_->after(node_); i = document_->after(i + 1)) {
      result.push_back({document_, i + 1, document_->text_at(i)});
    }
    return result;
  }

  [[nodiscard]] bool flag() const {
    require(is<bool>(), "true or false");
    return get<bool>();
  }

  Json operator[](std::string_view key) const {
    const std::size_t end = is<JsonDocument::Object>() ? document_->after(node_) : 0;
    for (std::size_t i = node_ + 1; i < end; i = document_->after(i + 1)) {
      if (document_->text_at(i) == key) return {document_, i + 1, key};
    }
    return {nullptr, 0, key};
  }

  [[nodiscard]] std::string string() const {
    require(is_string(), "text");
    return std::string(document_->text_at(node_));
  }

  [[nodiscard]] std::uint64_t count() const {
    require(is<std::uint64_t>() && get<std::uint64_t>() <= INT64_MAX, "a count");
    return get<std::uint64_t>();
  }

  [[nodiscard]] double number() const {
    require(is<double>() || is<std::uint64_t>(), "a number");
    return is<double>() ? get<double>() : static_cast<double>(get<std::uint64_t>());
  }

  [[nodiscard]] std::vector<Json> items() const {
    require(is_array(), "a list");
    std::vector<Json> result;
    for (std::size_t i = node_ + 1; i < document_->after(node_); i = document_->after(i)) {
      result.push_back({document_, i, key_});
    }
    return result;
  }

  /// The items of a list of at least `size`.
  [[nodiscard]] std::vector<Json> items(std::size_t size) const {
    std::vector<Json> result = items();
    require(result.size() >= size, "a long enough list");
    return result;
  }

  /// The enumerator, from 0 to `last`, whose `name_of` this text is.
  template <class Enum>
  [[nodiscard]] std::optional<Enum> choice(Enum last) const {
    const std::string name = string();
    for (int i = 0; i <= static_cast<int>(last); ++i) {
      if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
    }
    return std::nullopt;
  }

 private:
  Json(const JsonDocument* document, std::size_t node, std::string_view key)
      : document_(document), node_(node), key_(key) {}

  template <class T>
  [[nodiscard]] bool is() const {
    return document_ != nullptr && std::holds_alternative<T>(document_->nodes_[node_]);
  }

  template <class T>
  [[nodiscard]] T get() const {
    return std::get<T>(document_->nodes_[node_]);
  }

  void require(bool condition, const char* what) const {
    if (!condition) throw Malformed(quote(key_), " is missing or is not ", what);
  }

  const JsonDocument* document_ = nullptr;
  std::size_t node_ = 0;
  std::string_view key_;
};

}  // namespace uniquant::detail

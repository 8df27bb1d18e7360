#pragma once

// JSON, through RapidJSON, which also reads the NaN and Infinity that Python writes.

#include <rapidjson/document.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>

#include <string>
#include <string_view>
#include <vector>

#include "uniquant/io/text.hpp"

namespace uniquant::detail {

/// Thrown where the file's name is not known, and turned into a FileError where it is.
class Malformed : public Error {
 public:
  using Error::Error;
};

/// Limits of a JSON document, far above those of real models.
inline constexpr std::uint64_t max_json_size = std::uint64_t{256} << 20;
inline constexpr std::size_t max_json_depth = 512;

/// A value in a parsed document, or a missing one. Asking for the wrong type throws Malformed.
class Json {
 public:
  explicit Json(const rapidjson::Value* value = nullptr, std::string_view key = {})
      : value_(value), key_(key) {}

  [[nodiscard]] bool exists() const { return value_ != nullptr && !value_->IsNull(); }
  [[nodiscard]] bool is_string() const { return exists() && value_->IsString(); }
  [[nodiscard]] bool is_array() const { return exists() && value_->IsArray(); }

  Json operator[](const char* key) const {
    if (!exists() || !value_->IsObject()) return Json(nullptr, key);
    const auto found = value_->FindMember(key);
    return Json(found == value_->MemberEnd() ? nullptr : &found->value, key);
  }

  [[nodiscard]] std::string string() const {
    require(is_string(), "text");
    return {value_->GetString(), value_->GetStringLength()};
  }

  [[nodiscard]] std::uint64_t count() const {
    require(exists() && value_->IsInt64() && value_->IsUint64(), "a count");
    return value_->GetUint64();
  }

  [[nodiscard]] double number() const {
    require(exists() && value_->IsNumber(), "a number");
    return value_->GetDouble();
  }

  [[nodiscard]] std::vector<Json> items() const {
    require(is_array(), "a list");
    std::vector<Json> result;
    for (const rapidjson::Value& item : value_->GetArray()) result.emplace_back(&item, key_);
    return result;
  }

  /// The items of a list of exactly `size`.
  [[nodiscard]] std::vector<Json> items(std::size_t size) const {
    require(is_array() && value_->Size() == size, "a list of the right length");
    return items();
  }

  /// The enumerator, from 0 to `last`, whose `name_of` this text is.
  template <class Enum>
  [[nodiscard]] Enum choice(Enum last) const {
    const std::string name = string();
    for (int i = 0; i <= static_cast<int>(last); ++i) {
      if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
    }
    throw Malformed(quote(key_), " has the unknown value ", quote(name));
  }

 private:
  void require(bool condition, const char* what) const {
    if (!condition) throw Malformed(quote(key_), " is missing or is not ", what);
  }

  const rapidjson::Value* value_;
  std::string_view key_;
};

class JsonDocument {
 public:
  /// The bytes from after a key's closing quote to the end of its value.
  struct Span {
    std::size_t begin;
    std::size_t end;
  };

  /// Also notes where the objects under the key `watched` lie, so that the text can be edited.
  explicit JsonDocument(std::string_view text, std::string_view watched = {}) {
    rapidjson::MemoryStream bytes(text.data(), text.size());
    rapidjson::EncodedInputStream<rapidjson::UTF8<>, rapidjson::MemoryStream> stream(bytes);
    rapidjson::ParseResult result;
    auto parse = [&](rapidjson::Document& document) {
      Builder builder{document, bytes, watched, spans_};
      constexpr unsigned flags = rapidjson::kParseNanAndInfFlag;
      result = rapidjson::Reader().Parse<flags>(stream, builder);
      return !result.IsError();
    };
    document_.Populate(parse);
    if (result.Code() == rapidjson::kParseErrorTermination) {
      throw Malformed("it is nested more than ", max_json_depth, " deep");
    }
    if (result.IsError()) {
      throw Malformed("it is not valid JSON at byte ", result.Offset(), ": ",
                      rapidjson::GetParseError_En(result.Code()));
    }
  }

  [[nodiscard]] Json root() const { return Json(&document_); }

  /// In order, and none inside another.
  [[nodiscard]] const std::vector<Span>& watched() const { return spans_; }

 private:
  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's handler concept
  struct Builder {
    rapidjson::Document& document;
    const rapidjson::MemoryStream& bytes;
    std::string_view watched;
    std::vector<Span>& spans;
    std::size_t depth = 0;
    std::size_t key_end = 0;  ///< Of the key just read, if it is the watched one.
    std::size_t span_depth = 0;

    bool Null() { return document.Null(); }
    bool Bool(bool value) { return document.Bool(value); }
    bool Int(int value) { return document.Int(value); }
    bool Uint(unsigned value) { return document.Uint(value); }
    bool Int64(std::int64_t value) { return document.Int64(value); }
    bool Uint64(std::uint64_t value) { return document.Uint64(value); }
    bool Double(double value) { return document.Double(value); }
    bool RawNumber(const char* text, unsigned size, bool copy) { return String(text, size, copy); }
    bool String(const char* text, unsigned size, bool copy) {
      return document.String(text, size, copy);
    }
    bool Key(const char* text, unsigned size, bool copy) {
      key_end = span_depth == 0 && std::string_view(text, size) == watched ? bytes.Tell() : 0;
      return document.Key(text, size, copy);
    }
    bool StartArray() {
      key_end = 0;
      return ++depth <= max_json_depth && document.StartArray();
    }
    bool EndArray(unsigned size) {
      --depth;
      return document.EndArray(size);
    }
    bool StartObject() {
      if (key_end != 0) {
        spans.push_back({key_end, 0});
        span_depth = depth + 1;
      }
      key_end = 0;
      return ++depth <= max_json_depth && document.StartObject();
    }
    bool EndObject(unsigned size) {
      key_end = 0;
      if (depth-- == span_depth) {
        spans.back().end = bytes.Tell();
        span_depth = 0;
      }
      return document.EndObject(size);
    }
  };
  // NOLINTEND(readability-identifier-naming)

  rapidjson::Document document_;
  std::vector<Span> spans_;
};

/// Writes indented JSON in ASCII, so that it is as harmless on a terminal as in a file.
class JsonWriter {
 public:
  JsonWriter() {
    writer_.SetIndent(' ', 1);
    writer_.SetFormatOptions(rapidjson::kFormatSingleLineArray);
  }

  [[nodiscard]] std::string str() const { return std::string(buffer_.GetString()) + '\n'; }

  JsonWriter& key(const char* name) {
    writer_.Key(name);
    return *this;
  }

  template <class T>
  void field(const char* name, const T& content) {
    key(name).value(content);
  }

  void value(std::string_view text) {
    const std::string valid = valid_utf8(text);
    rapidjson::StringBuffer quoted;
    rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>>(quoted)
        .String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
    writer_.RawValue(quoted.GetString(), quoted.GetSize(), rapidjson::kStringType);
  }

  void value(std::same_as<bool> auto flag) { writer_.Bool(flag); }

  template <std::integral T>
    requires(!std::same_as<T, bool>)
  void value(T number) {
    writer_.Int64(static_cast<std::int64_t>(number));
  }

  /// To five digits, past which a sum depends on its order; null if it is not finite.
  void value(std::same_as<double> auto number) {
    std::array<char, 32> digits{};
    char* const end =
        std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 5).ptr;
    const std::string_view written(digits.data(), static_cast<std::size_t>(end - digits.data()));
    const std::string_view json = written.find('n') == std::string_view::npos ? written : "null";
    writer_.RawValue(json.data(), json.size(), rapidjson::kNumberType);
  }

  template <std::invocable Members>
  void object(const Members& members) {
    writer_.StartObject();
    members();
    writer_.EndObject();
  }

  template <std::invocable Items>
  void array(const Items& items) {
    writer_.StartArray();
    items();
    writer_.EndArray();
  }

  template <class T>
  void value(const std::vector<T>& items) {
    array([&] {
      for (const T& item : items) value(item);
    });
  }

  /// A list with an object for each item.
  template <class T, std::invocable<const T&> Members>
  void objects(const std::vector<T>& items, const Members& members) {
    array([&] {
      for (const T& item : items) object([&] { members(item); });
    });
  }

 private:
  rapidjson::StringBuffer buffer_;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer_{buffer_};
};

}  // namespace uniquant::detail

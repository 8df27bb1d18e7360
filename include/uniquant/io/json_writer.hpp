#pragma once

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/io/text.hpp"

namespace uniquant::detail {

/// A number that is written to five digits, past which a sum depends on its order.
struct Statistic {
  double number;
};

/// Writes indented JSON in ASCII, so that it is as harmless on a terminal as in a file.
class JsonWriter {
 public:
  using Sink = std::function<void(std::string_view)>;

  /// A sink gets the text as it grows, until `finish`.
  explicit JsonWriter(Sink sink = {}) : sink_(std::move(sink)) {
    writer_.SetIndent(' ', 1);
    writer_.SetFormatOptions(rapidjson::kFormatSingleLineArray);
  }

  /// Without a sink.
  [[nodiscard]] std::string str() const { return std::string(buffer_.GetString()) + '\n'; }

  void finish() {
    buffer_.Put('\n');
    flush();
  }

  JsonWriter& key(std::string_view name) {
    value(name);
    return *this;
  }

  template <class T>
  void field(std::string_view name, const T& content) {
    key(name).value(content);
  }

  void value(std::string_view text) {
    if (std::ranges::all_of(text, is_plain_ascii)) {
      writer_.String(text.empty() ? "" : text.data(),
                     static_cast<rapidjson::SizeType>(text.size()));
      return;
    }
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

  /// A finite float, in the fewest digits that give it back.
  void value(std::same_as<float> auto number) {
    std::array<char, 32> digits{};
    const char* const end = std::to_chars(digits.begin(), digits.end(), number).ptr;
    writer_.RawValue(digits.data(), static_cast<std::size_t>(end - digits.data()),
                     rapidjson::kNumberType);
  }

  /// Null if it is not finite.
  void value(Statistic statistic) {
    std::array<char, 32> digits{};
    char* const end =
        std::to_chars(digits.begin(), digits.end(), statistic.number, std::chars_format::general, 5)
            .ptr;
    const std::string_view written(digits.data(), static_cast<std::size_t>(end - digits.data()));
    const std::string_view json = written.find('n') == std::string_view::npos ? written : "null";
    writer_.RawValue(json.data(), json.size(), rapidjson::kNumberType);
  }

  template <std::invocable Members>
  void object(const Members& members) {
    writer_.StartObject();
    members();
    writer_.EndObject();
    if (sink_ && buffer_.GetSize() > held_size) flush();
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
  static constexpr std::size_t held_size = std::size_t{64} << 10;

  void flush() {
    sink_({buffer_.GetString(), buffer_.GetSize()});
    buffer_.Clear();
  }

  Sink sink_;
  rapidjson::StringBuffer buffer_;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer_{buffer_};
};

}  // namespace uniquant::detail

#pragma once

// Reading XGBoost's JSON, which has bare NaN and takes `\u` in a string for those two characters.

#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "uniquant/adapters/xgboost/splitter.hpp"
#include "uniquant/io/json_reader.hpp"
#include "uniquant/io/region_reader.hpp"
#include "uniquant/io/token.hpp"

namespace uniquant::detail::xgboost {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

// NOLINTBEGIN(readability-identifier-naming): RapidJSON's concepts

/// A file for RapidJSON, in which `\u` has become `\\u`.
class JsonStream {
 public:
  using Ch = char;

  explicit JsonStream(const Region& file) : bytes_(file) {
    if (file.peek(3) == byte_order_mark) added_ -= bytes_.take(3).size();
    refill();
  }

  [[nodiscard]] char Peek() const { return *next_; }
  [[nodiscard]] std::size_t Tell() const {
    return before_ + static_cast<std::size_t>(next_ - piece_.data()) - added_;
  }
  [[nodiscard]] bool is_at_end() const { return piece_.empty(); }

  char Take() {
    const char c = *next_++;
    if (next_ >= end_) refill();
    return c;
  }

  /// Reads on in a list for as long as its items are plainly numbers of this type, which takes a
  /// quarter of the time that the parser does. It stops before an item, or at the list's end.
  template <class T>
  void read_items(std::vector<double>& items) {
    for (const char* next = next_;;) {
      while (*next == ' ' || *next == '\n' || *next == '\r' || *next == '\t') ++next;
      // Half of all items are these.
      if (const std::string_view ahead(next, end_); ahead.size() > 4) {
        const std::string_view zero = std::integral<T> ? "0," : "0E0,";
        if (const bool is_zero = ahead.starts_with(zero); is_zero || ahead.starts_with("-1,")) {
          items.push_back(is_zero ? 0 : -1);
          next_ = next += is_zero ? zero.size() : 3;
          continue;
        }
      }
      T number{};
      const auto [after, error] = std::from_chars(next, end_, number);
      if (error != std::errc() || after + 1 >= end_ || (*after != ',' && *after != ']')) return;
      if (std::integral<T> && number < -1) return;
      items.push_back(number);
      next_ = next = *after == ',' ? after + 1 : after;
    }
  }

  // Only for parsing in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*c*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  [[gnu::noinline]] void refill() {
    before_ += piece_.size();
    std::string_view read =
        text_of(bytes_.take(std::min<std::uint64_t>(stream_piece, bytes_.left())));
    piece_.clear();
    while (!read.empty()) {
      const bool is_escaped = std::exchange(in_escape_, false);
      if (is_escaped && read[0] == 'u') {
        piece_ += '\\';
        ++added_;
      }
      const std::size_t slash = read.find('\\', is_escaped ? 1 : 0);
      in_escape_ = slash != std::string_view::npos;
      const std::size_t length = in_escape_ ? slash + 1 : read.size();
      piece_ += read.substr(0, length);
      read.remove_prefix(length);
    }
    next_ = piece_.data();
    end_ = next_ + piece_.size();
  }

  const char* next_ = nullptr;
  const char* end_ = nullptr;
  RegionReader bytes_;
  std::string piece_;
  std::size_t before_ = 0;
  std::size_t added_ = 0;
  bool in_escape_ = false;
};

struct JsonHandler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonHandler> {
  Splitter& take;
  JsonStream& stream;

  bool pass(const Token& token) {
    take(token);
    return true;
  }

  bool Null() { return pass({Mark::Null}); }
  bool Bool(bool value) { return pass({value ? Mark::True : Mark::False}); }
  bool RawNumber(const char* text, unsigned size, bool /*copy*/) {
    return pass({.mark = Mark::Digits, .text = {text, size}});
  }
  bool String(const char* text, unsigned size, bool /*copy*/) {
    return pass({.mark = Mark::String, .text = {text, size}});
  }
  bool Key(const char* text, unsigned size, bool /*copy*/) {
    return pass({.mark = Mark::Key, .text = {text, size}});
  }
  bool StartObject() { return pass({Mark::Object}); }
  bool EndObject(unsigned /*size*/) { return pass({Mark::ObjectEnd}); }
  bool StartArray() {
    take({.mark = Mark::Array, .integer = Token::uncounted});
    take.fill_column([&]<class T>(T, std::vector<double>& items) { stream.read_items<T>(items); });
    return true;
  }

  bool EndArray(unsigned /*size*/) { return pass({Mark::ArrayEnd}); }
};

// NOLINTEND(readability-identifier-naming)

/// Throws Malformed.
inline void read_json(const Region& file, Splitter& take) {
  JsonStream stream(file);
  JsonHandler handler{{}, take, stream};
  const rapidjson::ParseResult result = rapidjson::Reader().Parse < rapidjson::kParseNanAndInfFlag |
                                        rapidjson::kParseNumbersAsStringsFlag > (stream, handler);
  if (!result.IsError()) return;
  throw stream.is_at_end() ? Malformed("it ends too early") : invalid_json(result);
}

}  // namespace uniquant::detail::xgboost

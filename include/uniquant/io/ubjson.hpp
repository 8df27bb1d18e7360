#pragma once

// Universal Binary JSON, as XGBoost reads and writes it. It rejects what the libraries write, since
// it wants 64-bit lengths, and they take ten times as long to read it.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "uniquant/io/json_reader.hpp"
#include "uniquant/io/region_reader.hpp"
#include "uniquant/io/token.hpp"

namespace uniquant::detail {

/// Calls `use(T())` with the type that a mark stands for. False if it is not a number's.
template <class Use>
bool with_number_type(Mark mark, const Use& use) {
  const auto is = [&](Mark own, auto zero) { return mark == own && (use(zero), true); };
  return is(Mark::Float, float{}) || is(Mark::Int32, std::int32_t{}) ||
         is(Mark::Uint8, std::uint8_t{}) || is(Mark::Int8, std::int8_t{}) ||
         is(Mark::Int16, std::int16_t{}) || is(Mark::Int64, std::int64_t{}) ||
         is(Mark::Double, double{}) || is(Mark::Char, std::uint8_t{});
}

/// Throws Malformed.
class UbjsonReader {
 public:
  explicit UbjsonReader(RegionReader bytes) : bytes_(std::move(bytes)) {}

  [[nodiscard]] std::size_t depth() const { return open_.size(); }
  [[nodiscard]] std::uint64_t left() const { return bytes_.left(); }

  /// Its text lasts until the next call.
  Token next() {
    if (open_.empty()) return value(take_mark());
    Open& inner = open_.back();
    if (inner.end == Mark::ObjectEnd && !std::exchange(inner.has_key, !inner.has_key)) {
      const Mark mark = take_mark();
      return mark == inner.end ? close() : Token{.mark = Mark::Key, .text = take_text(mark)};
    }
    if (inner.left == 0) return close();
    const Mark mark = inner.items == Mark::None ? take_mark() : inner.items;
    if (inner.left != Token::uncounted) {
      --inner.left;
    } else if (mark == Mark::ArrayEnd && inner.end == mark) {
      return close();
    }
    return value(mark);
  }

 private:
  struct Open {
    Mark end = Mark::ObjectEnd;
    Mark items = Mark::None;
    std::int64_t left = Token::uncounted;
    bool has_key = false;
  };

  Mark take_mark() {
    return ahead_ != Mark::None ? std::exchange(ahead_, Mark::None)
                                : static_cast<Mark>(bytes_.number<char>());
  }

  Token number(Mark mark) {
    Token token{mark};
    const auto read = [&]<class T>(T) {
      if constexpr (std::integral<T>) {
        token.integer = bytes_.big_endian_number<T>();  // NOLINT(bugprone-signed-char-misuse)
      } else {
        token.real = bytes_.big_endian_number<T>();
      }
    };
    if (!with_number_type(mark, read)) throw Malformed("it is not valid UBJSON");
    return token;
  }

  std::int64_t take_length(Mark mark) {
    const Token length = number(mark);
    if (!length.is_integer() || std::cmp_greater(length.integer, left()) || length.integer < 0) {
      throw Malformed("it ends too early, or has an impossible length");
    }
    return length.integer;
  }

  std::string_view take_text(Mark length) {
    return text_of(bytes_.take(static_cast<std::uint64_t>(take_length(length))));
  }

  Token value(Mark mark) {
    if (mark == Mark::Array || mark == Mark::Object) return open(mark);
    if (mark == Mark::String || mark == Mark::Digits) {
      return {.mark = mark, .text = take_text(take_mark())};
    }
    return mark == Mark::Null || mark == Mark::True || mark == Mark::False ? Token{mark}
                                                                           : number(mark);
  }

  Token open(Mark mark) {
    if (depth() == max_json_depth) {
      throw Malformed("it is nested more than ", max_json_depth, " deep");
    }
    Open& inner = open_.emplace_back();
    if (mark == Mark::Object) return {mark};
    inner.end = Mark::ArrayEnd;
    Mark after = take_mark();
    if (after == Mark{'$'}) {
      inner.items = take_mark();
      after = take_mark();
      if (after != Mark{'#'} || !with_number_type(inner.items, [](auto) {})) {
        throw Malformed("it has a typed list that is not of numbers");
      }
    }
    if (after == Mark{'#'}) {
      inner.left = take_length(take_mark());
    } else {
      ahead_ = after;
    }
    return {mark, inner.items, inner.left};
  }

  Token close() {
    const Token token{open_.back().end};
    open_.pop_back();
    return token;
  }

  RegionReader bytes_;
  std::vector<Open> open_;
  Mark ahead_ = Mark::None;
};

class UbjsonWriter {
 public:
  std::string bytes;

  void write(const Token& token) {
    if (token.closes()) {
      if (!is_counted_.back()) put(token.mark);
      is_counted_.pop_back();
      items_ = Mark::None;
      return;
    }
    if (token.mark != Mark::Key && items_ == Mark::None) put(token.mark);
    if (token.opens()) return open(token);
    if (token.mark == Mark::Key || token.mark == Mark::String || token.mark == Mark::Digits) {
      put_length(static_cast<std::int64_t>(token.text.size()));
      bytes += token.text;
      return;
    }
    with_number_type(token.mark, [&]<class T>(T) {
      put_number(std::integral<T> ? static_cast<T>(token.integer) : static_cast<T>(token.real));
    });
  }

  /// Of the typed list that has just been opened.
  void write_items(const std::vector<double>& items) {
    with_number_type(items_, [&]<class T>(T) {
      bytes.resize(bytes.size() + items.size() * sizeof(T));
      char* to = bytes.data() + bytes.size() - items.size() * sizeof(T);
      for (const double item : items) {
        to = std::ranges::copy(big_endian(static_cast<T>(item)), to).out;
      }
    });
  }

 private:
  template <class T>
  static std::array<char, sizeof(T)> big_endian(T number) {
    auto own = std::bit_cast<std::array<char, sizeof(T)>>(number);
    std::ranges::reverse(own);
    return own;
  }

  void put(Mark mark) { bytes += static_cast<char>(mark); }

  template <class T>
  void put_number(T number) {
    bytes.append(big_endian(number).data(), sizeof(T));
  }

  void put_length(std::int64_t length) {
    put(Mark::Int64);
    put_number(length);
  }

  void open(const Token& token) {
    is_counted_.push_back(token.mark == Mark::Array && token.integer != Token::uncounted);
    if (!is_counted_.back()) return;
    items_ = token.items;
    if (items_ != Mark::None) bytes += {'$', static_cast<char>(items_)};
    bytes += '#';
    put_length(token.integer);
  }

  std::vector<bool> is_counted_;
  Mark items_ = Mark::None;
};

}  // namespace uniquant::detail

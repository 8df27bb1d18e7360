#pragma once

// A document as a stream of tokens, whether it is spelled as JSON or as UBJSON.

#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace uniquant::detail {

/// UBJSON's type markers, and one for keys.
enum class Mark : char {
  None = 0,
  Null = 'Z',
  True = 'T',
  False = 'F',
  Int8 = 'i',
  Uint8 = 'U',
  Int16 = 'I',
  Int32 = 'l',
  Int64 = 'L',
  Float = 'd',
  Double = 'D',
  Digits = 'H',  ///< A number as JSON spells it.
  Char = 'C',
  String = 'S',
  Key = 'K',
  Object = '{',
  ObjectEnd = '}',
  Array = '[',
  ArrayEnd = ']',
};

struct Token {
  static constexpr std::int64_t uncounted = -1;

  Mark mark = Mark::Null;
  Mark items = Mark::None;   ///< Of an array whose items all have this type.
  std::int64_t integer = 0;  ///< Also a character, and the length of an array.
  double real = 0;
  std::string_view text{};

  /// In the narrowest signed type whose ends it lies between.
  static Token of(std::int64_t integer) {
    const auto fits = [&](std::int64_t most) { return integer >= -most && integer < most; };
    const Mark mark = fits(INT8_MAX)    ? Mark::Int8
                      : fits(INT16_MAX) ? Mark::Int16
                      : fits(INT32_MAX) ? Mark::Int32
                                        : Mark::Int64;
    return {.mark = mark, .integer = integer};
  }

  /// A float, or an integer that a double holds.
  static Token of(Mark type, double number) {
    return {.mark = type,
            .integer = type == Mark::Float ? 0 : static_cast<std::int64_t>(number),
            .real = number};
  }

  [[nodiscard]] bool opens() const { return mark == Mark::Object || mark == Mark::Array; }
  [[nodiscard]] bool closes() const { return mark == Mark::ObjectEnd || mark == Mark::ArrayEnd; }
  [[nodiscard]] bool is_real() const { return mark == Mark::Float || mark == Mark::Double; }

  [[nodiscard]] bool is_integer() const {
    return mark == Mark::Int32 || mark == Mark::Uint8 || mark == Mark::Int8 ||
           mark == Mark::Int16 || mark == Mark::Int64;
  }

  /// Digits, or a string of them, as a `T`.
  template <class T>
  [[nodiscard]] std::optional<T> parsed() const {
    T number{};
    const auto [end, error] =
        std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
    return error == std::errc() && end == std::to_address(text.end()) ? std::optional(number)
                                                                      : std::nullopt;
  }

  [[nodiscard]] std::optional<double> as_double() const {
    if (is_integer()) return static_cast<double>(integer);
    if (is_real()) return real;
    if (mark != Mark::Digits) return std::nullopt;
    if (const auto whole = parsed<std::int32_t>(); whole && text != "-0") return *whole;
    return parsed<double>();
  }

  /// Digits go straight to a float, since a double in between can round the other way.
  [[nodiscard]] std::optional<float> as_float() const {
    if (const auto number = mark == Mark::Digits ? parsed<float>() : std::nullopt) return number;
    const std::optional<double> wide = as_double();
    return wide ? std::optional(static_cast<float>(*wide)) : std::nullopt;
  }
};

}  // namespace uniquant::detail

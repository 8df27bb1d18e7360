#pragma once

// Writing JSON as XGBoost does. It tells floats from integers by their spelling, has bare NaN and
// Infinity, and leaves `\u` in a string as it is.

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "uniquant/io/text.hpp"
#include "uniquant/io/token.hpp"

namespace uniquant::detail::xgboost {

/// Writes no spaces. Each value is followed by a comma, which a closing bracket replaces.
class JsonSpeller {
 public:
  std::string bytes;

  void write(const Token& token) {
    if (token.is_real() || token.is_integer()) {
      std::array<char, longest_number> digits{};
      bytes.append(digits.data(), spell(token, digits.data()));
      return;
    }
    if (token.closes() && bytes.ends_with(',')) bytes.pop_back();
    if (token.opens() || token.closes()) bytes += static_cast<char>(token.mark);
    if (token.mark == Mark::Key || token.mark == Mark::String) write_string(token.text);
    if (token.mark == Mark::Digits) bytes += token.text;
    if (token.mark == Mark::Null) bytes += "null";
    if (token.mark == Mark::True) bytes += "true";
    if (token.mark == Mark::False) bytes += "false";
    if (!token.opens()) bytes += token.mark == Mark::Key ? ':' : ',';
  }

  /// The items of a list of this type.
  void write_items(Mark type, const std::vector<double>& items) {
    std::array<char, 64 * longest_number> digits;  // NOLINT(*-member-init)
    char* end = digits.data();
    for (const double item : items) {
      if (digits.end() - end < longest_number) {
        bytes.append(digits.data(), std::exchange(end, digits.data()));
      }
      end = spell(Token::of(type, item), end);
    }
    bytes.append(digits.data(), end);
  }

 private:
  static constexpr std::ptrdiff_t longest_number = 32;

  /// Returns the end. A real number has the fewest digits that give it back: "-1.5E-3".
  static char* spell(const Token& token, char* to) {
    constexpr auto scientific = std::chars_format::scientific;
    const auto put = [&](std::string_view word) { return std::ranges::copy(word, to).out; };
    char* const limit = to + longest_number - 1;
    if (!token.is_real()) {
      to = std::to_chars(to, limit, token.integer).ptr;
      return put(",");
    }
    if (std::bit_cast<std::uint64_t>(token.real) == 0) return put("0E0,");
    char* const end = token.mark == Mark::Float
                          ? std::to_chars(to, limit, static_cast<float>(token.real), scientific).ptr
                          : std::to_chars(to, limit, token.real, scientific).ptr;
    if (end[-1] == 'n') return put("NaN,");
    if (end[-1] == 'f') return put(*to == '-' ? "-Infinity," : "Infinity,");
    // The exponent has a sign, and two or three digits.
    to = end - (end[-4] == 'e' ? 4 : 5);
    const char* from = to + (to[2] == '0' ? 3 : 2);
    *to++ = 'E';
    if (*to == '-') ++to;
    while (from != end) *to++ = *from++;
    return put(",");
  }

  void write_string(std::string_view string) {
    constexpr std::string_view special = "\"\\\n\r\t\b\f";
    bytes += '"';
    for (std::size_t i = 0; i < string.size(); ++i) {
      const char c = string[i];
      if (c >= '#' && c != '\\') {
        bytes += c;
        continue;
      }
      const bool stays = c == '\\' && string.size() - i >= 6 && string[i + 1] == 'u' &&
                         string.substr(i + 2, 4).find_first_not_of("0123456789abcdefABCDEF") ==
                             std::string_view::npos;
      if (const std::size_t place = special.find(c); place != std::string_view::npos && !stays) {
        bytes += {'\\', "\"\\nrtbf"[place]};
      } else if (static_cast<unsigned char>(c) < ' ') {
        bytes += text("\\u", std::hex, std::setfill('0'), std::setw(4), int{c});
      } else {
        bytes += c;
      }
    }
    bytes += '"';
  }
};

}  // namespace uniquant::detail::xgboost

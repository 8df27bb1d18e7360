#pragma once

// Text that came from a file or a user, on its way to a terminal or to JSON.

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <string>
#include <string_view>

#include "uniquant/error.hpp"

namespace uniquant {

namespace detail {

/// Control codes, and the characters that break lines or reverse the text after them.
constexpr bool controls_terminal(unsigned code) noexcept {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

constexpr bool is_plain_ascii(char c) noexcept { return c >= ' ' && c <= '~'; }

inline std::string escape(std::string_view bytes, bool controls_too) {
  if (std::ranges::all_of(bytes, is_plain_ascii)) return std::string(bytes);
  std::string result;
  while (!bytes.empty()) {
    rapidjson::MemoryStream stream(bytes.data(), bytes.size());
    unsigned code = 0;
    const bool valid = rapidjson::UTF8<>::Decode(stream, &code);
    const std::size_t length = valid ? stream.Tell() : 1;
    if (!valid) {
      result += text("\\x", std::hex, unsigned{static_cast<unsigned char>(bytes[0])});
    } else if (controls_too && controls_terminal(code)) {
      result += text("\\u", std::hex, std::setfill('0'), std::setw(4), code);
    } else {
      result += bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  return result;
}

/// Spells out the bytes that are not UTF-8.
inline std::string valid_utf8(std::string_view bytes) { return escape(bytes, false); }

inline std::string lower_case(std::string_view name) {
  std::string result(name);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

/// In any letter case.
inline bool has_suffix(std::string_view name, std::string_view suffix) {
  return lower_case(name).ends_with(suffix);
}

}  // namespace detail

/// A name from a model as one harmless line of UTF-8: control codes are spelled out.
[[nodiscard]] inline std::string printable(std::string_view name) {
  return detail::escape(name, true);
}

namespace detail {

inline std::string quote(std::string_view name) { return '\'' + printable(name) + '\''; }

/// "path: what is wrong".
template <class... Parts>
[[gnu::cold]] FileError file_error(const std::filesystem::path& path, const Parts&... parts) {
  return FileError(printable(text(path.string(), ": ", parts...)));
}

}  // namespace detail

}  // namespace uniquant

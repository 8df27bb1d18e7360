#pragma once

// The file `checkpoint`, which names the latest checkpoint of a folder in protobuf's text format.

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <optional>
#include <string>
#include <string_view>

#include "uniquant/io/file.hpp"

namespace uniquant::detail::tensorflow {

inline constexpr const char* state_file_name = "checkpoint";

/// The prefix that a state file names, as it is written there.
inline std::optional<std::string> latest_in(const Region& file) {
  const std::string state = file.peek(stream_piece);
  constexpr std::string_view field = "model_checkpoint_path";
  std::size_t at = state.find(field);
  while (at != std::string::npos && state[at + field.size()] == 's') at = state.find(field, at + 1);
  // Not a model that happens to hold these words.
  if (at == std::string::npos || state.find('\0') != std::string::npos) return std::nullopt;
  at = state.find_first_not_of(": \t", at + field.size());
  if (at == std::string::npos || (state[at] != '"' && state[at] != '\'')) return std::nullopt;
  std::string prefix;
  const char* const end = state.data() + state.size();
  for (const char* next = &state[at + 1]; next < end;) {
    if (*next == state[at]) return prefix;
    unsigned char c = 0;
    if (*next == '\\') {
      ++next;
      const auto [after, error] =
          std::from_chars(next, next + std::min<std::ptrdiff_t>(3, end - next), c, 8);
      next = after;
      if (error == std::errc()) {
        prefix += static_cast<char>(c);
        continue;
      }
    }
    if (next < end) prefix += *next++;
  }
  return std::nullopt;
}

/// With a relative path: the original's often points back at the float weights.
inline std::string state_for(std::string_view prefix) {
  std::string quoted;
  for (const char c : prefix) {
    const unsigned code = static_cast<unsigned char>(c);
    const bool is_plain = code >= ' ' && code < 0x7f && c != '"' && c != '\\';
    quoted +=
        is_plain ? std::string(1, c) : text('\\', std::oct, std::setfill('0'), std::setw(3), code);
  }
  return text("model_checkpoint_path: \"", quoted, "\"\nall_model_checkpoint_paths: \"", quoted,
              "\"\n");
}

}  // namespace uniquant::detail::tensorflow

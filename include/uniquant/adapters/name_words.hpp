#pragma once

// Looking into the names that people give to layers and variables.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "uniquant/io/text.hpp"

namespace uniquant::detail {

/// After the last slash or dot.
inline std::string_view last_part(std::string_view path) {
  return path.substr(path.find_last_of("./") + 1);
}

/// The words of a name in lower case: "W_conv1" has "w" and "conv".
class Words {
 public:
  explicit Words(std::string_view name) : text_(' ' + lower_case(name) + ' ') {
    std::ranges::replace_if(text_, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  }

  using List = std::initializer_list<std::string_view>;

  /// Whether any of these is in the text. A space in one stands for the edge of a word.
  [[nodiscard]] bool have(List parts) const {
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return text_.find(part) != std::string::npos; });
  }

 private:
  std::string text_;
};

}  // namespace uniquant::detail

#pragma once

// Sizes as people write them.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <iomanip>
#include <string>
#include <string_view>
#include <utility>

#include "uniquant/io/text.hpp"

namespace uniquant::cli {

using detail::text;

inline std::string fixed(double number, int decimals) {
  return text(std::fixed, std::setprecision(decimals), number);
}

inline std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 999.95 && unit + 1 < units.size(); ++unit) size /= 1000;
  return text(fixed(size, unit == 0 ? 0 : 1), ' ', units[unit]);
}

/// "25MB", "1.5 GiB" or "4096". CLI11's own units take no fractions.
inline std::uint64_t parse_size(const std::string& given) {
  constexpr std::array<std::pair<std::string_view, double>, 8> units{{{"", 1},
                                                                      {"b", 1},
                                                                      {"kb", 1e3},
                                                                      {"mb", 1e6},
                                                                      {"gb", 1e9},
                                                                      {"kib", 0x1p10},
                                                                      {"mib", 0x1p20},
                                                                      {"gib", 0x1p30}}};
  double number = 0;
  const char* const end = given.data() + given.size();
  std::string unit = detail::lower_case({std::from_chars(given.data(), end, number).ptr, end});
  std::erase(unit, ' ');
  for (const auto& [name, bytes] : units) {
    // Decimal fractions are inexact, and 4.35kB is not 4,349 bytes.
    if (name == unit && number * bytes >= 1 && number * bytes < 1e15) {
      return static_cast<std::uint64_t>(number * bytes + 1e-3);
    }
  }
  throw OptionError(detail::quote(given),
                    " is not a size; write one such as 25MB, in B, kB, MB, GB, KiB, MiB or GiB");
}

}  // namespace uniquant::cli

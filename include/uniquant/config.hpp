#pragma once

/// Configurations and precision levels, as values and as JSON. Needs RapidJSON.
///
///     auto config = uniquant::QuantizationConfig(uniquant::QuantizationType::Int4)
///                       .with_granularity(uniquant::QuantizationGranularity::PerGroup(64))
///                       .skip_layer("embedding");

#include <ostream>
#include <string>
#include <string_view>

#include "uniquant/config/json.hpp"

namespace uniquant {

namespace detail {

template <std::invocable Read>
auto as_option(const Read& read) {
  try {
    return read();
  } catch (const Malformed& error) {
    throw OptionError(error.what());
  }
}

}  // namespace detail

[[nodiscard]] inline std::string to_json(const QuantizationConfig& config) {
  validate(config);
  detail::JsonWriter json;
  detail::write_config(json, config);
  return json.str();
}

/// Keys that the text leaves out keep the values of `base`. Throws an OptionError.
[[nodiscard]] inline QuantizationConfig config_from_json(std::string_view text,
                                                         const QuantizationConfig& base = {}) {
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    throw OptionError("it is UTF-16; save it as UTF-8");
  }
  return detail::as_option(
      [&] { return detail::read_config(detail::Json(detail::JsonDocument(text)), base); });
}

inline std::ostream& operator<<(std::ostream& stream, const QuantizationConfig& config) {
  detail::JsonWriter json;
  detail::write_config(json, config);
  return stream << json.str();
}

/// From its name, in any letter case. Throws an OptionError.
[[nodiscard]] inline QuantizationPrecision parse_precision(std::string_view name) {
  return detail::as_option(
      [&] { return detail::enumerator_named(name, QuantizationPrecision::Mixed, "precision"); });
}

[[nodiscard]] inline std::string to_json(QuantizationPrecision precision) {
  return detail::text('"', precision, '"');
}

[[nodiscard]] inline QuantizationPrecision precision_from_json(std::string_view text) {
  return detail::as_option(
      [&] { return parse_precision(detail::Json(detail::JsonDocument(text)).string()); });
}

}  // namespace uniquant

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "uniquant/value/range.hpp"

namespace uniquant {

/// How the input of a kernel is quantized when the model runs.
struct Activations {
  enum class Kind : std::uint8_t { Float, RunTime, Calibrated };

  Kind kind = Kind::Float;
  Range range{};  ///< If it is calibrated.

  // NOLINTBEGIN(readability-identifier-naming): they read as enumerators
  static const Activations Float;    ///< As they are.
  static const Activations RunTime;  ///< 8 bits, with a scale for every 32 values.
  /// 8 bits over a range, to which values are clipped.
  static constexpr Activations Calibrated(const Range& over) { return {Kind::Calibrated, over}; }
  // NOLINTEND(readability-identifier-naming)

  friend constexpr bool operator==(const Activations&, const Activations&) = default;
};

inline constexpr Activations Activations::Float{Kind::Float};
inline constexpr Activations Activations::RunTime{Kind::RunTime};

[[nodiscard]] constexpr std::string_view name_of(Activations::Kind kind) noexcept {
  return std::array{"float", "run-time", "calibrated"}[static_cast<std::size_t>(kind)];
}

}  // namespace uniquant

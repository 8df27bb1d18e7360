#pragma once

// The values of a configuration's fields.

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "uniquant/pack/format.hpp"

namespace uniquant {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"  // GCC takes `Dynamic` to hide the pack size of that name
enum class QuantizationType : std::uint8_t {
  Int2,
  Int3,
  Int4,
  Int5,
  Int6,
  Int7,
  Int8,
  Uint8,  ///< Unsigned codes, whose zero point is 128 if the scheme is symmetric.
  Fp16,
  BFloat16,
  Dynamic,  ///< Int8, with the ranges of activations always taken at run time.
};
#pragma GCC diagnostic pop

[[nodiscard]] constexpr std::string_view name_of(QuantizationType type) noexcept {
  constexpr std::array names{"Int2", "Int3",  "Int4", "Int5",     "Int6",   "Int7",
                             "Int8", "Uint8", "Fp16", "BFloat16", "Dynamic"};
  return names[static_cast<std::size_t>(type)];
}

inline std::ostream& operator<<(std::ostream& stream, QuantizationType type) {
  return stream << name_of(type);
}

[[nodiscard]] constexpr bool is_floating(QuantizationType type) noexcept {
  return type == QuantizationType::Fp16 || type == QuantizationType::BFloat16;
}

[[nodiscard]] constexpr int bits_of(QuantizationType type) noexcept {
  if (is_floating(type)) return 16;
  return type < QuantizationType::Int8 ? 2 + static_cast<int>(type) : 8;
}

using QuantizationScheme = Scheme;

// NOLINTBEGIN(readability-identifier-naming,*-explicit-*): spelled as the cases of an enumeration

/// Which values share a scale.
struct QuantizationGranularity {
  enum class Kind : std::uint8_t { PerTensor, PerChannel, PerGroup };

  struct PerGroup {
    constexpr explicit PerGroup(std::int64_t size) : group_size(size) {}
    std::int64_t group_size;
  };
  static const QuantizationGranularity PerTensor;
  static const QuantizationGranularity PerChannel;

  constexpr QuantizationGranularity(PerGroup groups)
      : kind(Kind::PerGroup), group_size(groups.group_size) {}

  Kind kind;
  std::int64_t group_size = 0;

  friend constexpr bool operator==(const QuantizationGranularity&,
                                   const QuantizationGranularity&) = default;

 private:
  constexpr explicit QuantizationGranularity(Kind whole) : kind(whole) {}
};

inline constexpr QuantizationGranularity QuantizationGranularity::PerTensor{Kind::PerTensor};
inline constexpr QuantizationGranularity QuantizationGranularity::PerChannel{Kind::PerChannel};

/// How a range is chosen for some values. See docs/calibration.md.
struct CalibrationMethod {
  enum class Kind : std::uint8_t { MinMax, Percentile, MovingAverage, Mse, Entropy };

  /// In percent.
  struct Percentile {
    constexpr Percentile(float from, float to) : lower(from), upper(to) {}
    float lower;
    float upper;
  };
  /// The weight of the past: range = momentum * range + (1 - momentum) * batch's range.
  struct MovingAverage {
    constexpr explicit MovingAverage(float weight) : momentum(weight) {}
    float momentum;
  };
  static const CalibrationMethod MinMax;
  static const CalibrationMethod Mse;
  static const CalibrationMethod Entropy;

  constexpr CalibrationMethod(Percentile ends)
      : kind(Kind::Percentile), lower(ends.lower), upper(ends.upper) {}
  constexpr CalibrationMethod(MovingAverage average)
      : kind(Kind::MovingAverage), momentum(average.momentum) {}

  Kind kind;
  float lower = 0;
  float upper = 100;
  float momentum = 0;

  /// Whether it looks at more than the ends of each batch.
  [[nodiscard]] constexpr bool needs_distribution() const noexcept {
    return kind != Kind::MinMax && kind != Kind::MovingAverage;
  }

  friend constexpr bool operator==(const CalibrationMethod&, const CalibrationMethod&) = default;

 private:
  constexpr explicit CalibrationMethod(Kind plain) : kind(plain) {}
};

inline constexpr CalibrationMethod CalibrationMethod::MinMax{Kind::MinMax};
inline constexpr CalibrationMethod CalibrationMethod::Mse{Kind::Mse};
inline constexpr CalibrationMethod CalibrationMethod::Entropy{Kind::Entropy};

// NOLINTEND(readability-identifier-naming,*-explicit-*)

[[nodiscard]] constexpr std::string_view name_of(QuantizationGranularity::Kind kind) noexcept {
  return std::array{"PerTensor", "PerChannel", "PerGroup"}[static_cast<std::size_t>(kind)];
}

[[nodiscard]] constexpr std::string_view name_of(CalibrationMethod::Kind kind) noexcept {
  return std::array{"MinMax", "Percentile", "MovingAverage", "Mse",
                    "Entropy"}[static_cast<std::size_t>(kind)];
}

inline std::ostream& operator<<(std::ostream& stream, const QuantizationGranularity& granularity) {
  stream << name_of(granularity.kind);
  if (granularity.kind == QuantizationGranularity::Kind::PerGroup) {
    stream << '(' << granularity.group_size << ')';
  }
  return stream;
}

inline std::ostream& operator<<(std::ostream& stream, const CalibrationMethod& method) {
  using enum CalibrationMethod::Kind;
  stream << name_of(method.kind);
  if (method.kind == Percentile) stream << '(' << method.lower << ", " << method.upper << ')';
  if (method.kind == MovingAverage) stream << '(' << method.momentum << ')';
  return stream;
}

inline void validate(const QuantizationGranularity& granularity) {
  const std::int64_t size = granularity.group_size;
  if (granularity.kind == QuantizationGranularity::Kind::PerGroup && (size <= 0 || size % 2 != 0)) {
    throw OptionError("group_size must be a positive even number, not ", size);
  }
}

inline void validate(const CalibrationMethod& method) {
  const bool is_rising = method.lower >= 0 && method.lower < method.upper && method.upper <= 100;
  if (!is_rising) {
    throw OptionError("percentiles need 0 <= lower < upper <= 100, not ", method.lower, " and ",
                      method.upper);
  }
  if (method.upper <= 1) {
    throw OptionError("percentiles are in percent, as in 99.9, so upper cannot be ", method.upper);
  }
  const bool is_share = method.momentum >= 0 && method.momentum < 1;
  if (!is_share) {
    throw OptionError("momentum must be at least 0 and below 1, not ", method.momentum);
  }
}

}  // namespace uniquant

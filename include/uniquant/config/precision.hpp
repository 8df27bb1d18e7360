#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>

namespace uniquant {

/// A whole model's precision in one word.
enum class QuantizationPrecision : std::uint8_t {
  FP32,  ///< Nothing is quantized.
  FP16,
  INT8,
  Mixed,  ///< Each tensor gets the narrowest type that meets an error bound.
};

namespace detail {

struct PrecisionFacts {
  std::string_view name;
  float size_reduction;
  float speedup;
  float accuracy_loss;
};

constexpr PrecisionFacts facts_of(QuantizationPrecision precision) noexcept {
  constexpr std::array<PrecisionFacts, 4> all{{{"FP32", 1, 1, 0},
                                               {"FP16", 2, 1.5F, 0.1F},
                                               {"INT8", 4, 2.5F, 0.5F},
                                               {"Mixed", 2.5F, 2, 0.3F}}};
  return all[static_cast<std::size_t>(precision)];
}

}  // namespace detail

[[nodiscard]] constexpr std::string_view name_of(QuantizationPrecision precision) noexcept {
  return detail::facts_of(precision).name;
}

inline std::ostream& operator<<(std::ostream& stream, QuantizationPrecision precision) {
  return stream << name_of(precision);
}

// Nominal rules of thumb, not measurements. A Report has a model's real size and error.

[[nodiscard]] constexpr float size_reduction_factor(QuantizationPrecision precision) noexcept {
  return detail::facts_of(precision).size_reduction;
}

[[nodiscard]] constexpr float speedup_factor(QuantizationPrecision precision) noexcept {
  return detail::facts_of(precision).speedup;
}

/// In percent.
[[nodiscard]] constexpr float accuracy_loss(QuantizationPrecision precision) noexcept {
  return detail::facts_of(precision).accuracy_loss;
}

[[nodiscard]] constexpr bool is_gpu_suitable(QuantizationPrecision precision) noexcept {
  return precision == QuantizationPrecision::FP16 || precision == QuantizationPrecision::Mixed;
}

[[nodiscard]] constexpr bool is_cpu_suitable(QuantizationPrecision precision) noexcept {
  return precision != QuantizationPrecision::FP16;
}

}  // namespace uniquant

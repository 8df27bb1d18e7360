#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "uniquant/value/host_device.hpp"

// Only named here, so that formats can be spelled in code that does not include Eigen.
// NOLINTBEGIN(readability-identifier-naming)
namespace Eigen {
struct half;
struct bfloat16;
}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)

namespace uniquant {

static_assert(std::endian::native == std::endian::little, "uniquant needs a little-endian machine");

using Eigen::bfloat16;
using Eigen::half;

/// The floating-point types of inputs, outputs and (except Float64) scales.
enum class ScalarType : std::uint8_t { BFloat16, Float16, Float32, Float64 };

[[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t size_of(ScalarType type) noexcept {
  if (type == ScalarType::Float64) return 8;
  return type == ScalarType::Float32 ? 4 : 2;
}

[[nodiscard]] constexpr std::string_view name_of(ScalarType type) noexcept {
  if (type == ScalarType::BFloat16) return "bfloat16";
  if (type == ScalarType::Float16) return "float16";
  return type == ScalarType::Float32 ? "float32" : "float64";
}

/// Specialize this to use another library's 16-bit type.
template <class T>
struct ScalarTypeOf {};
template <>
struct ScalarTypeOf<bfloat16> : std::integral_constant<ScalarType, ScalarType::BFloat16> {};
template <>
struct ScalarTypeOf<half> : std::integral_constant<ScalarType, ScalarType::Float16> {};
template <>
struct ScalarTypeOf<float> : std::integral_constant<ScalarType, ScalarType::Float32> {};
template <>
struct ScalarTypeOf<double> : std::integral_constant<ScalarType, ScalarType::Float64> {};

template <class T>
concept Scalar = requires { ScalarTypeOf<std::remove_cv_t<T>>::value; };

template <Scalar T>
inline constexpr ScalarType scalar_type_of = ScalarTypeOf<std::remove_cv_t<T>>::value;

}  // namespace uniquant

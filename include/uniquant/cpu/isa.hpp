#pragma once

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "uniquant/error.hpp"

namespace uniquant {

/// The instruction sets that the kernels are built for, slowest first. All give the same bytes.
enum class Isa : std::uint8_t { Portable, Avx2, Avx512 };

[[nodiscard]] constexpr std::string_view name_of(Isa isa) noexcept {
  if (isa == Isa::Portable) return "portable";
  return isa == Isa::Avx2 ? "avx2" : "avx512";
}

namespace detail {

[[gnu::cold]] inline Isa detect_isa() noexcept {
#if defined(__x86_64__) && defined(__GNUC__)
  __builtin_cpu_init();  // we may be called from a static initializer
  // Every processor with both also has F16C, which clang 14 cannot ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::Portable;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Portable;
#endif
}

[[gnu::cold]] inline Isa parse_isa_cap(const char* text) {
  if (text == nullptr || *text == '\0') return Isa::Avx512;
  std::string name = text;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const Isa isa : {Isa::Portable, Isa::Avx2, Isa::Avx512}) {
    if (name == name_of(isa)) return isa;
  }
  throw OptionError("UNIQUANT_ISA must be portable, avx2 or avx512, not '", text, "'");
}

}  // namespace detail

/// The best instruction set that this processor has and the variable UNIQUANT_ISA allows.
[[nodiscard]] inline Isa best_isa() {
  static const Isa best =
      std::min(detail::detect_isa(),
               detail::parse_isa_cap(std::getenv("UNIQUANT_ISA")));  // NOLINT(*-mt-unsafe)
  return best;
}

}  // namespace uniquant

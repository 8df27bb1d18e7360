#pragma once

// The loops of trellis coding, apart from the others so that only their users compile them.
// docs/size-targets.md explains the trellis, and docs/container.md the stored bytes.

#include <array>
#include <cstdint>

#include "uniquant/cpu/dispatch.hpp"
#include "uniquant/entropy/rans.hpp"

namespace uniquant::detail::trellis {

/// Value i belongs to stream i % streams, which has its own trellis path and rANS state.
inline constexpr std::size_t streams = 16;
using PerStream = std::array<std::int32_t, streams>;

inline constexpr std::size_t state_count = 16;

/// The most values of a stream that are searched at once.
inline constexpr std::size_t longest_search = 512;

/// An *aim* is a value in 32nds of a step, or this mark of an exact zero.
inline constexpr int aim_bits = 5;
inline constexpr std::int32_t exact_zero = INT32_MIN;

// A *choice* is 2 * level + 1 if the path was in an odd state, and 2 * level otherwise. An even
// state has the even levels. An odd state has the odd ones, and 0 for exact zeros.
//
// A level's *rank* counts its state's levels from 0. Its *token* is its sign times its rank over
// 2^shift, rounded up, and the rank's other bits are stored plainly.
inline constexpr int most_shift = 15;
inline constexpr int token_limit = 127;  ///< Which stands for all from there on.

/// A *symbol* is 256 * odd + 128 + token.
inline constexpr std::size_t symbols = 512;

struct Codes {
  const std::uint16_t* words;
  const std::uint16_t* end;
  /// For each point of an even state, and then of an odd one: the size of its interval less 1, its
  /// place in that << 12, and its token << 24.
  const std::int32_t* slots;
  int shift;
  PerStream states;
};

// Each function is described where it is defined, in cpu/kernels/. Runs need room for a vector
// after their ends.
struct Kernels {
  void (*widen)(ScalarType, const std::uint8_t* from, std::size_t count, float* to);
  void (*narrow)(ScalarType, const float* from, std::size_t count, std::uint8_t* to);
  std::int32_t (*peak)(const float* values, std::size_t count, const float* factors);
  void (*take_aims)(const float* values, std::size_t count, float factor, const float* factors,
                    std::int32_t* aims);
  void (*steer)(const std::int32_t* aims, const std::int32_t* drift, std::int32_t pull,
                std::size_t count, std::int32_t* steered);
  void (*add_errors)(const std::int32_t* aims, const std::int32_t* choices, std::size_t count,
                     std::int32_t* drift);
  void (*search)(const std::int32_t* aims, std::size_t length, std::int32_t dead_zone,
                 PerStream& states, std::int32_t* choices);
  void (*take_symbols)(const std::int32_t* choices, std::size_t count, int shift,
                       std::uint16_t* symbols);
  std::size_t (*find_beyond)(const std::uint16_t* symbols, std::size_t first, std::size_t count,
                             int token);
  std::uint16_t* (*encode)(const std::int32_t* choices, const std::uint16_t* symbols,
                           std::size_t count, int shift, const std::int32_t* intervals,
                           PerStream& states, std::uint16_t* end);
  bool (*decode)(const Codes&, std::size_t count, float step, std::uint8_t* values);
  void (*scale)(const float* levels, std::size_t count, float factor, const float* factors,
                std::uint8_t* values);
  void (*count_up)(std::int32_t first, std::int32_t step, std::size_t count, std::int32_t* to);
};

}  // namespace uniquant::detail::trellis

#define UNIQUANT_KERNELS "uniquant/cpu/kernels/trellis.inl"
#include "uniquant/cpu/each_target.inl"

namespace uniquant::detail::trellis {

inline const Kernels& kernels_for(Isa cap) {
  const Isa isa = std::min(cap, best_isa());
  if (isa == Isa::Avx512) return avx512::trellis_kernels;
  return isa == Isa::Avx2 ? avx2::trellis_kernels : portable::trellis_kernels;
}

}  // namespace uniquant::detail::trellis

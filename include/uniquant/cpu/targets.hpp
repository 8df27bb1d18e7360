#pragma once

// The kernels, compiled once for each instruction set whatever the user's -m flags are.
// Everything that the included sources need is included here first, outside the target regions.

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <type_traits>
#include <utility>

#include "uniquant/cpu/eigen.hpp"
#include "uniquant/cpu/kernels.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#endif

#define UNIQUANT_KERNELS "uniquant/cpu/kernels/all.inl"
#define UNIQUANT_WITH_PRIMITIVES
#include "uniquant/cpu/each_target.inl"

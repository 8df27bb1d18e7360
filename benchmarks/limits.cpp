// What the memory system allows. Unlike the library's side, this file is built for the machine.

#include "limits.hpp"

#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace limits {
namespace {

#ifdef __AVX512F__
constexpr std::size_t width = 64;
#elif defined(__AVX__)
constexpr std::size_t width = 32;
#else
constexpr std::size_t width = 16;
#endif

using Vector =
    long long __attribute__((vector_size(width), may_alias));  // NOLINT(google-runtime-int)
constexpr std::size_t lanes = width / sizeof(float);

}  // namespace

void read(std::span<const float> values) {
  const auto* const vectors = reinterpret_cast<const Vector*>(values.data());
  Vector first{};
  Vector second{};
  for (std::size_t i = 0; i < values.size() / lanes; i += 4) {
    first |= vectors[i] | vectors[i + 1];
    second |= vectors[i + 2] | vectors[i + 3];
  }
  first |= second;
  benchmark::DoNotOptimize(first);
}

void write(std::span<float> values) {
  auto* const vectors = reinterpret_cast<Vector*>(values.data());
#pragma GCC unroll 4
  for (std::size_t i = 0; i < values.size() / lanes; ++i) vectors[i] = Vector{1};
  benchmark::ClobberMemory();
}

void stream(std::span<float> values) {
#ifdef __SSE2__
  auto* const vectors = reinterpret_cast<Vector*>(values.data());
  for (std::size_t i = 0; i < values.size() / lanes; ++i) {
#ifdef __AVX512F__
    _mm512_stream_si512(vectors + i, Vector{1});
#elif defined(__AVX__)
    _mm256_stream_si256(vectors + i, Vector{1});
#else
    _mm_stream_si128(vectors + i, Vector{1});
#endif
  }
  _mm_sfence();
#else
  std::memset(values.data(), 0, values.size_bytes());
#endif
}

}  // namespace limits

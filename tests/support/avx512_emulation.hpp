#pragma once

// Redirects the AVX-512 intrinsics that the kernels use: to SIMDe, or where it has none, to the
// AVX2 intrinsic of the same name on each half.

#include <immintrin.h>
#include <simde/x86/avx512.h>

#include <array>
#include <bit>
#include <cstdint>

namespace test {

template <class Result, class Half, class Whole, class Operation>
Result on_halves(Whole whole, Operation operation) {
  struct Halves {
    Half low;
    Half high;
  };
  const auto halves = std::bit_cast<Halves>(whole);
  const struct {
    decltype(operation(halves.low)) low, high;
  } results{operation(halves.low), operation(halves.high)};
  return std::bit_cast<Result>(results);
}

inline __m128i truncate_to_shorts(__m256i words) {
  const __m256i low = _mm256_and_si256(words, _mm256_set1_epi32(0xffff));
  return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}

using Sixteen = std::array<std::int32_t, 16>;

inline simde__m512i gather(simde__m512i indices, const std::int32_t* table) {
  auto lanes = std::bit_cast<Sixteen>(indices);
  for (std::int32_t& lane : lanes) lane = table[lane];
  return std::bit_cast<simde__m512i>(lanes);
}

inline simde__m512i expand_or_compress(bool expands, unsigned mask, simde__m512i values) {
  const auto from = std::bit_cast<Sixteen>(values);
  Sixteen to{};
  for (std::size_t lane = 0, packed = 0; lane < 16; ++lane) {
    if ((mask >> lane & 1) == 0) continue;
    to[expands ? lane : packed] = from[expands ? packed : lane];
    ++packed;
  }
  return std::bit_cast<simde__m512i>(to);
}

}  // namespace test

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
// clang-format off
#undef _mm512_cvtps_ph
#undef _mm512_div_round_ps
#undef _mm512_extractf32x4_ps
#undef _mm512_extractf32x8_ps
#undef _mm512_i32gather_epi32
#undef _mm512_insertf32x8
#undef _mm512_shuffle_i32x4
#undef _mm512_cmpgt_epi32_mask

#define __m512i simde__m512i
#define __m512d simde__m512d
#define _mm512_castps256_ps512 simde_mm512_castps256_ps512
#define _mm512_castps512_ps128 simde_mm512_castps512_ps128
#define _mm512_castps512_ps256 simde_mm512_castps512_ps256
#define _mm512_castsi512_si256 simde_mm512_castsi512_si256
#define _mm512_cmpgt_epi32_mask simde_mm512_cmpgt_epi32_mask
#define _mm512_cvtsepi32_epi8 simde_mm512_cvtsepi32_epi8
#define _mm512_extractf32x4_ps simde_mm512_extractf32x4_ps
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_insertf32x8 simde_mm512_insertf32x8
#define _mm512_max_epi32 simde_mm512_max_epi32
#define _mm512_max_epu32 simde_mm512_max_epu32
#define _mm512_min_epi32 simde_mm512_min_epi32
#define _mm512_packs_epi16 simde_mm512_packs_epi16
#define _mm512_packs_epi32 simde_mm512_packs_epi32
#define _mm512_permutexvar_epi32 simde_mm512_permutexvar_epi32
#define _mm512_shuffle_i32x4 simde_mm512_shuffle_i32x4
#define _mm512_unpackhi_epi32 simde_mm512_unpackhi_epi32
#define _mm512_unpackhi_epi64 simde_mm512_unpackhi_epi64
#define _mm512_unpacklo_epi32 simde_mm512_unpacklo_epi32
#define _mm512_unpacklo_epi64 simde_mm512_unpacklo_epi64
#define _mm512_i32gather_epi32(indices, table, scale) test::gather(indices, table)
#define _mm512_maskz_compress_epi32(mask, a) test::expand_or_compress(false, mask, a)
#define _mm512_maskz_expand_epi32(mask, a) test::expand_or_compress(true, mask, a)
#define _mm512_div_round_ps(a, b, mode) simde_mm512_div_ps(a, b)

#define ON_HALVES(Result, Half, call, ...) test::on_halves<Result, Half>(__VA_ARGS__, [](Half h) { return call; })
#define _mm512_cvtepi32_epi16(a) ON_HALVES(__m256i, __m256i, test::truncate_to_shorts(h), a)
#define _mm512_cvtepi32_ps(a) ON_HALVES(simde__m512, __m256i, _mm256_cvtepi32_ps(h), a)
#define _mm512_cvtepi8_epi32(a) ON_HALVES(__m512i, long long, _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(h)), a)
#define _mm512_cvtepu16_epi32(a) ON_HALVES(__m512i, __m128i, _mm256_cvtepu16_epi32(h), a)
#define _mm512_cvtpd_ps(a) ON_HALVES(__m256, __m256d, _mm256_cvtpd_ps(h), a)
#define _mm512_cvtph_ps(a) ON_HALVES(simde__m512, __m128i, _mm256_cvtph_ps(h), a)
#define _mm512_cvtps_epi32(a) ON_HALVES(__m512i, __m256, _mm256_cvtps_epi32(h), a)
#define _mm512_cvttps_epi32(a) ON_HALVES(__m512i, __m256, _mm256_cvttps_epi32(h), a)
#define _mm512_cvtps_pd(a) ON_HALVES(__m512d, __m128, _mm256_cvtps_pd(h), a)
#define _mm512_cvtps_ph(a, mode) ON_HALVES(__m256i, __m256, _mm256_cvtps_ph(h, mode), a)
#define _mm512_extractf32x8_ps(a, half) _mm256_castpd_ps(simde_mm512_extractf64x4_pd(simde_mm512_castps_pd(a), half))
// clang-format on
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

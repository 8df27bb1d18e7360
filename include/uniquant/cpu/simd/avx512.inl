// The vector primitives for AVX-512 F, BW, DQ and VL. portable.inl documents each name.

inline constexpr std::size_t lanes = 16;

#include "uniquant/cpu/simd/x86.inl"

inline __m512i raw(Ints values) { return as<__m512i>(values); }

inline Ints min(Ints a, Ints b) { return as<Ints>(_mm512_min_epi32(raw(a), raw(b))); }
inline Ints max(Ints a, Ints b) { return as<Ints>(_mm512_max_epi32(raw(a), raw(b))); }
inline Ints max_unsigned(Ints a, Ints b) { return as<Ints>(_mm512_max_epu32(raw(a), raw(b))); }
inline Ints select(Ints mask, Ints a, Ints b) { return (a & mask) | (b & ~mask); }

inline bool any_above(Ints values, std::int32_t limit) {
  return _mm512_cmpgt_epi32_mask(raw(values), raw(splat(limit))) != 0;
}

// With a rounding mode, -ffast-math cannot replace the division with an approximation.
inline Floats divide(Floats dividend, Floats divisor) {
  return _mm512_div_round_ps(dividend, divisor, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

inline Floats in_register(Floats values) { return values; }
inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Ints round_to_ints(Floats values) { return as<Ints>(_mm512_cvtps_epi32(values)); }

inline Floats to_floats(Ints values) { return _mm512_cvtepi32_ps(raw(values)); }
inline Ints truncate(Floats values) { return as<Ints>(_mm512_cvttps_epi32(values)); }
inline Floats scaled(Ints levels, Floats step) {
  return multiply_add(to_floats(levels), step, hidden(0));
}

inline __m256i narrow_to_halves(Floats values) {
  return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

inline Ints to_half(Floats values) {
  return as<Ints>(_mm512_cvtepu16_epi32(narrow_to_halves(values)));
}

inline Floats from_half(Ints bits) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(raw(bits))); }

/// Reduces the vectors [First, First + Count) into one, transposing as it goes.
template <Ints (*Reduce)(Ints, Ints), std::size_t Count = lanes, std::size_t First = 0>
Ints reduce_each(const std::array<Ints, lanes>& vectors) {
  if constexpr (Count == 1) {
    return vectors[First];
  } else {
    const __m512i a = raw(reduce_each<Reduce, Count / 2, First>(vectors));
    const __m512i b = raw(reduce_each<Reduce, Count / 2, First + Count / 2>(vectors));
    if (Count == 2) {
      return Reduce(as<Ints>(_mm512_unpacklo_epi32(a, b)), as<Ints>(_mm512_unpackhi_epi32(a, b)));
    }
    if (Count == 4) {
      return Reduce(as<Ints>(_mm512_unpacklo_epi64(a, b)), as<Ints>(_mm512_unpackhi_epi64(a, b)));
    }
    return Reduce(as<Ints>(_mm512_shuffle_i32x4(a, b, 0b10'00'10'00)),
                  as<Ints>(_mm512_shuffle_i32x4(a, b, 0b11'01'11'01)));
  }
}

inline Floats load_doubles(const std::uint8_t* from) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(load<__m512d>(from))),
                            _mm512_cvtpd_ps(load<__m512d>(from + 64)), 1);
}

inline Ints load_shorts(const void* from) {
  return as<Ints>(_mm512_cvtepu16_epi32(load<__m256i>(from)));
}

inline Ints widen_bytes(const void* from) {
  return as<Ints>(_mm512_cvtepi8_epi32(load<__m128i>(from)));
}

inline Floats load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }

inline __m512d low_doubles(Floats values) {
  return _mm512_cvtps_pd(_mm512_castps512_ps256(values));
}

inline __m512d high_doubles(Floats values) {
  return _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, 1));
}

inline void store_shorts(void* to, Ints bits) { store(to, _mm512_cvtepi32_epi16(raw(bits))); }
inline void store_halves(void* to, Floats values) { store(to, narrow_to_halves(values)); }

inline void store_bytes(std::uint8_t* to, const std::array<Ints, 1>& vectors, int limit) {
  store_clamped<lanes>(to, _mm256_castsi128_si256(_mm512_cvtsepi32_epi8(raw(vectors[0]))), limit);
}

inline void store_bytes(std::uint8_t* to, const std::array<Ints, 2>& vectors, int limit) {
  const __m512i shorts = _mm512_packs_epi32(raw(vectors[0]), raw(vectors[1]));
  const __m512i order = raw(Ints{0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0});
  const __m512i bytes = _mm512_permutexvar_epi32(order, _mm512_packs_epi16(shorts, shorts));
  store_clamped<block>(to, _mm512_castsi512_si256(bytes), limit);
}

inline Ints gather(const std::int32_t* table, Ints indices) {
  return as<Ints>(_mm512_i32gather_epi32(raw(indices), table, 4));
}

inline Ints take_words(const std::uint16_t*& from, Ints mask) {
  const auto set = _mm512_cmpgt_epi32_mask(raw(Ints{}), raw(mask));
  const Ints words = load_shorts(from);
  from += __builtin_popcount(set);
  return as<Ints>(_mm512_maskz_expand_epi32(set, raw(words)));
}

inline void put_words(std::uint16_t*& to, Ints mask, Ints words) {
  const auto set = _mm512_cmpgt_epi32_mask(raw(Ints{}), raw(mask));
  const int count = __builtin_popcount(set);
  const auto last = static_cast<__mmask16>(0xffff0000U >> count);
  store_shorts(to - lanes, as<Ints>(_mm512_maskz_expand_epi32(
                               last, _mm512_maskz_compress_epi32(set, raw(words)))));
  to -= count;
}

// In assembly, which needs no further target region.
inline Ints add_byte_products(Ints sums, Ints codes, Ints four) {
  asm("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sums) : "v"(codes), "v"(four));
  return sums;
}

// In quarters, because allocators promise only 16 bytes of alignment.
inline void stream(void* to, Floats values) {
  _mm_stream_ps(static_cast<float*>(to), _mm512_castps512_ps128(values));
  _mm_stream_ps(static_cast<float*>(to) + 4, _mm512_extractf32x4_ps(values, 1));
  _mm_stream_ps(static_cast<float*>(to) + 8, _mm512_extractf32x4_ps(values, 2));
  _mm_stream_ps(static_cast<float*>(to) + 12, _mm512_extractf32x4_ps(values, 3));
}

#include "uniquant/cpu/simd/x86_derived.inl"

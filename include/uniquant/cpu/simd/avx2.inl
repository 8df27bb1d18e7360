// The vector primitives for AVX2 with FMA and F16C. portable.inl documents each name.

inline constexpr std::size_t lanes = 8;

#include "uniquant/cpu/simd/x86.inl"

inline __m256i raw(Ints values) { return as<__m256i>(values); }

inline Ints min(Ints a, Ints b) { return as<Ints>(_mm256_min_epi32(raw(a), raw(b))); }
inline Ints max(Ints a, Ints b) { return as<Ints>(_mm256_max_epi32(raw(a), raw(b))); }
inline Ints max_unsigned(Ints a, Ints b) { return as<Ints>(_mm256_max_epu32(raw(a), raw(b))); }
inline Ints select(Ints mask, Ints a, Ints b) { return (a & mask) | (b & ~mask); }

inline bool any_above(Ints values, std::int32_t limit) {
  return _mm256_movemask_epi8(raw(values > splat(limit))) != 0;
}

// The intrinsic is an ordinary division, which -ffast-math replaces with an approximation.
inline Floats divide(Floats dividend, Floats divisor) {
  Floats quotient;
  asm("vdivps {%2, %1, %0|%0, %1, %2}" : "=x"(quotient) : "x"(dividend), "x"(divisor));
  return quotient;
}

inline Floats in_register(Floats values) {
  asm("" : "+x"(values));
  return values;
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Ints round_to_ints(Floats values) { return as<Ints>(_mm256_cvtps_epi32(values)); }

inline Floats to_floats(Ints values) { return _mm256_cvtepi32_ps(raw(values)); }
inline Ints truncate(Floats values) { return as<Ints>(_mm256_cvttps_epi32(values)); }
inline Floats scaled(Ints levels, Floats step) {
  return multiply_add(to_floats(levels), step, hidden(0));
}

inline __m128i narrow_to_halves(Floats values) {
  return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

inline __m128i narrow_to_shorts(Ints bits) {
  const __m256i low_halves = raw(bits & 0xffff);
  return _mm_packus_epi32(_mm256_castsi256_si128(low_halves),
                          _mm256_extracti128_si256(low_halves, 1));
}

inline Ints to_half(Floats values) {
  return as<Ints>(_mm256_cvtepu16_epi32(narrow_to_halves(values)));
}

inline Floats from_half(Ints bits) { return _mm256_cvtph_ps(narrow_to_shorts(bits)); }

/// Reduces the vectors [First, First + Count) into one, in which lane i belongs to vector
/// i % Count. Blends do half of the transposing because more ports run them than run shuffles.
template <Ints (*Reduce)(Ints, Ints), std::size_t Count = lanes, std::size_t First = 0>
Ints reduce_each(const std::array<Ints, lanes>& vectors) {
  if constexpr (Count == 1) {
    return vectors[First];
  } else {
    const __m256i a = raw(reduce_each<Reduce, Count / 2, First>(vectors));
    const __m256i b = raw(reduce_each<Reduce, Count / 2, First + Count / 2>(vectors));
    constexpr int from_b = Count == 2 ? 0b1010'1010 : Count == 4 ? 0b1100'1100 : 0b1111'0000;
    __m256i moved = _mm256_permute2x128_si256(a, b, 0x21);
    if (Count == 4) moved = _mm256_alignr_epi8(b, a, 8);
    if (Count == 2) moved = _mm256_shuffle_epi32(_mm256_blend_epi32(b, a, from_b), 0b10'11'00'01);
    return Reduce(as<Ints>(_mm256_blend_epi32(a, b, from_b)), as<Ints>(moved));
  }
}

inline Floats load_doubles(const std::uint8_t* from) {
  return _mm256_set_m128(_mm256_cvtpd_ps(load<__m256d>(from + 32)),
                         _mm256_cvtpd_ps(load<__m256d>(from)));
}

inline Ints load_shorts(const void* from) {
  return as<Ints>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

inline Ints widen_bytes(const void* from) {
  return as<Ints>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}

inline Floats load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

inline __m256d low_doubles(Floats values) {
  return _mm256_cvtps_pd(_mm256_castps256_ps128(values));
}

inline __m256d high_doubles(Floats values) {
  return _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
}

inline void store_shorts(void* to, Ints bits) { store(to, narrow_to_shorts(bits)); }
inline void store_halves(void* to, Floats values) { store(to, narrow_to_halves(values)); }

inline void store_bytes(std::uint8_t* to, const std::array<Ints, 1>& vectors, int limit) {
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(raw(vectors[0])),
                                         _mm256_extracti128_si256(raw(vectors[0]), 1));
  store_clamped<lanes>(to, _mm256_castsi128_si256(_mm_packs_epi16(shorts, shorts)), limit);
}

inline void store_bytes(std::uint8_t* to, const std::array<Ints, 4>& vectors, int limit) {
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(raw(vectors[0]), raw(vectors[1])),
                                           _mm256_packs_epi32(raw(vectors[2]), raw(vectors[3])));
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  store_clamped<block>(to, _mm256_permutevar8x32_epi32(bytes, order), limit);
}

inline Ints gather(const std::int32_t* table, Ints indices) {
  return as<Ints>(_mm256_i32gather_epi32(table, raw(indices), 4));
}

/// For each mask, the permutation that deals the first lanes to those that are set, or else the one
/// that collects those in the last lanes.
template <bool Deals>
inline constexpr auto lane_moves = [] {
  std::array<std::uint64_t, 1 << lanes> moves{};
  for (std::size_t mask = 0; mask < moves.size(); ++mask) {
    std::uint64_t packed = Deals ? 0 : lanes - static_cast<std::size_t>(std::popcount(mask));
    for (std::uint64_t lane = 0; lane < lanes; ++lane) {
      if ((mask >> lane & 1) != 0) {
        moves[mask] |= Deals ? packed++ << 8 * lane : lane << 8 * packed++;
      }
    }
  }
  return moves;
}();

/// Returns the number of lanes that are set.
template <bool Deals>
int move_lanes(Ints mask, Ints& values) {
  const auto set = static_cast<unsigned>(_mm256_movemask_ps(as_floats(mask)));
  values =
      as<Ints>(_mm256_permutevar8x32_epi32(raw(values), raw(widen_bytes(&lane_moves<Deals>[set]))));
  return __builtin_popcount(set);
}

// Templates, so that only their users compute the tables.
template <bool Deals = true>
Ints take_words(const std::uint16_t*& from, Ints mask) {
  Ints words = load_shorts(from);
  from += move_lanes<Deals>(mask, words);
  return words;
}

template <bool Deals = false>
void put_words(std::uint16_t*& to, Ints mask, Ints words) {
  const int count = move_lanes<Deals>(mask, words);
  store_shorts(to - lanes, words);
  to -= count;
}

struct ShortProducts {
  static constexpr bool takes_bytes = false;

  static Ints of(Ints codes, Ints four) {
    return as<Ints>(_mm256_maddubs_epi16(raw(codes), raw(four)));
  }
  static Ints add(Ints sums, Ints codes, Ints four) {
    sums = as<Ints>(_mm256_add_epi16(raw(sums), raw(of(codes, four))));
    asm volatile("" : "+x"(sums));  // or GCC puts the additions last, and spills every product
    return sums;
  }
  static Ints total(Ints sums) {
    return as<Ints>(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1)));
  }
};

// In assembly, which needs no further target region.
inline Ints add_byte_products(Ints sums, Ints codes, Ints four) {
  asm("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+x"(sums) : "x"(codes), "x"(four));
  return sums;
}

// In halves, because allocators promise only 16 bytes of alignment. Memory is the limit either way.
inline void stream(void* to, Floats values) {
  _mm_stream_ps(static_cast<float*>(to), _mm256_castps256_ps128(values));
  _mm_stream_ps(static_cast<float*>(to) + 4, _mm256_extractf128_ps(values, 1));
}

#include "uniquant/cpu/simd/x86_derived.inl"

// The primitives that AVX2 and AVX-512 share, for the `lanes` of the including namespace. Operators
// come from the compilers' vector extension. portable.inl documents each name.

inline constexpr std::size_t block = 32;
inline constexpr bool has_fma = true;
inline constexpr bool has_streaming = true;
inline constexpr bool unrolls_packs = true;

using Floats = float __attribute__((vector_size(4 * lanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * lanes)));
using Uints = std::uint32_t __attribute__((vector_size(4 * lanes)));
using Words = std::uint64_t __attribute__((vector_size(32)));

/// The same bits as another vector type. std::bit_cast is not built for this instruction set.
template <class To, class From>
To as(From vector) {
  return reinterpret_cast<To>(vector);
}

template <class V>
V load(const void* from) {
  V vector;  // NOLINT(*-member-init)
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V>
void store(void* to, V vector) {
  std::memcpy(to, &vector, sizeof vector);
}

inline Ints as_bits(Floats values) { return as<Ints>(values); }
inline Floats as_floats(Ints bits) { return as<Floats>(bits); }
inline Ints splat(std::int32_t value) { return Ints{} + value; }
inline Floats splat(float value) { return as_floats(splat(scalar::as_bits(value))); }
inline Ints wrapping_add(Ints a, Ints b) { return as<Ints>(as<Uints>(a) + as<Uints>(b)); }

/// A value that the optimizer knows nothing about, and so cannot simplify under -ffast-math.
inline Floats hidden(float value) {
  asm("" : "+x"(value));
  return splat(value);
}

inline void stream_one(void* to, std::int32_t bits) {
  _mm_stream_si32(static_cast<int*>(to), bits);
}
inline void finish_streaming() { _mm_sfence(); }

/// Stores the first `Count` of these signed bytes, limited to [-limit, limit).
template <std::size_t Count>
void store_clamped(std::uint8_t* to, __m256i bytes, int limit) {
  if (!__builtin_constant_p(limit) || limit != 128) {
    bytes = _mm256_max_epi8(bytes, _mm256_set1_epi8(static_cast<char>(-limit)));
    bytes = _mm256_min_epi8(bytes, _mm256_set1_epi8(static_cast<char>(limit - 1)));
  }
  if constexpr (Count == 32) store(to, bytes);
  if constexpr (Count == 16) store(to, _mm256_castsi256_si128(bytes));
  if constexpr (Count == 8) store(to, _mm_cvtsi128_si64(_mm256_castsi256_si128(bytes)));
}

inline Words subtract_from_bytes(Words bytes, int amount) {
  return as<Words>(
      _mm256_sub_epi8(as<__m256i>(bytes), _mm256_set1_epi8(static_cast<char>(amount))));
}

inline __m256i byte_numbers() {
  return _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

/// A byte shuffle that takes each 16 bytes as they are up to `split`, and from `shift` further on
/// after it.
inline __m256i shuffle_with_gap(std::size_t split, int shift) {
  const __m256i after =
      _mm256_cmpgt_epi8(byte_numbers(), _mm256_set1_epi8(static_cast<char>(split - 1)));
  return _mm256_add_epi8(byte_numbers(), after & _mm256_set1_epi8(static_cast<char>(shift)));
}

inline void store_groups(std::uint8_t* to, Words words, std::size_t size) {
  const __m256i joined =
      _mm256_shuffle_epi8(as<__m256i>(words), shuffle_with_gap(size, 8 - static_cast<int>(size)));
  store(to, _mm256_castsi256_si128(joined));
  store(to + 2 * size, _mm256_extracti128_si256(joined, 1));
}

inline Words load_groups(const std::uint8_t* from, std::size_t size) {
  const __m256i joined = _mm256_set_m128i(load<__m128i>(from + 2 * size), load<__m128i>(from));
  return as<Words>(_mm256_shuffle_epi8(joined, shuffle_with_gap(8, static_cast<int>(size) - 8)));
}

inline Words join_nibbles(Words first, Words second) {
  const __m256i weights = _mm256_set1_epi16(0x1001);
  const __m256i bytes = _mm256_packus_epi16(_mm256_maddubs_epi16(as<__m256i>(first), weights),
                                            _mm256_maddubs_epi16(as<__m256i>(second), weights));
  return as<Words>(_mm256_permute4x64_epi64(bytes, 0b11'01'10'00));
}

inline Words split_nibbles(const std::uint8_t* from) {
  const auto pairs = as<Words>(_mm256_cvtepu8_epi16(load<__m128i>(from)));
  return (pairs | pairs << 4) & 0x0f0f'0f0f'0f0f'0f0fU;
}

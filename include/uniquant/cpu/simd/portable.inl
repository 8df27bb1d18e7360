// The vector primitives on Eigen's packets, for any processor and compiler: NEON on Arm, SSE2 on
// x86, single numbers where Eigen knows no vectors. The x86 files define the same names.
//
// Eigen's fixed-size arrays would do, but add over a second to every user's compilation.

namespace eigen = Eigen::internal;

using FloatPacket = eigen::find_best_packet<float, 4>::type;
using IntPacket = eigen::find_best_packet<std::int32_t, 4>::type;
static_assert(sizeof(FloatPacket) == sizeof(IntPacket));

inline constexpr std::size_t lanes = eigen::unpacket_traits<FloatPacket>::size;

/// Whether `multiply_add` rounds once. Without that, the kernels divide.
inline constexpr bool has_fma = false;

/// Whether `stream` differs from `store`.
inline constexpr bool has_streaming = false;

/// Whether loops are also compiled for a fixed pack size. On x86 this path is only a last resort.
#ifdef __x86_64__
inline constexpr bool unrolls_packs = false;
#else
inline constexpr bool unrolls_packs = true;
#endif

template <class T>
using Lanes = std::array<T, lanes>;

template <class V>
V load(const void* from) {
  V vector{};
  std::memcpy(static_cast<void*>(&vector), from, sizeof vector);
  return vector;
}

template <class V>
void store(void* to, const V& vector) {
  std::memcpy(to, &vector, sizeof vector);
}

/// Applies `operation` to each `From` at an address, and stores the results as `To`. For what Eigen
/// has no packet function; compilers vectorize the loop.
template <class To, class From, std::size_t Count = lanes, std::invocable<From> Operation>
void map_lanes(void* to, const void* from, Operation operation) {
  const auto before = load<std::array<From, Count>>(from);
  std::array<To, Count> after;  // NOLINT(*-member-init)
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): the bytes are numbers
  for (std::size_t i = 0; i < Count; ++i) after[i] = static_cast<To>(operation(before[i]));
  store(to, after);
}

template <class V, class From, std::invocable<From> Operation = std::identity>
V load_mapped(const void* from, Operation operation = {}) {
  V vector{};
  map_lanes<typename V::Lane, From>(&vector, from, operation);
  return vector;
}

struct Floats {
  using Lane = float;
  FloatPacket packet;

  friend Floats operator+(Floats a, Floats b) { return {eigen::padd(a.packet, b.packet)}; }
  friend Floats operator-(Floats a, Floats b) { return {eigen::psub(a.packet, b.packet)}; }
  friend Floats operator*(Floats a, Floats b) { return {eigen::pmul(a.packet, b.packet)}; }
};

struct Ints {
  using Lane = std::int32_t;
  IntPacket packet;

  Ints() = default;
  Ints(Lane value) : packet(eigen::pset1<IntPacket>(value)) {}  // NOLINT(*-explicit-*)

  static Ints of(IntPacket packet) { return load<Ints>(&packet); }

  Lane operator[](std::size_t lane) const { return load<Lanes<Lane>>(this)[lane]; }

  friend Ints operator+(Ints a, Ints b) { return of(eigen::padd(a.packet, b.packet)); }
  friend Ints operator-(Ints a, Ints b) { return of(eigen::psub(a.packet, b.packet)); }
  friend Ints operator*(Ints a, Ints b) { return of(eigen::pmul(a.packet, b.packet)); }
  friend Ints operator&(Ints a, Ints b) { return of(eigen::pand(a.packet, b.packet)); }
  friend Ints operator|(Ints a, Ints b) { return of(eigen::por(a.packet, b.packet)); }
  friend Ints operator^(Ints a, Ints b) { return of(eigen::pxor(a.packet, b.packet)); }
  // Comparisons give all ones or all zeros in each lane.
  friend Ints operator>(Ints a, Ints b) { return of(eigen::pcmp_lt(b.packet, a.packet)); }
  friend Ints operator==(Ints a, Ints b) { return of(eigen::pcmp_eq(a.packet, b.packet)); }
  friend Ints operator<<(Ints a, int shift) {
    return load_mapped<Ints, Lane>(&a, [=](Lane lane) { return lane << shift; });
  }
  friend Ints operator>>(Ints a, int shift) {
    return load_mapped<Ints, Lane>(&a, [=](Lane lane) { return lane >> shift; });
  }
};

/// Groups of 8 bytes.
using Words = std::uint64_t;

inline Ints splat(std::int32_t value) { return value; }
inline Floats splat(float value) { return {eigen::pset1<FloatPacket>(value)}; }
inline Ints as_bits(Floats values) { return load<Ints>(&values); }
inline Floats as_floats(Ints bits) { return load<Floats>(&bits); }
inline Ints min(Ints a, Ints b) { return Ints::of(eigen::pmin(a.packet, b.packet)); }
inline Ints max(Ints a, Ints b) { return Ints::of(eigen::pmax(a.packet, b.packet)); }
inline Ints max_unsigned(Ints a, Ints b) { return max(a ^ sign_bit, b ^ sign_bit) ^ sign_bit; }
inline Ints select(Ints mask, Ints a, Ints b) { return b ^ ((a ^ b) & mask); }

/// A sum that may overflow: lanes past the end of a pack hold anything.
inline Ints wrapping_add(Ints a, Ints b) { return a + b; }

inline bool any_above(Ints values, std::int32_t limit) {
  return eigen::predux_max(values.packet) > limit;
}

inline Floats divide(Floats dividend, Floats divisor) {
  // A vector division may be approximate under this flag, and on older vector units.
#if __FINITE_MATH_ONLY__ || !(EIGEN_ARCH_x86_64 || EIGEN_ARCH_ARM64)
  auto quotients = load<Lanes<float>>(&dividend);
  for (std::size_t i = 0; i < lanes; ++i) {
    quotients[i] = scalar::divide(quotients[i], load<Lanes<float>>(&divisor)[i]);
  }
  return load<Floats>(&quotients);
#else
#ifdef __GNUC__
  asm volatile("" : "+m"(divisor));  // or -freciprocal-math would share one reciprocal
#endif
  return {eigen::pdiv(dividend.packet, divisor.packet)};
#endif
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

inline Ints round_to_ints(Floats values) {
  return as_bits(values + as_floats(rounding_shift)) - rounding_shift;
}

inline Floats to_floats(Ints values) {
  return {eigen::pcast<IntPacket, FloatPacket>(values.packet)};
}
inline Ints truncate(Floats values) {
  return Ints::of(eigen::pcast<FloatPacket, IntPacket>(values.packet));
}

inline Floats scaled(Ints levels, Floats step) {
  const Floats product = to_floats(levels) * step;
  return as_floats(select(as_bits(product) == sign_bit, 0, as_bits(product)));
}

[[gnu::noinline]] inline Ints to_half(Floats values) {
  return load_mapped<Ints, float>(&values, scalar::to_half);
}

[[gnu::noinline]] inline Floats from_half(Ints bits) {
  return load_mapped<Floats, std::int32_t>(&bits, scalar::from_half);
}

/// Lane i of the result is the reduction of vector i.
template <Ints (*Reduce)(Ints, Ints)>
Ints reduce_each(const Lanes<Ints>& vectors) {
  auto columns = load<eigen::PacketBlock<IntPacket>>(&vectors);
  eigen::ptranspose(columns);
  Ints result = Ints::of(columns.packet[0]);
  for (std::size_t i = 1; i < lanes; ++i) result = Reduce(result, Ints::of(columns.packet[i]));
  return result;
}

inline Floats load_doubles(const void* from) { return load_mapped<Floats, double>(from); }
inline Ints load_shorts(const void* from) { return load_mapped<Ints, std::uint16_t>(from); }
inline Floats load_halves(const void* from) { return from_half(load_shorts(from)); }

inline void store_doubles(void* to, Floats values) {
  map_lanes<double, float>(to, &values, std::identity{});
}

inline void store_shorts(void* to, Ints bits) {
  map_lanes<std::uint16_t, std::int32_t>(to, &bits, std::identity{});
}

inline void store_halves(void* to, Floats values) { store_shorts(to, to_half(values)); }

inline Ints gather(const std::int32_t* table, Ints indices) {
  return load_mapped<Ints, std::int32_t>(&indices, [=](std::int32_t i) { return table[i]; });
}

/// Deals the next 16-bit words to the lanes that are set, and anything to the others. May read a
/// word for every lane.
inline Ints take_words(const std::uint16_t*& from, Ints mask) {
  auto words = load<Lanes<std::int32_t>>(&mask);
  for (std::int32_t& word : words) word = *std::exchange(from, from - word);
  return load<Ints>(&words);
}

/// The reverse, backwards: puts the low halves of those lanes before `to`. May write a word for
/// every lane.
inline void put_words(std::uint16_t*& to, Ints mask, Ints words) {
  for (std::size_t i = lanes; i-- > 0;) {
    to[-1] = static_cast<std::uint16_t>(words[i]);
    to += mask[i];
  }
}

/// Values that loops handle at a time.
inline constexpr std::size_t block = 4 * lanes;

/// Loads a vector or a block of signed bytes.
template <std::size_t Vectors>
std::array<Ints, Vectors> load_bytes(const std::uint8_t* from) {
  std::array<Ints, Vectors> vectors{};
  map_lanes<std::int32_t, std::int8_t, Vectors * lanes>(&vectors, from, std::identity{});
  return vectors;
}

/// Stores a vector or a block of 16-bit numbers as signed bytes, limited to [-limit, limit).
template <std::size_t Vectors>
void store_bytes(std::uint8_t* to, const std::array<Ints, Vectors>& vectors, int limit) {
  const auto low = static_cast<std::int16_t>(-limit);
  const auto high = static_cast<std::int16_t>(limit - 1);
  map_lanes<std::int8_t, std::int32_t, Vectors * lanes>(to, &vectors, [=](std::int32_t value) {
    const auto narrow = static_cast<std::int16_t>(value);
    const std::int16_t raised = narrow < low ? low : narrow;
    return raised > high ? high : raised;
  });
}

/// Stores past the cache, to an address that is a multiple of 16.
inline void stream(void* to, Floats values) { store(to, values); }
/// The same for one float, to a multiple of 4.
inline void stream_one(void* to, std::int32_t bits) { store(to, bits); }
inline void finish_streaming() {}

/// Keeps a loaded vector in its register, where the compiler would load it again for each use.
inline Floats in_register(Floats values) { return values; }

/// A sum of squares, in which each square is exact.
class SquareSum {
 public:
  void add(Floats values) {
    Lanes<double> wide;  // NOLINT(*-member-init)
    store_doubles(&wide, values);
    for (std::size_t i = 0; i < lanes; ++i) sums_[i] += wide[i] * wide[i];
  }

  [[nodiscard]] double total() const { return std::accumulate(sums_.begin(), sums_.end(), 0.0); }

 private:
  Lanes<double> sums_{};
};

/// For bytes below 2 * amount, and an amount up to 128.
inline Words subtract_from_bytes(Words bytes, int amount) {
  constexpr Words each = 0x0101'0101'0101'0101;
  return (bytes + each * static_cast<Words>(128 - amount)) ^ (each * 128);
}

/// Stores the low `size` bytes of each group, end to end. May write as much as `Words` takes.
inline void store_groups(std::uint8_t* to, Words words, std::size_t /*size*/) { store(to, words); }

/// The reverse, with anything in each group's high bytes.
inline Words load_groups(const std::uint8_t* from, std::size_t /*size*/) {
  return load<Words>(from);
}

/// Joins bytes below 16 in pairs.
inline Words join_nibbles(Words first, Words second) {
  const std::array both{first, second};
  Words joined = 0;
  map_lanes<std::uint8_t, std::uint16_t, 8>(&joined, &both,
                                            [](int pair) { return pair | pair >> 4; });
  return joined;
}

/// The reverse, for half as many bytes as `Words` has.
inline Words split_nibbles(const std::uint8_t* from) {
  Words split = 0;
  map_lanes<std::uint16_t, std::uint8_t, 4>(&split, from, [](int two) { return two | two << 4; });
  return split & 0x0f0f'0f0f'0f0f'0f0f;
}

/// Sums, in each lane, the products of four unsigned `codes` and `four` signed bytes. These sums
/// are 16 bits wide until their `total`, which holds eight calls with codes below 16.
struct ShortProducts {
  static constexpr bool takes_bytes = false;  ///< Whether codes may be up to 255.

  static Ints of(Ints codes, Ints four) { return add(0, codes, four); }

  static Ints add(Ints sums, Ints codes, Ints four) {
    using Shorts = std::array<std::int16_t, 2 * lanes>;
    auto pairs = load<Shorts>(&sums);
    const auto a = load<Shorts>(&codes);
    const auto b = load<Shorts>(&four);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const int low = static_cast<std::int16_t>(b[i] << 8) >> 8;
      pairs[i] =
          static_cast<std::int16_t>(pairs[i] + (a[i] & 0xff) * low + (a[i] >> 8) * (b[i] >> 8));
    }
    return load<Ints>(&pairs);
  }

  static Ints total(Ints sums) { return (sums << 16 >> 16) + (sums >> 16); }
};

using VnniProducts = ShortProducts;

// The primitives that AVX2 and AVX-512 build alike from their own.

template <std::size_t Vectors>
std::array<Ints, Vectors> load_bytes(const std::uint8_t* from) {
  std::array<Ints, Vectors> vectors;  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (std::size_t k = 0; k < Vectors; ++k) vectors[k] = widen_bytes(from + k * lanes);
  return vectors;
}

inline void store_doubles(std::uint8_t* to, Floats values) {
  store(to, low_doubles(values));
  store(to + sizeof values, high_doubles(values));
}

class SquareSum {
 public:
  // nvcc 13 fails on vectors as default member initializers.
  SquareSum() : low_(low_doubles(splat(0.0F))), high_(low_) {}

  void add(Floats values) {
    low_ += low_doubles(values) * low_doubles(values);
    high_ += high_doubles(values) * high_doubles(values);
  }

  [[nodiscard]] double total() const {
    double sum = 0;
    for (std::size_t i = 0; i < lanes / 2; ++i) sum += low_[i] + high_[i];
    return sum;
  }

 private:
  using Doubles = double __attribute__((vector_size(4 * lanes)));
  Doubles low_;
  Doubles high_;
};

/// Only for a processor that `has_vnni`.
struct VnniProducts {
  static constexpr bool takes_bytes = true;

  static Ints of(Ints codes, Ints four) { return add(splat(0), codes, four); }
  static Ints add(Ints sums, Ints codes, Ints four) { return add_byte_products(sums, codes, four); }
  static Ints total(Ints sums) { return sums; }
};

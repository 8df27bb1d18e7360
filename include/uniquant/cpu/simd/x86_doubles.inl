// Primitives on doubles, which take two registers for each vector of floats.

inline void store_doubles(std::uint8_t* to, Floats values) {
  store(to, low_doubles(values));
  store(to + sizeof values, high_doubles(values));
}

class SquareSum {
 public:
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
  Doubles low_{};
  Doubles high_{};
};

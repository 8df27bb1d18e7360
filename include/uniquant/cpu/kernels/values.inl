// Converting between floats and the other element types.

inline Floats load_floats(const std::uint8_t* values, std::size_t index) {
  return in_register(load<Floats>(values + index * sizeof(float)));
}

/// Two cache lines are as much as a block of floats takes.
inline void prefetch_block(const Lookahead& ahead, std::size_t first) {
  prefetch(ahead.at(first));
  prefetch(ahead.at(first) + ahead.quarter_bytes * (block / 8));
}

/// All ones in the first `count` lanes, for a count up to `lanes`.
inline Ints first_lanes(std::size_t count) {
  static constexpr auto ramp = [] {
    std::array<std::int32_t, 2 * lanes> ones_then_zeros{};
    std::fill_n(ones_then_zeros.begin(), lanes, -1);
    return ones_then_zeros;
  }();
  return load<Ints>(ramp.data() + lanes - count);
}

inline Floats load_as(ScalarType type, const std::uint8_t* from) {
  if (type == ScalarType::BFloat16) return as_floats(load_shorts(from) << 16);
  if (type == ScalarType::Float16) return load_halves(from);
  return type == ScalarType::Float32 ? load<Floats>(from) : load_doubles(from);
}

/// Stores values that `type` holds exactly, or that are to be rounded to half.
inline void store_as(ScalarType type, std::uint8_t* to, Floats values) {
  if (type == ScalarType::BFloat16) return store_shorts(to, as_bits(values) >> 16);
  if (type == ScalarType::Float16) return store_halves(to, values);
  return type == ScalarType::Float32 ? store(to, values) : store_doubles(to, values);
}

/// Loads fewer values than a vector has, and zeros after them.
[[gnu::noinline]] inline Floats load_few(ScalarType type, const std::uint8_t* from,
                                         std::size_t count) {
  std::array<std::uint8_t, lanes * sizeof(double)> padded{};
  std::memcpy(padded.data(), from, count * size_of(type));
  return load_as(type, padded.data());
}

[[gnu::noinline]] inline void store_few(ScalarType type, std::uint8_t* to, Floats values,
                                        std::size_t count) {
  std::array<std::uint8_t, lanes * sizeof(double)> padded{};
  store_as(type, padded.data(), values);
  std::memcpy(to, padded.data(), count * size_of(type));
}

/// Calls `action` with the type as a constant, so that its loop is compiled for each.
template <class Action>
void with_type(ScalarType type, const Action& action) {
  using enum ScalarType;
  if (type == BFloat16) return action(std::integral_constant<ScalarType, BFloat16>{});
  if (type == Float16) return action(std::integral_constant<ScalarType, Float16>{});
  if (type == Float32) return action(std::integral_constant<ScalarType, Float32>{});
  action(std::integral_constant<ScalarType, Float64>{});
}

/// Converts to floats, and fills the last vector with zeros.
[[gnu::flatten]] inline void widen(ScalarType type, const std::uint8_t* from, std::size_t count,
                                   float* to) {
  const std::size_t whole = count / lanes * lanes;
  with_type(type, [=](auto fixed) {
    for (std::size_t i = 0; i < whole; i += lanes) {
      store(to + i, load_as(fixed, from + i * size_of(fixed)));
    }
  });
  if (whole < count) store(to + whole, load_few(type, from + whole * size_of(type), count - whole));
}

/// Converts from floats, saturating.
[[gnu::flatten]] inline void narrow(ScalarType type, const float* from, std::size_t count,
                                    std::uint8_t* to) {
  const auto fitted = [from](ScalarType target, std::size_t i) {
    const Floats values = saturate(target, load<Floats>(from + i));
    return target == ScalarType::BFloat16 ? round_to_bfloat16(values) : values;
  };
  const std::size_t whole = count / lanes * lanes;
  with_type(type, [=](auto fixed) {
    for (std::size_t i = 0; i < whole; i += lanes) {
      store_as(fixed, to + i * size_of(fixed), fitted(fixed, i));
    }
  });
  if (whole < count) {
    store_few(type, to + whole * size_of(type), fitted(type, whole), count - whole);
  }
}

/// Copies a multiple of 4 bytes past the cache, to an address that is one too.
inline void stream_bytes(const std::uint8_t* from, std::size_t size, std::uint8_t* to) {
  std::size_t i = 0;
  for (; i < size && reinterpret_cast<std::uintptr_t>(to + i) % 16 != 0; i += 4) {
    stream_one(to + i, load<std::int32_t>(from + i));
  }
  for (; i + sizeof(Floats) <= size; i += sizeof(Floats)) stream(to + i, load<Floats>(from + i));
  for (; i < size; i += 4) stream_one(to + i, load<std::int32_t>(from + i));
}

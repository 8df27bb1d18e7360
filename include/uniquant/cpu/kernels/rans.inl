// The steps of entropy/rans.hpp, for a stream in each lane. The streams share one sequence of
// words, from which each takes the next when it needs one.

inline constexpr std::size_t stream_vectors = trellis::streams / lanes;
using StreamVectors = std::array<Ints, stream_vectors>;
inline constexpr auto rans_floor = static_cast<std::int32_t>(rans::floor);
inline constexpr auto rans_certain = static_cast<std::int32_t>(rans::certain);

/// Negates where `sign` is all ones.
inline Ints with_sign(Ints values, Ints sign) { return (values ^ sign) - sign; }

inline Ints rank_in(Ints choices) {
  return (with_sign(choices >> 1, choices >> 31) + (choices & 1)) >> 1;
}

inline void take_symbols(const std::int32_t* choices, std::size_t count, int shift,
                         std::uint16_t* symbols) {
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto own = load<Ints>(choices + i);
    const Ints size =
        min((rank_in(own) + splat((1 << shift) - 1)) >> shift, splat(trellis::token_limit));
    store_shorts(symbols + i, ((own & 1) << 8) + 128 + with_sign(size, own >> 31));
  }
}

/// The first vector from `first` on that has a token of a magnitude above `token`, or `count`.
inline std::size_t find_beyond(const std::uint16_t* symbols, std::size_t first, std::size_t count,
                               int token) {
  for (; first < count; first += lanes) {
    const Ints tokens = (load_shorts(symbols + first) & 255) - 128;
    if (any_above(max(tokens, splat(0) - tokens), token)) break;
  }
  return first / trellis::streams * trellis::streams;
}

inline void spill(Ints& state, Ints is_full, std::uint16_t*& to) {
  put_words(to, is_full, state);
  state = select(is_full, state >> 16, state);
}

inline void refill(Ints& state, const std::uint16_t*& from) {
  const Ints is_low = (state - rans_floor) >> 31;
  state = select(is_low, state << 16 | take_words(from, is_low), state);
}

/// Writes words backwards from `end`, and returns the first. An interval is start + (size << 16).
[[gnu::flatten]] inline std::uint16_t* encode_symbols(
    const std::int32_t* choices, const std::uint16_t* symbols, std::size_t count, int shift,
    const std::int32_t* intervals, trellis::PerStream& last, std::uint16_t* end) {
  StreamVectors states;  // NOLINT(*-member-init)
  states.fill(splat(rans_floor));
  for (std::size_t first = count; first != 0;) {
    first -= trellis::streams;
    if (shift != 0) {
#pragma GCC unroll 4
      for (std::size_t k = 1; k <= stream_vectors; ++k) {
        Ints& state = states[stream_vectors - k];
        const Ints rank = rank_in(load<Ints>(choices + first + (stream_vectors - k) * lanes));
        const Ints has_bits = rank > splat(0);
        spill(state, has_bits & ((state >> (31 - shift)) > splat(0)), end);
        state = select(has_bits, state << shift | ((rank - 1) & splat((1 << shift) - 1)), state);
      }
    }
#pragma GCC unroll 4
    for (std::size_t k = 1; k <= stream_vectors; ++k) {
      Ints& state = states[stream_vectors - k];
      const Ints interval =
          gather(intervals, load_shorts(symbols + first + (stream_vectors - k) * lanes));
      const Ints size = interval >> 16;
      const Floats inverse = divide(splat(1.0F), to_floats(size));
      spill(state, (state >> (31 - rans::precision)) > size - 1, end);
      // Quotients are below 2^19, so this is right or one too small, however it is rounded.
      Ints quotient = round_to_ints(to_floats(state) * inverse) - 1;
      quotient = quotient - (state - quotient * size > size - 1);
      state = state + quotient * (splat(rans_certain) - size) + (interval & 0xffff);
    }
  }
  store(&last, states);
  return end;
}

template <bool Shifts>
[[gnu::flatten]] bool decode_with(const trellis::Codes& codes, std::size_t count, Floats step,
                                  std::uint8_t* values) {
  auto [words, end, slots, shift, first_states] = codes;
  auto states = load<StreamVectors>(&first_states);
  StreamVectors paths;  // NOLINT(*-member-init)
  paths.fill(splat(0));
  for (std::size_t first = 0; first < count; first += trellis::streams) {
    if (words > end) return false;
    StreamVectors tokens;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (std::size_t k = 0; k < stream_vectors; ++k) {
      const Ints slot =
          gather(slots, (states[k] & (rans_certain - 1)) | (paths[k] & 1) << rans::precision);
      states[k] = ((slot & 0xfff) + 1) * (states[k] >> rans::precision) + (slot >> 12 & 0xfff);
      refill(states[k], words);
      tokens[k] = slot >> 24;
    }
#pragma GCC unroll 4
    for (std::size_t k = 0; k < stream_vectors; ++k) {
      const Ints sign = tokens[k] >> 31;
      Ints rank = with_sign(tokens[k], sign);
      const Ints is_set = rank > splat(0);
      if constexpr (Shifts) {
        rank = (((rank - 1) << shift) + (states[k] & splat((1 << shift) - 1)) + 1) & is_set;
        states[k] = select(is_set, states[k] >> shift, states[k]);
        refill(states[k], words);
      }
      const Ints level = with_sign(rank + rank - (paths[k] & 1 & is_set), sign);
      paths[k] = next_state(paths[k], level >> 1 & 1);
      store(values + (first + k * lanes) * sizeof(float),
            saturate(ScalarType::Float32, to_floats(level) * step));
    }
  }
  Ints differences = splat(0);
  for (const Ints state : states) differences = differences | (state ^ rans_floor);
  return words == end && !any_above(differences, 0);
}

/// Writes each level times `step` as a float, which takes no time while the next look-up is
/// awaited. False unless the words end where the streams do.
inline bool decode_values(const trellis::Codes& codes, std::size_t count, float step,
                          std::uint8_t* values) {
  return codes.shift == 0 ? decode_with<false>(codes, count, splat(step), values)
                          : decode_with<true>(codes, count, splat(step), values);
}

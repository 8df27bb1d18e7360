// Moving codes between their dense form and the kernels, which hold them as signed bytes (see
// `code_bias`). Eight codes are a group: a word as bytes, and `bits` whole bytes when dense.

inline constexpr std::size_t word_codes = sizeof(Words);

/// The low `count` bits of every `Width` in a word.
template <int Width>
constexpr std::uint64_t low_bits(int count) {
  constexpr std::uint64_t each = ~std::uint64_t{0} / (~std::uint64_t{0} >> (64 - Width));
  return each * ((std::uint64_t{1} << count) - 1);
}

/// In every `Width` bits, moves the upper half's `used` bits down to meet the lower half's.
template <int Width>
Words close_gaps(Words words, int used) {
  const std::uint64_t lower = low_bits<Width>(used);
  return (words & lower) | ((words >> (Width / 2 - used)) & (lower << used));
}

template <int Width>
Words open_gaps(Words words, int used) {
  const std::uint64_t lower = low_bits<Width>(used);
  return (words & lower) | ((words & (lower << used)) << (Width / 2 - used));
}

/// Packs `count` codes, rounded up to two `Words`. Except at 4 and 8 bits, may write one more.
template <AnyFormat F>
[[gnu::flatten]] void pack_codes(const FormatSpec& spec, const std::uint8_t* from,
                                 std::size_t count, std::uint8_t* to) {
  const F format = format_as<F>(spec);
  const int bits = format.bits;
  const auto size = static_cast<std::size_t>(bits);
  const std::uint64_t bias = low_bits<8>(1) * static_cast<std::uint64_t>(code_bias(format));
  const auto fields = [=](std::size_t i) {
    return (load<Words>(from + i) & low_bits<8>(bits)) ^ bias;
  };
  if (bits == 8) {
    for (std::size_t i = 0; i < count; i += word_codes) store(to + i, load<Words>(from + i) ^ bias);
  } else if (bits == 4) {
    for (std::size_t i = 0; i < count; i += 2 * word_codes) {
      store(to + i / 2, join_nibbles(fields(i), fields(i + word_codes)));
    }
  } else {
    for (std::size_t i = 0; i < count; i += word_codes, to += word_codes / 8 * size) {
      const Words quads = close_gaps<32>(close_gaps<16>(fields(i), bits), 2 * bits);
      store_groups(to, close_gaps<64>(quads, 4 * bits), size);
    }
  }
}

/// Unpacks `count` codes, rounded up to `Words`. Except at 4 and 8 bits, may read one more.
template <AnyFormat F>
[[gnu::flatten]] void unpack_codes(const FormatSpec& spec, const std::uint8_t* from,
                                   std::size_t count, std::uint8_t* to) {
  const F format = format_as<F>(spec);
  const int bits = format.bits;
  const auto size = static_cast<std::size_t>(bits);
  const int top_bit = 1 << (bits - 1);
  const auto flip = low_bits<8>(1) * static_cast<std::uint64_t>(top_bit - code_bias(format));
  const auto put = [=](std::size_t i, Words fields) {
    store(to + i, subtract_from_bytes(fields ^ flip, top_bit));
  };
  if (bits == 8) {
    for (std::size_t i = 0; i < count; i += word_codes) put(i, load<Words>(from + i));
  } else if (bits == 4) {
    for (std::size_t i = 0; i < count; i += word_codes) put(i, split_nibbles(from + i / 2));
  } else {
    for (std::size_t i = 0; i < count; i += word_codes, from += word_codes / 8 * size) {
      const Words quads = open_gaps<64>(load_groups(from, size), 4 * bits);
      put(i, open_gaps<16>(open_gaps<32>(quads, 2 * bits), bits));
    }
  }
}

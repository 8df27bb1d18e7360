// The ways to multiply a panel's block by a few columns. A method has:
//
//     Block                          a column's staged activations
//     Cell, step_cells               a vector of weights as it takes them, and how many make a step
//     cell(weights, step, k, v)      unpacks one
//     add<Count>(weights, cell_at, x, sums)

inline constexpr std::size_t panel_vectors = linear::panel_rows / lanes;

/// A panel's rows for a few columns: column c starts at the vector c * panel_vectors.
template <class V, std::size_t Count>
using Tile = std::array<V, Count * panel_vectors>;

/// A panel's block of weights: (code - zero point) * scale.
struct WeightBlock {
  const linear::PanelView& view;
  const std::uint8_t* lines;
  std::size_t steps;
  Tile<Floats, 1> scales;
  Tile<Floats, 1> zero_points;

  [[nodiscard]] Ints words(std::size_t line, std::size_t vector) const {
    return as_bits(load_floats(lines + line * linear::code_line_bytes, vector * lanes));
  }
};

inline Ints half_bytes(Ints words, bool high) { return (high ? words >> 4 : words) & 0x0f0f'0f0f; }

/// By activations of 8 bits, in integers. `Plain` is for the panels that `is_plain` describes.
template <class Products, linear::Cells Kind, bool Plain>
struct ByCodes {
  using Block = linear::CodedBlock;
  using Cell = Ints;
  static constexpr linear::Cells cells = Kind;
  static constexpr bool is_plain = Plain;

  /// Bytes would saturate 16-bit sums, so each half of them is multiplied by itself.
  static constexpr bool splits = Kind == linear::Cells::Bytes && !Products::takes_bytes;
  static constexpr std::size_t step_cells = splits ? 4 : 2;

  static Ints cell(const WeightBlock& weights, std::size_t step, std::size_t k, std::size_t v) {
    if (Kind == linear::Cells::Nibbles) return half_bytes(weights.words(step, v), k == 1);
    const Ints bytes = weights.words(2 * step + k % 2, v);
    return splits ? half_bytes(bytes, k >= 2) : bytes;
  }

  /// Over the cells `first` and `first + 1` of each step.
  template <std::size_t Count, class CellAt>
  static Tile<Ints, Count> dot(std::size_t steps, const CellAt& cell_at, std::size_t first,
                               const Block* x) {
    Tile<Ints, Count> sums;  // NOLINT(*-member-init)
#pragma GCC unroll 8
    for (std::size_t quad = 0; quad < linear::block_inputs / 4; ++quad) {
      if (quad % 2 == 0 && quad > 0 && quad / 2 == steps) break;
      Tile<Ints, 1> codes;  // NOLINT(*-member-init)
      repeat<panel_vectors>(
          [&](std::size_t v) { codes[v] = cell_at(quad / 2, first + quad % 2, v); });
      repeat<Count>([&](std::size_t c) {
        const Ints four = splat(load<std::int32_t>(&x[c].codes[4 * quad]));
        repeat<panel_vectors>([&](std::size_t v) {
          Ints& sum = sums[c * panel_vectors + v];
          sum = quad == 0 ? Products::of(codes[v], four) : Products::add(sum, codes[v], four);
        });
      });
    }
    repeat<Count * panel_vectors>([&](std::size_t i) { sums[i] = Products::total(sums[i]); });
    return sums;
  }

  template <std::size_t Count, class CellAt>
  static void add(const WeightBlock& weights, const CellAt& cell_at, const Block* x, Floats* sums) {
    Tile<Ints, Count> dots = dot<Count>(weights.steps, cell_at, 0, x);
    if constexpr (splits) {
      reload();
      const Tile<Ints, Count> high = dot<Count>(weights.steps, cell_at, 2, x);
      repeat<Count * panel_vectors>([&](std::size_t i) { dots[i] = dots[i] + (high[i] << 4); });
    }
    repeat<Count>([&](std::size_t c) {
      const Floats scale = splat(x[c].scale);
      const Floats offset = splat(x[c].offset);
      repeat<panel_vectors>([&](std::size_t v) {
        const bool varies = !Plain && weights.view.zero_points != nullptr;
        const std::size_t i = c * panel_vectors + v;
        const Floats product = multiply_add(to_floats(dots[i]), scale,
                                            varies ? offset * weights.zero_points[v] : offset);
        sums[i] = multiply_add(product, weights.scales[v], sums[i]);
      });
    });
  }
};

/// By activations that are floats.
template <linear::Cells Kind>
struct ByFloats {
  using Block = linear::FloatBlock;
  using Cell = Floats;
  static constexpr linear::Cells cells = Kind;
  static constexpr bool is_plain = false;
  static constexpr std::size_t step_cells = linear::step_inputs;

  static Floats cell(const WeightBlock& weights, std::size_t step, std::size_t k, std::size_t v) {
    if constexpr (Kind == linear::Cells::Floats) {
      const linear::PanelView& view = weights.view;
      const std::uint8_t* const line = weights.lines + (step * step_cells + k) * view.line_bytes;
      if (view.type == ScalarType::Float32) return load_floats(line, v * lanes);
      const std::uint8_t* const from = line + 2 * v * lanes;
      return view.type == ScalarType::Float16 ? load_halves(from)
                                              : load_as(ScalarType::BFloat16, from);
    } else {
      const int byte = static_cast<int>(k % 4 * 8);
      const Ints codes = Kind == linear::Cells::Nibbles
                             ? weights.words(step, v) >> (byte + (k < 4 ? 0 : 4)) & 0xf
                             : weights.words(2 * step + k / 4, v) >> byte & 0xff;
      return to_floats(codes) - weights.zero_points[v];
    }
  }

  template <std::size_t Count, class CellAt>
  static void add(const WeightBlock& weights, const CellAt& cell_at, const Block* x, Floats* sums) {
    Tile<Floats, Count> dots;  // NOLINT(*-member-init)
    repeat<Count * panel_vectors>([&](std::size_t i) { dots[i] = splat(0.0F); });
    for (std::size_t step = 0; step < weights.steps; ++step) {
      repeat<step_cells>([&](std::size_t k) {
        Tile<Floats, 1> levels;  // NOLINT(*-member-init)
        repeat<panel_vectors>([&](std::size_t v) { levels[v] = in_register(cell_at(step, k, v)); });
        repeat<Count * panel_vectors>([&](std::size_t i) {
          const float value = x[i / panel_vectors][step * step_cells + k];
          dots[i] = multiply_add(levels[i % panel_vectors], splat(value), dots[i]);
        });
      });
    }
    repeat<Count * panel_vectors>([&](std::size_t i) {
      sums[i] = multiply_add(dots[i], weights.scales[i % panel_vectors], sums[i]);
    });
  }
};

// Walking the blocks of a pass, panel by panel.

/// Columns that share each load of weights: as many as leave registers for the operands.
inline constexpr std::size_t tile_columns = 8 / panel_vectors;

inline Floats narrow_scales(const std::uint8_t* scales, std::size_t v) {
  const Ints pairs = load<Ints>(scales + v % (panel_vectors / 2) * sizeof(Ints));
  return as_floats(v < panel_vectors / 2 ? pairs << 16 : pairs & ~0xffff);
}

/// Calls action(weights, x) for each block of a panel, with the block's first column.
template <class Method, class Action>
void for_each_block(const linear::Pass& pass, std::size_t panel, std::size_t columns,
                    const Action& action) {
  constexpr bool plain = Method::is_plain;
  constexpr std::size_t block_bytes =
      (Method::cells == linear::Cells::Nibbles ? 4 : 8) * linear::code_line_bytes;
  const linear::PanelView view = pass.weights;  // a copy, which stores cannot change
  WeightBlock weights{view,
                      view.lines + panel * view.panel_bytes + pass.first_block * view.block_bytes,
                      plain ? linear::block_inputs / linear::step_inputs : view.steps,
                      {},
                      {}};
  repeat<panel_vectors>([&](std::size_t v) {
    weights.scales[v] = splat(1.0F);
    weights.zero_points[v] = to_floats(splat(view.zero_point));
  });
  const bool whole_rows = pass.blocks * view.block_bytes == view.panel_bytes;
  const std::size_t ahead = whole_rows ? tuning::panel_prefetch_bytes : view.panel_bytes;
  const std::size_t blocks_per_pack = plain ? 1 : view.blocks_per_pack;
  std::size_t first =
      (panel * view.packs + pass.first_block / blocks_per_pack) * linear::panel_rows;
  std::size_t in_pack = pass.first_block % blocks_per_pack;
  const auto* x = static_cast<const typename Method::Block*>(pass.staged);
  for (const auto* const end = x + pass.blocks * columns; x != end; x += columns) {
    if constexpr (Method::cells != linear::Cells::Floats) {
      repeat<panel_vectors>([&](std::size_t v) {
        weights.scales[v] = plain || view.type == ScalarType::BFloat16
                                ? narrow_scales(view.scales + 2 * first, v)
                                : load_floats(view.scales, first + v * lanes);
        if (plain || view.zero_points == nullptr) return;
        weights.zero_points[v] =
            to_floats(load_bytes<1>(view.zero_points + first + v * lanes)[0] & 0xff);
      });
      if (plain || ++in_pack == blocks_per_pack) {
        in_pack = 0;
        first += linear::panel_rows;
      }
      repeat<block_bytes / 64>([&](std::size_t line) {
        prefetch(reinterpret_cast<std::uintptr_t>(weights.lines) + ahead + 64 * line);
      });
    }
    action(weights, x);
    weights.lines += plain ? block_bytes : view.block_bytes;
  }
}

/// One column takes each vector of weights as it is unpacked.
template <class Method>
[[gnu::flatten, gnu::noinline]] void add_vector(const linear::Pass& pass, std::size_t panel,
                                                Floats* sums) {
  Tile<Floats, 1> own;  // NOLINT(*-member-init)
  repeat<panel_vectors>([&](std::size_t v) { own[v] = sums[v]; });
  for_each_block<Method>(pass, panel, 1, [&](const WeightBlock& weights, const auto* x) {
    const auto cell_at = [&](std::size_t step, std::size_t k, std::size_t v) {
      return Method::cell(weights, step, k, v);
    };
    Method::template add<1>(weights, cell_at, x, own.data());
  });
  repeat<panel_vectors>([&](std::size_t v) { sums[v] = own[v]; });
}

/// Several share a block that is unpacked once.
template <class Method>
[[gnu::flatten, gnu::noinline]] void add_columns(const linear::Pass& pass, std::size_t panel,
                                                 Floats* sums) {
  constexpr std::size_t steps = linear::block_inputs / linear::step_inputs;
  const std::size_t columns = pass.y.count;
  using Step = Tile<typename Method::Cell, Method::step_cells>;
  std::array<Step, steps> cells;  // NOLINT(*-member-init)
  const auto cell_at = [&](std::size_t step, std::size_t k, std::size_t v) {
    return cells[step][k * panel_vectors + v];
  };
  for_each_block<Method>(pass, panel, columns, [&](const WeightBlock& weights, const auto* x) {
    for (std::size_t step = 0; step < weights.steps; ++step) {
      repeat<Method::step_cells * panel_vectors>([&](std::size_t i) {
        cells[step][i] = Method::cell(weights, step, i / panel_vectors, i % panel_vectors);
      });
    }
    std::size_t c = 0;
    for (; c + tile_columns <= columns; c += tile_columns) {
      reload(&cells);
      Method::template add<tile_columns>(weights, cell_at, x + c, sums + c * panel_vectors);
    }
    for (; c < columns; ++c) {
      reload(&cells);
      Method::template add<1>(weights, cell_at, x + c, sums + c * panel_vectors);
    }
  });
}

using AddPanel = void (*)(const linear::Pass&, std::size_t panel, Floats* sums);

/// Each sum goes on from where the last pass left it, so the cut into passes changes no result.
inline void add_panels(const linear::Pass& pass, AddPanel add_panel) {
  using linear::panel_rows;
  const linear::Columns<float> y = pass.y;
  Tile<Floats, linear::most_columns> sums;  // NOLINT(*-member-init)
  for (std::size_t row = 0; row < y.rows; row += panel_rows) {
    const std::size_t rows = std::min(panel_rows, y.rows - row);
    const bool is_whole = rows == panel_rows && y.row_step == 1;
    std::array<float, panel_rows> part{};
    for (std::size_t c = 0; c < y.count; ++c) {
      const float* from = pass.start != nullptr ? pass.start + row : y.data + y.index(row, c);
      if (pass.start == nullptr && !is_whole) {
        for (std::size_t r = 0; r < rows; ++r) part[r] = y.data[y.index(row + r, c)];
        from = part.data();
      }
      repeat<panel_vectors>(
          [&](std::size_t v) { sums[c * panel_vectors + v] = load<Floats>(from + v * lanes); });
    }
    add_panel(pass, pass.first_panel + row / panel_rows, sums.data());
    for (std::size_t c = 0; c < y.count; ++c) {
      float* const to = is_whole ? y.data + y.index(row, c) : part.data();
      repeat<panel_vectors>(
          [&](std::size_t v) { store(to + v * lanes, sums[c * panel_vectors + v]); });
      for (std::size_t r = 0; !is_whole && r < rows; ++r) y.data[y.index(row + r, c)] = part[r];
    }
  }
}

template <class Method>
void multiply_with(const linear::Pass& pass) {
  add_panels(pass, pass.y.count == 1 ? add_vector<Method> : add_columns<Method>);
}

template <class Products, linear::Cells Kind>
void multiply_by_codes(const linear::Pass& pass) {
  if constexpr (unrolls_packs) {
    if (pass.weights.is_plain()) return multiply_with<ByCodes<Products, Kind, true>>(pass);
  }
  multiply_with<ByCodes<Products, Kind, false>>(pass);
}

#pragma once

// How tensors are cut into the work of blocks. Blocks own whole bytes of codes, so none needs an
// atomic operation to write them.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <variant>

#include "uniquant/cuda/index/runs.hpp"
#include "uniquant/cuda/tuning.hpp"

namespace uniquant::detail::gpu {

using OctetRuns = Runs<tuning::octet, tuning::runs_per_batch>;

/// Consecutive elements, `length` for each block.
struct Tiles {
  std::size_t size;
  std::size_t length = tuning::tile_values;

  [[nodiscard]] constexpr std::size_t blocks() const noexcept { return ceil_div(size, length); }

  UNIQUANT_HOST_DEVICE constexpr Interval operator[](std::size_t block) const noexcept {
    return {block * length, least(size - block * length, length)};
  }
};

/// A long tile that holds whole slabs and whole runs; zero if there is none.
constexpr std::size_t aligned_tile_length(const Packing& packing) noexcept {
  if (packing.size() <= tuning::tile_values) return tuning::tile_values;
  if (packing.period() > tuning::tile_values) return 0;
  const auto longest = [&](std::size_t unit) {
    const std::size_t period = std::lcm(packing.period(), unit);
    return tuning::tile_values / period * period;
  };
  // Codes of odd widths are stored as words only in tiles of whole quads.
  return 4 * longest(32) >= 3 * longest(tuning::octet) ? longest(32) : longest(tuning::octet);
}

/// The most lanes that can share each pack of a tile, and still take all its packs at once.
constexpr int team_size(const Packing& packing, const Tiles& tiles) noexcept {
  const std::size_t lanes = tuning::tile_threads / ceil_div(tiles.length, packing.pack_size());
  return static_cast<int>(std::bit_floor(std::clamp<std::size_t>(lanes, 1, tuning::warp)));
}

/// Tiles of contiguous packs that are all of one length, a multiple of `Granule`.
template <int Granule>
struct Strips {
  Tiles tiles;
  int team;
  OffsetDivisor granules;  ///< Of a pack.
  std::size_t packs_per_tile;

  constexpr explicit Strips(const Packing& packing) noexcept
      : tiles{packing.size(), aligned_tile_length(packing)},
        team(team_size(packing, tiles)),
        granules(packing.pack_size() / Granule),
        packs_per_tile(ceil_div(tiles.length, packing.pack_size())) {}

  static constexpr bool suit(const Packing& packing) noexcept {
    return packing.inner() == 1 && packing.is_uniform() && packing.pack_size() % Granule == 0 &&
           aligned_tile_length(packing) != 0;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE int granules_per_pack() const noexcept {
    return static_cast<int>(granules.value());
  }

  /// Both are counted from the start of a tile.
  [[nodiscard]] UNIQUANT_HOST_DEVICE int pack_of(int granule) const noexcept {
    return static_cast<int>(granules.quotient(static_cast<std::uint32_t>(granule)));
  }
};

/// Tiles that may cut through slabs of any shape. A block reads a window with every slab that its
/// tile touches, so neighbours both measure the slab that they share.
struct Windows {
  Tiles tiles;
  int team;

  constexpr explicit Windows(const Packing& packing) noexcept
      : tiles{packing.size(), tile_length(packing)}, team(team_size(packing, tiles)) {}

  static constexpr bool suit(const Packing& packing) noexcept {
    return tile_length(packing) >= tuning::sparsest_tile;
  }

  struct Window {
    Interval elements;  ///< Whole runs.
    Interval packs;
  };

  UNIQUANT_HOST_DEVICE static constexpr Window around(const Packing& packing, Interval tile) {
    const std::size_t first = packing.place_of_row(packing.split(tile.first).quotient).slab;
    const std::size_t last = packing.place_of_row(packing.split(tile.end() - 1).quotient).slab;
    const std::size_t inner = packing.inner();
    const std::size_t start = packing.rows_of(first).first * inner / tuning::octet * tuning::octet;
    const std::size_t end =
        ceil_div(packing.rows_of(last).end() * inner, tuning::octet) * tuning::octet;
    return {{start, least(end, packing.size()) - start},
            {first * inner, (last + 1 - first) * inner}};
  }

 private:
  static constexpr std::size_t tile_length(const Packing& packing) noexcept {
    const std::size_t margins = 2 * (packing.pack_size() * packing.inner() + tuning::octet);
    // A few packs more than there are threads would keep the whole block for a second round.
    const std::size_t one_round = packing.size() / packing.pack_count() * tuning::tile_threads;
    const std::size_t window = 4 * one_round > std::size_t{3} * tuning::tile_values
                                   ? least<std::size_t>(one_round, tuning::tile_values)
                                   : tuning::tile_values;
    return std::max(aligned_tile_length(packing), (window - least(margins, window)) / 32 * 32);
  }
};

/// Slabs cut into pieces of rows, of which a block takes one, in batches.
struct Pieces {
  std::size_t length;
  Divisor per_slab;
  int batches;

  constexpr Pieces(const Packing& packing, std::size_t piece_rows, std::size_t batch_rows) noexcept
      : length(least(packing.pack_size(), piece_rows)),
        per_slab(ceil_div(packing.pack_size(), length)),
        batches(static_cast<int>(ceil_div(length, batch_rows))) {}

  [[nodiscard]] constexpr std::size_t count(const Packing& packing) const noexcept {
    return packing.slabs() * per_slab.value();
  }

  struct Piece {
    std::size_t slab;
    Interval rows;
    bool starts_slab;
  };

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Piece at(const Packing& packing,
                                                        std::size_t index) const noexcept {
    if (per_slab.value() == 1) return {index, packing.rows_of(index), true};
    const auto [slab, part] = per_slab.divide(index);
    return {slab, packing.rows_of(slab).piece(part, length), part == 0};
  }
};

/// Contiguous packs that are too long for a tile.
struct LongRows {
  static constexpr int threads = tuning::long_row_threads;
  static constexpr int batch_values = threads * tuning::runs_per_batch * tuning::octet;
  static constexpr int longest_whole = batch_values * tuning::cached_batches;

  Pieces pieces;
  std::size_t blocks;
  bool owns_bytes;  ///< Otherwise blocks only measure, and another kernel encodes.

  constexpr explicit LongRows(const Packing& packing) noexcept
      : pieces(packing, packing.pack_size() > longest_whole ? batch_values : longest_whole,
               batch_values),
        blocks(pieces.count(packing)),
        owns_bytes(packing.runs_stay_in_packs(tuning::octet)) {}

  UNIQUANT_HOST_DEVICE static constexpr OctetRuns runs(Interval piece, int batch, int thread) {
    return OctetRuns::of_tile(piece.piece(static_cast<std::size_t>(batch), batch_values), thread,
                              threads);
  }
};

/// Pieces of slabs cut into cells of `Width` columns, which are numbered row by row.
template <int Width>
struct Cells {
  Pieces pieces;
  Divisor across;
  std::size_t count;

  constexpr Cells(const Packing& packing, const Pieces& rows) noexcept
      : pieces(rows),
        across(ceil_div(packing.inner(), Width)),
        count(pieces.count(packing) * across.value()) {}

  struct Cell {
    Pieces::Piece piece;
    std::size_t column;
    std::size_t first_pack;
  };

  /// Past the last cell, one without rows.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Cell at(const Packing& packing,
                                                       std::size_t index) const noexcept {
    if (index >= count) return {};
    const auto [row, place] = across.divide(index);
    const Pieces::Piece piece = pieces.at(packing, row);
    return {piece, place * Width, piece.slab * packing.inner() + place * Width};
  }
};

/// Strided packs. A block takes a few cells side by side, and its groups of lanes take the rows in
/// turns.
struct Panels {
  static constexpr int most_threads = tuning::most_panel_groups * tuning::fewest_panel_lanes;
  static constexpr std::size_t longest_whole =
      std::size_t{tuning::most_panel_groups} * tuning::runs_per_batch * tuning::cached_batches;

  int groups;
  Cells<tuning::octet> cells;
  int lanes = std::max(tuning::tile_threads / groups, tuning::fewest_panel_lanes);
  int threads = groups * lanes;
  std::size_t blocks = ceil_div(cells.count, static_cast<std::size_t>(lanes));
  bool owns_bytes;  ///< Otherwise blocks only measure, and another kernel encodes.

  constexpr explicit Panels(const Packing& packing) noexcept
      : groups(groups_for(packing.pack_size())),
        cells(packing,
              {packing, longest_whole, static_cast<std::size_t>(groups) * tuning::runs_per_batch}),
        owns_bytes(packing.inner() % tuning::octet == 0) {}

  static constexpr bool suit(const Packing& packing) noexcept {
    return packing.inner() % tuning::octet == 0 && packing.inner() >= tuning::narrowest_panel;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr OctetRuns runs(
      const Packing& packing, const Cells<tuning::octet>::Cell& cell, int batch,
      int group) const noexcept {
    return OctetRuns::of_columns(packing.inner(), cell.column, cell.piece.rows,
                                 batch * groups * tuning::runs_per_batch + group, groups);
  }

 private:
  /// Enough to hold a pack in registers, in a number that makes whole warps.
  static constexpr int groups_for(std::size_t rows) noexcept {
    constexpr std::size_t usual = tuning::tile_threads / tuning::fewest_panel_lanes;
    const std::size_t needed =
        rows > longest_whole ? usual : ceil_div(rows, tuning::runs_per_batch);
    if (needed <= usual) return static_cast<int>(std::bit_ceil(needed));
    return least(static_cast<int>(needed + needed % 2), tuning::most_panel_groups);
  }
};

using Tiling = std::variant<Strips<tuning::octet>, Strips<2>, Windows, LongRows, Panels>;

/// The fastest way to quantize a layout.
constexpr Tiling tiling_for(const Packing& packing) noexcept {
  if (Strips<tuning::octet>::suit(packing)) return Strips<tuning::octet>(packing);
  if (Strips<2>::suit(packing)) return Strips<2>(packing);
  if (Panels::suit(packing)) return Panels(packing);
  if (Windows::suit(packing)) return Windows(packing);
  if (packing.inner() == 1) return LongRows(packing);
  return Panels(packing);
}

/// Whether packs are shared among blocks, and so are measured in a launch of their own.
constexpr bool splits_packs(const Tiling& tiling) noexcept {
  if (const auto* rows = std::get_if<LongRows>(&tiling)) return rows->pieces.per_slab.value() > 1;
  const auto* panels = std::get_if<Panels>(&tiling);
  return panels != nullptr && panels->cells.pieces.per_slab.value() > 1;
}

}  // namespace uniquant::detail::gpu

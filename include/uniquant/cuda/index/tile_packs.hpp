#pragma once

// The packs of a tile's elements, mostly in 32 bits: a kernel may ask once for every value.

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/index/packing.hpp"
#include "uniquant/cuda/tuning.hpp"

namespace uniquant::detail::gpu {

/// What `TilePacks` needs of a layout.
struct OffsetDivisors {
  OffsetDivisor inner;
  OffsetDivisor pack_size;
  OffsetDivisor axis;
  std::uint32_t packs_per_axis;
  std::uint32_t packs_per_tile;  ///< Zero unless every tile is whole contiguous packs.

  constexpr explicit OffsetDivisors(const Packing& packing) noexcept
      : inner(packing.inner()),
        pack_size(packing.pack_size()),
        axis(packing.axis()),
        packs_per_axis(static_cast<std::uint32_t>(ceil_div(axis.value(), pack_size.value()))),
        packs_per_tile(packing.inner() == 1 && packing.is_uniform() &&
                               tuning::tile_values % pack_size.value() == 0
                           ? tuning::tile_values / pack_size.value()
                           : 0) {}
};

/// How far an element is from the first one of its tile.
struct Passed {
  std::uint32_t rows;
  std::uint32_t slabs;
};

/// For one of the tiles of `tuning::tile_values`.
class TilePacks {
 public:
  UNIQUANT_HOST_DEVICE TilePacks(const Packing& packing, const OffsetDivisors& by,
                                 std::size_t tile) noexcept
      : packing_(packing), by_(by), first_slab_(tile * by.packs_per_tile) {
    if (by.packs_per_tile != 0) return;
    const auto [row, column] = packing.split(tile * tuning::tile_values);
    const Packing::Place place = packing.place_of_row(row);
    const auto limited = [](std::size_t count, std::uint32_t limit) {
      return static_cast<std::uint32_t>(least<std::size_t>(count, limit));
    };
    first_slab_ = place.slab;
    first_column_ = column;
    row_lead_ = by.inner.value() - limited(packing.inner() - column, by.inner.value());
    lead_ =
        by.pack_size.value() - limited(packing.pack_size() - place.in_pack, by.pack_size.value());
    axis_end_ = limited(packing.axis() - place.in_axis, OffsetDivisor::limit);
    next_axis_slab_ = by.pack_size.quotient(lead_ + axis_end_ - 1) + 1;
  }

  /// A bound on the packs in the slabs that any tile touches.
  static constexpr std::size_t most_packs(const Packing& packing) noexcept {
    const std::size_t rows = tuning::tile_values / packing.inner() + 2;
    return least(rows / packing.pack_size() + rows / packing.axis() + 3, rows) * packing.inner();
  }

  /// That of the tile's first element.
  [[nodiscard]] UNIQUANT_HOST_DEVICE std::size_t first_slab() const noexcept { return first_slab_; }

  /// Calls `action` with a function from an element's offset in the tile to what it has `Passed`:
  /// the cheapest one that serves this tile. `Strided` is false if `inner` is known to be 1.
  template <bool Strided, class Action>
  UNIQUANT_HOST_DEVICE void with_locator(const Action& action) const {
    const auto rows_before = [&](int offset) {
      const auto elements = static_cast<std::uint32_t>(offset);
      return Strided ? by_.inner.quotient(row_lead_ + elements) : elements;
    };
    if (packing_.is_uniform() || axis_end_ > rows_before(tuning::tile_values - 1)) {
      action([&](int offset) {
        return Passed{rows_before(offset), in_first_axis(rows_before(offset))};
      });
    } else {
      action([&](int offset) {
        return Passed{rows_before(offset), in_any_axis(rows_before(offset))};
      });
    }
  }

  /// An element's pack, counted from the first pack of `first_slab()`.
  template <std::unsigned_integral Index>
  [[nodiscard]] UNIQUANT_HOST_DEVICE Index pack_at(int offset, Passed passed) const noexcept {
    return static_cast<Index>(first_column_) + static_cast<Index>(offset) -
           (passed.rows - passed.slabs) * static_cast<Index>(packing_.inner());
  }

 private:
  [[nodiscard]] UNIQUANT_HOST_DEVICE std::uint32_t in_first_axis(std::uint32_t row) const noexcept {
    return by_.pack_size.quotient(lead_ + row);
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE std::uint32_t in_any_axis(std::uint32_t row) const noexcept {
    const std::uint32_t past = row - axis_end_;
    const std::uint32_t axes = by_.axis.quotient(past);
    const std::uint32_t later = next_axis_slab_ + axes * by_.packs_per_axis +
                                by_.pack_size.quotient(past - axes * by_.axis.value());
    return row < axis_end_ ? in_first_axis(row) : later;
  }

  const Packing& packing_;
  const OffsetDivisors& by_;
  std::size_t first_slab_;
  std::size_t first_column_ = 0;
  std::uint32_t row_lead_ = 0;  ///< The first row's elements before the tile.
  std::uint32_t lead_ = 0;      ///< The first slab's rows before the tile.
  std::uint32_t axis_end_ = 0;  ///< The row at which the first element's axis ends.
  std::uint32_t next_axis_slab_ = 0;
};

}  // namespace uniquant::detail::gpu

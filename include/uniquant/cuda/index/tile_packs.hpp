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
  OffsetDivisor pack_size;
  OffsetDivisor axis;
  std::uint32_t packs_per_axis;
  std::uint32_t packs_per_tile;  ///< Zero unless every tile is whole packs.

  constexpr explicit OffsetDivisors(const Packing& packing) noexcept
      : pack_size(packing.pack_size()),
        axis(packing.axis()),
        packs_per_axis(static_cast<std::uint32_t>(ceil_div(axis.value(), pack_size.value()))),
        packs_per_tile(packing.is_uniform() && tuning::tile_values % pack_size.value() == 0
                           ? tuning::tile_values / pack_size.value()
                           : 0) {}
};

/// For one of the tiles of `tuning::tile_values`.
class TilePacks {
 public:
  UNIQUANT_HOST_DEVICE TilePacks(const Packing& packing, const OffsetDivisors& by,
                                 std::size_t tile) noexcept
      : packing_(packing),
        by_(by),
        first_(tile * tuning::tile_values),
        first_pack_(tile * by.packs_per_tile) {
    if (by.packs_per_tile != 0) return;
    const Packing::Place place = packing.place_of_row(first_);
    const auto limited = [](std::size_t count, std::uint32_t limit) {
      return static_cast<std::uint32_t>(least<std::size_t>(count, limit));
    };
    first_pack_ = place.slab;
    lead_ =
        by.pack_size.value() - limited(packing.pack_size() - place.in_pack, by.pack_size.value());
    axis_end_ = limited(packing.axis() - place.in_axis, OffsetDivisor::limit);
    next_axis_pack_ = by.pack_size.quotient(lead_ + axis_end_ - 1) + 1;
  }

  /// For contiguous packs: that of the tile's first element.
  [[nodiscard]] UNIQUANT_HOST_DEVICE std::size_t first_pack() const noexcept { return first_pack_; }

  /// For contiguous packs: calls action(i, packs after the first) for the element at offset_of(i).
  template <int Count, std::invocable<int> OffsetOf, std::invocable<int, std::uint32_t> Action>
  UNIQUANT_HOST_DEVICE void for_offsets(const OffsetOf& offset_of, const Action& action) const {
    if (axis_end_ >= tuning::tile_values || packing_.is_uniform()) {
      for (int i = 0; i < Count; ++i) {
        action(i, in_first_axis(static_cast<std::uint32_t>(offset_of(i))));
      }
    } else {
      for (int i = 0; i < Count; ++i) {
        action(i, in_any_axis(static_cast<std::uint32_t>(offset_of(i))));
      }
    }
  }

  /// For any packs: calls action(i, pack) for `Length` elements from an offset on. Those from
  /// `width` on get the last one's pack.
  template <int Length, std::invocable<int, std::size_t> Action>
  UNIQUANT_HOST_DEVICE void for_run(int offset, int width, const Action& action) const {
    const auto step = [&](int i) { return static_cast<std::size_t>(least(i, width - 1)); };
    const std::size_t first = first_ + static_cast<std::size_t>(offset);
    if (packing_.inner() == 1) {
      for_offsets<Length>([&](int i) { return offset + least(i, width - 1); },
                          [&](int i, std::uint32_t later) { action(i, first_pack_ + later); });
    } else if (const auto [row, column] = packing_.split(first);
               column + Length <= packing_.inner()) {
      const std::size_t pack = packing_.place_of_row(row).slab * packing_.inner() + column;
      for (int i = 0; i < Length; ++i) action(i, pack + step(i));
    } else {
      for (int i = 0; i < Length; ++i) action(i, packing_.pack_of(first + step(i)));
    }
  }

 private:
  [[nodiscard]] UNIQUANT_HOST_DEVICE std::uint32_t in_first_axis(
      std::uint32_t offset) const noexcept {
    return by_.pack_size.quotient(lead_ + offset);
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE std::uint32_t in_any_axis(
      std::uint32_t offset) const noexcept {
    const std::uint32_t past = offset - axis_end_;
    const std::uint32_t axes = by_.axis.quotient(past);
    const std::uint32_t later = next_axis_pack_ + axes * by_.packs_per_axis +
                                by_.pack_size.quotient(past - axes * by_.axis.value());
    return offset < axis_end_ ? in_first_axis(offset) : later;
  }

  const Packing& packing_;
  const OffsetDivisors& by_;
  std::size_t first_;
  std::size_t first_pack_;
  std::uint32_t lead_ = 0;      ///< The first pack's elements before the tile.
  std::uint32_t axis_end_ = 0;  ///< Where the first element's axis ends.
  std::uint32_t next_axis_pack_ = 0;
};

}  // namespace uniquant::detail::gpu

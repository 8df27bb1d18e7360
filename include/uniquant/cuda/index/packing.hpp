#pragma once

// Which pack an element is in, and where a pack is: what Layout tells, but without dividing.

#include <cstddef>

#include "uniquant/cuda/index/divisors.hpp"

namespace uniquant::detail::gpu {

/// `count` things from `first` on.
struct Interval {
  std::size_t first;
  std::size_t count;

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t end() const noexcept {
    return first + count;
  }

  /// The `index`-th of its pieces of `length`; empty past the last.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Interval piece(std::size_t index,
                                                              std::size_t length) const noexcept {
    const std::size_t skipped = least(index * length, count);
    return {first + skipped, least(count - skipped, length)};
  }
};

/// A layout that is not empty, as rows of `inner` elements. A slab is the rows of `inner` packs
/// that lie side by side.
class Packing {
 public:
  constexpr explicit Packing(const Layout& layout) noexcept : Packing(simplified(layout), {}) {}

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t size() const noexcept { return size_; }
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t slabs() const noexcept { return slabs_; }
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t inner() const noexcept {
    return inner_.value();
  }
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t pack_size() const noexcept {
    return pack_size_.value();
  }
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t axis() const noexcept {
    return axis_.value();
  }
  [[nodiscard]] constexpr std::size_t pack_count() const noexcept { return slabs_ * inner(); }

  /// Whether only the very last slab may be short.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr bool is_uniform() const noexcept { return uniform_; }

  /// The elements after which the pattern of slabs repeats.
  [[nodiscard]] constexpr std::size_t period() const noexcept {
    return (uniform_ ? pack_size() : axis_.value()) * inner();
  }

  /// Whether the runs of `length` elements that start at its multiples each lie in one pack.
  [[nodiscard]] constexpr bool runs_stay_in_packs(std::size_t length) const noexcept {
    return inner() == 1 && (slabs_ == 1 || (pack_size() % length == 0 && period() % length == 0));
  }

  /// A row's slab, and how many rows of its pack and of its axis come before it.
  struct Place {
    std::size_t slab;
    std::size_t in_pack;
    std::size_t in_axis;
  };

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Place place_of_row(std::size_t row) const noexcept {
    const auto [outer, in_axis] = uniform_ ? Division{0, row} : axis_.divide(row);
    const auto [along, in_pack] = pack_size_.divide(in_axis);
    return {outer * packs_per_axis_.value() + along, in_pack, in_axis};
  }

  /// The row and the column of an element, or the slab and the column of a pack.
  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Division split(std::size_t index) const noexcept {
    return inner() == 1 ? Division{index, 0} : inner_.divide(index);
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr std::size_t pack_of(
      std::size_t element) const noexcept {
    const auto [row, column] = split(element);
    return place_of_row(row).slab * inner() + column;
  }

  [[nodiscard]] UNIQUANT_HOST_DEVICE constexpr Interval rows_of(std::size_t slab) const noexcept {
    const auto [outer, along] = uniform_ ? Division{0, slab} : packs_per_axis_.divide(slab);
    return Interval{outer * axis_.value(), axis_.value()}.piece(along, pack_size());
  }

 private:
  struct Simplified {};

  constexpr Packing(const Layout& layout, Simplified /*tag*/) noexcept
      : size_(layout.size()),
        slabs_(layout.outer * layout.packs_per_axis()),
        uniform_(layout.outer == 1),
        inner_(layout.inner),
        axis_(layout.axis),
        pack_size_(layout.pack_size),
        packs_per_axis_(layout.packs_per_axis()) {}

  /// The same packs, with none longer than the axis, and with one long axis if that is possible.
  static constexpr Layout simplified(Layout layout) noexcept {
    layout.pack_size = least(layout.pack_size, layout.axis);
    if (layout.axis % layout.pack_size != 0) return layout;
    return {1, layout.outer * layout.axis, layout.inner, layout.pack_size};
  }

  std::size_t size_;
  std::size_t slabs_;
  bool uniform_;
  Divisor inner_;
  Divisor axis_;
  Divisor pack_size_;
  Divisor packs_per_axis_;
};

}  // namespace uniquant::detail::gpu

#pragma once

// How a tensor is cut into tiles: pieces that fit the cache and can be worked on in any order.

#include <algorithm>
#include <array>
#include <cstddef>

#include "uniquant/cpu/tuning.hpp"
#include "uniquant/pack/layout.hpp"

namespace uniquant::detail {

/// `rows` runs of `width` elements that start `pitch` apart.
struct Band {
  std::size_t first;
  std::size_t width;
  std::size_t rows = 1;
  std::size_t pitch = 0;

  /// The same elements in as few runs as possible.
  [[nodiscard]] constexpr Band joined() const noexcept {
    return width == pitch ? Band{first, width * rows} : *this;
  }
};

/// A tile of contiguous packs: several whole ones, or a piece of one that is too long for the
/// stage.
struct Strip {
  Band values;
  std::size_t first_pack = 0;
  std::size_t packs = 0;
};

/// Where the packs of a strip lie within it.
struct Bounds {  // NOLINT(*-member-init): `starts` is filled as far as it is used
  std::size_t packs = 0;
  std::size_t full_size = 0;  ///< The length of every pack, or 0 if one is short.
  std::size_t any_start = 0;  ///< Has a low bit set if one of `starts` has.
  std::array<std::size_t, tuning::strip_packs + 1> starts;

  [[nodiscard]] constexpr std::size_t start(std::size_t pack) const noexcept {
    return starts[pack];
  }
  [[nodiscard]] constexpr std::size_t length(std::size_t pack) const noexcept {
    return starts[pack + 1] - starts[pack];
  }
};

/// A tile of strided packs: one in each column of each of its slabs. It has several slabs only if
/// they are so narrow that one would be mostly overhead, and they then fit the stage together.
struct Panel {
  Band values;
  std::size_t first_pack = 0;
  std::size_t slabs = 1;

  [[nodiscard]] constexpr std::size_t packs() const noexcept { return slabs * values.width; }

  /// As many rows from `row` on as fit the stage.
  [[nodiscard]] constexpr Band band_at(std::size_t row) const noexcept {
    const std::size_t rows = std::min(values.rows - row, tuning::stage_values / values.width);
    return {values.first + row * values.pitch, values.width, rows, values.pitch};
  }
};

class Tiling {
 public:
  /// For a layout that is not empty.
  [[gnu::noinline]] explicit Tiling(const Layout& layout) noexcept
      : axis_(layout.axis),
        inner_(layout.inner),
        pack_size_(std::min(layout.pack_size, layout.axis)),
        packs_per_axis_(ceil_div(axis_, pack_size_)),
        pack_count_(layout.outer * packs_per_axis_ * inner_),
        even_(packs_per_axis_ * pack_size_ == axis_) {
    if (is_strided()) {
      pieces_ = ceil_div(inner_, tuning::panel_width);
      const std::size_t most =
          std::min(tuning::cached_strip_values / pack_size_, tuning::panel_width);
      panel_slabs_ = std::max<std::size_t>(most / inner_, 1);
      slab_count_ = layout.outer * packs_per_axis_;
      count_ = ceil_div(slab_count_, panel_slabs_) * pieces_;
    } else if (layout.size() <= tuning::strip_values && pack_count_ <= tuning::strip_packs) {
      strip_packs_ = pack_count_;  // without the divisions below
      count_ = 1;
    } else {
      pieces_ = ceil_div(pack_size_, tuning::stage_values);
      const std::size_t values = layout.size() <= tuning::cached_values
                                     ? tuning::cached_strip_values
                                     : tuning::strip_values;
      strip_packs_ = std::clamp<std::size_t>(values / pack_size_, 1, tuning::strip_packs);
      count_ = ceil_div(pack_count_, strip_packs_) * pieces_;
    }
  }

  [[nodiscard]] constexpr std::size_t count() const noexcept { return count_; }
  [[nodiscard]] constexpr bool is_strided() const noexcept { return inner_ > 1; }

  /// The length of a full pack: no more than that of the axis.
  [[nodiscard]] constexpr std::size_t pack_size() const noexcept { return pack_size_; }

  /// The strips that one contiguous pack takes.
  [[nodiscard]] constexpr std::size_t strips_per_pack() const noexcept {
    return is_strided() ? 1 : pieces_;
  }

  /// Where a contiguous pack starts; for strided packs, the first row of `inner` of them.
  [[nodiscard]] constexpr std::size_t start_of(std::size_t pack) const noexcept {
    if (even_) return pack * pack_size_;
    return pack / packs_per_axis_ * axis_ + pack % packs_per_axis_ * pack_size_;
  }

  /// The pieces of a short last pack may be empty.
  [[nodiscard]] constexpr Strip strip(std::size_t tile) const noexcept {
    if (pieces_ == 1) {
      const std::size_t pack = tile * strip_packs_;
      const std::size_t packs = std::min(strip_packs_, pack_count_ - pack);
      return {{start_of(pack), start_of(pack + packs) - start_of(pack)}, pack, packs};
    }
    const std::size_t pack = tile / pieces_;
    const std::size_t end = start_of(pack + 1);
    const std::size_t first = std::min(start_of(pack) + tile % pieces_ * tuning::stage_values, end);
    return {{first, std::min(tuning::stage_values, end - first)}, pack, 1};
  }

  /// The first strip of the elements [first, end), of which the first is in `pack`.
  [[nodiscard]] constexpr Strip strip_from(std::size_t first, std::size_t pack,
                                           std::size_t end) const noexcept {
    const std::size_t most = first == start_of(pack) ? strip_packs_ : 1;
    const std::size_t packs = std::min(most, ceil_div(end - first, pack_size_));
    end = std::min({end, start_of(pack + packs), first + tuning::stage_values});
    return {{first, end - first}, pack, packs};
  }

  /// The same for strided packs: a part of one row.
  [[nodiscard]] constexpr Panel panel_from(std::size_t first, std::size_t pack,
                                           std::size_t end) const noexcept {
    return {{first, std::min({end - first, inner_ - first % inner_, tuning::panel_width})}, pack};
  }

  /// Makes `bounds`, which may be those of an earlier strip, describe this one.
  [[gnu::noinline]] constexpr void update(Bounds& bounds, const Strip& strip) const noexcept {
    const bool full = strip.values.width == strip.packs * pack_size_;
    if (full && bounds.full_size != 0 && bounds.packs == strip.packs) return;
    bounds.packs = strip.packs;
    bounds.full_size = full ? pack_size_ : 0;
    std::size_t any_start = strip.values.width;
    std::size_t start = 0;
    std::size_t in_axis = strip.first_pack == 0 ? 0 : strip.first_pack % packs_per_axis_;
    for (std::size_t pack = 0; pack < strip.packs; in_axis = 0) {
      const std::size_t next_axis = start + axis_ - in_axis * pack_size_;
      const std::size_t end = std::min(strip.packs, pack + packs_per_axis_ - in_axis);
      any_start |= start | (end - pack > 1 ? pack_size_ : 0);
      for (; pack < end; ++pack, start += pack_size_) bounds.starts[pack] = start;
      start = next_axis;
    }
    bounds.starts[strip.packs] = strip.values.width;
    bounds.any_start = any_start;
  }

  [[nodiscard]] constexpr Panel panel(std::size_t tile) const noexcept {
    const std::size_t slab = tile / pieces_ * panel_slabs_;
    const std::size_t slabs = std::min(panel_slabs_, slab_count_ - slab);
    const std::size_t column = tile % pieces_ * tuning::panel_width;
    const std::size_t row = start_of(slab);
    return {{row * inner_ + column, std::min(tuning::panel_width, inner_ - column),
             start_of(slab + slabs) - row, inner_},
            slab * inner_ + column,
            slabs};
  }

  /// Calls action(first row, rows, first pack) for each slab of a panel's band, counted from those
  /// of the band and the panel.
  template <class Action>
  void for_each_slab(const Panel& panel, const Band& band, const Action& action) const {
    if (panel.slabs == 1) return action(0, band, 0);
    std::size_t in_axis = panel.first_pack / inner_ % packs_per_axis_ * pack_size_;
    for (std::size_t row = 0, pack = 0; row < band.rows; pack += inner_) {
      const std::size_t rows = std::min(pack_size_, axis_ - in_axis);
      action(row, Band{0, inner_, rows, inner_}, pack);
      row += rows;
      in_axis = in_axis + rows == axis_ ? 0 : in_axis + rows;
    }
  }

 private:
  std::size_t axis_;
  std::size_t inner_;
  std::size_t pack_size_;
  std::size_t packs_per_axis_;
  std::size_t pack_count_;
  bool even_;
  std::size_t pieces_ = 1;
  std::size_t strip_packs_ = 1;
  std::size_t panel_slabs_ = 1;
  std::size_t slab_count_ = 0;
  std::size_t count_ = 0;
};

}  // namespace uniquant::detail

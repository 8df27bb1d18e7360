#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "uniquant/cpu/copy_bits.hpp"
#include "uniquant/cpu/prefetch_plan.hpp"
#include "uniquant/cpu/staging.hpp"

namespace uniquant::detail {

struct QuantizeJob {
  // As an aggregate, it would be zeroed first, in a tenth of a small call's time.
  QuantizeJob(const QuantizeKernels& with, const Source& from,
              const Packed<std::uint8_t>& to) noexcept
      : kernels(with), source(from), packed(to) {}

  const QuantizeKernels& kernels;
  const Source& source;
  const Packed<std::uint8_t>& packed;
  Tiling tiling{packed.layout};
  /// For packs of several strips: their extents, if they were measured beforehand.
  const scalar::Extent* extents = nullptr;
};

/// One thread's walk over tiles: measure the packs, derive their scales, encode, pack the codes.
/// If the parameters are `Given`, it loads them instead.
template <bool Given = false>
class Quantizer {
 public:
  explicit Quantizer(const QuantizeJob& job) noexcept
      : job_(job), kernels_(job.kernels), values_(job.kernels, job.source) {}

  /// False at the first tile with a value that the format cannot hold.
  [[gnu::noinline]] bool run(std::size_t first_tile, std::size_t end_tile) noexcept {
    for (std::size_t tile = first_tile; tile < end_tile; ++tile) {
      if (!(job_.tiling.is_strided() ? quantize_panel(tile) : quantize_strip(tile))) return false;
    }
    return true;
  }

  /// The extent of the elements [first, end).
  [[gnu::noinline]] scalar::Extent measure(std::size_t first, std::size_t end) noexcept {
    scalar::Extent extent{};
    for (; first < end; first += tuning::stage_values) {
      const Band band{first, std::min(tuning::stage_values, end - first)};
      const Lookahead ahead =
          PrefetchPlan::twice(job_.source, band, tuning::prefetch_bytes).measuring;
      job_.tiling.update(bounds_, {band, 0, 1});
      kernels_.measure_packs(values_.read(band)[0], bounds_, ahead, extents_);
      extent = scalar::merge(extent, {*extents_.low.data(), *extents_.high.data()});
    }
    return extent;
  }

 private:
  bool quantize_strip(std::size_t tile) noexcept {
    const Tiling& tiling = job_.tiling;
    const Strip strip = tiling.strip(tile);
    const Band& band = strip.values;
    if (band.width == 0) return true;
    const bool is_piece = tiling.strips_per_pack() > 1;
    const bool starts_pack = !is_piece || band.first == tiling.start_of(strip.first_pack);
    const bool measures = !is_piece || Given;
    if (!measures && (starts_pack || job_.extents != nullptr)) measure_long_pack(strip.first_pack);

    tiling.update(bounds_, strip);
    const bool whole_vectors = values_.whole_vectors(bounds_.any_start);
    const std::uint8_t* const values = values_.read(band, whole_vectors)[0];
    const auto [measuring, encoding] = PrefetchPlan::of_strip(job_.source, tiling, band);
    if (measures) kernels_.measure_packs(values, bounds_, measuring, extents_);
    if (!derive_encoders(strip.first_pack, strip.packs, starts_pack)) return false;
    // Unsigned bytes too are written in place, where their cache misses overlap the arithmetic.
    const bool in_place = format().bits == 8 && whole_vectors && band.width % 64 == 0;
    const MutableRows codes = in_place ? MutableRows{job_.packed.codes + band.first, 0}
                                       : room_for_codes(band, whole_vectors);
    kernels_.encode_packs(format(), encoders_, values, bounds_, encoding, codes[0]);
    for (std::size_t pack = 0; Given && far_out_ && pack < strip.packs; ++pack) {
      for (std::size_t i = bounds_.start(pack); i < bounds_.start(pack + 1); ++i) {
        encode_one(strip.first_pack + pack, values, i, codes[0]);
      }
    }
    if (codes.data == codes_.data()) write_codes(band);
    if (in_place && !codes_are_bytes(format())) {
      kernels_.pack_codes(format(), codes[0], band.width, codes[0]);
    }
    return true;
  }

  void measure_long_pack(std::size_t pack) noexcept {
    const scalar::Extent extent = job_.extents != nullptr ? job_.extents[pack]
                                                          : measure(job_.tiling.start_of(pack),
                                                                    job_.tiling.start_of(pack + 1));
    clear_extents(1);
    *extents_.low.data() = extent.low;
    *extents_.high.data() = extent.high;
  }

  bool quantize_panel(std::size_t tile) noexcept {
    const Panel panel = job_.tiling.panel(tile);
    const std::size_t width = panel.values.width;
    const PrefetchPlan plan = PrefetchPlan::of_panel(job_.source, panel);
    clear_extents(panel.packs());
    for (std::size_t row = 0; row < panel.values.rows;) {
      const Band band = panel.band_at(row);
      const ConstRows values = values_.read(band);
      job_.tiling.for_each_slab(
          panel, band, [&](std::size_t top, const Band& slab, std::size_t pack) {
            kernels_.measure_columns(values.from(top), slab, plan.measuring.from(0, row + top),
                                     extents_, pack);
          });
      row += band.rows;
    }
    if (!derive_encoders(panel.first_pack, panel.packs(), true)) return false;
    for (std::size_t row = 0; row < panel.values.rows;) {
      const Band band = panel.band_at(row);
      const MutableRows codes = room_for_codes(band, values_.whole_vectors(width));
      const ConstRows values = values_.read(band);
      job_.tiling.for_each_slab(
          panel, band, [&](std::size_t top, const Band& slab, std::size_t pack) {
            kernels_.encode_columns(format(), encoders_, pack, values.from(top), slab,
                                    plan.encoding.from(0, row + top), codes.from(top));
            for (std::size_t i = 0; Given && far_out_ && i < slab.rows * width; ++i) {
              const std::size_t at = top + i / width;
              encode_one(panel.first_pack + pack + i % width, values[at], i % width, codes[at]);
            }
          });
      if (codes.data == codes_.data()) write_codes(band);
      row += band.rows;
    }
    return true;
  }

  void clear_extents(std::size_t packs) noexcept {
    std::fill_n(extents_.low.data(), packs + kernels_.lanes, 0);
    std::fill_n(extents_.high.data(), packs + kernels_.lanes, 0);
  }

  /// Of the strips of a long pack, only the first stores its scale: the others may be other
  /// threads'.
  bool derive_encoders(std::size_t first_pack, std::size_t packs, bool stores) noexcept {
    if constexpr (Given) return load_encoders(first_pack, packs);
    std::array<std::uint8_t, sizeof(float)> discarded{};
    std::uint8_t* scales = discarded.data();
    std::uint8_t* zero_points = discarded.data();
    if (stores) scales = job_.packed.scales_from(first_pack);
    if (stores) zero_points = job_.packed.zero_points_from(first_pack);
    return kernels_.derive_encoders(format(), extents_, packs, encoders_, scales, zero_points);
  }

  [[gnu::noinline]] bool load_encoders(std::size_t first_pack, std::size_t packs) noexcept {
    const Packed<std::uint8_t> packed = job_.packed;
    std::int32_t largest = 0;
    std::int32_t farthest = 0;
    for (std::size_t i = 0; i < packs; ++i) {
      const auto [scale, zero_point] = packed.parameters(first_pack + i);
      const float divisor = scalar::divisor_of(scale);
      const std::int32_t peak = scalar::peak_of({extents_.low.data()[i], extents_.high.data()[i]});
      largest = std::max(largest, peak);
      farthest = std::max(farthest, peak - scalar::magnitude_of(divisor));
      encoders_.high.data()[i] = divisor;
      encoders_.offset.data()[i] = zero_point - code_bias(packed.format);
    }
    std::fill_n(encoders_.high.data() + packs, kernels_.lanes, 1.0F);
    kernels_.invert_divisors(packed.format, encoders_, packs);
    far_out_ = farthest > 13 * exponent_one;
    return largest <= largest_float;
  }

  [[gnu::cold]] void encode_one(std::size_t pack, const std::uint8_t* values, std::size_t index,
                                std::uint8_t* codes) const noexcept {
    const auto [scale, zero_point] = job_.packed.parameters(pack);
    const float value = read_element(ScalarType::Float32, values + index * sizeof(float));
    codes[index] = static_cast<std::uint8_t>(scalar::encode(format(), value, scale, zero_point) -
                                             code_bias(format()));
  }

  MutableRows room_for_codes(const Band& band, bool whole_vectors) noexcept {
    if (band.width < band.pitch) prefetch_codes(job_.packed.codes, band, format().bits);
    if (codes_are_bytes(format()) && whole_vectors) {
      return {job_.packed.codes + band.first, band.pitch};
    }
    return {codes_.data(), band.width};
  }

  /// Packs the staged codes into their place.
  [[gnu::noinline]] void write_codes(const Band& band) noexcept {
    const auto bits = static_cast<std::size_t>(format().bits);
    const Band runs = band.joined();
    for (std::size_t row = 0; row < runs.rows; ++row) {
      const CodeRun run(format().bits, runs.first + row * runs.pitch, runs.width);
      const std::size_t count = run.lead + runs.width;
      std::uint8_t* const to = job_.packed.codes + run.first_byte;
      kernels_.pack_codes(format(), codes_.data() + row * runs.width - run.lead, count,
                          run.exact ? to : dense_.data());
      if (!run.exact) copy_bits(dense_.data(), to, run.lead * bits, count * bits);
    }
  }

  [[nodiscard]] const FormatSpec& format() const noexcept { return job_.packed.format; }

  const QuantizeJob& job_;
  const QuantizeKernels& kernels_;
  Bounds bounds_;
  ValueReader values_;
  Extents extents_;
  Encoders encoders_;
  /// Whether a value is so far beyond a given scale that the kernels' integers could wrap.
  bool far_out_ = false;
  CodeStage codes_;
  CodeStage dense_;
};

}  // namespace uniquant::detail

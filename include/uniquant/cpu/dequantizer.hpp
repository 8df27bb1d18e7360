#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "uniquant/cpu/prefetch_plan.hpp"
#include "uniquant/cpu/staging.hpp"

namespace uniquant::detail {

struct DequantizeJob {
  const DequantizeKernels& kernels;
  Packed<const std::uint8_t> packed;
  Sink sink;
  bool literal = false;
  bool balanced = true;
  bool streaming = packed.layout.size() * size_of(sink.type) >= tuning::streaming_bytes;
  Tiling tiling{packed.layout};
};

/// One thread's walk over tiles: load the scales, unpack the codes, decode them.
class Dequantizer {
 public:
  explicit Dequantizer(const DequantizeJob& job) noexcept
      : job_(job), kernels_(job.kernels), sink_(job.sink), codes_(job.kernels, job.packed) {}

  /// False at the first tile with a scale that is not finite.
  [[gnu::noinline]] bool run(std::size_t first_tile, std::size_t end_tile) noexcept {
    const Tiling& tiling = job_.tiling;
    if (!tiling.is_strided() && job_.sink.is_dense()) {
      const Band last = tiling.strip(end_tile - 1).values;
      own_end_ = last.first + last.width;
    }
    bool valid = true;
    for (std::size_t tile = first_tile; valid && tile < end_tile; ++tile) {
      valid = tiling.is_strided() ? dequantize(tiling.panel(tile)) : dequantize(tiling.strip(tile));
    }
    if (job_.streaming) kernels_.finish_streaming();
    return valid;
  }

  /// Decodes `sink.line` elements from `first` on, and reads no others' codes.
  [[gnu::noinline]] bool run_part(std::size_t first, const Sink& sink) noexcept {
    const Tiling& tiling = job_.tiling;
    sink_ = sink;
    sink_start_ = first;
    own_end_ = first + sink.line;
    bool valid = true;
    while (valid && first < own_end_) {
      const std::size_t pack = job_.packed.layout.pack_of(first);
      if (tiling.is_strided()) {
        const Panel panel = tiling.panel_from(first, pack, own_end_);
        valid = dequantize(panel);
        first += panel.values.width;
      } else {
        const Strip strip = tiling.strip_from(first, pack, own_end_);
        valid = dequantize(strip);
        first += strip.values.width;
      }
    }
    return valid;
  }

 private:
  bool dequantize(const Strip& strip) noexcept {
    if (strip.values.width == 0) return true;
    if (!load_decoders(strip.first_pack, strip.packs)) return false;
    job_.tiling.update(bounds_, strip);
    decode(strip.values, bounds_.any_start,
           [&](ConstRows codes, bool streamed, MutableRows values) {
             kernels_.decode_packs(decoders_, codes[0], bounds_, streamed, values[0]);
           });
    return true;
  }

  bool dequantize(const Panel& panel) noexcept {
    if (!load_decoders(panel.first_pack, panel.packs())) return false;
    for (std::size_t row = 0; row < panel.values.rows;) {
      const Band band = panel.band_at(row);
      decode(band, band.width, [&](ConstRows codes, bool streamed, MutableRows values) {
        job_.tiling.for_each_slab(panel, band,
                                  [&](std::size_t top, const Band& slab, std::size_t pack) {
                                    kernels_.decode_columns(decoders_, pack, codes.from(top), slab,
                                                            streamed, values.from(top));
                                  });
      });
      row += band.rows;
    }
    return true;
  }

  bool load_decoders(std::size_t first_pack, std::size_t packs) noexcept {
    return kernels_.load_decoders(format(), job_.packed.scales_from(first_pack),
                                  job_.packed.zero_points_from(first_pack), packs, job_.literal,
                                  job_.balanced, decoders_);
  }

  /// `offsets` is the bitwise or of where the band's runs start and end.
  template <std::invocable<ConstRows, bool, MutableRows> Kernel>
  void decode(const Band& band, std::size_t offsets, const Kernel& kernel) noexcept {
    const Sink& sink = sink_;
    const Band placed{band.first - sink_start_, band.width, band.rows, band.pitch};
    const bool whole_vectors = (offsets & (kernels_.lanes - 1)) == 0;
    if (job_.streaming) prefetch_codes(job_.packed.codes, band, format().bits);
    const ConstRows codes = codes_are_bytes(format()) && whole_vectors
                                ? ConstRows{job_.packed.codes + band.first, band.pitch}
                                : codes_.read(band);
    const bool has_room = band.first + band.width + kernels_.lanes <= own_end_;
    const bool in_place = sink.type == ScalarType::Float32 && (whole_vectors || has_room) &&
                          !decoders_.may_overflow && sink.holds(placed, 0);
    const MutableRows values = in_place
                                   ? MutableRows{sink.address(placed.first), sink.row_bytes(band)}
                                   : MutableRows{values_.bytes(), band.width * sizeof(float)};
    const bool streamed = job_.streaming && in_place && whole_vectors &&
                          (reinterpret_cast<std::uintptr_t>(values.data) | values.stride) % 16 == 0;
    kernel(codes, streamed, values);
    if (!in_place) write_values(placed);
  }

  /// Converts the staged values into their place.
  void write_values(const Band& band) noexcept {
    const ScalarType type = sink_.type;
    const bool as_they_are = type == ScalarType::Float32 && !decoders_.may_overflow;
    sink_.for_each_run(band, [&](std::uint8_t* to, std::size_t count, std::size_t offset) {
      const std::uint8_t* const floats = values_.bytes() + offset * sizeof(float);
      const bool streams =
          job_.streaming && reinterpret_cast<std::uintptr_t>(to) % sizeof(float) == 0;
      if (streams && type == ScalarType::Float64) {
        stream_doubles(values_.data() + offset, count, to);
      } else if (!as_they_are) {
        kernels_.narrow(type, values_.data() + offset, count, to);
      } else if (streams) {
        kernels_.stream_bytes(floats, count * sizeof(float), to);
      } else {
        std::memcpy(to, floats, count * sizeof(float));
      }
    });
  }

  void stream_doubles(const float* floats, std::size_t count, std::uint8_t* to) const noexcept {
    constexpr std::size_t piece = 128;
    Stage<double, piece> doubles;
    for (std::size_t done = 0; done < count; done += piece) {
      const std::size_t part = std::min(piece, count - done);
      kernels_.narrow(ScalarType::Float64, floats + done, part, doubles.bytes());
      kernels_.stream_bytes(doubles.bytes(), part * sizeof(double), to + done * sizeof(double));
    }
  }

  [[nodiscard]] const FormatSpec& format() const noexcept { return job_.packed.format; }

  const DequantizeJob& job_;
  const DequantizeKernels& kernels_;
  Sink sink_;
  std::size_t sink_start_ = 0;  ///< The element that goes first in the sink.
  /// A vector may run over the end of a strip up to here, since later strips replace those values.
  std::size_t own_end_ = 0;
  Bounds bounds_;
  Decoders decoders_;
  CodeReader codes_;
  ValueStage values_;
};

}  // namespace uniquant::detail

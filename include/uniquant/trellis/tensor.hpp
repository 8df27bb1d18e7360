#pragma once

// A tensor on its own: each chunk after its size in 4 bytes.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "uniquant/cpu/parallel.hpp"
#include "uniquant/tensor/bad_values.hpp"
#include "uniquant/trellis/decoder.hpp"
#include "uniquant/trellis/sample.hpp"
#include "uniquant/trellis/size_search.hpp"

namespace uniquant::detail::trellis {

/// Nearly equal chunks.
struct Cuts {
  explicit Cuts(std::size_t values) : count(values), chunks(ceil_div(count, most_chunk_values)) {}

  [[nodiscard]] std::size_t first(std::size_t chunk) const {
    return std::min(chunk * streams * ceil_div(count, chunks * streams), count);
  }
  [[nodiscard]] Layout layout(std::size_t chunk) const {
    return {.outputs = first(chunk + 1) - first(chunk)};
  }

  std::size_t count;
  std::size_t chunks;
};

class TensorEncoder {
 public:
  TensorEncoder(const TensorView& view, const Workers& workers, Isa isa)
      : view_(view),
        source_(elements_of(view)),
        cuts_(view.shape.count()),
        workers_(workers),
        isa_(isa),
        chunks_(cuts_.chunks) {}

  std::vector<std::uint8_t> encode(double bits) {
    if (!is_finite(static_cast<float>(bits)) || bits < 1 || bits > 16) {
      throw OptionError("bits must be from 1 to 16, not ", bits);
    }
    if (cuts_.count == 0) return {};
    const DefaultFloatEnvironment environment;
    take_sample();
    const Real budget = Real(bits) * static_cast<double>(cuts_.count) / 8;
    const Real count = sample_.nonzero_count();
    const Real slack = budget / 2048 + 8;
    const SizeSearch search{budget - slack, budget, count, sample_.finest_step(),
                            sample_.coarsest_step()};
    const float guess = (Real(sample_.spread()) * 2 / (1 << Real(bits).nearest())).narrow();
    const float step = search.run(guess, [&](float tried) { return predict(tried); });

    // The sample misses by about a hundredth of a bit, which a few chunks make up for.
    const auto fits = [&] { return !(total() > budget) && !(total() < budget - slack); };
    const Real miss = encode_every(1, step) - budget + slack / 2;
    const std::size_t stride = std::min<std::size_t>(cuts_.chunks, 8);
    if (!fits() && stride > 1 && abs(miss) < count / 192) {
      SizeSearch some = search;
      some.values = count / static_cast<double>(stride);
      some.most_trials = 4;
      some.run(some.corrected(step, miss),
               [&](float tried) { return encode_every(stride, tried); });
    }
    if (!fits()) {
      search.run(search.corrected(step, miss), [&](float tried) { return encode_every(1, tried); });
    }
    if (total() > budget) {
      throw OptionError("the budget of ", bits, " bits for each of ", cuts_.count,
                        " values is too small: they take about ", total().value(),
                        " bytes at the least");
    }
    return joined();
  }

 private:
  void take_sample() {
    std::vector<std::vector<float>> groups(
        std::clamp<std::size_t>(cuts_.chunks / 2, std::min<std::size_t>(cuts_.chunks, 4), 64));
    workers_.for_each(groups.size(), [&](std::size_t g) {
      const DefaultFloatEnvironment environment;
      const std::size_t chunk = g * cuts_.chunks / groups.size();
      for_each_sampled(g, cuts_.layout(chunk).outputs, Sample::longest_group, [&](std::size_t i) {
        groups[g].push_back(finite_or_zero(element_at(source_, cuts_.first(chunk) + i)));
      });
    });
    std::vector<float> probes;
    for (std::size_t chunk = 0; chunk < cuts_.chunks; ++chunk) {
      const auto at = [&](std::size_t i) {
        return finite_or_zero(element_at(source_, cuts_.first(chunk) + i));
      };
      for_each_probe(cuts_.layout(chunk).outputs, cuts_.chunks, at,
                     [&](std::size_t i) { probes.push_back(at(i)); });
    }
    sample_ = Sample(std::move(groups), probes, cuts_.count, cuts_.chunks);
  }

  [[nodiscard]] Real predict(float step) const {
    std::vector<Real> sizes(sample_.groups());
    workers_.for_each_with(
        sizes.size(), [&] { return ChunkEncoder(kernels_for(isa_)); },
        [&](std::size_t g, ChunkEncoder& encoder) {
          sizes[g] = sample_.predict(g, {step, sample_.spread()}, encoder);
        });
    Real sum = static_cast<double>(sizeof(std::uint32_t) * cuts_.chunks);
    for (const Real size : sizes) sum += size;
    return sum;
  }

  /// Returns the size of all chunks.
  Real encode_every(std::size_t stride, float step) {
    std::atomic<bool> is_bad = false;
    workers_.for_each_with(
        ceil_div(cuts_.chunks, stride), [&] { return ChunkEncoder(kernels_for(isa_)); },
        [&](std::size_t i, ChunkEncoder& encoder) {
          const std::size_t chunk = i * stride;
          if (!encoder.encode(source_, cuts_.first(chunk), cuts_.layout(chunk),
                              {step, sample_.spread()}, chunks_[chunk])) {
            is_bad = true;
          }
        });
    for (std::size_t i = 0; is_bad; ++i) {
      if (!is_finite(element_at(source_, i))) {
        throw value_error(non_finite_problem(source_, i), view_.shape, view_.order, i,
                          "fix the data");
      }
    }
    return total();
  }

  [[nodiscard]] Real total() const {
    std::size_t size = 0;
    for (const Buffer& chunk : chunks_) size += sizeof(std::uint32_t) + chunk.size();
    return static_cast<double>(size);
  }

  [[nodiscard]] std::vector<std::uint8_t> joined() const {
    std::vector<std::uint8_t> bytes;
    bytes.reserve(static_cast<std::size_t>(total().value()));
    expect_to_fill(bytes.data(), bytes.capacity());
    for (const Buffer& chunk : chunks_) {
      for (int shift = 0; shift < 32; shift += 8) {
        bytes.push_back(static_cast<std::uint8_t>(chunk.size() >> shift));
      }
      bytes.insert(bytes.end(), chunk.data(), chunk.data() + chunk.size());
    }
    return bytes;
  }

  const TensorView& view_;
  Source source_;
  Cuts cuts_;
  const Workers& workers_;
  Isa isa_;
  Sample sample_;
  std::vector<Buffer> chunks_;
};

inline void decode_tensor(std::span<const std::uint8_t> bytes, const MutableTensorView& view,
                          const Workers& workers, Isa isa) try {
  const Cuts cuts(view.shape.count());
  std::vector<std::span<const std::uint8_t>> chunks;
  while (!bytes.empty()) {
    std::uint32_t size = 0;
    rans::require(bytes.size() >= sizeof size);
    std::memcpy(&size, bytes.data(), sizeof size);
    rans::require(bytes.size() - sizeof size >= size);
    chunks.push_back(bytes.subspan(sizeof size, size));
    bytes = bytes.subspan(sizeof size + size);
  }
  rans::require(chunks.size() == cuts.chunks);
  workers.for_each_with(
      cuts.chunks, [&] { return ChunkDecoder(kernels_for(isa)); },
      [&](std::size_t i, ChunkDecoder& decoder) {
        decoder.decode(chunks[i], cuts.layout(i), elements_of(view), cuts.first(i));
      });
} catch (const Malformed&) {
  throw Error("these bytes are damaged, or are not those of a compressed tensor of the shape ",
              view.shape);
}

}  // namespace uniquant::detail::trellis

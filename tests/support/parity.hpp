#pragma once

// Checks a set of CPU kernels against the scalar definition.

#include "support/cases.hpp"
#include "uniquant/cpu/driver.hpp"

namespace test {

inline void check_kernels(const Case& sample, const Arrays& wanted,
                          const uq::detail::QuantizeKernels& quantize,
                          const uq::detail::DequantizeKernels& dequantize, int threads) {
  const auto& [format, layout, type, literal, balanced, input] = sample;
  const std::string description = sample.description();
  INFO(description, ", lanes ", quantize.lanes);
  Arrays got = Arrays::junk_like(wanted);
  const uq::detail::Workers workers(threads);
  REQUIRE(run(quantize, sample.source(),
              {format, layout, got.codes.data(), got.scales.data(), got.zero_points.data()},
              workers));
  REQUIRE((got.scales == wanted.scales));
  REQUIRE((got.zero_points == wanted.zero_points));
  REQUIRE((got.codes == wanted.codes));

  // Streaming is forced, since the outputs here are small.
  for (const bool streaming : {false, true}) {
    std::fill(got.decoded.begin(), got.decoded.end(), 0xa5);
    const uq::detail::DequantizeJob job{
        dequantize,
        {format, layout, got.codes.data(), got.scales.data(), got.zero_points.data()},
        {got.decoded.data(), type, layout.size()},
        literal,
        balanced,
        streaming};
    REQUIRE(uq::detail::run_tiles<uq::detail::Dequantizer>(job, workers));
    REQUIRE((got.decoded == wanted.decoded));

    if (streaming) continue;
    const std::size_t first = layout.size() / 3;
    Bytes part((layout.size() - first) / (literal ? 1 : 2) * size_of(type));
    const uq::detail::Sink sink{part.data(), type, part.size() / size_of(type)};
    REQUIRE(uq::detail::Dequantizer(job).run_part(first, sink));
    REQUIRE(std::equal(part.begin(), part.end(), &wanted.decoded[first * size_of(type)]));
  }
}

}  // namespace test

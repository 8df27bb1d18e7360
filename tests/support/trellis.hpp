#pragma once

#include "support/cases.hpp"
#include "uniquant/compress.hpp"
#include "uniquant/trellis/channels.hpp"

namespace test {

namespace trellis = uq::detail::trellis;

/// Bell-shaped, with some zeros and outliers, from integers alone.
inline std::vector<float> weights(Generator& generator, std::size_t count) {
  const auto zeros = generator.pick<std::size_t>({0, 0, 1, 90});
  std::vector<float> values(count);
  for (float& value : values) {
    int sum = -2 * 4095;
    for (int i = 0; i < 4; ++i) sum += static_cast<int>(generator.below(4096));
    if (generator.below(3000) == 0) sum *= 500;
    value = generator.below(100) < zeros ? 0 : static_cast<float>(sum) * 0x1p-11F;
  }
  return values;
}

/// Codes random chunks of every kind, checks their errors, and that all bytes are as ever.
inline void check_trellis_kernels(const trellis::Kernels& kernels) {
  using uq::detail::context_of;
  Generator generator(1);
  std::uint32_t hash = 0;
  for (int round = 0; round < 150; ++round) {
    trellis::ScaledMatrix matrix{{1 + generator.below(90),
                                  1 + generator.below(round % 10 == 0 ? 1400 : 70),
                                  round % 2 == 0}};
    for (auto [steps, count] :
         {std::pair{&matrix.row_steps, matrix.rows}, {&matrix.column_steps, matrix.columns}}) {
      std::vector<int> exponents(count);
      for (int& exponent : exponents) {
        exponent = round % 3 == 0 ? -static_cast<int>(generator.below(6)) : 0;
      }
      *steps = trellis::ChannelSteps(exponents);
    }
    const std::vector<float> values = weights(generator, matrix.count());
    const trellis::Layout layout = matrix.layout(0, values.size());
    const trellis::Plan plan{generator.pick({2.0F, 0.25F, 0.09375F, 0x1p-7F, 0x1p-13F}), 1,
                             round % 4 < 2, round % 5 < 2};
    uq::detail::Buffer chunk;
    REQUIRE(trellis::ChunkEncoder(kernels).encode(
        uq::detail::elements_of(uq::reshaped(values, {values.size()})), 0, layout, plan, chunk));
    std::vector<float> decoded(values.size());
    trellis::ChunkDecoder(kernels).decode(
        chunk.span(), layout, uq::detail::elements_of(uq::reshaped(decoded, {values.size()})), 0);

    std::size_t wrong = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float allowed =
          values[i] == 0 ? 0 : (plan.cancels_errors ? 9 : 2.5F) * std::max(plan.step, 0x1p-10F);
      wrong += std::abs(decoded[i] - values[i]) <= allowed ? 0U : 1U;
      hash = context_of(hash, bits(decoded[i]));
    }
    CHECK_MESSAGE(wrong == 0, round);
    for (const std::uint8_t byte : chunk.span()) hash = context_of(hash, byte);
  }
  CHECK(hash == 4106750854U);
}

}  // namespace test

// Quantized tensors pass between source files with different flags, and have the same bytes.

#include <cmath>

#include "tuned.hpp"

int main() try {
  std::vector<float> values(600'001);  // enough for threads
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  const Codes tuned = tuned_quantize(values);
  const Codes plain = uniquant::quantize<uniquant::Format<4, 32>>(std::span<const float>(values));
  const std::vector<float> back = tuned_dequantize(plain);
  const bool same = tuned == plain && back == uniquant::dequantize(tuned);
  return same && uniquant::error_stats(values, back).sqnr() > 20 ? 0 : 1;
} catch (...) {
  return 1;
}

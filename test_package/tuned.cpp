#include "tuned.hpp"

Codes tuned_quantize(std::span<const float> values) {
  return uniquant::quantize<uniquant::Format<4, 32>>(values);
}

std::vector<float> tuned_dequantize(const Codes& codes) { return uniquant::dequantize(codes); }

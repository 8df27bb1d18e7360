#pragma once

#include <span>
#include <uniquant/quantize.hpp>
#include <vector>

using Codes = uniquant::Quantized<uniquant::Format<4, 32>>;

Codes tuned_quantize(std::span<const float> values);
std::vector<float> tuned_dequantize(const Codes& codes);

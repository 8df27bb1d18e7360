// What including the library and using one format costs to compile.

#include <uniquant/quantize.hpp>
#include <vector>

std::vector<float> round_trip(const std::vector<float>& weights) {
  return uniquant::dequantize(uniquant::quantize<uniquant::Format<4, 32>>(weights));
}

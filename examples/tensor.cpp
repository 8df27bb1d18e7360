// Quantizes a matrix, looks at the result, and decodes it.

#include <iostream>
#include <uniquant/quantize.hpp>

namespace uq = uniquant;

int main() try {
  using Q4 = uq::Format<4, 32>;  // 4 bits a weight, and a bfloat16 scale for every 32

  Eigen::MatrixXf weights = Eigen::MatrixXf::Random(256, 1024);
  auto q = uq::quantize<Q4>(weights);
  std::cout << q.bits_per_value() << " bits per weight\n";
  std::cout << "the first weight is " << q.code(0) << " * " << q.scale(0) << '\n';

  Eigen::MatrixXf back = uq::dequantize(q);
  std::cout << uq::error_stats(weights, back).sqnr() << " dB\n";

  // In a loop, these reuse the storage that is there.
  uq::quantize_into(weights, q, {.threads = 1});
  uq::dequantize_into(q, back, {.threads = 1});
} catch (const uq::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

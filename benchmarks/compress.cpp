// For targets.py: compresses a file of floats on one thread, and prints the bits a value, the
// signal to noise, and the GB/s of encoding and of decoding.

#include "uniquant/compress.hpp"

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>

namespace uq = uniquant;

int main(int argc, char** argv) try {
  if (argc != 3) throw uq::OptionError("usage: benchmark_compress FILE BITS");
  std::vector<float> values(std::filesystem::file_size(argv[1]) / sizeof(float));
  const std::size_t size = values.size() * sizeof(float);
  std::ifstream(argv[1], std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(size));
  const auto speed = [&](const std::function<void()>& action) {
    double best = 0;
    for (int i = 0; i < 9; ++i) {
      const auto start = std::chrono::steady_clock::now();
      action();
      const std::chrono::duration<double, std::nano> time =
          std::chrono::steady_clock::now() - start;
      best = std::max(best, static_cast<double>(size) / time.count());
    }
    return best;
  };
  uq::Compressed compressed;
  std::vector<float> decoded(values.size());
  const double encoding =
      speed([&] { compressed = uq::compress(values, {.bits = std::stod(argv[2]), .threads = 1}); });
  const double decoding = speed([&] { uq::decompress_into(compressed, decoded, {.threads = 1}); });
  std::cout << compressed.bits_per_value() << ' ' << uq::error_stats(values, decoded).sqnr() << ' '
            << encoding << ' ' << decoding << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Quantizes and restores the Keras model that it is given.

#include <iostream>
#include <uniquant/model.hpp>

int main(int /*argc*/, char** argv) try {
  const auto report = uniquant::quantize(argv[1], {.overwrite = true, .output = "net.uniq"});
  const auto model = uniquant::dequantize_save("net.uniq", {.overwrite = true});
  const bool is_whole = uniquant::inspect(model.saved_path()).parameters() == report.parameters();
  return is_whole && report.output_bytes < report.source_bytes / 10 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Quantizes a Keras model, reads its tensors, and restores it. Usage: example_model MODEL

#include <iostream>
#include <uniquant/model.hpp>

namespace uq = uniquant;

int main(int argc, char** argv) try {
  if (argc != 2) throw uq::OptionError("name one model");

  const uq::Report report =
      uq::quantize(argv[1], {.quant_directory = "out", .quant_name = "net", .overwrite = true});
  std::cout << report.source_bytes << " bytes became " << report.output_bytes << '\n';

  const uq::Model model = uq::dequantize("out/net.uniq");
  for (const uq::TensorReport& tensor : model.tensors()) {
    if (!tensor.format) continue;
    std::cout << uq::printable(tensor.label()) << ": " << tensor.format->bits
              << " bits, starts with " << model.values(tensor.name).front() << '\n';
  }

  const uq::Model saved = uq::dequantize_save(
      "out/net.uniq", {.model_directory = "out", .model_name = "small", .overwrite = true});
  std::cout << "Restored " << saved.saved_path().string() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

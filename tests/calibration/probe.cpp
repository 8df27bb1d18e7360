// Lets the Python tests compare the library with ONNX Runtime and PyTorch. Floats come on standard
// input, and numbers go to standard output.
//
//   observe METHOD A B BATCH CHANNELS   the range and the parameters of each channel
//   given BITS SIGNED ROWS AXIS PACK N  N scales and N zero points, then values: codes and values

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "uniquant/calibration.hpp"

namespace {

namespace uq = uniquant;
using Floats = std::span<const float>;

void observe(const std::string& name, const std::vector<float>& numbers, Floats input) {
  using Method = uq::CalibrationMethod;
  const std::map<std::string, Method> methods{
      {"minmax", Method::MinMax},
      {"mse", Method::Mse},
      {"average", Method::MovingAverage(numbers[0])},
      {"percentile", Method::Percentile(numbers[0], numbers[1])}};
  const auto batch = static_cast<std::size_t>(numbers[2]);
  const auto channels = static_cast<std::size_t>(numbers[3]);
  uq::Observer observer(methods.at(name), {.channel_axis = 1});
  for (; !input.empty(); input = input.subspan(batch)) {
    observer.observe(uq::reshaped(input.first(batch), {batch / channels, channels}));
  }
  for (std::size_t i = 0; i < channels; ++i) {
    const auto [min, max] = observer.range(uq::activation_format, i);
    const auto [scale, zero_point] = observer.parameters()[i];
    std::printf("%.9g %.9g %.9g %d\n", min, max, scale, zero_point);
  }
}

void given(const std::vector<float>& numbers, Floats input) {
  const auto whole = [&](std::size_t i) { return static_cast<int>(numbers[i]); };
  const auto count = static_cast<std::size_t>(whole(5));
  std::vector<uq::Parameters> parameters(count);
  for (std::size_t i = 0; i < count; ++i) {
    parameters[i] = {input[i], static_cast<int>(input[count + i])};
  }
  const Floats values = input.subspan(2 * count);
  const uq::FormatSpec format{whole(0), whole(4), uq::ScalarType::Float32,
                              whole(1) != 0 ? uq::Scheme::Symmetric : uq::Scheme::Asymmetric};
  const auto rows = static_cast<std::size_t>(whole(2));
  const auto q = uq::quantize_with(uq::reshaped(values, {rows, values.size() / rows}), format,
                                   parameters, {.axis = whole(3)});
  const std::vector<float> decoded = uq::dequantize(q);
  for (std::size_t i = 0; i < q.size(); ++i) std::printf("%d %.9g\n", q.code(i), decoded[i]);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const bool observes = words.at(0) == "observe";
  std::vector<float> numbers;
  for (std::size_t i = observes ? 2 : 1; i < words.size(); ++i) {
    numbers.push_back(std::stof(words[i]));
  }
  std::vector<float> input;
  for (float value = 0; std::fread(&value, sizeof value, 1, stdin) == 1;) input.push_back(value);
  observes ? observe(words.at(1), numbers, input) : given(numbers, input);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// Classifies Fashion-MNIST's test images straight from the quantized examples/fashion.keras.
// Usage: example_classify fashion.uniq [FOLDER], with the data of Debian's dataset-fashion-mnist.

#include <zlib.h>

#include <iostream>
#include <string>
#include <uniquant/inference.hpp>
#include <vector>

namespace uq = uniquant;
using Eigen::Index;
using Eigen::MatrixXf;

namespace {

/// Square images, with a column of channels for each pixel.
struct Images {
  MatrixXf pixels;
  Index side;

  [[nodiscard]] Index count() const { return pixels.cols() / (side * side); }

  /// A column for each place of a square window, with the pixels under it.
  [[nodiscard]] Images windows(Index size, Index stride) const {
    const Index places = (side - size) / stride + 1;
    const Index width = size * pixels.rows();
    MatrixXf result(size * width, count() * places * places);
    for (Index i = 0; i < result.cols(); ++i) {
      const Index top = i / (places * places) * side + i / places % places * stride;
      for (Index row = 0; row < size; ++row) {
        result.col(i).segment(row * width, width) =
            Eigen::VectorXf::Map(&pixels(0, (top + row) * side + i % places * stride), width);
      }
    }
    return {result, places};
  }
};

class Classifier {
 public:
  explicit Classifier(const uq::Model& model)
      : edges_(model, "edges"),
        shapes_(model, "shapes"),
        hidden_(model, "hidden"),
        classes_(model, "classes") {
    const auto norm = [&](const std::string& name) -> Eigen::ArrayXf {
      const std::vector<float> values = model.values("norm/" + name);
      return Eigen::ArrayXf::Map(values.data(), std::ssize(values));
    };
    gain_ = norm("gamma") / (norm("moving_variance") + 0.001F).sqrt();
    shift_ = norm("beta") - gain_ * norm("moving_mean");
  }

  /// A column of ten scores for each image.
  [[nodiscard]] MatrixXf scores(Images images) const {
    images = convolve(edges_, images);
    images.pixels = (images.pixels.array().colwise() * gain_).colwise() + shift_;
    images = pool(convolve(shapes_, images));
    const auto flat = MatrixXf::Map(images.pixels.data(), hidden_.inputs(), images.count());
    return classes_ * (hidden_ * flat).cwiseMax(0);
  }

 private:
  static Images convolve(const uq::Linear& layer, const Images& images) {
    const Images windows = images.windows(3, 2);
    return {(layer * windows.pixels).cwiseMax(0), windows.side};
  }

  static Images pool(const Images& images) {
    const Index channels = images.pixels.rows();
    const Images windows = images.windows(2, 2);
    const MatrixXf rows =
        windows.pixels.topRows(2 * channels).cwiseMax(windows.pixels.bottomRows(2 * channels));
    return {rows.topRows(channels).cwiseMax(rows.bottomRows(channels)), windows.side};
  }

  uq::Linear edges_;
  uq::Linear shapes_;
  uq::Linear hidden_;
  uq::Linear classes_;
  Eigen::ArrayXf gain_;
  Eigen::ArrayXf shift_;
};

Eigen::Array<std::uint8_t, 1, Eigen::Dynamic> read(const std::string& path, int header, int size) {
  Eigen::Array<std::uint8_t, 1, Eigen::Dynamic> bytes(header + size);
  gzFile file = gzopen(path.c_str(), "rb");
  const int got = gzread(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  if (got != bytes.size()) throw uq::FileError("cannot read ", path);
  return bytes.tail(size);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw uq::OptionError("name a .uniq file");
  const Classifier classifier{uq::Model(argv[1])};

  constexpr int count = 10'000;
  constexpr int batch = 50;
  constexpr int area = 28 * 28;
  const std::string folder = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
  const auto pixels = read(folder + "/t10k-images-idx3-ubyte.gz", 16, count * area);
  const auto labels = read(folder + "/t10k-labels-idx1-ubyte.gz", 8, count);

  int right = 0;
  for (Index first = 0; first < count; first += batch) {
    const auto images = pixels.segment(first * area, batch * area).cast<float>() / 255;
    const MatrixXf scores = classifier.scores({images.matrix(), 28});
    for (Index i = 0, best = 0; i < batch; ++i) {
      scores.col(i).maxCoeff(&best);
      right += best == labels[first + i] ? 1 : 0;
    }
  }
  std::cout << "Accuracy: " << 100.0 * right / count << "%\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// The libFuzzer targets. An input is a list of named parts, the first of which chooses the target:
//
//   quant.json   the members of a .uniq file, ours or Uni-Quant's, which is restored
//   tensor       a tensor of a manifest, its tables and one chunk, which is decoded
//   settings     a config
//   otherwise    the files of a model, which is quantized; the result must then restore
//
// scripts/fuzz runs each kind of seed that tests/fuzz/seeds.py writes.

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "uniquant/linear.hpp"
#include "uniquant/model.hpp"

namespace {

namespace uq = uniquant;
namespace fs = std::filesystem;
using uq::detail::bytes_of;

struct Part {
  std::string name;
  std::string_view bytes;
};

/// Each starts with "\n==> NAME\n".
std::vector<Part> parts_of(std::string_view input) {
  constexpr std::string_view mark = "\n==> ";
  std::vector<Part> parts;
  while (input.starts_with(mark)) {
    std::string_view part = input.substr(mark.size(), input.find(mark, 1) - mark.size());
    input.remove_prefix(mark.size() + part.size());
    const std::string name(part.substr(0, part.find('\n')));
    if (!uq::detail::stays_inside(name) || name.size() == part.size() || name.size() > 99) {
      return {};
    }
    parts.push_back({name, part.substr(name.size() + 1)});
  }
  return parts;
}

/// Larger models would be slow without reaching more code.
constexpr std::uint64_t most_bytes = 1 << 20;
bool is_small(uq::Progress progress) { return progress.total <= most_bytes; }

class Folder {
 public:
  Folder() { fs::create_directories(path_ / "model"); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const std::string& name) const { return path_ / name; }

 private:
  fs::path path_ = fs::temp_directory_path() / ("uniquant-fuzz-" + std::to_string(::getpid()));
};

void restore(const fs::path& file, const fs::path& target) {
  std::ignore = uq::dequantize_save(file, {.threads = 1, .output = target, .progress = is_small});
}

void open_container(const std::vector<Part>& parts) {
  const Folder folder;
  {
    std::ofstream file(folder / "x.uniq", std::ios::binary);
    uq::detail::ZipWriter zip([&](auto bytes) { file << uq::detail::text_of(bytes); });
    for (const Part& part : parts) {
      zip.add(part.name, part.bytes.size(), uq::detail::ZipWriter::Method::Store,
              [&](const auto& sink) { sink(bytes_of(part.bytes)); });
    }
    zip.finish();
  }
  const uq::Model model = uq::dequantize(folder / "x.uniq", {.threads = 1});
  std::ignore = uq::to_json(model.report());
  for (const uq::TensorReport& tensor : model.tensors()) {
    if (tensor.size_bytes() > most_bytes || tensor.count() == 0) continue;
    try {
      std::ignore = uq::Embedding(model, tensor.name).lookup(1);
      const uq::Linear layer(model, tensor.layer, {.threads = 1, .allow_expanding = true});
      std::ignore = layer * Eigen::VectorXf::Ones(layer.inputs());
    } catch (const uq::OptionError&) {  // NOLINT(bugprone-empty-catch): it is no matrix
    }
  }
  const std::array targets{"restored", "restored.json", "restored.ubj", "restored.safetensors"};
  restore(folder / "x.uniq", folder / targets[parts.size() % targets.size()]);
}

void decode_chunk(const std::vector<Part>& parts) {
  const uq::detail::JsonDocument document{std::string(parts[0].bytes)};
  const uq::detail::Json json(document);
  uq::TensorInfo info;
  info.dtype = json["dtype"].string();
  info.element_size = json["element_size"].count();
  info.shape = {json["count"].count()};
  if (parts.size() != 3 || !uq::detail::has_sane_size(info) || info.size_bytes() > most_bytes) {
    return;
  }
  const auto codec = uq::detail::read_codec(json["codec"], info, bytes_of(parts[1].bytes));
  const uq::detail::Run run{0, info.count()};
  const std::vector<std::uint8_t> chunk(parts[2].bytes.begin(), parts[2].bytes.end());
  if (run.count == 0 || !codec->accepts(run, chunk.size())) return;
  const uq::DequantizeOptions options{
      .literal = json["literal"].is_true(),
      .isa = chunk.size() % 4 == 0 ? uq::Isa::Portable : uq::Isa::Avx512};
  if (const auto* const trees = dynamic_cast<const uq::detail::TreeCodec*>(codec.get())) {
    return trees->decode_trees(run, chunk, options, [](std::size_t, const auto&) {});
  }
  std::vector<std::uint8_t> elements(info.size_bytes());
  codec->decode(run, chunk, std::nullopt, options, uq::Device(), elements.data());
}

[[noreturn]] void fail(std::string_view problem) {
  std::cerr << problem << '\n';
  std::abort();
}

void read_config(std::string_view text) {
  const uq::QuantizationConfig config = uq::config_from_json(std::string(text));
  if (uq::config_from_json(uq::to_json(config)) != config) fail("a config does not come back");
}

void quantize_model(const std::vector<Part>& parts) {
  const Folder folder;
  std::error_code ignored;
  for (const Part& part : parts) {
    const fs::path path = folder / "model" / part.name;
    fs::create_directories(path.parent_path(), ignored);
    // HDF5 files are read by their own library, so they are whole.
    if (part.name.ends_with(".h5")) {
      fs::copy_file(fs::temp_directory_path() / "weights.h5", path, ignored);
    } else if (!part.bytes.starts_with("\x89HDF")) {
      std::ofstream(path, std::ios::binary) << part.bytes;
    }
  }
  uq::quantize(parts.size() == 1 ? folder / "model" / parts[0].name : folder / "model",
               {.threads = 1, .output = folder / "x.uniq", .progress = is_small});
  try {
    restore(folder / "x.uniq", folder / "restored");
  } catch (const uq::FileError& error) {
    fail(error.what());
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const std::vector<Part> parts = parts_of(uq::detail::text_of({data, size}));
  if (parts.empty()) return -1;
  if (parts[0].name == "quant.json") {
    open_container(parts);
  } else if (parts[0].name == "tensor") {
    decode_chunk(parts);
  } else if (parts[0].name == "settings") {
    read_config(parts[0].bytes);
  } else {
    quantize_model(parts);
  }
  return 0;
} catch (const uq::Error&) {
  return 0;
}

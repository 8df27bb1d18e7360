#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "uniquant/model/layers.hpp"
#include "uniquant/model/paths.hpp"
#include "uniquant/model/report.hpp"
#include "uniquant/model/restorer.hpp"

namespace uniquant {

/// An open .uniq file, whose tensors are read, checked and decoded on demand. Copies share the
/// file, and threads may share a model.
///
/// A tensor is named by its `name` ("layers/dense/vars/0") or its `label()` ("classifier/kernel").
class Model {
 public:
  /// Needs no adapter, and so cannot open the files of Uni-Quant, as `dequantize` does.
  explicit Model(const std::filesystem::path& path, const DequantizeOptions& options = {})
      : Model(detail::Container(detail::Region::open(path)), options) {}

  [[nodiscard]] const Report& report() const noexcept { return state_->report; }
  [[nodiscard]] const std::vector<TensorReport>& tensors() const noexcept {
    return report().tensors;
  }
  [[nodiscard]] const TensorReport& tensor(std::string_view name) const {
    return tensors()[find(name)];
  }

  /// A tensor's elements in row-major order, converted to `T`.
  template <Scalar T = float>
  [[nodiscard]] std::vector<T> values(std::string_view name) const {
    std::vector<T> result = detail::make_vector<T>({tensor(name).count()});
    read(name, result);
    return result;
  }

  /// Fills a range with the elements from `first` on. Touches only the chunks that hold them.
  template <detail::ScalarRange Range>
  void read(std::string_view name, Range&& values, std::size_t first = 0) const {
    using T = std::ranges::range_value_t<Range>;
    decode(stored(name), {first, std::ranges::size(values)}, scalar_type_of<T>, options_,
           std::ranges::data(values));
  }

  /// A tensor in its own `dtype`, as a restored model holds it.
  [[nodiscard]] std::vector<std::uint8_t> bytes(std::string_view name) const {
    const detail::StoredTensor& source = stored(name);
    std::vector<std::uint8_t> result(source.info.size_bytes());
    workers_.for_each(source.chunks.size(), [&](std::size_t i) {
      const detail::Chunk& chunk = source.chunks[i];
      detail::Buffer encoded;
      state_->container.decode(source, chunk, std::nullopt, options_, Device(), encoded,
                               result.data() + chunk.run.first * source.info.element_size);
    });
    return result;
  }

  /// The stored codes and scales of a tensor in packs. Its shape is the layout: (outer, axis,
  /// inner).
  [[nodiscard]] Quantized<FormatSpec> quantized(std::string_view name) const {
    const detail::StoredTensor& source = stored(name);
    const auto* const codec = dynamic_cast<const detail::PackCodec*>(source.codec.get());
    if (codec == nullptr) {
      throw OptionError("the tensor ", detail::quote(name), " has no codes: it is ",
                        source.codec->name());
    }
    Quantized<FormatSpec> whole = codec->make_whole();
    detail::Buffer buffer;
    for (const detail::Chunk& chunk : source.chunks) {
      state_->container.read(source, chunk, buffer);
      codec->gather(chunk.run, buffer.span(), whole);
    }
    return whole;
  }

  /// Checks every checksum and decodes every tensor. Throws a FileError for the first fault.
  void verify(const ProgressCallback& progress = {}) const {
    detail::ModelRestorer(state_->container, options_, progress).verify();
  }

  /// Where `dequantize_save` put this model; otherwise empty.
  [[nodiscard]] const std::filesystem::path& saved_path() const noexcept { return saved_path_; }

 private:
  friend class Embedding;
  friend class Linear;
  friend class ModelFormats;

  Model(detail::Container container, const DequantizeOptions& options)
      : state_(std::make_shared<State>(std::move(container))),
        options_(options),
        workers_(options.threads, options.pool) {}

  struct State {
    explicit State(detail::Container opened)
        : container(std::move(opened)),
          report(detail::report_of(container.manifest(), {}, container.path(),
                                   container.file().size)) {
      for (std::size_t i = 0; i < report.tensors.size(); ++i) {
        names.emplace(report.tensors[i].name, i);
        labels.emplace(report.tensors[i].label(), i);
        if (report.tensors[i].role != Role::Optimizer) layers.emplace(report.tensors[i].layer, i);
      }
    }

    detail::Container container;
    Report report;
    std::map<std::string_view, std::size_t> names;
    std::multimap<std::string, std::size_t, std::less<>> labels;
    std::multimap<std::string_view, std::size_t> layers;
  };

  [[nodiscard]] std::size_t find(std::string_view name, const char* what = "tensor ") const {
    if (const auto found = state_->names.find(name); found != state_->names.end()) {
      return found->second;
    }
    const std::size_t matches = state_->labels.count(name);
    if (matches == 1) return state_->labels.find(name)->second;
    throw OptionError(printable(report().output.string()),
                      matches == 0 ? " has no " : " has several ", matches == 0 ? what : "tensors ",
                      detail::quote(name), "; tensors() lists their names");
  }

  [[nodiscard]] const detail::StoredTensor& stored(std::string_view name) const {
    return state_->container.manifest().tensors[find(name)];
  }

  void decode(const detail::StoredTensor& source, detail::Run wanted, ScalarType type,
              const DequantizeOptions& options, void* elements) const {
    const std::size_t count = source.info.count();
    if (wanted.first > count || wanted.count > count - wanted.first) {
      throw OptionError("the tensor ", detail::quote(source.info.label()), " has ", count,
                        " elements, too few for ", wanted.count, " from index ", wanted.first);
    }
    if (wanted.count == 0) return;
    const std::span chunks = source.chunks_of(wanted);
    workers_.for_each(chunks.size(), [&](std::size_t i) {
      detail::Buffer encoded;
      state_->container.read(source, chunks[i], encoded);
      state_->container.decode_part(source, chunks[i], encoded.span(), wanted, type, options,
                                    static_cast<std::uint8_t*>(elements));
    });
  }

  /// What `Linear` computes with: the stored numbers, whatever `literal` and `balanced` say.
  [[nodiscard]] detail::linear::LayerWeights weights_of(std::string_view name, bool allow_expanding,
                                                        std::optional<Axes> output_axes) const {
    const detail::Manifest& manifest = state_->container.manifest();
    const auto [matrix, bias] = layer(name);
    detail::linear::LayerWeights weights{.shape = detail::matrix_shape({matrix, bias}, output_axes),
                                         .activations = detail::activations_of(*matrix, manifest)};
    if (bias != nullptr) {
      weights.bias.resize(weights.shape.outputs);
      decode(*bias, {0, weights.bias.size()}, ScalarType::Float32, {}, weights.bias.data());
    }
    if (matrix->codec->format()) {
      weights.codes = quantized(matrix->info.name);
      return weights;
    }
    const std::size_t count = matrix->info.count();
    weights.float_type = detail::type_to_hold(*matrix, allow_expanding);
    weights.floats.reset(count * size_of(weights.float_type));
    decode(*matrix, {0, count}, weights.float_type, {}, weights.floats.data());
    return weights;
  }

  /// A layer's matrix and bias, or the tensor of that name, or else what is nested in it.
  [[nodiscard]] detail::StoredLayer layer(std::string_view name) const {
    const std::vector<detail::StoredTensor>& all = state_->container.manifest().tensors;
    const auto& layers = state_->layers;
    std::vector<const detail::StoredTensor*> members;
    const auto add = [&](auto first, auto last) {
      for (; first != last; ++first) members.push_back(&all[first->second]);
    };
    add(layers.lower_bound(name), layers.upper_bound(name));
    if (members.empty() && !state_->names.contains(name) && !state_->labels.contains(name)) {
      // The separators are '.' and '/', which '0' follows.
      add(layers.lower_bound(std::string(name) + '.'), layers.lower_bound(std::string(name) + '0'));
    }
    if (members.empty()) return {&all[find(name, "layer or tensor ")]};
    return detail::layer_of(name, members);
  }

  std::shared_ptr<State> state_;  ///< Never changed while it is shared.
  DequantizeOptions options_;
  detail::Workers workers_;
  std::filesystem::path saved_path_;
};

}  // namespace uniquant

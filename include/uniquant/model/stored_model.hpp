#pragma once

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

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
    T* const data = std::ranges::data(values);
    decode(stored(name), {first, std::ranges::size(values)}, scalar_type_of<T>,
           reinterpret_cast<std::uint8_t*>(data));
  }

  /// A tensor in its own `dtype`, as a restored model holds it.
  [[nodiscard]] std::vector<std::uint8_t> bytes(std::string_view name) const {
    const detail::StoredTensor& source = stored(name);
    std::vector<std::uint8_t> result(source.info.size_bytes());
    decode(source, {0, source.info.count()}, std::nullopt, result.data());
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
      }
    }

    detail::Container container;
    Report report;
    std::map<std::string_view, std::size_t> names;
    std::multimap<std::string, std::size_t, std::less<>> labels;
  };

  [[nodiscard]] std::size_t find(std::string_view name) const {
    if (const auto found = state_->names.find(name); found != state_->names.end()) {
      return found->second;
    }
    const std::size_t matches = state_->labels.count(name);
    if (matches == 1) return state_->labels.find(name)->second;
    throw OptionError(printable(report().output.string()),
                      matches == 0 ? " has no tensor " : " has several tensors ",
                      detail::quote(name), "; tensors() lists their names");
  }

  [[nodiscard]] const detail::StoredTensor& stored(std::string_view name) const {
    return state_->container.manifest().tensors[find(name)];
  }

  void decode(const detail::StoredTensor& source, detail::Run wanted,
              std::optional<ScalarType> type, std::uint8_t* elements) const {
    const std::size_t count = source.info.count();
    if (wanted.first > count || wanted.count > count - wanted.first) {
      throw OptionError("the tensor ", detail::quote(source.info.label()), " has ", count,
                        " elements, too few for ", wanted.count, " from index ", wanted.first);
    }
    if (wanted.count == 0) return;
    const std::size_t size = type ? size_of(*type) : source.info.element_size;
    const std::size_t end = wanted.first + wanted.count;
    const auto chunk_with = [&](std::size_t index) {
      return std::partition_point(
          source.chunks.begin(), source.chunks.end(),
          [&](const detail::Chunk& chunk) { return chunk.run.first + chunk.run.count <= index; });
    };
    const std::span chunks(chunk_with(wanted.first), chunk_with(end - 1) + 1);
    workers_.for_each(chunks.size(), [&](std::size_t i) {
      const detail::Run run = chunks[i].run;
      const std::size_t from = std::max(run.first, wanted.first);
      const std::size_t overlap = std::min(run.first + run.count, end) - from;
      std::uint8_t* const to = elements + (from - wanted.first) * size;
      detail::Buffer encoded;
      detail::Buffer partly_wanted(overlap == run.count ? 0 : run.count * size);
      state_->container.decode(source, chunks[i], type, options_, Device(), encoded,
                               overlap == run.count ? to : partly_wanted.data());
      if (overlap != run.count) {
        std::memcpy(to, partly_wanted.data() + (from - run.first) * size, overlap * size);
      }
    });
  }

  std::shared_ptr<State> state_;  ///< Never changed while it is shared.
  DequantizeOptions options_;
  detail::Workers workers_;
  std::filesystem::path saved_path_;
};

}  // namespace uniquant

#pragma once

// From a .uniq file back to a model: the skeleton's bytes, with decoded tensors in their places.

#include <algorithm>
#include <cstdint>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/container.hpp"
#include "uniquant/model/pipeline.hpp"

namespace uniquant::detail {

class ModelRestorer {
 public:
  ModelRestorer(const Container& container, const DequantizeOptions& options,
                const ProgressCallback& progress, Device device = {})
      : container_(container),
        manifest_(container.manifest()),
        options_(options),
        device_(std::move(device)),
        workers_(options.threads, options.pool),
        meter_(progress, manifest_.tensors),
        skeleton_(container.content()) {
    skeleton_.open(container.member(skeleton_member));
  }

  void save(const Adapter& adapter, const fs::path& target, bool overwrite) {
    RestoredFiles files{
        {},
        {},
        [this](std::size_t file, const ByteSink& sink) { write(file, sink); },
        [this](const TreePrinter& print, const ByteSink& sink) { write_trees(print, sink); }};
    for (const StoredFile& file : manifest_.files) {
      files.names.push_back(file.name);
      files.sizes.push_back(file.size);
    }
    Output output(target, rules(overwrite));
    try {
      adapter.write(files, output);
    } catch (const Malformed& error) {
      throw file_error(container_.path(), "is damaged: ", error.what());
    }
    skeleton_.close();
    output.commit();
  }

  /// Does all that restoring does, but write.
  void verify() {
    for (std::size_t file = 0; file < manifest_.files.size(); ++file) write(file, [](ByteSpan) {});
    skeleton_.close();
    // Only other programs use this checksum.
    skeleton_.extract(container_.member(payload_member), [&](ByteSpan) { meter_.advance(0); });
  }

  [[nodiscard]] OutputRules rules(bool overwrite) const {
    return {
        overwrite, {container_.file()}, [this](const fs::path& path) { protect_sources(path); }};
  }

  /// Hands over the chunks of some tensors, in order.
  void decode(std::span<const std::size_t> chosen,
              const std::function<void(ChunkId, ByteSpan)>& take) {
    meter_.advance(0);
    for_each_chunk(
        manifest_.tensors, chosen, workers_, meter_,
        [&](ChunkId id, Workspace& workspace) {
          const StoredTensor& tensor = manifest_.tensors[id.tensor];
          const Chunk& chunk = tensor.chunks[id.chunk];
          workspace.decoded.reset(chunk.run.count * tensor.info.element_size);
          container_.decode(tensor, chunk, std::nullopt, options_, device_, workspace.encoded,
                            workspace.decoded.data());
        },
        [&](ChunkId id, Workspace& workspace) { take(id, workspace.decoded.span()); });
  }

 private:
  void protect_sources(const fs::path& path) const {
    const auto& sources = manifest_.source_fingerprints;
    if (std::find(sources.begin(), sources.end(), fingerprint(Region::open(path))) !=
        sources.end()) {
      throw file_error(path,
                       "is the original model, whose precision would be lost; choose another name");
    }
  }

  void write(std::size_t file, const ByteSink& sink) {
    const std::vector<StoredTensor>& tensors = manifest_.tensors;
    const std::size_t first = next_tensor_;
    while (next_tensor_ < order_.size() && tensors[order_[next_tensor_]].place.file == file) {
      ++next_tensor_;
    }
    std::uint64_t written = 0;
    decode(std::span(order_).subspan(first, next_tensor_ - first),
           [&](ChunkId id, ByteSpan elements) {
             if (id.chunk == 0) {
               skeleton_.copy_to(sink, tensors[id.tensor].place.offset - written);
               written = tensors[id.tensor].place.offset;
             }
             sink(elements);
             written += elements.size();
           });
    skeleton_.copy_to(sink, manifest_.files[file].size - written);
  }

  void write_trees(const TreePrinter& print, const ByteSink& sink) {
    for_each_chunk(
        manifest_.tensors, order_, workers_, meter_,
        [&](ChunkId id, Workspace& workspace) {
          const StoredTensor& tensor = manifest_.tensors[id.tensor];
          const Chunk& chunk = tensor.chunks[id.chunk];
          const auto* const codec = dynamic_cast<const TreeCodec*>(tensor.codec.get());
          if (codec == nullptr) throw Malformed("it holds no trees");
          workspace.printed.clear();
          container_.use(tensor, chunk, workspace.encoded, [&] {
            codec->decode_trees(chunk.run, workspace.encoded.span(), options_,
                                [&](std::size_t number, const Tree& tree) {
                                  print(number, tree, workspace.printed);
                                });
          });
        },
        [&](ChunkId, Workspace& workspace) { sink(bytes_of(workspace.printed)); });
  }

  const Container& container_;
  const Manifest& manifest_;
  DequantizeOptions options_;
  Device device_;
  Workers workers_;
  ProgressMeter meter_;
  ZipReader skeleton_;
  std::vector<std::size_t> order_ = in_place_order(manifest_.tensors);
  std::size_t next_tensor_ = 0;
};

}  // namespace uniquant::detail

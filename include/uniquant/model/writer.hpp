#pragma once

// Encoding a model's tensors as its manifest plans them, and writing the container.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/container.hpp"
#include "uniquant/model/pipeline.hpp"

namespace uniquant::detail {

/// Each call takes the codecs as they are then, and completes the manifest with chunks and errors.
class ModelWriter {
 public:
  /// Thrown for a value that its tensor's codec cannot hold.
  struct Unencodable : std::exception {};

  using Accept = std::function<bool(std::uint64_t size)>;

  ModelWriter(const SourceModel& source, Manifest& manifest, const ModelOptions& options,
              const Workers& workers)
      : source_(source), manifest_(manifest), options_(options), workers_(workers) {}

  /// Returns the file's size, and keeps it if that is accepted. A dry run only counts it.
  std::uint64_t write_if(const fs::path& target, const Accept& accept) {
    cut_into_chunks();
    const Content payload = [this](const ByteSink& sink) { encode_and_verify(sink); };
    if (options_.dry_run) return write([](ByteSpan) {}, payload);
    std::vector<Region> inputs = source_.inputs;
    if (!options_.calibration_data.empty()) {
      inputs.push_back(Region::open(options_.calibration_data));
    }
    std::uint64_t size = 0;
    Output output(target, {options_.overwrite, inputs});
    output.write_file([&](const ByteSink& sink) { size = write(sink, payload); });
    if (!accept(size)) return size;
    if (expands_too_far(manifest_, size)) {
      throw file_error(source_.inputs.front().file->path(), expansion_problem,
                       ", which readers refuse; give it no size target, or drop repeated tensors");
    }
    output.commit();
    return size;
  }

  /// The size without a payload, with made-up figures that deflate as badly as real ones.
  std::uint64_t overhead() {
    cut_into_chunks();
    std::uint64_t noise = 0;
    const auto next = [&] { return noise = checksum(bytes_of_number(noise)); };
    const auto figure = [&] { return static_cast<double>(next() % 100'000) / 1e4; };
    for (StoredTensor& tensor : manifest_.tensors) {
      for (Chunk& chunk : tensor.chunks) {
        chunk = {chunk.run, 0, chunk.run.count / 2 + next() % (chunk.run.count / 256 + 1), next()};
      }
      if (tensor.codec->is_lossy()) {
        tensor.error = {0, figure(), figure(), figure(), next() % (tensor.info.count() / 64 + 1)};
      }
    }
    return write([](ByteSpan) {}, [](const ByteSink&) {});
  }

  /// The errors that the chosen tensors would have; none for one that its codec cannot hold.
  std::vector<std::optional<ErrorStats>> try_encoding(std::span<const std::size_t> chosen) {
    cut_into_chunks();
    const std::vector<StoredTensor>& tensors = manifest_.tensors;
    std::vector<std::optional<ErrorStats>> errors(tensors.size(), ErrorStats{});
    std::vector<std::atomic<bool>> unencodable(tensors.size());
    ProgressMeter meter(options_.progress, tensors);
    for_each_chunk(
        tensors, chosen, workers_, meter,
        [&](ChunkId id, Workspace& workspace) {
          const StoredTensor& tensor = tensors[id.tensor];
          workspace.error = {};
          if (!encode(id, workspace)) {
            unencodable[id.tensor] = true;
          } else if (const auto type = measured_type(tensor)) {
            workspace.error = measure_error(tensor, tensor.chunks[id.chunk].run, *type, workspace);
          }
        },
        [&](ChunkId id, Workspace& workspace) {
          std::optional<ErrorStats>& error = errors[id.tensor];
          if (unencodable[id.tensor]) error.reset();
          if (error) *error += workspace.error;
        });
    return errors;
  }

 private:
  struct Stopped : std::exception {};

  /// Returns the size.
  std::uint64_t write(const ByteSink& sink, const Content& payload) {
    std::uint64_t size = 0;
    take_fingerprints();
    write_container(
        [&](ByteSpan bytes) {
          size += bytes.size();
          sink(bytes);
        },
        payload,
        [this](const ByteSink& skeleton) {
          for (const SourceFile& file : source_.files) file.skeleton(skeleton);
        },
        manifest_,
        source_.skeleton_is_weights ? ZipWriter::Method::Store : ZipWriter::Method::Deflate);
    return size;
  }

  /// Those with a payload of their own.
  [[nodiscard]] std::vector<std::size_t> originals() const {
    std::vector<std::size_t> indices = indices_below(manifest_.tensors.size());
    std::erase_if(indices, [&](std::size_t i) { return manifest_.tensors[i].same_as.has_value(); });
    return indices;
  }

  void cut_into_chunks() {
    for (StoredTensor& tensor : manifest_.tensors) {
      tensor.cut_into_chunks();
      if (tensor.info.role != Role::Leaves) tensor.error.reset();
    }
  }

  /// Of the files that lose precision. Another may equal its restored copy, which can be replaced.
  void take_fingerprints() {
    std::set<const File*> lossy;
    for (std::size_t i = 0; i < source_.tensors.size(); ++i) {
      if (manifest_.tensors[i].codec->is_lossy()) lossy.insert(source_.tensors[i].bytes.file.get());
    }
    std::vector<std::string>& fingerprints = manifest_.source_fingerprints = {};
    for (const Region& input : source_.inputs) {
      if (lossy.contains(input.file.get())) fingerprints.push_back(fingerprint(input));
    }
    if (fingerprints.empty()) fingerprints.push_back(fingerprint(source_.inputs.front()));
  }

  // The source's checksum is serial, so one thread checks it while the others encode.
  void encode_and_verify(const ByteSink& payload) {
    std::atomic<bool> stopped = false;
    workers_.for_each(source_.verify ? 2 : 1, [&](std::size_t task) {
      try {
        if (task == 0) return encode_tensors(payload, stopped);
        source_.verify([&](ByteSpan) {
          if (stopped) throw Stopped();
        });
      } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): the other task has the error
      } catch (...) {
        stopped = true;
        throw;
      }
    });
  }

  /// Set if the tensor's error is found by decoding it. Leaves were measured in the plan.
  static std::optional<ScalarType> measured_type(const StoredTensor& tensor) {
    return tensor.codec->is_lossy() && tensor.info.role != Role::Leaves ? tensor.info.scalar_type()
                                                                        : std::nullopt;
  }

  /// False if the codec cannot hold the chunk's values.
  bool encode(ChunkId id, Workspace& workspace) const {
    const StoredTensor& tensor = manifest_.tensors[id.tensor];
    const Run run = tensor.chunks[id.chunk].run;
    const std::size_t size = tensor.info.element_size;
    const Region& bytes = source_.tensors[id.tensor].bytes;
    if (bytes.file) bytes.part(run.first * size, run.count * size).read(workspace.elements);
    return tensor.codec->encode(run, workspace.elements.span(), options_.device, workspace.encoded);
  }

  /// The error of the very bytes that are stored, as they will be restored. Always on the CPU, so
  /// that the report checks another device instead of trusting it.
  static ErrorStats measure_error(const StoredTensor& tensor, Run chunk, ScalarType type,
                                  Workspace& workspace) {
    workspace.decoded.reset(workspace.elements.size());
    tensor.codec->decode(chunk, workspace.encoded.span(), type, {}, Device(),
                         workspace.decoded.data());
    return error_stats(TensorView{workspace.elements.data(), type, {chunk.count}},
                       TensorView{workspace.decoded.data(), type, {chunk.count}}, 1);
  }

  void encode_tensors(const ByteSink& payload, const std::atomic<bool>& stopped) {
    std::vector<StoredTensor>& tensors = manifest_.tensors;
    ProgressMeter meter(options_.progress, tensors);
    meter.advance(0);
    for_each_chunk(
        tensors, originals(), workers_, meter,
        [&](ChunkId id, Workspace& workspace) {
          if (stopped) throw Stopped();
          if (!encode(id, workspace)) throw Unencodable();
          StoredTensor& tensor = tensors[id.tensor];
          Chunk& chunk = tensor.chunks[id.chunk];
          chunk.size = workspace.encoded.size();
          chunk.checksum = checksum(workspace.encoded.span());
          if (const auto type = measured_type(tensor)) {
            workspace.error = measure_error(tensor, chunk.run, *type, workspace);
          }
        },
        [&](ChunkId id, Workspace& workspace) {
          StoredTensor& tensor = tensors[id.tensor];
          if (id.chunk == 0) payload(tensor.codec->tables());
          payload(workspace.encoded.span());
          if (measured_type(tensor)) {
            tensor.error = tensor.error.value_or(ErrorStats{}) += workspace.error;
          }
        });
    for (StoredTensor& tensor : tensors) {
      if (!tensor.same_as) continue;
      tensor.error = tensors[*tensor.same_as].error;
      meter.advance(tensor.info.size_bytes());
    }
  }

  const SourceModel& source_;
  Manifest& manifest_;
  const ModelOptions& options_;
  const Workers& workers_;
};

}  // namespace uniquant::detail

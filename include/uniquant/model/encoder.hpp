#pragma once

// From a model to a .uniq file: plan a codec for each tensor, encode in chunks, write the
// container.

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/container/container.hpp"
#include "uniquant/model/activations.hpp"
#include "uniquant/model/duplicates.hpp"
#include "uniquant/model/forest_policy.hpp"
#include "uniquant/model/pipeline.hpp"
#include "uniquant/model/policy.hpp"
#include "uniquant/model/target/size_target.hpp"

namespace uniquant::detail {

class ModelEncoder {
 public:
  /// Reads what the model holds, and such values as planning needs.
  ModelEncoder(const Adapter& adapter, const fs::path& path, const ModelOptions& options)
      : options_(options), workers_(options.threads) {
    const QuantizationConfig config = config_for(options);

    source_ = adapter.read(path, {options.keep_optimizer, pulse_});
    for (const SourceTensor& tensor : source_.tensors) total_bytes_ += tensor.info.size_bytes();
    manifest_.format = adapter.format;
    manifest_.notes = source_.notes;
    for (const Region& input : source_.inputs) manifest_.source_bytes += input.size;
    manifest_.left_out = source_.left_out;
    for (const SourceFile& file : source_.files) manifest_.files.push_back({file.name, file.size});
    manifest_.origin.precision = options.precision;
    if (source_.forest) {
      plan_forest(std::move(*source_.forest), source_.tensors, options, workers_, pulse_,
                  manifest_);
    } else {
      refuse_forest_options(options);
      manifest_.origin.config = config;
      plan(Settings(config, source_));
    }
  }

  /// For a report, with the notes that are not stored.
  [[nodiscard]] Manifest manifest() && {
    manifest_.notes.insert(manifest_.notes.end(), source_.local_notes.begin(),
                           source_.local_notes.end());
    if (has_target(options_)) {
      manifest_.origin.target_bytes = target_of(options_, manifest_.tensors);
    }
    return std::move(manifest_);
  }

  /// Returns the size of the file. A dry run only counts it.
  std::uint64_t save(const fs::path& target) {
    try {
      return try_to_save(target);
    } catch (const Unencodable&) {
      // Rare enough not to read every model twice for.
      keep_unencodable_exact();
    }
    try {
      return try_to_save(target);
    } catch (const Unencodable&) {
      throw file_error(source_.inputs.front().file->path(), "changed while it was read");
    }
  }

 private:
  struct Unencodable : std::exception {};
  struct Stopped : std::exception {};

  void plan(const Settings& settings) {
    ProgressMeter meter(options_.progress, source_.tensors);
    const LayerRanges ranges = input_ranges(options_, settings, source_.tensors, meter);
    if (const auto note = settings.note()) manifest_.notes.push_back(*note);
    const Planner planner(source_.tensors, workers_, meter);
    const std::vector<TensorGroup> duplicates = find_duplicates(source_.tensors, meter);
    std::vector<std::size_t> open;
    manifest_.tensors.reserve(source_.tensors.size());
    for (const SourceTensor& tensor : source_.tensors) {
      Recipe recipe = settings.recipe_for(tensor.info.layer);
      const bool is_mixed = options_.precision == QuantizationPrecision::Mixed &&
                            !recipe.has_own_type && !recipe.forced_to_float;
      if (is_mixed) recipe.qtype = QuantizationType::Int2;
      manifest_.tensors.push_back(planner.plan(tensor, recipe));
      if (is_mixed && manifest_.tensors.back().codec->is_lossy()) {
        open.push_back(manifest_.tensors.size() - 1);
      }
    }
    if (options_.precision == QuantizationPrecision::Mixed) {
      widen_until_good(std::move(open), settings, planner);
    }
    for (const TensorGroup& equal : duplicates) store_once(manifest_.tensors, equal);
    if (const auto note = note_on_output_embedding(manifest_.tensors);
        note && !has_target(options_)) {
      manifest_.notes.push_back(*note);
    }
    assign_activations(manifest_.tensors, settings, ranges);
    if (has_target(options_)) freedoms_ = freedoms_of(manifest_.tensors, settings);
  }

  /// Measures these tensors, and gives the next wider type to those that miss the bound.
  void widen_until_good(std::vector<std::size_t> open, const Settings& settings,
                        const Planner& planner) {
    using enum QuantizationType;
    const float bound = options_.min_sqnr.value_or(30);
    manifest_.origin.min_sqnr = bound;
    std::vector<StoredTensor>& tensors = manifest_.tensors;
    std::vector<std::optional<ErrorStats>> errors;
    const auto drop_good = [&] {
      errors = try_encoding(open);
      std::erase_if(open, [&](std::size_t i) { return errors[i] && errors[i]->sqnr() >= bound; });
    };
    drop_good();
    for (const QuantizationType type : {Int3, Int4, Int5, Int6, Int7, Int8, Fp16, BFloat16}) {
      for (const std::size_t i : open) {
        Recipe recipe = settings.recipe_for(tensors[i].info.layer);
        recipe.qtype = type;
        tensors[i] = planner.plan(source_.tensors[i], recipe);
      }
      drop_good();
    }
    for (const std::size_t i : open) {
      keep_exact(tensors[i], errors[i] ? "no narrower type meets the bound"
                                       : reason_not_to_fit(tensors[i].info, std::nullopt));
    }
  }

  std::uint64_t try_to_save(const fs::path& target) {
    const auto write = [&](const SizeTarget::Accept& accept) { return write_if(target, accept); };
    if (!has_target(options_)) return write([](std::uint64_t) { return true; });
    const std::uint64_t bytes = target_of(options_, manifest_.tensors);
    Allocator allocator(source_.tensors, manifest_.tensors, freedoms_, workers_, pulse_);
    const std::uint64_t size =
        SizeTarget{bytes, allocator, [this] { return overhead(); }, write}.meet();
    if (size > bytes) throw too_small(bytes, size, manifest_.tensors);
    const auto is_coded = [](const StoredTensor& tensor) {
      return tensor.codec->name() == TrellisCodec::id;
    };
    if (size < least_within_reach(bytes) && std::ranges::any_of(manifest_.tensors, is_coded)) {
      source_.local_notes.emplace_back(
          "the file is well under its target: the weights have few distinct values, or are as fine "
          "as they can be without being exact");
    }
    return size;
  }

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

  /// The size without a payload, and with made-up figures that are as hard to compress as real
  /// ones.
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

  std::uint64_t write_if(const fs::path& target, const SizeTarget::Accept& accept) {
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
    if (accept(size)) output.commit();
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

  /// Set if the tensor's error is found by decoding it. Leaves were rounded and measured in the
  /// plan.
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

  void keep_unencodable_exact() {
    const std::vector<std::optional<ErrorStats>> errors =
        try_encoding(indices_below(manifest_.tensors.size()));
    for (std::size_t i = 0; i < errors.size(); ++i) {
      StoredTensor& tensor = manifest_.tensors[i];
      if (!errors[i]) {
        keep_exact(tensor, reason_not_to_fit(tensor.info, tensor.codec->stored_type()));
      }
    }
  }

  const ModelOptions& options_;
  Workers workers_;
  std::mutex pulse_mutex_;
  std::uint64_t total_bytes_ = 0;
  /// Lets the caller cancel long work that has no progress to tell. For any thread.
  std::function<void()> pulse_ = [this] {
    const std::scoped_lock lock(pulse_mutex_);
    if (options_.progress && !options_.progress({0, total_bytes_})) throw Cancelled();
  };
  SourceModel source_;
  Manifest manifest_;
  std::vector<Freedom> freedoms_;  ///< Under a size target.
};

}  // namespace uniquant::detail

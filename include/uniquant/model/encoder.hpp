#pragma once

// From a model to a .uniq file: plan a codec for each tensor, and have the writer follow the plan.

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/model/activations.hpp"
#include "uniquant/model/duplicates.hpp"
#include "uniquant/model/forest_policy.hpp"
#include "uniquant/model/pipeline.hpp"
#include "uniquant/model/policy.hpp"
#include "uniquant/model/target/size_target.hpp"
#include "uniquant/model/writer.hpp"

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
    } catch (const ModelWriter::Unencodable&) {
      // Rare enough not to read every model twice for.
      keep_unencodable_exact();
    }
    try {
      return try_to_save(target);
    } catch (const ModelWriter::Unencodable&) {
      throw file_error(source_.inputs.front().file->path(), "changed while it was read");
    }
  }

 private:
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
      errors = writer_.try_encoding(open);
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
    if (!has_target(options_)) return writer_.write_if(target, [](std::uint64_t) { return true; });
    const std::uint64_t bytes = target_of(options_, manifest_.tensors);
    Allocator allocator(source_.tensors, manifest_.tensors, freedoms_, workers_, pulse_);
    const std::uint64_t size = meet_target(bytes, allocator, writer_, target);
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

  void keep_unencodable_exact() {
    const std::vector<std::optional<ErrorStats>> errors =
        writer_.try_encoding(indices_below(manifest_.tensors.size()));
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
  ModelWriter writer_{source_, manifest_, options_, workers_};
  std::vector<Freedom> freedoms_;  ///< Under a size target.
};

}  // namespace uniquant::detail

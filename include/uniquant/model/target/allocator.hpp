#pragma once

// Sharing a number of bytes among a network's tensors.
//
// Each layer's error, relative to its weights, harms the output about as much as any other's. Then
// the best steps are in proportion to the weights, and to the root of their number, since a finer
// step costs bits for each.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "uniquant/model/target/extras.hpp"
#include "uniquant/model/target/survey.hpp"
#include "uniquant/trellis/size_search.hpp"

namespace uniquant::detail {

/// What a size target may do to a tensor.
enum class Freedom : std::uint8_t { None, Lossless, Narrow, Quantize };

class Allocator {
 public:
  /// Threads call `pulse` at once.
  Allocator(const std::vector<SourceTensor>& sources, std::vector<StoredTensor>& tensors,
            const std::vector<Freedom>& freedoms, const Workers& workers,
            const std::function<void()>& pulse)
      : sources_(sources),
        tensors_(tensors),
        workers_(workers),
        pulse_(pulse),
        items_(tensors.size()) {
    std::uint64_t values = 0;
    std::size_t largest_kernel = 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (freedoms[i] != Freedom::Quantize) continue;
      values += tensors[i].info.count();
      if (tensors[i].info.role != Role::Embedding) {
        largest_kernel = std::max(largest_kernel, tensors[i].info.count());
      }
    }
    const VectorNarrower narrower(sources);
    // The largest first, so that threads finish together.
    const Indices order = order_by(
        tensors, [](const StoredTensor& tensor) { return SIZE_MAX - tensor.info.count(); });
    workers.at_most(most_threads).for_each(order.size(), [&](std::size_t k) {
      const std::size_t i = order[k];
      Item& item = items_[i] = {freedoms[i], std::make_shared<ExactCodec>(tensors[i].info),
                                tensors[i].reason};
      item.size = tensors[i].info.size_bytes();
      if (item.freedom == Freedom::None) return;
      if (const Saving palette = as_palette(sources[i], pulse); palette.codec) {
        item.codec = palette.codec;
        item.size = palette.size;
      } else if (item.freedom == Freedom::Narrow) {
        std::ranges::copy(narrower.narrow(sources[i]), item.narrowed.begin());
      }
      if (item.freedom == Freedom::Quantize) survey(i, values, largest_kernel);
    });
  }

  /// Leaves every tensor that is free exact. Returns about the payload's size.
  Real keep_all() {
    Real size;
    for (std::size_t i = 0; i < items_.size(); ++i) size += keep(i, Vectors::Exact);
    return share_with_copies(size);
  }

  /// Settles all but the coarseness for a payload of this size, and returns the search for it.
  trellis::SizeSearch prepare(Real bytes) {
    choose_what_to_keep(bytes);
    trellis::SizeSearch search{bytes - bytes / 2048 - 4, bytes + bytes / 2048 + 4, values_, 1,
                               0x1p-60F};
    for (const Item& item : items_) {
      if (!item.survey) continue;
      search.finest =
          std::min(search.finest, (item.survey->sample.finest_step() / item.step).narrow());
      search.coarsest =
          std::max(search.coarsest, (item.survey->sample.coarsest_step() / item.step).narrow());
    }
    search.finest = std::min(search.finest, search.coarsest);
    return search;
  }

  /// Gives each tensor its codec, and returns about the payload's size.
  Real assign(float coarseness) {
    pulse_();
    std::vector<Real> sizes(items_.size());
    workers_.for_each_with(
        items_.size(), [] { return trellis::ChunkEncoder(); },
        [&](std::size_t i, trellis::ChunkEncoder& encoder) {
          const DefaultFloatEnvironment environment;
          const Item& item = items_[i];
          sizes[i] = keep(i, vectors_);
          if (!item.survey || item.is_kept) return;
          const auto& [shared, sample] = *item.survey;
          const trellis::Plan plan{step_of(item, sample, coarseness), sample.spread(), false,
                                   cancels_errors(tensors_[i].info, shared->matrix)};
          Real size = static_cast<double>(shared->tables.size());
          for (std::size_t group = 0; group < sample.groups(); ++group) {
            size += sample.predict(group, plan, encoder);
          }
          if (!(size < sizes[i])) return;
          sizes[i] = size;
          StoredTensor& tensor = tensors_[i];
          tensor.codec = std::make_shared<TrellisCodec>(
              shared, tensor.info.scalar_type().value_or(ScalarType::Float32), plan);
          tensor.reason = item.reason;
        });
    Real sum;
    for (const Real size : sizes) sum += size;
    return share_with_copies(sum);
  }

 private:
  static constexpr std::size_t most_threads = 16;
  static constexpr std::uint64_t most_sampled = 4 << 20;

  enum class Vectors : std::uint8_t { Coarse, Fine, Exact };

  struct Item {
    Freedom freedom = Freedom::None;
    std::shared_ptr<const Codec> codec{};  ///< If it is not quantized or narrowed.
    std::string reason{};
    std::uint64_t size = 0;            ///< With that codec, or more.
    std::array<Saving, 3> narrowed{};  ///< By `Vectors`.
    std::optional<Survey::Result> survey{};
    Real step = 0;  ///< For a coarseness of 1.
    bool is_kept = false;
  };

  void survey(std::size_t i, std::uint64_t all_values, std::size_t largest_kernel) {
    const TensorInfo& info = tensors_[i].info;
    Item& item = items_[i];
    item.reason = info.is_guess() ? "taken for a kernel" : name_of(info.role);
    const std::uint64_t share = info.count() / ceil_div(all_values, most_sampled);
    const std::size_t sampled = std::max<std::size_t>(
        std::min<std::uint64_t>(std::max<std::size_t>(info.count() / 64, 4096), share), 64);
    item.survey =
        Survey::of(sources_[i], info.scalar_type().value_or(ScalarType::Float32), sampled, pulse_);
    if (!item.survey) {
      item.reason = "holds NaN, infinity or values of extreme size";
      return;
    }
    // An embedding is used a row at a time, or for the logits, and either way it is no more
    // forgiving for being large.
    const std::size_t count = info.role == Role::Embedding && largest_kernel != 0
                                  ? std::min(info.count(), 2 * largest_kernel)
                                  : info.count();
    // More than the root, since large layers come late in convolutional networks, where errors
    // matter less.
    const Real root = sqrt(Real(static_cast<double>(count)));
    item.step = item.survey->sample.spread() * root * sqrt(root);
  }

  Real keep(std::size_t i, Vectors vectors) {
    const Item& item = items_[i];
    StoredTensor& tensor = tensors_[i];
    if (item.freedom == Freedom::None) return static_cast<double>(fixed_size(tensor));
    tensor.granularity.reset();
    tensor.reason = item.survey ? "fits the target as it is" : item.reason;
    tensor.codec = item.codec;
    const Saving& narrowed = item.narrowed[static_cast<std::size_t>(vectors)];
    if (narrowed.codec) tensor.codec = narrowed.codec;
    return static_cast<double>(narrowed.codec ? narrowed.size : item.size);
  }

  /// Roughly, for packs.
  static std::uint64_t fixed_size(const StoredTensor& tensor) {
    if (tensor.same_as) return 0;
    const std::uint64_t count = tensor.info.count();
    if (const auto format = tensor.codec->format()) {
      return packed_size(count, format->bits) +
             ceil_div(count, static_cast<std::uint64_t>(format->pack_size)) *
                 size_of(format->scale_type);
    }
    const std::optional<ScalarType> type = tensor.codec->stored_type();
    return type ? count * size_of(*type) : tensor.info.size_bytes();
  }

  Real share_with_copies(Real size) {
    for (StoredTensor& tensor : tensors_) {
      if (tensor.same_as) tensor.codec = tensors_[*tensor.same_as].codec;
    }
    return size;
  }

  /// Vectors are narrowed only where that gains something. Levels stop at about 21 bits, so a
  /// target above that keeps the largest tensors that it can afford exact.
  void choose_what_to_keep(Real bytes) {
    Real saving;
    Real left = bytes;
    values_ = 0;
    for (std::size_t i = 0; i < items_.size(); ++i) {
      Item& item = items_[i];
      item.is_kept = false;
      if (item.narrowed[0].codec) saving += static_cast<double>(item.size - item.narrowed[0].size);
      if (item.survey) {
        values_ += item.survey->sample.nonzero_count();
      } else {
        left = left - keep(i, Vectors::Exact);
      }
    }
    vectors_ = left + saving < values_ * 0.5 ? Vectors::Coarse : Vectors::Fine;
    if (saving < bytes / 256 || left > values_ * 1.25) vectors_ = Vectors::Exact;
    for (const std::size_t i :
         order_by(items_, [](const Item& item) { return UINT64_MAX - item.size; })) {
      Item& item = items_[i];
      if (!item.survey || !(left > values_ * 2.5)) continue;
      const Real others = values_ - item.survey->sample.nonzero_count();
      item.is_kept = !(left - static_cast<double>(item.size) < others * 1.5);
      if (!item.is_kept) continue;
      values_ = others;
      left = left - static_cast<double>(item.size);
    }
    values_ = std::max<Real>(values_, 1);
  }

  [[nodiscard]] static float step_of(const Item& item, const trellis::Sample& sample,
                                     float coarseness) {
    return std::clamp<Real>(item.step * coarseness, sample.finest_step(), sample.coarsest_step())
        .narrow();
  }

  /// Over few inputs, it would add more to each weight's error than it takes off their sum.
  static bool cancels_errors(const TensorInfo& tensor, const trellis::ScaledMatrix& matrix) {
    return tensor.role != Role::Embedding && matrix.layout(0, matrix.chunk_length()).inputs >= 24;
  }

  const std::vector<SourceTensor>& sources_;
  std::vector<StoredTensor>& tensors_;
  const Workers& workers_;
  const std::function<void()>& pulse_;
  std::vector<Item> items_;
  Real values_;  ///< That are quantized, and are not zero.
  Vectors vectors_ = Vectors::Exact;
};

}  // namespace uniquant::detail

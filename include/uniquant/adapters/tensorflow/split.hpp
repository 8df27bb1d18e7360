#pragma once

// Taking a bundle apart. The skeleton is a new index and the string tensors. In that index the
// dense tensors have no checksums yet, and the slots that are left out all lie just past the end of
// the first data file, where restoring puts one run of zeros.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/named_roles.hpp"
#include "uniquant/adapters/tensorflow/slices.hpp"
#include "uniquant/adapters/tensorflow/variables.hpp"

namespace uniquant::detail::tensorflow {

class BundleSplitter {
 public:
  /// A model whose first files are the index and the data files, named `prefix` and their suffixes.
  static SourceModel split(const fs::path& index_path, const std::string& prefix,
                           const ReadOptions& options) {
    const auto bundle = std::make_shared<const Bundle>(index_path);
    BundleSplitter splitter(*bundle, options);
    try {
      splitter.run(prefix);
    } catch (const Malformed& error) {
      throw bundle->damaged(error);
    }
    splitter.model_.verify = [bundle](const ByteSink& progress) { bundle->verify(progress); };
    return std::move(splitter.model_);
  }

 private:
  struct Shard {
    std::uint64_t size = 0;
    std::vector<Region> strings;
  };

  BundleSplitter(const Bundle& bundle, const ReadOptions& options)
      : bundle_(bundle), options_(options), shards_(bundle.shards().size()) {}

  void run(const std::string& prefix) {
    const Index& source = bundle_.index();
    const std::vector<Variable> variables = variables_of(bundle_);
    Index index{source.header, source.shards, {}};
    index.entries.reserve(source.entries.size());
    model_.tensors.reserve(source.entries.size());
    std::vector<std::size_t> slots;
    for (std::size_t i = 0; i < source.entries.size(); ++i) {
      const Entry& entry = source.entries[i];
      if (entry.is_piece() && is_joined(entry)) continue;
      const bool is_slot = variables[i].owner == Owner::Slot && !options_.keep_optimizer &&
                           is_joined(entry) && !entry.shape.empty();
      if (is_slot) slots.push_back(i);
      if (!is_slot) index.entries.push_back(keep(entry, variables[i]));
    }
    leave_out(slots, variables, index);
    sort_by(index.entries, &Entry::key);

    model_.is_ordered = false;
    model_.inputs = {bundle_.file()};
    model_.inputs.insert(model_.inputs.end(), bundle_.shards().begin(), bundle_.shards().end());
    model_.files = {SourceFile::of(prefix + ".index", index.serialized())};
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      model_.files.push_back({prefix + shard_suffix(i, shards_.size()), shards_[i].size,
                              [strings = std::move(shards_[i].strings)](const ByteSink& sink) {
                                for (const Region& bytes : strings) bytes.copy_to(sink);
                              }});
    }
    label_by_names(model_.infos(), AxisOrder::OutputsLast);
  }

  /// Strings, and types of unknown size, stay in their pieces.
  static bool is_joined(const Entry& entry) {
    return entry.is_dense() && entry.describe().dtype != "opaque";
  }

  /// Gives an entry its place in the restored data files.
  Entry keep(Entry entry, const Variable& variable) {
    if (!entry.slices.empty() && !is_joined(entry)) return entry;
    Region bytes = entry.slices.empty() ? bundle_.bytes_of(entry) : join_slices(entry);
    Shard& shard = shards_[entry.shard];
    entry.offset = shard.size;
    entry.size = bytes.size;
    shard.size += bytes.size;
    if (!entry.is_dense()) {
      shard.strings.push_back(std::move(bytes));
      return entry;
    }
    entry.checksum = 0;
    model_.tensors.push_back(
        {label(entry, variable), std::move(bytes), {1 + entry.shard, entry.offset}});
    return entry;
  }

  static TensorInfo label(const Entry& entry, const Variable& variable) {
    TensorInfo info = entry.describe();
    // An average of a variable is what that variable is.
    const std::string path = valid_utf8(variable.path);
    const std::size_t average = std::min(path.rfind("/ExponentialMovingAverage"), path.size());
    set_layer_and_variable(info, std::string_view(path).substr(0, average));
    (info.variable.empty() ? info.layer : info.variable) += path.substr(average);
    if (variable.owner != Owner::Model) info.role = Role::Optimizer;
    if (entry.key.find("keras_api/metrics/") != std::string::npos) info.role = Role::Metric;
    return info;
  }

  /// In a scratch file. The entry becomes a whole tensor in the shard of its first piece.
  Region join_slices(Entry& entry) try {
    const TensorInfo info = entry.describe();

    std::vector<Piece> pieces = pieces_of(bundle_, entry, info);
    entry.shard = pieces.front().shard();
    entry.slices.clear();
    if (!joined_) joined_ = scratch_file();
    const std::uint64_t start = joined_->size();
    join(std::move(pieces), info.size_bytes(), [&](ByteSpan bytes) { joined_->append(bytes); });
    return {joined_, start, info.size_bytes()};
  } catch (const Malformed& error) {
    throw Malformed("the tensor ", quote(entry.key), ": ", error.what());
  }

  void leave_out(const std::vector<std::size_t>& slots, const std::vector<Variable>& variables,
                 Index& index) {
    std::uint64_t kept = 0;
    for (const Shard& shard : shards_) kept += shard.size;
    std::vector<Entry> zeroed;
    for (const std::size_t i : slots) {
      const Entry& entry = bundle_.index().entries[i];
      const std::uint64_t size = entry.describe().size_bytes();
      if (size > most_zeros * kept) {  // its variable is not in this checkpoint
        index.entries.push_back(keep(entry, variables[i]));
        continue;
      }
      zeroed.push_back({entry.key, entry.type, entry.shape, 0, 0, size, 0, {}});
      model_.left_out.add(size);
    }
    for (Entry& entry : zeroed) {
      entry.offset = shards_.front().size;
      index.entries.push_back(std::move(entry));
    }
    if (!zeroed.empty()) model_.notes.emplace_back("the optimizer's slots will come back as zeros");
  }

  const Bundle& bundle_;
  const ReadOptions& options_;
  std::vector<Shard> shards_;
  std::shared_ptr<File> joined_;
  SourceModel model_;
};

}  // namespace uniquant::detail::tensorflow

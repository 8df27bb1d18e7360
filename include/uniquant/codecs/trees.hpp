#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "uniquant/codecs/codec.hpp"
#include "uniquant/codecs/exact.hpp"
#include "uniquant/codecs/trees/tables.hpp"
#include "uniquant/codecs/trees/values.hpp"

namespace uniquant::detail {

/// A forest. The tensor is its leaves, and a chunk holds whole trees with all that they have.
class TreeCodec final : public Codec {
 public:
  static constexpr std::string_view id = "trees";

  using Effort = MixingCoder::Effort;

  explicit TreeCodec(QuantizedForest forest) : forest_(std::move(forest)) {
    for (const TreeLevels& levels : forest_.levels) {
      starts_.push_back(starts_.back() + levels.leaves.size());
    }
    if (starts_.back() > most_mixed_leaves) effort_ = Effort::First;
    const DefaultFloatEnvironment environment;
    MixingCoder coder(Effort::Mix, table_values);
    tree_coding::code_tables(coder, forest_.tables, starts_.back());
    tables_ = coder.finish_encoding();
  }

  /// For decoding.
  TreeCodec(Effort effort, ByteSpan tables, std::size_t leaves) : effort_(effort) {
    const DefaultFloatEnvironment environment;
    MixingCoder coder(Effort::Mix, table_values, tables);
    tree_coding::code_tables(coder, forest_.tables, leaves);
    coder.finish_decoding();
  }

  static std::shared_ptr<const Codec> read(Json parameters, const TensorInfo& tensor,
                                           ByteSpan tables) {
    if (tensor.scalar_type() != ScalarType::Float32) throw Malformed("leaves must be float32");
    return std::make_shared<TreeCodec>(parameters["mixes"].flag() ? Effort::Mix : Effort::First,
                                       tables, tensor.count());
  }

  [[nodiscard]] std::string_view name() const override { return id; }
  [[nodiscard]] bool is_lossy() const override { return true; }
  [[nodiscard]] ByteSpan tables() const override { return tables_; }
  void write(JsonWriter& json) const override { json.field("mixes", effort_ == Effort::Mix); }

  /// Equal chunks, and an even number of several, so that threads finish together.
  [[nodiscard]] std::size_t chunk_length(std::size_t first) const override {
    const std::size_t total = starts_.back();
    const std::size_t chunks = total <= chunk_leaves ? 1 : 2 * ceil_div(total, 2 * chunk_leaves);
    return *std::ranges::lower_bound(starts_, std::min(first + ceil_div(total, chunks), total)) -
           first;
  }

  [[nodiscard]] bool accepts(Run run, std::uint64_t size) const override {
    return run.count / most_decisions_per_byte <= size;
  }

  /// The leaves have been rounded with the whole forest.
  [[nodiscard]] bool encode(Run run, ByteSpan /*elements*/, const Device& /*device*/,
                            Buffer& chunk) const override {
    MixingCoder coder(effort_, run.count);
    code(coder, run,
         static_cast<std::uint32_t>(std::ranges::lower_bound(starts_, run.first) - starts_.begin()),
         {});
    chunk.assign(coder.finish_encoding());
    return true;
  }

  void decode(Run run, ByteSpan chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& /*device*/,
              std::uint8_t* elements) const override {
    const ScalarType wanted = type.value_or(ScalarType::Float32);
    decode_levels(run, chunk, [&](std::size_t, Tree&, const TreeLevels& levels) {
      for (const float leaf : leaves_as_asked(levels, options)) {
        ExactCodec::write_number(wanted, leaf, elements);
        elements += size_of(wanted);
      }
    });
  }

  /// Hands over each tree, with its number in the forest.
  void decode_trees(Run run, ByteSpan chunk, const DequantizeOptions& options,
                    const std::function<void(std::size_t, const Tree&)>& take) const {
    decode_levels(run, chunk, [&](std::size_t number, Tree& tree, const TreeLevels& levels) {
      tree.leaves = levels.leaf_values();
      restore_statistics(levels, forest_.tables.features, forest_.tables.penalties, tree);
      if (options.literal || !options.balanced) tree.leaves = leaves_as_asked(levels, options);
      take(number, tree);
    });
  }

 private:
  /// Each chunk learns its odds anew, which costs about 2% at this size.
  static constexpr std::size_t chunk_leaves = std::size_t{1} << 16;
  /// Mixing saves 3 to 14%, and past this many leaves (15 MB of JSON) it would be most of the time.
  static constexpr std::size_t most_mixed_leaves = std::size_t{1} << 17;
  static constexpr std::size_t table_values = 1 << 10;
  static constexpr std::size_t most_decisions_per_byte = std::size_t{8} * rans::certain;

  using TakeLevels = std::function<void(std::size_t, Tree&, const TreeLevels&)>;

  void decode_levels(Run run, ByteSpan chunk, const TakeLevels& take) const {
    MixingCoder coder(effort_, run.count, chunk);
    code(coder, run, 0, take);
    coder.finish_decoding();
  }

  void code(MixingCoder& coder, Run run, std::uint32_t first_tree, const TakeLevels& take) const {
    using tree_coding::Field;
    const DefaultFloatEnvironment environment;
    tree_coding::ShapeCoder shapes(coder, forest_.tables.features);
    tree_coding::ValueCoder values(coder, forest_.tables);
    std::uint32_t output = 0;
    std::uint32_t width = 1;
    std::uint32_t repeats = 0;
    std::size_t number = coder.number({Field::Setting, {40}}, first_tree);
    for (std::size_t left = run.count; left > 0; ++number) {
      Tree tree = coder.decodes() ? Tree() : forest_.shapes[number];
      TreeLevels levels = coder.decodes() ? TreeLevels() : forest_.levels[number];
      tree.output = coder.change({Field::Output, {repeats, context_of(output, repeats)}},
                                 tree.output, output);
      repeats = std::exchange(output, tree.output) == tree.output ? std::min(repeats + 1, 15U) : 0;
      width = tree.width = coder.change({Field::Setting, {41}}, tree.width, width);
      rans::require(width != 0 && width <= left && output < most_outputs &&
                    width <= most_outputs - output);
      values.code(tree, shapes.code(tree, left / width), number, levels);
      left -= levels.leaves.size();
      if (take) take(number, tree, levels);
    }
  }

  [[nodiscard]] std::vector<float> leaves_as_asked(const TreeLevels& levels,
                                                   const DequantizeOptions& options) const {
    std::vector<float> leaves = levels.leaf_values();
    const std::size_t width = levels.grids.size();
    for (std::size_t k = 0; k < width && (options.literal || !options.balanced); ++k) {
      const Grid& grid = levels.grids[k];
      if (grid.mantissa_bits != 23) refuse_levels(options, "as floats");
      if (!grid.has_levels()) continue;
      // Under a bound, a tree has as many bits as its levels need.
      std::uint32_t half = 1U << forest_.tables.bits >> 1;
      for (std::size_t i = k; i < leaves.size(); i += width) {
        half = std::max(half, std::bit_ceil(size_of_signed(levels.leaves[i])));
      }
      for (std::size_t i = k; i < leaves.size(); i += width) {
        const Real level = Real(levels.leaves[i]) + (options.balanced ? 0 : half);
        leaves[i] = (options.literal ? level : level * grid.step).narrow();
      }
    }
    return leaves;
  }

  Effort effort_ = Effort::Mix;
  QuantizedForest forest_;              ///< Only its tables, when decoding.
  std::vector<std::size_t> starts_{0};  ///< Of each tree's leaves.
  std::vector<std::uint8_t> tables_;
};

}  // namespace uniquant::detail

// The entropy coder and the codec of trees. tests/frameworks has XGBoost's own reader and writer.

#include "uniquant/codecs/trees.hpp"

#include "support/cases.hpp"
#include "uniquant/trees/quantizer.hpp"

namespace {

using namespace uq::detail;  // NOLINT(google-build-using-namespace)

/// The same on every machine, unlike the standard distributions.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint32_t any() {
    state_ = state_ * 6'364'136'223'846'793'005U + 1'442'695'040'888'963'407U;
    return static_cast<std::uint32_t>(state_ >> 32);
  }

  std::uint32_t below(std::size_t end) { return static_cast<std::uint32_t>(any() * end >> 32); }
  float real() {
    return static_cast<float>(static_cast<int>(below(1 << 20)) - (1 << 19)) * 0x1p-19F;
  }

 private:
  std::uint64_t state_;
};

/// A wild tree has any bits for its floats.
Tree random_tree(Dice& dice, bool is_wild) {
  const auto value = [&] { return is_wild ? std::bit_cast<float>(dice.any()) : dice.real(); };
  Tree tree;
  tree.width = 1 + dice.below(2);
  tree.output = dice.below(2);
  tree.nodes.resize(1);
  for (std::uint32_t i = 0, leaves = 0, size = dice.below(200); i < tree.nodes.size(); ++i) {
    const auto next = static_cast<std::uint32_t>(tree.nodes.size());
    const bool is_split = next < size && dice.below(4) != 0;
    if (is_split) tree.nodes.resize(next + 2, {.parent = i});
    Node& node = tree.nodes[i];
    node.is_split = is_split;
    node.link = is_split ? next : leaves++;
    if (is_split || is_wild) {
      node.feature = dice.below(5) * 1000;
      node.threshold = node.feature == 0 ? static_cast<float>(dice.below(50)) : value();
      node.missing_goes_left = dice.below(2) == 0;
      node.is_categorical = dice.below(4) == 0;
    }
    for (std::uint32_t k = 0, category = 0; node.is_categorical && k < 3; ++k) {
      tree.categories.push_back(category += 1 + dice.below(node.feature * 30 + 3));
    }
    node.categories_end = static_cast<std::uint32_t>(tree.categories.size());
  }
  tree.live = static_cast<std::uint32_t>(tree.nodes.size());
  for (std::uint32_t i = 0; i < tree.live; ++i) {
    tree.nodes[i].number = i;
    if (is_wild && i > 1) std::swap(tree.nodes[i].number, tree.nodes[1 + dice.below(i)].number);
  }
  tree.covers.resize(tree.live);
  for (std::size_t i = tree.live; i-- > 0;) {
    const std::uint32_t left = tree.nodes[i].link;
    tree.covers[i] = is_wild                  ? value()
                     : tree.nodes[i].is_split ? tree.covers[left] + tree.covers[left + 1]
                                              : static_cast<float>(1 + dice.below(100)) *
                                                    (tree.output == 0 ? 1 : 0.125F);
    tree.gains.push_back(is_wild ? value() : 2 + value());
  }
  for (std::size_t i = 0; i < std::size_t{tree.leaf_count()} * tree.width; ++i) {
    tree.leaves.push_back(value());
  }
  for (std::size_t i = 0; i < std::size_t{tree.live} * tree.width; ++i) {
    tree.weights.push_back(value());
  }
  return tree;
}

struct Coded {
  Coded(const Forest& forest, const ForestRecipe& recipe) {
    QuantizedForest quantized = ForestQuantizer::quantize(forest, recipe, Workers(0), [] {});
    report = quantized.report;
    run.count = quantized.error.count;
    const TreeCodec codec(std::move(quantized));
    tables = text_of(codec.tables());
    REQUIRE(codec.encode(run, {}, {}, chunk));
  }

  [[nodiscard]] std::vector<Tree> decoded() const {
    std::vector<Tree> trees;
    TreeCodec(MixingCoder::Effort::Mix, bytes_of(tables), run.count)
        .decode_trees(run, chunk.span(), {},
                      [&](std::size_t, const Tree& tree) { trees.push_back(tree); });
    return trees;
  }

  uq::ForestReport report;
  Run run{0, 0};
  std::string tables;
  Buffer chunk;
};

Forest random_forest(std::uint64_t seed, bool has_wild_trees) {
  Dice dice(seed);
  Forest forest{.trees = {}, .factors = {}, .outputs = 3};
  for (int i = 0; i < 12; ++i) {
    forest.trees.push_back(random_tree(dice, has_wild_trees && i % 2 == 0));
  }
  return forest;
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(a, b, {}, bits_in, bits_in);
}

bool same_shape(const Tree& a, const Tree& b) {
  const auto fields = [](const Node& node) {
    return std::array{node.number,
                      node.parent,
                      node.link,
                      node.feature,
                      rank_of(node.threshold),
                      node.categories_end,
                      (node.is_split ? 4U : 0) + (node.is_categorical ? 2 : 0) +
                          (node.missing_goes_left ? 1 : 0)};
  };
  return a.output == b.output && a.categories == b.categories &&
         std::ranges::equal(a.nodes, b.nodes, {}, fields, fields);
}

}  // namespace

TEST_CASE("the mixing coder gives back what it was given") {
  enum class Field : std::uint8_t { Any };
  for (const auto effort : {MixingCoder::Effort::First, MixingCoder::Effort::Mix}) {
    const auto mismatches = [](MixingCoder& coder) {
      Dice dice(1);
      int count = 0;
      for (int i = 0; i < 20'000; ++i) {
        const std::uint32_t value = dice.any() >> dice.below(32);
        const std::uint32_t given = coder.decodes() ? 0 : value;
        const MixingCoder::Topic topic(Field::Any, {dice.below(3), dice.below(99)});
        const std::uint32_t usual = dice.any();
        count += coder.number(topic, given, i % 33) == value ? 0 : 1;
        count += coder.change(topic, given, usual) == value ? 0 : 1;
        count += coder.choice(topic, given, 32, value / 2) == value ? 0 : 1;
        count += coder.plain(given, i % 32) == value % (1U << i % 32) ? 0 : 1;
      }
      return count;
    };
    MixingCoder encoder(effort, 1000);
    CHECK(mismatches(encoder) == 0);
    const std::vector<std::uint8_t> bytes = encoder.finish_encoding();
    MixingCoder decoder(effort, 1000, bytes);
    CHECK(mismatches(decoder) == 0);
    decoder.finish_decoding();

    MixingCoder skewed(effort, 1000);
    Dice dice(2);
    for (int i = 0; i < 80'000; ++i) skewed.flag(Field::Any, dice.below(10) == 0);
    const std::size_t size = skewed.finish_encoding().size();
    CHECK((size > 4600 && size < 4800));  // the entropy is 4,690 bytes
  }
}

TEST_CASE("any forest comes back bit for bit") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Forest forest = random_forest(seed, true);
    const std::vector<Tree> trees =
        Coded(forest, {.mantissa_bits = 23, .statistics = Statistics::Exact}).decoded();
    CHECK(std::ranges::equal(trees, forest.trees, [](const Tree& a, const Tree& b) {
      return same_shape(a, b) && same_bits(a.leaves, b.leaves) && same_bits(a.covers, b.covers) &&
             same_bits(a.gains, b.gains) && same_bits(a.weights, b.weights);
    }));
    CHECK(std::ranges::equal(Coded(forest, {}).decoded(), forest.trees, same_shape));
  }
}

TEST_CASE("the worst leaves add up to nearly the bound") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Forest forest = random_forest(seed, false);
    for (const ForestRecipe& recipe : {ForestRecipe{}, {.bits = 3}, {.max_margin_error = 0.5}}) {
      const Coded coded(forest, recipe);
      std::array<double, 3> worst{};
      for (std::size_t t = 0; const Tree& tree : coded.decoded()) {
        std::array<double, 3> own{};
        for (std::size_t i = 0; i < tree.leaves.size(); ++i) {
          double& error = own[tree.output + i % tree.width];
          error = std::max(error, std::abs(double{tree.leaves[i]} - forest.trees[t].leaves[i]));
        }
        for (std::size_t k = 0; k < 3; ++k) worst[k] += own[k];
        ++t;
      }
      CHECK(std::ranges::max(worst) <= coded.report.margin_error_bound);
      CHECK(std::ranges::max(worst) >= 0.98 * coded.report.margin_error_bound);
      CHECK(coded.report.margin_error_bound <= recipe.max_margin_error.value_or(99));
    }
  }
}

TEST_CASE("compilers and flags do not change the bytes") {
  const Coded coded(random_forest(7, false), {});
  std::uint32_t hash = 0;
  for (const char byte : coded.tables + std::string(text_of(coded.chunk.span()))) {
    hash = context_of(hash, static_cast<std::uint8_t>(byte));
  }
  for (const Tree& tree : coded.decoded()) {
    for (const auto* values : {&tree.leaves, &tree.covers, &tree.gains, &tree.weights}) {
      for (const float value : *values) hash = context_of(hash, bits_in(value));
    }
  }
  CHECK(hash == 2621377878U);
}

TEST_CASE("damaged codes are refused, or decode to some forest") {
  Dice dice(3);
  const Coded whole(random_forest(3, true), {});
  int refused = 0;
  for (int i = 0; i < 300; ++i) {
    Coded coded = whole;
    if (i % 4 == 0) {
      coded.tables[dice.below(coded.tables.size())] ^= 0x10;
    } else {
      coded.chunk.data()[dice.below(coded.chunk.size())] ^= 0x10;
    }
    try {
      std::ignore = coded.decoded();
    } catch (const Malformed&) {
      ++refused;
    }
  }
  CHECK(refused > 100);  // a bit that is coded plainly is only a different value
}

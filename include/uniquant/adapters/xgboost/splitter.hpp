#pragma once

// Takes a model's tokens apart into a forest and a skeleton.
//
// The skeleton is the document as UBJSON, unknown fields and all, with a `Slot` for each value that
// is kept elsewhere. docs/container.md specifies it.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/adapters/xgboost/tree_reader.hpp"
#include "uniquant/io/ubjson.hpp"

namespace uniquant::detail::xgboost {

/// Of all but the trees' nodes.
inline constexpr std::uint64_t max_skeleton_size = std::uint64_t{1} << 30;

inline Token token_of(Slot slot) { return {.mark = Mark::Char, .integer = static_cast<int>(slot)}; }

using Skeleton = std::array<std::string, 3>;
inline constexpr std::size_t document_file = 0;
inline constexpr std::size_t runs_file =
    1;  ///< Pairs of a count and what is left of so many trees.
inline constexpr std::size_t rounds_file = 2;  ///< The differences in iteration_indptr.

struct Parts {
  Skeleton skeleton;
  std::vector<Tree> trees;
  std::vector<double> tree_outputs;
  std::optional<std::vector<float>> tree_factors;  ///< Of dart.
  std::map<std::string, std::string> parameters;   ///< learner_model_param
  std::string objective;
  bool has_trees = false;
  bool has_weights = false;  ///< Of a linear model.
  bool is_snapshot = false;
};

/// Throws Malformed.
class Splitter {
 public:
  /// `pulse` is called now and then.
  explicit Splitter(const std::function<void()>& pulse) : pulse_(pulse) {}

  void operator()(const Token& token) {
    if (scope_ == Scope::Column && !token.closes()) return add_to_column(token);
    take(token);
  }

  /// If a column has just been opened, `read(T(), items)` may add items without tokens.
  template <class Read>
  void fill_column(const Read& read) {
    if (scope_ != Scope::Column) return;
    if (spec_of(column_).type == Mark::Float) return read(float{}, columns_[column_]);
    read(std::int32_t{}, columns_[column_]);
  }

  Parts finish() && {
    end_run();
    if (parts_.is_snapshot) {
      document_.bytes = document_.bytes.substr(model_begin_, model_end_ - model_begin_);
    }
    parts_.skeleton = {std::move(document_.bytes), std::move(runs_.bytes),
                       std::move(rounds_.bytes)};
    return std::move(parts_);
  }

 private:
  /// What an object or a list is.
  enum class Scope : std::uint8_t {
    Outside,
    Root,
    Snapshot,
    Learner,
    Parameters,
    Objective,
    Booster,
    Model,
    Trees,
    Tree,
    TreeParameters,
    Column,
    TreeOutputs,
    TreeFactors,
    LinearWeights,
    Rounds,
    Other,
  };

  struct Step {
    Scope from;
    std::string_view key;
    Mark mark;
    Scope to;
  };

  static constexpr auto steps = [] {
    using enum Scope;
    return std::to_array<Step>({
        {Outside, "", Mark::Object, Root},
        {Root, "Model", Mark::Object, Snapshot},
        {Root, "learner", Mark::Object, Learner},
        {Snapshot, "learner", Mark::Object, Learner},
        {Learner, "learner_model_param", Mark::Object, Parameters},
        {Learner, "objective", Mark::Object, Objective},
        {Learner, "gradient_booster", Mark::Object, Booster},
        {Booster, "gbtree", Mark::Object, Booster},
        {Booster, "model", Mark::Object, Model},
        {Booster, "weight_drop", Mark::Array, TreeFactors},
        {Model, "weight_drop", Mark::Array, TreeFactors},
        {Model, "trees", Mark::Array, Trees},
        {Model, "tree_info", Mark::Array, TreeOutputs},
        {Model, "iteration_indptr", Mark::Array, Rounds},
        {Model, "weights", Mark::Array, LinearWeights},
        {Trees, "", Mark::Object, Tree},
        {Tree, "tree_param", Mark::Object, TreeParameters},
    });
  }();

  template <class... Words>
  [[nodiscard]] Malformed error(const Words&... words) const {
    return in_tree_ ? Malformed("tree ", parts_.trees.size(), ": ", words...)
                    : Malformed("", words...);
  }

  UbjsonWriter& out() { return in_tree_ ? frame_ : scope_ == Scope::Rounds ? rounds_ : document_; }

  [[nodiscard]] std::int64_t integer_in(const Token& token) const {
    const double number =
        (token.mark == Mark::String ? token.parsed<double>() : token.as_double()).value_or(-2);
    const bool is_in_range = number >= -1 && number <= INT32_MAX;
    if (!is_in_range || number != static_cast<std::int32_t>(number)) {
      throw error(quote(key_), " holds something that is not an integer, or is out of range");
    }
    return static_cast<std::int64_t>(number);
  }

  [[nodiscard]] float float_in(const Token& token) const {
    const std::optional<float> number = token.as_float();
    if (!number) throw error(quote(key_), " holds something that is not a number");
    return *number;
  }

  void add_to_column(const Token& token) {
    if (spec_of(column_).type == Mark::Float) return columns_[column_].push_back(float_in(token));
    const bool is_flag = token.mark == Mark::True || token.mark == Mark::False;
    has_flags_ |= is_flag;
    columns_[column_].push_back(is_flag ? (token.mark == Mark::True ? 1 : 0)
                                        : static_cast<double>(integer_in(token)));
  }

  [[gnu::noinline]] void take(const Token& token) {
    if (document_.bytes.size() + runs_.bytes.size() + rounds_.bytes.size() + frame_.bytes.size() >
        max_skeleton_size) {
      throw Malformed("it has over 1 GiB besides its trees");
    }
    if (token.closes()) return close(token);
    if (token.mark == Mark::Key) {
      key_ = token.text;
      return out().write(token);
    }
    if (token.opens()) return open(token);
    if (scope_ == Scope::Trees) throw Malformed("tree ", parts_.trees.size(), " is not an object");
    out().write(replacement(token));
  }

  Token replacement(const Token& token) {
    if (scope_ == Scope::Tree && key_ == "id") {
      if (std::cmp_not_equal(integer_in(token), parts_.trees.size())) {
        throw error("its id is ", integer_in(token));
      }
      return token_of(Slot::Id);
    }
    if (scope_ == Scope::TreeParameters) {
      if (key_ == "size_leaf_vector") width_ = std::max<std::int64_t>(integer_in(token), 1);
      if (key_ == "num_nodes" || key_ == "num_deleted") {
        (key_ == "num_nodes" ? stated_nodes_ : stated_deleted_) = integer_in(token);
        return token_of(key_ == "num_nodes" ? Slot::NodeCount : Slot::DeletedCount);
      }
    }
    if (scope_ == Scope::Objective && key_ == "name") parts_.objective = token.text;
    if (scope_ == Scope::Parameters) {
      parts_.parameters[key_] =
          token.text.empty() ? text(token.as_double().value_or(0)) : std::string(token.text);
    }
    if (scope_ == Scope::TreeOutputs) {
      parts_.tree_outputs.push_back(static_cast<double>(integer_in(token)));
      return Token::of(integer_in(token));
    }
    if (scope_ == Scope::Rounds) {
      return Token::of(integer_in(token) - std::exchange(round_start_, integer_in(token)));
    }
    if (scope_ == Scope::TreeFactors && parts_.tree_factors) {
      parts_.tree_factors->push_back(float_in(token));
    }
    // A formatter may have turned these into integers.
    if (scope_ == Scope::TreeFactors || scope_ == Scope::LinearWeights) {
      return {.mark = Mark::Float, .real = float_in(token)};
    }
    if (token.mark == Mark::Digits && !token.as_double()) {
      throw error(quote(key_), " holds an impossible number");
    }
    return token.mark == Mark::Char ? Token{.mark = Mark::Uint8, .integer = token.integer} : token;
  }

  [[nodiscard]] Scope scope_of(const Token& token) {
    for (const Step& step : steps) {
      if (step.from == scope_ && step.mark == token.mark &&
          (step.key.empty() || step.key == key_)) {
        return step.to;
      }
    }
    if (scope_ == Scope::Trees) throw Malformed("tree ", parts_.trees.size(), " is not an object");
    if (scope_ > Scope::Column && scope_ != Scope::Other) {
      throw error(quote(key_), " holds something that is not a number");
    }
    const auto* const spec = std::ranges::find(column_specs, key_, &ColumnSpec::key);
    if (scope_ != Scope::Tree || token.mark != Mark::Array || spec == column_specs.end()) {
      return Scope::Other;
    }
    column_ = static_cast<Slot>(spec - column_specs.begin());
    return Scope::Column;
  }

  void open(Token token) {
    if (outer_.size() == max_json_depth) {
      throw Malformed("it is nested more than ", max_json_depth, " deep");
    }
    outer_.push_back(std::exchange(scope_, scope_of(token)));
    const auto once = [&](bool was_seen) {
      if (was_seen) throw error(quote(key_), " is there twice");
      return true;
    };
    if (scope_ == Scope::Column) {
      once(!columns_[column_].empty());
      has_flags_ = false;
      return;
    }
    if (scope_ == Scope::Snapshot) model_begin_ = document_.bytes.size();
    if (scope_ == Scope::Learner) parts_.is_snapshot = outer_.back() == Scope::Snapshot;
    if (scope_ == Scope::LinearWeights) parts_.has_weights = true;
    if (scope_ == Scope::TreeFactors && once(parts_.tree_factors.has_value())) {
      parts_.tree_factors.emplace();
    }
    if (scope_ == Scope::Tree) in_tree_ = true;
    if (scope_ == Scope::Rounds || scope_ == Scope::Trees) {
      bool& was_seen = scope_ == Scope::Trees ? parts_.has_trees : has_rounds_;
      was_seen = once(was_seen);
      return document_.write(token_of(scope_ == Scope::Trees ? Slot::Trees : Slot::Rounds));
    }
    // Items that are replaced may not have the list's type.
    const bool keeps_type =
        scope_ == Scope::Other || (scope_ == Scope::LinearWeights && token.items == Mark::Float);
    if (!keeps_type) token.items = Mark::None;
    if (token.items == Mark::Char) token.items = Mark::Uint8;
    out().write(token);
  }

  void close(const Token& token) {
    const Scope closed = std::exchange(scope_, outer_.back());
    outer_.pop_back();
    if (closed == Scope::Column) return close_column();
    if (closed == Scope::Trees || closed == Scope::Rounds) return;
    out().write(token);
    if (closed == Scope::Snapshot) model_end_ = document_.bytes.size();
    if (closed == Scope::Tree) close_tree();
  }

  void close_column() {
    const std::vector<double>& list = columns_[column_];
    Slot slot = column_;
    if (slot == Slot::MissingLeft && has_flags_) slot = Slot::MissingLeftFlags;
    if (slot == Slot::Parents && !list.empty() && list[0] < 0) slot = Slot::ParentsFromMinusOne;
    if (slot == Slot::LeafChildren) leaf_children_at_ = frame_.bytes.size();
    if (slot == Slot::LeafVectors && list.empty()) {
      frame_.bytes += "[]";
    } else {
      frame_.write(token_of(slot));
    }
  }

  void close_tree() {
    pulse_();
    if (width_ > most_outputs) throw error("it has over ", most_outputs, " outputs");
    Tree tree;
    try {
      tree = TreeReader::read(columns_, static_cast<std::uint32_t>(width_));
    } catch (const Malformed& problem) {
      throw error(problem.what());
    }
    if (std::cmp_not_equal(stated_nodes_.value_or(0), tree.nodes.size())) {
      throw error("num_nodes is missing, or is not ", tree.nodes.size());
    }
    const std::size_t deleted = tree.nodes.size() - tree.live;
    if (stated_deleted_ && std::cmp_not_equal(*stated_deleted_, deleted)) {
      throw error("num_deleted is ", *stated_deleted_, ", but the root does not lead to ", deleted,
                  " nodes");
    }
    if (leaf_children_at_ != 0 && columns_[Slot::LeafChildren] != columns_.leaf_children()) {
      keep_leaf_children();
    }
    parts_.trees.push_back(std::move(tree));

    if (frame_.bytes != run_frame_) end_run();
    run_frame_.swap(frame_.bytes);
    ++run_length_;
    frame_.bytes.clear();
    columns_.clear();
    in_tree_ = false;
    width_ = 1;
    stated_nodes_.reset();
    leaf_children_at_ = 0;
    stated_deleted_.reset();
  }

  /// Like an unknown field, since they are not what the tree tells.
  void keep_leaf_children() {
    UbjsonWriter list;
    list.write({.mark = Mark::Array, .integer = Token::uncounted});
    for (const double count : columns_[Slot::LeafChildren]) {
      list.write(Token::of(static_cast<std::int64_t>(count)));
    }
    list.write({Mark::ArrayEnd});
    frame_.bytes.replace(leaf_children_at_, 2, list.bytes);
  }

  void end_run() {
    if (run_length_ == 0) return;
    runs_.write(Token::of(std::exchange(run_length_, 0)));
    runs_.bytes += run_frame_;
  }

  const std::function<void()>& pulse_;
  Parts parts_;
  UbjsonWriter document_;
  UbjsonWriter runs_;
  UbjsonWriter rounds_;
  bool has_rounds_ = false;
  Scope scope_ = Scope::Outside;
  std::vector<Scope> outer_;
  std::string key_;
  std::size_t model_begin_ = 0;  ///< In a snapshot.
  std::size_t model_end_ = 0;
  std::int64_t round_start_ = 0;
  std::string run_frame_;
  std::int64_t run_length_ = 0;

  // Of the tree in hand.
  bool in_tree_ = false;
  UbjsonWriter frame_;
  Columns columns_;
  Slot column_ = Slot::Left;
  bool has_flags_ = false;
  std::int64_t width_ = 1;
  std::optional<std::int64_t> stated_nodes_;
  std::optional<std::int64_t> stated_deleted_;
  std::size_t leaf_children_at_ = 0;
};

}  // namespace uniquant::detail::xgboost

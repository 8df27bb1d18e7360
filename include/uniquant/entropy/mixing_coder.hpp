#pragma once

// Entropy coding that learns as it goes. A value is a few yes-or-no decisions. Each context that
// the caller names has counted the earlier answers, and their odds are mixed with learnt weights.
// All of it is integer arithmetic, and part of the file format.

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "uniquant/entropy/rans.hpp"

namespace uniquant::detail {

/// One context of several facts.
template <std::integral... Facts>
constexpr std::uint32_t context_of(Facts... facts) {
  std::uint32_t hash = 0;
  ((hash = (std::rotl(hash, 15) ^ (static_cast<std::uint32_t>(facts) + 1)) * 0x9e37'79b1), ...);
  return hash;
}

constexpr int width_of(std::uint64_t number) { return static_cast<int>(std::bit_width(number)); }

constexpr std::uint32_t size_of_signed(std::int32_t number) {
  return number < 0 ? 0 - static_cast<std::uint32_t>(number) : static_cast<std::uint32_t>(number);
}

/// Between probabilities, in 4096ths, and their log-odds, in 256ths.
class Logistic {
 public:
  static constexpr int most_odds = 2047;

  constexpr Logistic() {
    constexpr double growth = 1.0039138893383475;  // e^(1/256)
    double ratio = 1;
    for (std::size_t odds = 0; odds <= most_odds; ++odds, ratio *= growth) {
      const auto likely = static_cast<std::uint16_t>(rans::certain * ratio / (1 + ratio));
      probabilities_[most_odds + odds] = std::min<std::uint16_t>(likely + 1, rans::certain - 1);
      probabilities_[most_odds - odds] = rans::certain - probabilities_[most_odds + odds];
    }
    for (std::size_t likely = 0, i = 0; likely < rans::certain; ++likely) {
      while (i < 2 * std::size_t{most_odds} && probabilities_[i] < likely) ++i;
      odds_[likely] = static_cast<std::int16_t>(static_cast<int>(i) - most_odds);
    }
  }

  [[nodiscard]] constexpr int odds(std::uint64_t probability) const { return odds_[probability]; }

  [[nodiscard]] constexpr std::uint16_t probability(int odds) const {
    const int index = std::clamp(odds, -most_odds, most_odds) + most_odds;
    return probabilities_[static_cast<std::size_t>(index)];
  }

 private:
  std::array<std::uint16_t, 2 * most_odds + 1> probabilities_{};
  std::array<std::int16_t, rans::certain> odds_{};
};

inline constexpr Logistic logistic;

/// Encodes or decodes, so that a format is written once for both. Each call returns the value: when
/// encoding the one that it was given, and when decoding the one that it read. Throws Malformed.
class MixingCoder {
 public:
  static constexpr std::size_t most_fields = 48;
  static constexpr std::size_t most_contexts = 4;

  /// Mixing takes four times as long as asking the first context alone.
  enum class Effort : std::uint8_t { First, Mix };

  /// What is coded, and what it may depend on.
  struct Topic {
    template <class Field>
      requires std::is_enum_v<Field>
    Topic(Field kind, std::initializer_list<std::uint32_t> given = {0})  // NOLINT(*-explicit-*)
        : field(static_cast<std::uint32_t>(kind)) {
      for (const std::uint32_t context : given) contexts[count++] = context;
    }

    [[nodiscard]] std::uint32_t hash(std::size_t i) const {
      return context_of(contexts[i], field * most_contexts + i);
    }

    std::uint32_t field;
    std::uint32_t count = 0;
    std::array<std::uint32_t, most_contexts> contexts{};
  };

  /// An encoder. `values` sizes its memory; the decoder must be given the same.
  MixingCoder(Effort effort, std::size_t values)
      : effort_(effort),
        mask_((1U << std::clamp(width_of(values) + 4, 10, 18)) - 1),
        counters_(mask_ + 1) {
    for (Weights& field : weights_) {
      for (auto& input : field) input = {0, 12000, 16000, 20000, 24000, 26000, 28000, 30000};
      field.back().fill(30000);
    }
  }

  /// A decoder.
  MixingCoder(Effort effort, std::size_t values, std::span<const std::uint8_t> bytes)
      : MixingCoder(effort, values) {
    decodes_ = true;
    decoder_ = rans::Decoder(bytes);
  }

  [[nodiscard]] bool decodes() const { return decodes_; }
  [[nodiscard]] std::vector<std::uint8_t> finish_encoding() { return encoder_.finish(); }
  void finish_decoding() const { decoder_.finish(); }

  [[gnu::noinline]] bool flag(const Topic& topic, bool value) { return decide(topic, 0, value); }

  /// The low bits of a value that is as good as random.
  [[gnu::noinline]] std::uint32_t plain(std::uint32_t value, int bits) {
    std::uint32_t result = 0;
    for (int done = 0; done < bits; done += rans::precision) {
      const int spare = rans::precision - std::min(bits - done, rans::precision);
      const std::uint32_t point =
          decodes_ ? decoder_.peek() : (value >> done << spare) % rans::certain;
      pass({static_cast<std::uint16_t>(point >> spare << spare),
            static_cast<std::uint16_t>(1 << spare)});
      result |= point >> spare << done;
    }
    return result;
  }

  /// A value from `first` to `last`, by halving the range of all values of so many `bits`.
  [[gnu::noinline]] std::uint32_t choice(const Topic& topic, std::uint32_t value, int bits,
                                         std::uint32_t first = 0, std::uint32_t last = UINT32_MAX) {
    last = std::min(last, static_cast<std::uint32_t>((std::uint64_t{1} << bits) - 1));
    while (first < last) {
      const int bit = width_of(first ^ last) - 1;
      const std::uint32_t middle = last >> bit << bit;
      const auto question = static_cast<std::uint32_t>(((1ULL << bits) | last) >> (bit + 1));
      const auto odds = [&] {
        return logistic.odds((std::uint64_t{last - middle} + 1) * rans::certain /
                             (std::uint64_t{last - first} + 1));
      };
      const bool is_above = effort_ == Effort::Mix ? mix(topic, question, value >= middle, odds())
                                                   : ask_first(topic, question, value >= middle);
      const std::uint32_t if_below = static_cast<std::uint32_t>(is_above) - 1;
      first = middle ^ ((middle ^ first) & if_below);
      last ^= (last ^ (middle - 1)) & if_below;
    }
    return first;
  }

  /// A value up to `last` that is most often near `usual`, by stepping away from there.
  [[gnu::noinline]] int near(const Topic& topic, int value, int usual, int last) {
    int result = std::clamp(usual, 0, last);
    const bool is_above = result < last && decide(topic, 0, value > result);
    const int step = is_above ? 1 : -1;
    result += is_above ? 1 : 0;
    for (std::uint32_t question = is_above ? 1 : 2;
         result != (is_above ? last : 0) && decide(topic, question, value != result);
         question += 3) {
      result += step;
    }
    return result;
  }

  /// Any value: how many bits it has, its second bit, and the others plainly.
  [[gnu::noinline]] std::uint32_t number(const Topic& topic, std::uint32_t value,
                                         int usual_width = 0) {
    const int width = near(topic, width_of(value), usual_width, 32);
    if (width < 2) return static_cast<std::uint32_t>(width);
    const int rest = width - 2;
    const auto question = static_cast<std::uint32_t>(3 * std::max(width - usual_width + 3, 1));
    const std::uint32_t top = decide(topic, question, (value >> rest & 1) != 0) ? 3 : 2;
    return top << rest | plain(value, rest);
  }

  /// A value that is most often `usual`, or near it. Differences wrap around.
  template <std::integral T>
    requires(sizeof(T) == 4)
  T change(const Topic& topic, T value, T usual = 0, int usual_width = 0) {
    const auto base = static_cast<std::uint32_t>(usual);
    return static_cast<T>(base +
                          difference(topic, static_cast<std::uint32_t>(value) - base, usual_width));
  }

 private:
  /// What one context has seen of one question. Another that hashes to the same place evicts it.
  struct Counter {
    std::uint16_t probability = 1 << 15;
    std::uint8_t count = 0;
    std::uint8_t owner = 0;
  };

  /// Of each input, by the width of its count, in 65536ths. The last input is the caller's odds.
  using Weights = std::array<std::array<std::int32_t, 8>, most_contexts + 1>;

  /// A counter moves by 1 / (count + 1.5), in 32768ths.
  static constexpr std::size_t most_count = 127;
  static constexpr std::size_t caution =
      2;  ///< Added to the count of a context that decides alone.
  static constexpr auto paces = [] {
    std::array<int, most_count + caution + 1> result{};
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = 65536 / static_cast<int>(2 * i + 3);
    return result;
  }();

  static constexpr auto count_widths = [] {
    std::array<std::uint8_t, most_count + 1> result{};
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = static_cast<std::uint8_t>(width_of(i));
    }
    return result;
  }();

  [[gnu::always_inline]] void pass(rans::Interval symbol) {
    decodes_ ? decoder_.take(symbol) : encoder_.put(symbol);
  }

  [[gnu::noinline]] std::uint32_t difference(const Topic& topic, std::uint32_t value,
                                             int usual_width) {
    const std::uint32_t size =
        number(topic, size_of_signed(static_cast<std::int32_t>(value)), usual_width);
    const bool is_negative = size != 0 && decide(topic, UINT32_MAX, value > INT32_MAX);
    return size * (1 - 2 * static_cast<std::uint32_t>(is_negative));
  }

  /// Answers are as good as random, so nothing here branches on one.
  [[gnu::always_inline]] bool pass_answer(std::uint32_t yes, bool answer) {
    if (decodes_) answer = decoder_.peek() < yes;
    const std::uint32_t if_no = static_cast<std::uint32_t>(answer) - 1;
    pass({static_cast<std::uint16_t>(yes & if_no),
          static_cast<std::uint16_t>(yes + ((rans::certain - 2 * yes) & if_no))});
    return answer;
  }

  [[gnu::always_inline]] Counter& counter_for(std::uint32_t hash, std::uint32_t question) {
    Counter& counter = counters_[((hash >> 12) + question) & mask_];
    const auto owner = static_cast<std::uint8_t>(hash >> 4);
    if (counter.owner != owner) counter = {.owner = owner};
    return counter;
  }

  static void count(Counter& counter, bool answer, std::size_t head_start) {
    const int gap = static_cast<int>(answer) * UINT16_MAX - counter.probability;
    counter.probability +=
        static_cast<std::uint16_t>(gap * paces[counter.count + head_start] >> 15);
    counter.count = static_cast<std::uint8_t>(counter.count + (counter.count < most_count ? 1 : 0));
  }

  [[gnu::always_inline]] bool decide(const Topic& topic, std::uint32_t question, bool answer) {
    return effort_ == Effort::Mix ? mix(topic, question, answer, 0)
                                  : ask_first(topic, question, answer);
  }

  [[gnu::always_inline]] bool ask_first(const Topic& topic, std::uint32_t question, bool answer) {
    Counter& counter = counter_for(topic.hash(0), question);
    answer = pass_answer(counter.probability >> 4 | 1, answer);
    count(counter, answer, caution);
    return answer;
  }

  [[gnu::noinline]] bool mix(const Topic& topic, std::uint32_t question, bool answer,
                             int given_odds) {
    std::array<Counter*, most_contexts> counters;      // NOLINT(*-member-init)
    std::array<std::int32_t*, most_contexts> weights;  // NOLINT(*-member-init)
    std::array<int, most_contexts> odds;               // NOLINT(*-member-init)
    Weights& field = weights_[topic.field];
    std::int64_t sum = std::int64_t{field.back()[0]} * given_odds;
    for (std::size_t i = 0; i < topic.count; ++i) {
      counters[i] = &counter_for(topic.hash(i), question);
      weights[i] = &field[i][count_widths[counters[i]->count]];
      odds[i] = logistic.odds(counters[i]->probability >> 4);
      sum += std::int64_t{*weights[i]} * odds[i];
    }
    const int yes = logistic.probability(static_cast<int>(sum >> 16));
    answer = pass_answer(static_cast<std::uint32_t>(yes), answer);

    const int surprise = (static_cast<int>(answer) << rans::precision) - yes;
    const auto learn = [&](std::int32_t& weight, int input) {
      weight = std::clamp(weight + ((input * surprise + 1024) >> 11), -(1 << 20), 1 << 20);
    };
    learn(field.back()[0], given_odds);
    for (std::size_t i = 0; i < topic.count; ++i) {
      learn(*weights[i], odds[i]);
      count(*counters[i], answer, 0);
    }
    return answer;
  }

  Effort effort_;
  std::uint32_t mask_;
  std::vector<Counter> counters_;
  std::array<Weights, most_fields> weights_{};
  bool decodes_ = false;
  rans::Encoder encoder_;
  rans::Decoder decoder_;
};

}  // namespace uniquant::detail

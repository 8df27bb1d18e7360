// Finding the path through the trellis whose levels are nearest to the aims, for a stream in each
// lane. The code is Ungerboeck's of 16 states. A level's second bit picks the branch.

template <class Integers>
Integers next_state(Integers state, Integers branch) {
  return state >> 1 ^ (state & 1) ^ (state & 1) << 3 ^ branch << 1;
}

constexpr std::size_t previous_state(std::size_t state, std::size_t branch) {
  const std::size_t odd = state >> 3;
  return ((state ^ odd ^ branch << 1) & 7) << 1 | odd;
}

/// A metric is a path's squared error, then its last branches, then the state before those. So one
/// minimum picks the better path and records it, and only every eighth step is stored.
inline constexpr std::size_t stride = 8;
inline constexpr int state_bits = 4;
inline constexpr std::int32_t history_mask = (1 << (stride + state_bits)) - 1;
using Metrics = std::array<Ints, trellis::state_count>;

/// More than any detour costs.
inline constexpr std::int32_t forbidden = 1 << 27;

/// Small values are cheaper to store, so all are moved toward zero a little. Exact zeros become 0.
inline Ints softened(Ints aims, Ints is_zero, Ints dead_zone) {
  const Ints plain = aims & (is_zero ^ -1);
  return plain - max(min(plain, dead_zone), splat(0) - dead_zone);
}

inline void advance(Metrics& metrics, Ints aims, Ints dead_zone, Ints mark) {
  const Ints is_zero = aims == splat(trellis::exact_zero);
  // Levels with the same two low bits are four steps apart, which is 8192 here.
  const Ints phase = (softened(aims, is_zero, dead_zone) & 127) << 6;
  std::array<Ints, 4> costs;  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (std::size_t low = 0; low < 4; ++low) {
    const Ints distance = ((phase + (4096 - 2048 * static_cast<int>(low))) & 8191) - 4096;
    costs[low] = distance * distance;
  }
  costs[1] = costs[1] & (is_zero ^ -1);
  costs[2] = costs[2] | mark | (is_zero & forbidden);
  costs[3] = costs[3] | mark | (is_zero & forbidden);
  const Metrics before = metrics;
#pragma GCC unroll 16
  for (std::size_t state = 0; state < trellis::state_count; ++state) {
    const std::size_t odd = state >> 3;
    metrics[state] = min(before[previous_state(state, 0)] + costs[odd],
                         before[previous_state(state, 1)] + costs[odd + 2]);
  }
}

/// Returns the state of the least metric.
inline Ints rebase(Metrics& metrics) {
  Ints least = splat(INT32_MAX);
#pragma GCC unroll 16
  for (std::size_t state = 0; state < trellis::state_count; ++state) {
    metrics[state] = (metrics[state] & ~history_mask) | static_cast<int>(state);
    least = min(least, metrics[state]);
  }
#pragma GCC unroll 16
  for (Ints& metric : metrics) metric = metric - (least & ~history_mask);
  return least & (trellis::state_count - 1);
}

/// Chooses the next `length` levels of each stream, whose paths go on from `states`.
[[gnu::flatten]] inline void search(const std::int32_t* aims, std::size_t length,
                                    std::int32_t dead_zone, trellis::PerStream& states,
                                    std::int32_t* choices) {
  constexpr std::size_t pitch = trellis::streams;
  std::array<Metrics, trellis::longest_search / stride> stored;  // NOLINT(*-member-init)
  const Ints zone = splat(dead_zone);
  for (std::size_t lane = 0; lane < trellis::streams; lane += lanes) {
    auto state = load<Ints>(&states[lane]);
    Metrics metrics;  // NOLINT(*-member-init)
    for (std::size_t s = 0; s < trellis::state_count; ++s) {
      metrics[s] = select(state == splat(static_cast<int>(s)), splat(0), splat(4 * forbidden));
    }
    for (std::size_t first = 0; first < length; first += stride) {
      rebase(metrics);
      Ints mark = splat(1 << state_bits);
      for (std::size_t i = first; i < std::min(first + stride, length); ++i, mark = mark + mark) {
        advance(metrics, load<Ints>(aims + i * pitch + lane), zone, mark);
      }
      stored[first / stride] = metrics;
    }

    // Back along the best path, whose metrics take the place of the first.
    Ints at = rebase(metrics);
    for (std::size_t group = ceil_div(length, stride); group-- > 0;) {
      Metrics& own = stored[group];
      Ints path = own[0];
#pragma GCC unroll 16
      for (std::size_t s = 1; s < trellis::state_count; ++s) {
        path = select(at == splat(static_cast<int>(s)), own[s], path);
      }
      own[0] = path;
      at = path & (trellis::state_count - 1);
    }

    Ints branches = splat(0);
    for (std::size_t i = 0; i < length; ++i) {
      branches = i % stride == 0 ? stored[i / stride][0] >> state_bits : branches >> 1;
      const auto aim = load<Ints>(aims + i * pitch + lane);
      const Ints is_zero = aim == splat(trellis::exact_zero);
      const Ints branch = branches & 1 & (is_zero ^ -1);
      const Ints low = (state & 1) + branch + branch;
      const Ints level = ((softened(aim, is_zero, zone) + 64 - (low << 5)) >> 7 << 2) + low;
      store(choices + i * pitch + lane, ((level + level) & (is_zero ^ -1)) + (state & 1));
      state = next_state(state, branch);
    }
    store(&states[lane], state);
  }
}

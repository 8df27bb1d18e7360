#pragma once

// Working on chunks in parallel, with their results taken in order and memory bounded.

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "uniquant/container/manifest.hpp"
#include "uniquant/cpu/parallel.hpp"
#include "uniquant/model/options.hpp"

namespace uniquant::detail {

/// A chunk among those of a whole model.
struct ChunkId {
  std::size_t tensor;
  std::size_t chunk;
};

/// What a thread holds of the chunk in hand.
struct Workspace {
  Buffer elements;
  Buffer encoded;
  Buffer decoded;
  std::string printed;
  ErrorStats error;
};

/// For all workspaces together. A machine with many cores uses fewer of them rather than more
/// memory.
inline constexpr std::size_t memory_budget = std::size_t{64} << 20;

/// Handing over to another thread takes longer than a small chunk does, so those go several at
/// once.
inline constexpr std::size_t small_chunk = std::size_t{16} << 10;
inline constexpr std::size_t chunks_per_turn = 32;

/// Reports progress, and turns a refusal into an exception.
class ProgressMeter {
 public:
  template <class Described>
  ProgressMeter(const ProgressCallback& callback, const std::vector<Described>& tensors)
      : callback_(callback) {
    for (const Described& tensor : tensors) progress_.total += tensor.info.size_bytes();
  }

  void advance(std::uint64_t bytes) {
    progress_.done += bytes;
    if (callback_ && !callback_(progress_)) throw Cancelled();
  }

 private:
  const ProgressCallback& callback_;
  Progress progress_{0, 0};
};

using ChunkStep = std::function<void(ChunkId, Workspace&)>;

/// For each chunk of the `chosen` tensors, calls `work` on any thread, and then `take` on the
/// same thread, one chunk at a time and in order.
inline void for_each_chunk(const std::vector<StoredTensor>& tensors,
                           std::span<const std::size_t> chosen, const Workers& workers,
                           ProgressMeter& meter, const ChunkStep& work, const ChunkStep& take) {
  const auto bytes_in = [&](ChunkId id) {
    return tensors[id.tensor].chunks[id.chunk].run.count * tensors[id.tensor].info.element_size;
  };
  std::vector<ChunkId> chunks;
  std::vector<std::size_t> turns;  // where each starts
  std::size_t largest = small_chunk * chunks_per_turn;
  for (const std::size_t tensor : chosen) {
    for (std::size_t chunk = 0; chunk < tensors[tensor].chunks.size(); ++chunk) {
      const std::size_t size = bytes_in({tensor, chunk});
      const bool joins = !chunks.empty() &&
                         std::max(size, bytes_in(chunks.back())) <= small_chunk &&
                         chunks.size() - turns.back() < chunks_per_turn;
      if (!joins) turns.push_back(chunks.size());
      chunks.push_back({tensor, chunk});
      largest = std::max(largest, size);
    }
  }
  turns.push_back(chunks.size());

  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::condition_variable turn_changed;
  std::size_t turn = 0;
  bool failed = false;
  const auto pass_turn = [&](bool failing) {
    const std::scoped_lock lock(mutex);
    ++turn;
    failed |= failing;
    turn_changed.notify_all();
  };
  const auto await_turn = [&](std::size_t i) {
    std::unique_lock lock(mutex);
    turn_changed.wait(lock, [&] { return failed || turn == i; });
    return !failed;
  };
  const Workers team = workers.at_most(std::min(turns.size() - 1, memory_budget / (3 * largest)));
  team.for_each(team.count(), [&](std::size_t) {
    std::array<Workspace, chunks_per_turn> workspaces;
    try {
      for (std::size_t i = next++; i + 1 < turns.size(); i = next++) {
        const auto own = std::span(chunks).subspan(turns[i], turns[i + 1] - turns[i]);
        for (std::size_t k = 0; k < own.size(); ++k) work(own[k], workspaces[k]);
        if (!await_turn(i)) return;
        for (std::size_t k = 0; k < own.size(); ++k) {
          take(own[k], workspaces[k]);
          meter.advance(bytes_in(own[k]));
        }
        pass_turn(false);
      }
    } catch (...) {
      pass_turn(true);
      throw;
    }
  });
}

}  // namespace uniquant::detail

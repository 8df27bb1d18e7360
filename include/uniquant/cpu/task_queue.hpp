#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <thread>

#include "uniquant/cpu/eigen.hpp"
#include "uniquant/cpu/tuning.hpp"

namespace uniquant::detail {

/// Polls for a short while, since sleeping and waking would take longer. False if it gave up.
template <std::predicate Condition>
bool poll(const Condition& condition) noexcept {
  const auto end = std::chrono::steady_clock::now() + tuning::polling_time;
  do {
    for (int i = 0; i < 4096; ++i) {
      if (condition()) return true;
    }
    std::this_thread::yield();  // the thread that is waited for may be on this core
  } while (std::chrono::steady_clock::now() < end);
  return false;
}

/// Numbered tasks that a caller shares with a pool's threads. The caller waits only for helpers
/// that have started, so a busy pool, a call from one of its threads or a fork cannot block it.
/// Queues are static, so that none is allocated and a late helper still finds its own.
class alignas(64) TaskQueue {
 public:
  struct Job {
    std::size_t tasks = 0;
    const void* task = nullptr;
    void (*call)(const void* task, std::size_t) = nullptr;
  };

  /// Null if 64 callers hold one, who keep any pool busy as it is.
  static TaskQueue* take() noexcept {
    static std::array<TaskQueue, 64> queues;
    for (TaskQueue& queue : queues) {
      if (!queue.taken_.exchange(true, std::memory_order_acquire)) return &queue;
    }
    return nullptr;
  }

  /// Runs a job, and gives the queue back. Helpers that may `linger` then poll for the next job, as
  /// only those of the library's own pool do.
  void run(const Job& job, Eigen::ThreadPoolInterface& pool, std::uint32_t helpers, bool linger) {
    std::exception_ptr error;
    error_ = &error;
    job_ = job;
    next_.store(1, std::memory_order_relaxed);
    const std::uint32_t round = (state_ / next_round + 1) * next_round | (linger ? lingers : 0);
    state_ = round | helpers * seat;
    guarded([&] {
      // std::function holds two words in place.
      for (std::uint32_t i = linger ? on_call_.load() : 0; i < helpers; ++i) {
        if (linger) {
          ++on_call_;
          pool.Schedule([this] { stay_on_call(); });  // Eigen's does not throw
        } else {
          pool.Schedule([this, round] { help(~(lingers - 1), round); });
        }
      }
      job.call(job.task, 0);  // always here, so that repeated work finds this core's cache warm
      drain();
    });
    std::uint32_t state = state_ &= ~seats;
    if (state != round && !poll([&] { return state_ == round; })) {
      while ((state = state_) != round) state_.wait(state);
    }
    failed_.store(false, std::memory_order_relaxed);
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
  }

  static constexpr std::uint32_t most_helpers = 1023;

 private:
  // The state, from its low bits up: helpers at work, seats for more, and the job's number.
  static constexpr std::uint32_t seat = most_helpers + 1;
  static constexpr std::uint32_t seats = most_helpers * seat;
  static constexpr std::uint32_t lingers = seat * seat;
  static constexpr std::uint32_t next_round = 2 * lingers;

  void drain() {
    for (std::size_t i = next_++; i < job_.tasks; i = next_++) job_.call(job_.task, i);
  }

  template <std::invocable Action>
  void guarded(const Action& action) noexcept {
    try {
      action();
    } catch (...) {
      next_ = job_.tasks;
      if (!failed_.exchange(true)) *error_ = std::current_exception();
    }
  }

  /// Takes a seat in the present job, if its state has these bits.
  void help(std::uint32_t mask, std::uint32_t bits) noexcept {
    std::uint32_t state = state_;
    do {
      if ((state & seats) == 0 || (state & mask) != bits) return;
    } while (!state_.compare_exchange_weak(state, state - seat + 1));
    guarded([this] { drain(); });
    if (--state_ % lingers == 0) state_.notify_one();
  }

  /// Helps with any job of the library's pool, until they stop coming.
  void stay_on_call() noexcept {
    const auto is_wanted = [this] {
      const std::uint32_t state = state_;
      return (state & seats) != 0 && (state & lingers) != 0;
    };
    for (;; ++on_call_) {
      while (poll(is_wanted)) help(lingers, lingers);
      --on_call_;  // before the last look, since a caller may have counted on this thread
      if (!is_wanted()) return;
    }
  }

  std::atomic<std::uint32_t> state_ = 0;
  std::atomic<std::uint32_t> on_call_ = 0;  ///< Lingering helpers, and those on their way.
  std::atomic<std::size_t> next_ = 0;
  Job job_;
  std::exception_ptr* error_ = nullptr;
  std::atomic<bool> failed_ = false;
  alignas(64) std::atomic<bool> taken_ = false;
};

}  // namespace uniquant::detail

#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "uniquant/cpu/eigen.hpp"
#include "uniquant/error.hpp"

namespace uniquant::detail {

inline std::size_t core_count() {
  static const std::size_t count = std::max(1U, std::thread::hardware_concurrency());
  return count;
}

/// Started on first use and never destroyed, so that it works from destructors at exit.
[[gnu::cold]] inline Eigen::ThreadPoolInterface& shared_pool() {
#ifdef __CUDA_ARCH__  // nvcc would warn that a GPU cannot destroy the pool
  __builtin_unreachable();
#else
  static auto* const pool = new Eigen::ThreadPool(std::max(1, static_cast<int>(core_count()) - 1));
  return *pool;
#endif
}

/// The calling thread and its helpers.
class Workers {
 public:
  /// `threads` counts the caller; 0 means one per core, or all of `pool`.
  explicit Workers(int threads, Eigen::ThreadPoolInterface* pool = nullptr)
      : count_(static_cast<std::size_t>(threads)), pool_(pool) {
    if (threads < 0) {
      throw OptionError("the number of threads must be 0 (all cores) or more, not ", threads);
    }
    const std::size_t available =
        pool == nullptr ? core_count() : static_cast<std::size_t>(pool->NumThreads()) + 1;
    if (count_ == 0 || count_ > available) count_ = available;
  }

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  [[nodiscard]] Workers at_most(std::size_t count) const noexcept {
    Workers fewer = *this;
    fewer.count_ = std::clamp<std::size_t>(count, 1, count_);
    return fewer;
  }

  /// Calls task(0) to task(tasks - 1), started in that order. After an exception no more tasks
  /// start, and it is thrown here once the others have ended.
  template <std::invocable<std::size_t> Task>
  void for_each(std::size_t tasks, const Task& task) const {
    run(tasks, &task,
        [](const void* erased, std::size_t i) { (*static_cast<const Task*>(erased))(i); });
  }

  /// Calls task(i, tool) instead, with a tool that `make` has made for that thread.
  template <std::invocable Make, class Task>
  void for_each_with(std::size_t tasks, const Make& make, const Task& task) const {
    std::atomic<std::size_t> next = 0;
    for_each(std::min(count_, tasks), [&](std::size_t) {
      auto tool = make();
      for (std::size_t i = next++; i < tasks; i = next++) task(i, tool);
    });
  }

 private:
  using Call = void (*)(const void* task, std::size_t);

  struct Queue {
    const void* task = nullptr;
    Call call = nullptr;
    std::size_t tasks = 0;
    std::atomic<std::size_t> next = 0;
    std::mutex mutex;
    std::condition_variable idle;
    std::size_t active = 0;
    std::exception_ptr error;

    void drain() noexcept {
      std::unique_lock lock(mutex);
      ++active;
      lock.unlock();
      std::exception_ptr failure;
      try {
        for (std::size_t i = next++; i < tasks; i = next++) call(task, i);
      } catch (...) {
        next = tasks;
        failure = std::current_exception();
      }
      lock.lock();
      if (!error) error = std::move(failure);
      if (--active == 0) idle.notify_all();
    }
  };

  [[gnu::noinline]] void run(std::size_t tasks, const void* task, Call call) const {
    if (count_ > 1 && tasks > 1) return share(tasks, task, call);
    for (std::size_t i = 0; i < tasks; ++i) call(task, i);
  }

  // The caller waits only for helpers that have started, so a busy pool, a call from one of its
  // threads or a fork cannot block it.
  [[gnu::cold]] void share(std::size_t tasks, const void* task, Call call) const {
    const auto queue = std::make_shared<Queue>();
    queue->task = task;
    queue->call = call;
    queue->tasks = tasks;
    Eigen::ThreadPoolInterface& pool = pool_ != nullptr ? *pool_ : shared_pool();
    for (std::size_t i = 1; i < std::min(count_, tasks); ++i) {
      pool.Schedule([queue] { queue->drain(); });
    }
    queue->drain();
    std::unique_lock lock(queue->mutex);
    queue->idle.wait(lock, [&] { return queue->active == 0; });
    if (queue->error) std::rethrow_exception(std::exchange(queue->error, nullptr));
  }

  std::size_t count_;
  Eigen::ThreadPoolInterface* pool_;
};

}  // namespace uniquant::detail

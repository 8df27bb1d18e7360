#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <thread>

#include "uniquant/cpu/eigen.hpp"
#include "uniquant/cpu/task_queue.hpp"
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

  /// Starts the threads now, after which `for_each` allocates nothing.
  void start() const {
    if (count_ > 1) static_cast<void>(pool());
  }

  /// Calls task(0) to task(tasks - 1). After an exception no more tasks
  /// start, and it is thrown here once the others have ended.
  template <std::invocable<std::size_t> Task>
  void for_each(std::size_t tasks, const Task& task) const {
    run({tasks, &task,
         [](const void* erased, std::size_t i) { (*static_cast<const Task*>(erased))(i); }});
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
  [[gnu::noinline]] void run(const TaskQueue::Job& job) const {
    TaskQueue* const queue = count_ > 1 && job.tasks > 1 ? TaskQueue::take() : nullptr;
    if (queue != nullptr) {
      const auto helpers = static_cast<std::uint32_t>(std::min(count_, job.tasks) - 1);
      return queue->run(job, pool(), std::min(helpers, TaskQueue::most_helpers), pool_ == nullptr);
    }
    for (std::size_t i = 0; i < job.tasks; ++i) job.call(job.task, i);
  }

  [[nodiscard]] Eigen::ThreadPoolInterface& pool() const {
    return pool_ != nullptr ? *pool_ : shared_pool();
  }

  std::size_t count_;
  Eigen::ThreadPoolInterface* pool_;
};

}  // namespace uniquant::detail

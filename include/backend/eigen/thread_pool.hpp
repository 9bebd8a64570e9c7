#pragma once

#if __has_include(<sched.h>)
#include <sched.h>
#endif

#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

#include "../../dsl/core/axes.hpp"
#include "../../dsl/core/program_options.hpp"

namespace tenon::detail::cpu {

/// The cores that this process may run on.
inline int core_count() {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(greater(std::thread::hardware_concurrency(), 1));
}

/// The workers that all programs share. The caller works too and waits only for workers that have joined in, so a
/// sleeping worker costs nothing, and a caller that finds the pool taken goes on alone.
class thread_pool {
 public:
  using work = void (*)(const void* closure, int64_t item, int member);

  /// It is never destroyed, so that a program may still run while statics are.
  static thread_pool& shared() {
    static auto* const pool = new thread_pool;
    return *pool;
  }

  /// Starts workers until there are `count`, or until the system has no more.
  [[gnu::cold]] void hire(int count) {
    for (int hired = workers_; hired < count; hired = workers_) {
      if (!workers_.compare_exchange_strong(hired, hired + 1)) continue;
      try {
        std::thread([this] { serve(); }).detach();
      } catch (const std::system_error&) {
        --workers_;
        return;
      }
    }
  }

  /// Does items 0 to `count` - 1 with at most `members` threads, which are numbered from 0.
  void run(int members, int64_t count, work function, const void* closure) {
    if (members < 2 || count < 2 || taken_.exchange(true, std::memory_order_acquire)) {
      for (int64_t item = 0; item < count; ++item) function(closure, item, 0);
      return;
    }
    job_ = {function, closure, count};
    next_.store(0, std::memory_order_relaxed);
    finished_.store(0, std::memory_order_relaxed);
    const int offered = static_cast<int>(lesser(members, count)) - 1;
    seats_ = offered;
    if (sleepers_ > 0) {
      ++alarm_;
      alarm_.notify_all();
    }
    drain(0);
    const int joined = offered - seats_.exchange(0);
    for (int tries = 0; finished_.load(std::memory_order_acquire) != joined; ++tries) {
      if (tries > spins) std::this_thread::yield();
    }
    taken_.store(false, std::memory_order_release);
  }

 private:
  static constexpr int spins = 4096;
  /// A worker stays awake for longer than the serial steps between two parallel ones usually take.
  static constexpr std::chrono::microseconds patience{500};

  void drain(int member) {
    for (int64_t item = next_++; item < job_.count; item = next_++) job_.function(job_.closure, item, member);
  }

  /// Returns the seat taken, which is the worker's number in that job.
  int await_seat() {
    for (auto deadline = std::chrono::steady_clock::now() + patience;;) {
      for (int tries = 0; tries < spins; ++tries) {
        int seat = seats_.load(std::memory_order_relaxed);
        if (seat > 0 && seats_.compare_exchange_weak(seat, seat - 1)) return seat;
      }
      std::this_thread::yield();
      if (std::chrono::steady_clock::now() < deadline) continue;
      ++sleepers_;
      const int alarm = alarm_;
      if (seats_ == 0) alarm_.wait(alarm);
      --sleepers_;
      deadline = std::chrono::steady_clock::now() + patience;
    }
  }

  [[noreturn]] void serve() {
    while (true) {
      drain(await_seat());
      finished_.fetch_add(1, std::memory_order_release);
    }
  }

  struct job {
    work function = nullptr;
    const void* closure = nullptr;
    int64_t count = 0;
  };

  job job_;
  std::atomic<int> workers_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarm_ = 0;
  std::atomic<bool> taken_ = false;
  alignas(64) std::atomic<int> seats_ = 0;
  alignas(64) std::atomic<int64_t> next_ = 0;
  alignas(64) std::atomic<int> finished_ = 0;
};

/// The threads of one kernel.
class team {
 public:
  /// Less work than this, in simple operations on one element, doesn't repay handing it to another thread.
  static constexpr int64_t least_work = 32768;

  team() = default;

  [[gnu::cold, gnu::noinline]] team(const program_options& options, int64_t work) {
    if (work < 2 * least_work) return;
    size_ = static_cast<int>(lesser(options.threads > 0 ? options.threads : core_count(), work / least_work));
    if (size_ > 1) thread_pool::shared().hire(size_ - 1);
  }

  [[nodiscard]] int size() const { return size_; }

  /// Calls `function(item, member)` for each item below `count`. It must not throw.
  template <class Function>
  void share(int64_t count, const Function& function) const {
    const thread_pool::work call = [](const void* closure, int64_t item, int member) {
      (*static_cast<const Function*>(closure))(item, member);
    };
    dispatch(count, call, &function);
  }

 private:
  [[gnu::noinline]] void dispatch(int64_t count, thread_pool::work call, const void* closure) const {
    if (size_ > 1) return thread_pool::shared().run(size_, count, call, closure);
    for (int64_t item = 0; item < count; ++item) call(closure, item, 0);
  }

  int size_ = 1;
};

/// `total` items in pieces of about equal length.
struct pieces {
  pieces() = default;
  [[gnu::noinline]] pieces(int64_t items, int64_t most)
      : total(items), count(divide_up(items, greater(most, 1))), length(divide_up(items, greater(count, 1))) {
    count = divide_up(items, greater(length, 1));
  }

  [[nodiscard]] int64_t first(int64_t piece) const { return piece * length; }
  [[nodiscard]] int64_t end(int64_t piece) const { return lesser(total, (piece + 1) * length); }
  [[nodiscard]] int64_t size(int64_t piece) const { return end(piece) - first(piece); }

  int64_t total = 0;
  int64_t count = 0;
  int64_t length = 0;
};

}  // namespace tenon::detail::cpu

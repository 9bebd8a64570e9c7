#pragma once

#include <atomic>
#include <chrono>
#include <system_error>

#include "../../../dsl/core/program_options.hpp"
#include "cores.hpp"

namespace tenon::detail::cpu {

/// The workers that all programs share. The caller works too and waits only for workers that have joined in, so a
/// sleeping worker costs nothing, and a caller that finds the pool taken goes on alone.
///
/// Each thread starts on the same part of every job, so that it finds in its cache what it wrote in the job before.
/// When that part is done it helps the others.
class thread_pool {
 public:
  using work = void (*)(const void* closure, int64_t item, int member);
  static constexpr int most_members = 512;

  /// It is never destroyed, so that a program may still run while statics are.
  TENON_DETAIL_ONE_PER_PROCESS static thread_pool& shared() {
    static auto* const pool = first_pool();
    return *pool;
  }

  /// Starts workers until there are `count`, or until the system has no more.
  [[TENON_COLD]] void hire(int count) {
    for (int hired = workers_; hired < count; hired = workers_) {
      if (!workers_.compare_exchange_strong(hired, hired + 1)) continue;
      try {
        std::thread([this, hired] { serve(hired + 1); }).detach();
      } catch (const std::system_error&) {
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
    members = static_cast<int>(lesser(members, count));
    if (workers_.load(std::memory_order_relaxed) < members - 1) hire(members - 1);
    job_ = {function, closure, members};
    for (int member = 0; member < members; ++member) {
      seats_[member].next.store(count * member / members, std::memory_order_relaxed);
      seats_[member].end = count * (member + 1) / members;
    }
    for (int member = 1; member < members; ++member) {
      if (seats_[member].state.exchange(offered) == asleep) seats_[member].state.notify_one();
    }
    drain(0);
    for (int member = 1; member < members; ++member) {
      std::atomic<int>& state = seats_[member].state;
      if (change(state, offered, idle)) continue;
      for (int tries = 0; state == working; ++tries) {
        tries < spins ? pause_core() : std::this_thread::yield();
      }
    }
    taken_.store(false, std::memory_order_release);
  }

 private:
  static constexpr int spins = 1024;
  /// A worker stays awake for longer than the serial steps between two parallel ones usually take.
  static constexpr std::chrono::microseconds patience{500};

  enum : int { idle, offered, working, asleep };

  /// A thread's part of the job.
  struct alignas(128) seat {
    std::atomic<int> state = idle;
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  /// A child process has none of the workers, so it starts anew.
  [[TENON_COLD, gnu::noinline]] static thread_pool* first_pool() {
    auto* const pool = new thread_pool;
    on_fork(nullptr, nullptr, [] { new (&shared()) thread_pool; });
    return pool;
  }

  static bool change(std::atomic<int>& state, int from, int to) { return state.compare_exchange_strong(from, to); }

  [[gnu::noinline]] void drain(int member) {
    for (int turn = 0; turn < job_.members; ++turn) {
      seat& part = seats_[(member + turn) % job_.members];
      while (part.next.load(std::memory_order_relaxed) < part.end) {
        const int64_t item = part.next++;
        if (item < part.end) job_.function(job_.closure, item, member);
      }
    }
  }

  [[noreturn]] void serve(int member) {
    std::atomic<int>& state = seats_[member].state;
    for (std::chrono::steady_clock::time_point idle_since{};;) {
      for (int tries = 0; tries < spins && state.load(std::memory_order_relaxed) != offered; ++tries) pause_core();
      if (change(state, offered, working)) {
        drain(member);
        state = idle;
        idle_since = {};
        continue;
      }
      std::this_thread::yield();
      const auto now = std::chrono::steady_clock::now();
      if (idle_since.time_since_epoch().count() == 0) idle_since = now;
      if (now - idle_since < patience || !change(state, idle, asleep)) continue;
      state.wait(asleep);
      idle_since = {};
    }
  }

  struct job {
    work function = nullptr;
    const void* closure = nullptr;
    int members = 0;
  };

  job job_;
  alignas(128) std::atomic<int> workers_ = 0;
  std::atomic<bool> taken_ = false;
  seat seats_[most_members];
};

/// The threads of one kernel.
class team {
 public:
  /// Less work than this, in simple operations on one element, doesn't repay handing it to another thread.
  static constexpr int64_t least_work = 32768;

  team() = default;

  [[TENON_COLD, gnu::noinline]] team(const program_options& options, int64_t work) {
    if (work < 2 * least_work) return;
    const int64_t allowed = lesser(options.threads > 0 ? options.threads : core_count(), thread_pool::most_members);
    size_ = static_cast<int>(lesser(allowed, work / least_work));
    if (size_ > 1) thread_pool::shared().hire(size_ - 1);
  }

  [[nodiscard]] int size() const { return size_; }
  /// Enough that no thread waits long for the last one.
  [[nodiscard]] int64_t many_parts() const { return 8 * int64_t{size_}; }

  /// Calls `function(item, member)` for each item below `count`. It must not throw.
  template <class Function>
  void share(int64_t count, const Function& function) const {
    dispatch(count, &invoke<Function>, &function);
  }

 private:
  template <class Function>
  static void invoke(const void* closure, int64_t item, int member) {
    (*static_cast<const Function*>(closure))(item, member);
  }

  [[gnu::noinline]] void dispatch(int64_t count, thread_pool::work call, const void* closure) const {
    if (size_ > 1) return thread_pool::shared().run(size_, count, call, closure);
    for (int64_t item = 0; item < count; ++item) call(closure, item, 0);
  }

  int size_ = 1;
};

/// `total` items in pieces of about equal length, which is `most` or less before it is rounded up to whole `granule`s.
struct pieces {
  pieces() = default;
  [[gnu::noinline]] pieces(int64_t items, int64_t most, int64_t granule = 1)
      : total(items),
        count(divide_up(items, greater(most, 1))),
        length(round_up(divide_up(items, greater(count, 1)), granule)) {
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

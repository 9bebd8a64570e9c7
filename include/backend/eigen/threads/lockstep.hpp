#pragma once

#include "../../../dsl/core/containers.hpp"
#include "thread_pool.hpp"

namespace tenon::detail::cpu {

/// Rounds of work, each of which needs all of the one before and takes only microseconds. The threads are called once
/// for all rounds. Each keeps to one share, whose data then stays in its cache, and does another's only if that thread
/// has not come.
class lockstep {
 public:
  lockstep(const team& threads, int64_t shares) : threads_(threads), marks_(2 * static_cast<size_t>(shares)) {}

  /// Calls `function(round, share)`, which must not throw.
  template <class Function>
  void run(int64_t rounds, const Function& function) const {
    for (mark& own : marks_) own.rounds.store(0, std::memory_order_relaxed);
    threads_.share(count(), [&](int64_t own, int /*member*/) {
      bool alone = false;
      for (int64_t round = 0; round < rounds; ++round) {
        const bool patient = !std::exchange(alone, false);
        for (int64_t turn = 0; turn < count(); ++turn) {
          const int64_t share = (own + turn) % count();
          if (turn > 0 && patient && ends(share, round)) continue;
          if (!take(share, round)) continue;
          function(round, share);
          finished(share).store(round + 1, std::memory_order_release);
          alone |= turn > 0;
        }
        for (int64_t share = 0; share < count(); ++share) {
          while (!ends(share, round)) std::this_thread::yield();
        }
      }
    });
  }

 private:
  static constexpr int patience = 128;

  /// A count of rounds, with a cache line to itself.
  struct mark {
    mark() = default;
    mark(mark&& /*other*/) noexcept {}

    std::atomic<int64_t> rounds = 0;
    char gap[120]{};
  };

  [[nodiscard]] int64_t count() const { return static_cast<int64_t>(marks_.size() / 2); }
  [[nodiscard]] std::atomic<int64_t>& finished(int64_t share) const {
    return marks_[static_cast<size_t>(2 * share)].rounds;
  }

  [[nodiscard]] bool take(int64_t share, int64_t round) const {
    std::atomic<int64_t>& taken = marks_[static_cast<size_t>(2 * share + 1)].rounds;
    return taken.load(std::memory_order_relaxed) == round &&
           taken.compare_exchange_strong(round, round + 1, std::memory_order_relaxed);
  }

  [[nodiscard]] bool ends(int64_t share, int64_t round) const {
    for (int tries = 0; tries < patience; ++tries) {
      if (finished(share).load(std::memory_order_acquire) > round) return true;
      pause_core();
    }
    return false;
  }

  team threads_;
  vector<mark> marks_;  ///< for each share: the rounds finished, and those taken
};

}  // namespace tenon::detail::cpu

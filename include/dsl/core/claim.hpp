#pragma once

#include <atomic>
#include <mutex>

#include "listed.hpp"
#include "memory.hpp"

// Keeps threads from writing variables while others use them, at the cost of one uncontended lock for most calls.
namespace tenon::detail {

/// Threads get it in the order in which they asked, so one that calls in a tight loop starves no other.
class fair_mutex {
 public:
  void lock() {
    const unsigned own = add_to_count(next_, 1U, std::memory_order_seq_cst);
    if (serving_.load() != own) wait_for(own);
  }

  void unlock() {
    if (add_to_count(serving_, 1U, std::memory_order_seq_cst) + 1 != next_.load()) wake();
  }

  /// For a child process, which has none of the threads that held it or waited.
  void abandon() { serving_ = next_.load(); }

 private:
  [[TENON_COLD]] TENON_LINKED void wait_for(unsigned own) {
    for (unsigned now = serving_; now != own; now = serving_) serving_.wait(now);
  }
  [[TENON_COLD]] TENON_LINKED void wake() { serving_.notify_all(); }

  std::atomic<unsigned> next_ = 0;
  std::atomic<unsigned> serving_ = 0;
};

class claim;

/// What a claim can be laid on.
class claimable : public counted {
 public:
  [[nodiscard]] bool is_claimed() const { return claim_count_ > 0; }

 private:
  friend class claim;
  struct user {
    claim* party;
    bool writes;
  };
  vector<user> users_;
  std::atomic<int> claim_count_ = 0;
};

/// The variables that one party uses: a program, or a load, a save or the like while it lasts.
///
/// Each claim has a mutex. A party that only reads locks its own, and one that writes also those of all who use what it
/// writes. Only a thread that has the process's `lobby` waits for a mutex while it holds another, and none waits for
/// the lobby while it holds a mutex, so there is no deadlock.
class claim final : public counted, listed_claim {
 public:
  claim() { [[maybe_unused]] static const int once = on_fork(nullptr, nullptr, &abandon_all); }

  struct use {
    shared<claimable> subject;
    bool writes;
  };

  /// While it lives, nobody else writes what the claim reads, or touches what it writes.
  class hold {
   public:
    explicit hold(claim& subject) : subject_(subject) { subject_.enter(); }
    hold(const hold&) = delete;
    hold& operator=(const hold&) = delete;
    ~hold() {
      if (is_inside_) subject_.leave();
    }

    /// Replaces what is claimed. Other threads may have a turn before it returns.
    [[TENON_COLD]] TENON_LINKED void redeclare(vector<use> uses) {
      subject_.wanted_ = std::move(uses);
      subject_.is_new_ = subject_.is_contested_ = true;
      is_inside_ = false;
      subject_.leave();
      subject_.enter();
      is_inside_ = true;
    }

   private:
    claim& subject_;
    bool is_inside_ = true;
  };

  /// A claim that is withdrawn when its owner goes. Other parties may keep the mutex for a little longer.
  class owner {
   public:
    owner() : subject_(new claim) {}
    owner(const owner&) = delete;
    owner& operator=(const owner&) = delete;
    [[TENON_COLD]] TENON_LINKED ~owner() {
      if (subject_->uses_.empty()) return;
      const std::lock_guard lock(lobby);
      subject_->withdraw();
    }

    claim& operator*() const { return *subject_; }

   private:
    shared<claim> subject_;
  };

  /// Where a program queues its work, which may still be under way after its turn.
  location where = host;
  shared<fence> queued;

  /// Set while the code of a user's op runs, and so while this thread has a program's turn.
  TENON_DETAIL_ONE_PER_PROCESS static inline thread_local bool is_inside_op = false;

 private:
  [[TENON_COLD]] TENON_LINKED static void abandon_all() {
    lobby.abandon();
    for_each([](listed_claim& each) {
      static_cast<claim&>(each).mutex_.abandon();
      new (&static_cast<claim&>(each).rivals_) vector<shared<claim>>;  // freeing one would need the list
    });
  }

  void enter() {
    mutex_.lock();
    if (is_contested_) enter_with_rivals();
  }

  void leave() {
    if (!rivals_.empty()) release_rivals();
    mutex_.unlock();
  }

  TENON_LINKED void enter_with_rivals() {
    mutex_.unlock();
    std::unique_lock lock(lobby);
    mutex_.lock();
    try {
      if (is_new_) enlist();
      lock_rivals();
      is_new_ = false;
      lock.unlock();
      finish_other_streams();
    } catch (...) {
      leave();
      throw;
    }
  }

  [[TENON_COLD]] TENON_LINKED void enlist() {
    withdraw();
    for (const use& each : wanted_) {
      uses_.push_back(each).subject->users_.push_back({this, each.writes});
      ++each.subject->claim_count_;
    }
  }

  [[TENON_COLD]] TENON_LINKED void withdraw() {
    for (; !uses_.empty(); uses_.pop_back()) {
      claimable& subject = *uses_.back().subject;
      for (size_t place = subject.users_.size(); place-- > 0;) {
        if (subject.users_[place].party != this) continue;
        subject.users_.erase(place);
        --subject.claim_count_;
      }
      if (subject.users_.empty()) subject.users_ = {};
    }
  }

  /// A new claim also waits for those who write what it reads, and tells them of itself.
  void lock_rivals() {
    bool contested = false;
    for (const use& own : uses_) {
      for (const claimable::user& other : own.subject->users_) {
        if (other.party == this || !(own.writes || (is_new_ && other.writes))) continue;
        contested |= own.writes;
        bool is_locked = false;
        for (const shared<claim>& rival : rivals_) is_locked |= rival.get() == other.party;
        if (!is_locked) rivals_.push_back(other.party)->mutex_.lock();
        other.party->is_contested_ |= other.writes;
      }
    }
    is_contested_ = contested;
  }

  TENON_LINKED void release_rivals() {
    for (; !rivals_.empty(); rivals_.pop_back()) rivals_.back()->mutex_.unlock();
  }

  /// One stream keeps its own work in order.
  void finish_other_streams() const {
    const claim* first = queued ? this : nullptr;
    bool several = false;
    for (const shared<claim>& rival : rivals_) {
      if (!rival->queued) continue;
      if (first == nullptr) first = rival.get();
      several |= rival->where.device != first->where.device || rival->where.stream != first->where.stream;
    }
    for (const shared<claim>& rival : rivals_) {
      if (several && rival->queued) rival->queued->finish();
    }
  }

  TENON_DETAIL_ONE_PER_PROCESS static inline fair_mutex lobby;

  fair_mutex mutex_;
  bool is_contested_ = false;  ///< entering takes more than its own mutex
  bool is_new_ = false;
  vector<use> wanted_;
  vector<use> uses_;              ///< the lobby guards this, and the subjects' lists
  vector<shared<claim>> rivals_;  ///< whose mutexes it holds
};

}  // namespace tenon::detail

#pragma once

#include <condition_variable>
#include <mutex>

#include "../../dsl/core/random_stream.hpp"
#include "roll_call.hpp"

namespace tenon::detail::mpi {

/// Runs errands on a thread of its own, since MPI moves data only while it is being called.
///
/// Each starts with a handshake, in which the ranks compare what they are about to do. That can be given up, and sleeps
/// while the caller computes. The transfer after it can't be, so a rank that is stuck there aborts the job.
class courier : public link {
 public:
  /// `finalizes` says that MPI was started for it.
  [[TENON_COLD]] courier(double timeout, bool finalizes) : timeout_(timeout), finalizes_(finalizes) {
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    rank = rank_in(ranks_);
    size = size_of(ranks_);
  }

  void start() {
    worker_ = std::thread([this] { serve(); });
  }

  /// Without TENON_CUDNN there is none.
  virtual void take_device(distributed::transport wanted) {
    if (wanted == distributed::transport::nccl) fail<distributed_error>({"NCCL needs TENON_CUDNN"});
  }

  void post(errand& job) override {
    const std::lock_guard lock(mutex_);
    if (!fault_.empty()) throw distributed_error(fault_);
    errand** end = &first_;
    while (*end != nullptr) end = &(*end)->next;
    *end = &job;
    job.next = nullptr;
    job.is_posted = true;
    changed_.notify_all();
  }

  void wait() override {
    std::unique_lock lock(mutex_);
    drain(lock);
    if (!fault_.empty()) throw distributed_error(fault_);
  }

  void withdraw(errand& job) noexcept override {
    std::unique_lock lock(mutex_);
    if (!job.is_posted) return;
    give_up(text({name(), " left a step during ", job.what}));
    drain(lock);
  }

  void close(bool in_order) noexcept override {
    std::unique_lock lock(mutex_);
    if (!in_order && fault_.empty()) {
      give_up(name() + " is leaving the job with an exception");
      if (size > 1) say(fault_);
    }
    if (fault_.empty()) {
      lock.unlock();
      finish_device();
      errand leaving{.what = "the end of the job"};
      post(leaving);
      lock.lock();
      drain(lock);
      if (!fault_.empty()) say(fault_);
    }
    const bool is_sound = fault_.empty();
    give_up("the distributed::world of this program has ended");
    drain(lock);
    is_closed_ = true;
    changed_.notify_all();
    lock.unlock();
    worker_.join();
    if (!is_sound) {
      // MPI may still write to a handshake that was given up.
      static auto* const kept = new (std::nothrow) vector<shared<link>>;
      if (kept != nullptr) kept->push_back(this);
    } else if (finalizes_) {
      MPI_Finalize();
    }
  }

  [[nodiscard]] int* fault_flag(executor& /*device*/) const override { return nullptr; }

 protected:
  /// Waits for what is queued on a GPU.
  virtual void finish_device() noexcept {}

  /// What has gone wrong between the GPUs since their exchanges were queued; empty if nothing has.
  [[nodiscard]] virtual std::string device_failure() const { return {}; }

  void use(device_link* direct) {
    const std::lock_guard lock(mutex_);
    on_device = direct;
  }

 private:
  using clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds heartbeat{50};

  [[nodiscard]] std::string name() const {
    return text({"rank ", rank, " on ", roll_.hosts[static_cast<size_t>(rank)]});
  }
  [[nodiscard]] int64_t pulse() const { return on_device ? std::atomic_ref(*on_device->pulse()).load() : 0; }
  [[nodiscard]] int64_t progress() const { return begun_ + pulse(); }
  [[nodiscard]] bool is_overdue(clock::time_point since) const { return clock::now() - since > timeout_; }

  static void say(const std::string& words) { static_cast<void>(std::fprintf(stderr, "tenon: %s\n", words.c_str())); }

  /// The first cause stays.
  void give_up(const std::string& cause) {
    if (fault_.empty()) fault_ = cause;
    is_given_up_ = true;
  }

  [[TENON_COLD]] std::string diagnose(const std::string& what) {
    char seconds[32];
    static_cast<void>(std::snprintf(seconds, sizeof seconds, "%g", timeout_.count()));
    return text({name(), " has waited ", &seconds[0], " s at ", what, roll_.ask(progress())});
  }

  [[TENON_COLD]] static void abort_job(const std::string& cause) {
    say(cause);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  void drain(std::unique_lock<std::mutex>& lock) {
    is_awaited_ = true;
    changed_.notify_all();
    int64_t seen = begun_;
    for (clock::time_point since = clock::now();
         !changed_.wait_for(lock, heartbeat, [&] { return first_ == nullptr; });) {
      roll_.answer(progress());
      if (std::exchange(seen, begun_.load()) != begun_) since = clock::now();
      if (!is_overdue(since)) continue;
      const std::string cause = diagnose(first_->what);
      if (is_transferring_) abort_job(cause);
      give_up(cause);
      since = clock::now();
    }
    is_awaited_ = false;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    int64_t seen = 0;
    for (clock::time_point since = clock::now(); !is_closed_;) {
      if (changed_.wait_for(lock, heartbeat, [&] { return first_ != nullptr || is_closed_; }) && !is_closed_) {
        if (fault_.empty()) attend(lock, *first_);
        first_->is_posted = false;
        first_ = first_->next;
        changed_.notify_all();
        continue;
      }
      roll_.answer(progress());
      // The caller waits for a GPU inside CUDA, where no exception can reach it.
      if (const std::string failure = device_failure(); !failure.empty()) abort_job(text({name(), ": ", failure}));
      const int64_t now = pulse();
      if (std::exchange(seen, now) != now || now % 2 == 0) since = clock::now();
      if (is_overdue(since)) abort_job(diagnose("an exchange between the GPUs"));
    }
  }

  void attend(std::unique_lock<std::mutex>& lock, const errand& job) {
    ++begun_;
    lock.unlock();
    const bool has_met = shake_hands(job);
    lock.lock();
    if (!has_met || !fault_.empty()) return;
    is_transferring_ = true;
    lock.unlock();
    std::string difference;
    if (signs_[0] == ~signs_[1]) {
      carry_out(job, ranks_);
    } else {
      const std::vector<std::string> each = words_of_all(job.what, ranks_);
      size_t other = 1;
      while (other + 1 < each.size() && each[other] == each[0]) ++other;
      difference =
          text({"the ranks are out of step: rank 0 is at ", each[0], ", but rank ", other, " is at ", each[other]});
    }
    lock.lock();
    is_transferring_ = false;
    if (!difference.empty()) give_up(difference);
  }

  /// Leaves the largest of the ranks' signs, and the complement of the smallest.
  bool shake_hands(const errand& job) {
    std::uint64_t sign = 0;
    for (const char letter : job.what) sign = random_stream::at(sign, static_cast<unsigned char>(letter));
    signs_[1] = ~(signs_[0] = static_cast<int64_t>(sign));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, signs_, 2, MPI_INT64_T, MPI_MAX, ranks_, &request);
    for (const clock::time_point start = clock::now(); !is_given_up_;) {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      if (done != 0) return true;
      if (is_awaited_ && clock::now() - start < heartbeat) {
        std::this_thread::yield();
        continue;
      }
      roll_.answer(progress());
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return false;
  }

  const std::chrono::duration<double> timeout_;
  const bool finalizes_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  roll_call roll_;
  int64_t signs_[2] = {};
  std::atomic<int64_t> begun_ = 0;
  std::atomic<bool> is_awaited_ = false;
  std::atomic<bool> is_given_up_ = false;
  std::thread worker_;

  std::mutex mutex_;
  std::condition_variable changed_;
  errand* first_ = nullptr;
  std::string fault_;
  bool is_transferring_ = false;
  bool is_closed_ = false;
};

}  // namespace tenon::detail::mpi

#pragma once

#include "../../dsl/core/element.hpp"
#include "kernel.hpp"

namespace tenon::detail {

/// One call of a launcher, bound to its memory.
struct task {
  launcher* kernel = nullptr;
  bool packs = false;
  buffers data{};
  bool borrows = false;  ///< an address in `data` is the caller's, and may change from call to call

  size_t address_count = 0;  ///< from `data.in` on: the inputs and then the outputs
  bool heeds_faults = true;  ///< it reports bad data, or is skipped after some
  /// Bit d: it must follow the task d places before it, and so all that this one follows. Others may run beside it.
  std::uint64_t after = 0b10;

  void operator()() const { packs ? kernel->pack(data) : kernel->run(data); }
};

/// A list of tasks in the form in which a backend runs it fastest.
class sequence : public counted {
 public:
  virtual void run() = 0;
};

struct box_move;
struct graph_pass;

/// What a program holds of its backend: threads, or a stream and library handles. One thread uses it at a time.
class executor : public counted {
 public:
  /// Makes the device current until `leave`.
  virtual void enter() {}
  virtual void leave() noexcept {}

  /// Copies between two layouts of the same extents. A `guarded` copy is skipped in a call that has met bad data.
  virtual launcher_ptr copier(const geometry& from, const geometry& to, int element_size, bool guarded) = 0;
  /// Copies boxes that don't meet, from several inputs, if that is quicker than one by one. Otherwise null.
  virtual launcher_ptr joint_copier(span<const box_move> /*moves*/, int /*element_size*/) { return nullptr; }

  /// Copies a variable back. Where work is queued, it does so only in a call that has met bad data.
  virtual launcher_ptr restorer(const geometry& flat, int element_size) {
    return copier(flat, flat, element_size, false);
  }
  /// Does them all at once. Only a backend whose launchers say that they are chores needs it.
  virtual launcher_ptr joined(span<const chore> /*chores*/) { return nullptr; }

  /// `tasks` outlives the result. `repeated` says that it is worth preparing for many runs.
  virtual shared<sequence> compile(span<const task> tasks, bool repeated) = 0;
  /// Makes what is queued from now on follow whatever is still writing to the caller's memory.
  virtual void follow(const region& callers) = 0;
  /// Queues a copy from or to the caller's memory, which is at `callers`.
  virtual void transfer(void* target, const void* source, size_t bytes, const location& callers) = 0;
  /// Waits for the work so far, and says whether these elements have NaN or infinity among them.
  virtual bool finds_nonfinite(const void* data, size_t bytes, element_kind element) = 0;
  /// Runs a task, and waits.
  virtual double seconds_for(const task& timed) = 0;
  /// Where a kernel that is running now must queue its work.
  [[nodiscard]] virtual location current() const { return where; }

  /// Throws if a kernel of the user's failed to start.
  virtual void check_launch(const char* /*op*/) const {}

  /// Queues the writing of zeros.
  virtual void clear(void* target, size_t bytes) { std::memset(target, 0, bytes); }

  /// Queues the writing of one word.
  virtual void put(std::uint64_t* target, std::uint64_t word) { *target = word; }

  /// One more for the same program, whose calls would overlap with those of the `count` that it has. Null if none
  /// would.
  [[nodiscard]] virtual shared<executor> another(size_t /*count*/) const { return nullptr; }

  /// Marks the end of a call's work.
  virtual void submit() {}
  /// Lines for describe() that belong to no step.
  [[nodiscard]] virtual std::string remarks() const { return {}; }

  [[nodiscard]] bool can_borrow(const region& callers) const {
    return callers.where.device == where.device &&
           (reinterpret_cast<std::uintptr_t>(callers.data) & (alignment - 1)) == 0;
  }

  location where = host;
  /// Kernels work in the caller's memory if its address is a multiple of this. Otherwise it is copied.
  size_t alignment = 1;
  /// Null if work is done when `run` returns.
  shared<fence> queued;
  /// Those that follow the passes of every backend.
  span<const graph_pass> passes;
  /// Whether tasks that don't interfere may run side by side.
  bool runs_branches = false;
  /// Its plan runs once, and so repays no compiling and no timing.
  bool is_for_one_call = false;
};

/// Whether element number `place` is NaN or infinite. Its highest bits come last in memory.
TENON_HOST_DEVICE inline bool is_nonfinite(const void* data, int64_t place, element_kind element) {
  const auto* end = static_cast<const unsigned char*>(data) + (place + 1) * element.size;
  return ((end[-1] << 8 | end[-2]) & element.exponent) == element.exponent;
}

/// `executor_for<Tag>::make(location, options)` starts the backend.
template <class Tag>
struct executor_for {
  static shared<executor> make(const location& /*where*/, const program_options& /*options*/) {
    static_assert(sizeof(Tag) == 0, "a program on backend::cudnn needs nvcc and TENON_CUDNN");
    return nullptr;
  }
};

/// Runs tasks one by one.
class plain_sequence final : public sequence {
 public:
  explicit plain_sequence(span<const task> tasks) : tasks_(tasks) {}
  void run() override {
    for (const task& next : tasks_) next();
  }

 private:
  span<const task> tasks_;
};

class entered {
 public:
  explicit entered(executor& device) : device_(device) { device_.enter(); }
  entered(const entered&) = delete;
  entered& operator=(const entered&) = delete;
  ~entered() { device_.leave(); }

 private:
  executor& device_;
};

}  // namespace tenon::detail

#pragma once

#include "../core/random_stream.hpp"
#include "../passes/further_passes.hpp"
#include "../passes/merge.hpp"
#include "../passes/simplify.hpp"
#include "finite_check.hpp"
#include "rollback.hpp"

namespace tenon::detail {

/// A program made ready for one set of input extents and strides: kernels, arena and addresses.
class plan final : public counted {
 public:
  [[gnu::cold]] plan(draft& outline, span<const region> arguments, span<const axes> orders,
                     const program_options& options, executor& device, rewriter* extra = nullptr)
      : device_(device), extra_(extra), orders_(orders.data(), orders.size()) {
    infer_extents(outline, arguments, options);
    drop_unused(outline);
    if (extra != nullptr) extra->apply(outline);
    hoist_checks(outline);
    if (options.merge && !options.check_finite) {
      merge_epilogues(outline);
      if (device.passes != nullptr) device.passes->merge(outline);
    }
    preserve_overwritten(outline);
    const schedule steps(outline, orders, options, device);
    stores_ = steps.stores;
    draws_ = steps.random_key != schedule::none;
    open_ports(arguments, steps);

    // Steps over unchanging variables (packing, transposing or casting weights) go first, and run only when needed.
    for (const bool derived : {true, false}) {
      for (const schedule::job& job : steps.jobs) {
        if (job.derived == derived) jobs_.push_back(job);
      }
      if (derived) derived_count_ = jobs_.size();
    }
    restore_count_ = add_rollback(jobs_, derived_count_, stores_, device, options.check_finite);
    queues_restoring_ = device.queued && !options.check_finite;
    const further_passes* const branching = options.cuda_graph && !options.check_finite ? device.passes : nullptr;
    find_lifetimes(steps.random_key);
    if (branching != nullptr) branching->make_room(jobs_, derived_count_, leases_);
    bind(allocate(steps.random_key, arguments), options.check_finite);
    if (branching != nullptr) branching->order(jobs_, stores_, leases_, tasks_);
    derive_ = device.compile({tasks_.data(), derived_count_}, false);
    compute_ = device.compile({tasks_.data() + derived_count_, computed_count()}, !options.check_finite);
  }

  [[nodiscard]] bool fits(span<const region> arguments, span<const axes> orders) const {
    for (size_t place = 0; place < arguments.size(); ++place) {
      const port& slot = arguments_[place];
      if (slot.layout != arguments[place].layout || slot.is_offered != device_.can_borrow(arguments[place])) {
        return false;
      }
    }
    for (size_t place = 0; place < orders.size(); ++place) {
      if (orders[place] != orders_[place]) return false;
    }
    return true;
  }

  [[nodiscard]] const geometry& result_layout(size_t place) const { return results_[place].layout; }

  /// Catches up with the variables that have been changed from outside.
  void refresh() {
    for (variable_slot& slot : variables_) {
      if (slot.seen == slot.subject->version()) continue;
      stale_ |= slot.has_derived;
      // Another plan of this program has written it, and no lock is needed to see that.
      if (slot.written && slot.copy->version == slot.subject->version() &&
          slot.copy->contents.owner->writer == device_.queued) {
        continue;
      }

      slot.seen = slot.subject->current(device_.where).version;
    }
    if (!stale_) return;
    if (extra_ != nullptr) extra_->review();
    derive_->run();
    stale_ = false;
  }

  /// Has the system map the arena's pages now, rather than during the first call.
  [[gnu::cold]] void touch_pages() {
    constexpr size_t page = 4096;
    auto* const bytes = static_cast<volatile unsigned char*>(arena_->data);
    for (size_t place = 0; device_.where.on_host() && place < arena_->bytes; place += page) {
      const unsigned char held = bytes[place];
      bytes[place] = held;
    }
  }

  /// Sets the states that it writes to zero, but for those that have been set or zeroed since `time`.
  void clear_states(std::uint64_t time) {
    refresh();
    for (const variable_slot& slot : variables_) {
      if (!slot.written || slot.subject->set_at > time) continue;
      slot.subject->set_at = ++variable::set_clock;

      device_.clear(slot.copy->contents.data, slot.copy->contents.bytes());
    }
    claim_written();
  }

  /// Does or queues one call.
  void run(span<const region> arguments, span<const region> targets) {
    start(arguments);
    for (size_t place = 0; place < targets.size(); ++place) {
      const port& slot = results_[place];
      device_.follow(targets[place]);
      targets[place].note_write();
      point(slot, slot.borrows && is_private(targets[place], arguments, targets) ? targets[place].data : slot.own);
    }
    // It draws for an empty batch too, so that the streams of several ranks stay in step.
    const std::uint64_t key = draws_ ? random_stream::split().bits() ^ random_stream::global().salt : 0;
    if (random_key_ != nullptr) device_.put(random_key_, key);
    try {
      compute_->run();
    } catch (const data_error&) {
      restore();
      throw;
    }
    for (size_t place = 0; place < targets.size(); ++place) {
      const region& target = targets[place];
      const void* made = addresses_[addresses_.size() - targets.size() + place];
      if (made != target.data) device_.transfer(target.data, made, target.bytes(), target.where);
      if (target.owner && !target.where.on_host()) target.owner->writer = device_.queued;
    }
    device_.submit();
  }

 private:
  friend class plan_report;
  friend class step_timer;

  /// An argument or a result.
  struct port {
    geometry layout;
    size_t store = schedule::none;
    bool borrows = false;        ///< kernels work in the caller's memory; for a result, whenever that is private
    bool is_offered = false;     ///< an argument's memory is such that they could
    void* own = nullptr;         ///< its place in the arena, if it has one
    vector<size_t> addresses{};  ///< where kernels expect the address that it borrows
  };
  struct variable_slot {
    variable_ptr subject;
    variable::replica* copy;
    bool written;
    bool has_derived;  ///< stores that must be made anew when it changes
    std::uint64_t seen;
  };

  /// The tasks of each call. Where bad data throws at once, those that restore variables run only then.
  [[nodiscard]] size_t computed_count() const {
    return tasks_.size() - derived_count_ - (queues_restoring_ ? 0 : restore_count_);
  }

  [[gnu::cold, gnu::noinline]] void restore() {
    for (size_t place = tasks_.size() - restore_count_; place < tasks_.size(); ++place) tasks_[place]();
    device_.submit();
  }

  /// What comes before the steps of a call.
  void start(span<const region> arguments) {
    refresh();
    for (size_t place = 0; place < arguments.size(); ++place) {
      const region& source = arguments[place];
      const port& slot = arguments_[place];
      if (slot.store == schedule::none) continue;
      device_.follow(source);
      slot.borrows ? point(slot, source.data) : device_.transfer(slot.own, source.data, source.bytes(), source.where);
    }
    claim_written();
  }

  /// Makes this device's copies of the variables that it writes the masters.
  void claim_written() {
    for (variable_slot& slot : variables_) {
      if (!slot.written) continue;
      slot.seen = slot.subject->promote(*slot.copy);
      slot.copy->contents.owner->writer = device_.queued;
    }
  }

  void point(const port& slot, void* memory) {
    for (const size_t address : slot.addresses) addresses_[address] = memory;
  }

  /// Whether kernels may write to a target while they still read the arguments and write the other results.
  [[nodiscard]] bool is_private(const region& target, span<const region> arguments, span<const region> targets) const {
    bool alone = device_.can_borrow(target);
    for (const region& argument : arguments) alone &= !target.overlaps(argument);
    for (const region& other : targets) alone &= &other == &target || !target.overlaps(other);
    return alone;
  }

  /// The port whose memory stands in for a store, if there is one.
  [[nodiscard, gnu::cold, gnu::noinline]] port* lender(size_t store) const {
    for (const vector<port>* ports : {&arguments_, &results_}) {
      for (port& slot : *ports) {
        if (slot.borrows && slot.store == store && store != schedule::none) return &slot;
      }
    }
    return nullptr;
  }

  [[gnu::cold]] void open_ports(span<const region> arguments, const schedule& steps) {
    const vector<size_t> fixed(stores_.size());
    for (const schedule::job& job : steps.jobs) {
      for (const vector<size_t>* places : {&job.inputs, &job.outputs}) {
        for (const size_t place : *places) {
          if (job.kernel->is_many_calls && place != schedule::none) fixed[place] = 1;
        }
      }
    }
    for (const region& argument : arguments) {
      arguments_.push_back({argument.layout, schedule::none, false, device_.can_borrow(argument)});
    }
    for (size_t place = 0; place < stores_.size(); ++place) {
      if (stores_[place].argument < 0) continue;
      port& slot = arguments_[static_cast<size_t>(stores_[place].argument)];
      slot.store = place;
      slot.borrows = slot.is_offered && fixed[place] == 0;
    }
    for (const schedule::result& result : steps.results) {
      const schedule::store& store = stores_[result.place];
      const bool computed =
          store.argument < 0 && !store.home && !store.derived && !store.is_split && lender(result.place) == nullptr;
      const bool whole = store.bytes == static_cast<size_t>(result.layout.size() * store.element.size);
      results_.push_back({result.layout, result.place, computed && whole && fixed[result.place] == 0});
    }
  }

  [[gnu::cold]] void find_lifetimes(size_t random_key) {
    const size_t end = jobs_.size();
    while (leases_.size() < stores_.size()) leases_.push_back({0, end, 0});
    const auto touch = [&](size_t place, size_t time) __attribute__((noinline)) {
      if (place == schedule::none) return;
      const schedule::store& store = stores_[place];
      const bool kept = (store.derived || store.is_mirror) && time >= derived_count_;
      lease& item = leases_[place];
      item.bytes = store.elsewhere != nullptr || (store.argument >= 0 && lender(place) != nullptr) ? 0 : store.bytes;
      const size_t first = kept ? 0 : store.argument >= 0 || place == random_key ? derived_count_ : time;
      item.first = first < item.first ? first : item.first;
      item.last = kept ? end : time;
      item.offset = store.offset;
      if (store.pool != schedule::none) item.pool = &leases_[store.pool];
    };
    for (size_t time = 0; time < end; ++time) {
      for (const size_t place : jobs_[time].inputs) touch(place, time);
      for (const size_t place : jobs_[time].outputs) touch(place, time);
      touch(jobs_[time].workspace, time);
    }
    for (const port& result : results_) touch(result.store, end);
  }

  /// Makes the arena, and returns the address of each store.
  [[gnu::cold]] vector<void*> allocate(size_t random_key, span<const region> arguments) {
    arena_ = new block(pack_arena(leases_), device_.where);

    vector<void*> places;
    for (size_t place = 0; place < leases_.size(); ++place) {
      const schedule::store& store = stores_[place];
      void*& memory = places.push_back(static_cast<std::byte*>(arena_->data) + leases_[place].offset);
      if (store.elsewhere != nullptr) {
        memory = store.elsewhere;
      } else if (store.home) {
        variable::replica& copy = store.home->current(device_.where);
        variables_.push_back({store.home, &copy, store.written, !store.written || store.is_mirror, copy.version});
        memory = copy.contents.data;
      } else if (store.argument >= 0) {
        port& slot = arguments_[static_cast<size_t>(store.argument)];
        if (slot.borrows) memory = arguments[static_cast<size_t>(store.argument)].data;
        if (leases_[place].bytes == 0 && !slot.borrows) slot.store = schedule::none;
        slot.own = memory;
      } else if (place == random_key && leases_[place].bytes > 0) {
        random_key_ = static_cast<std::uint64_t*>(memory);
      }
    }
    return places;
  }

  /// Lists the addresses of each job, and last those of the results.
  [[gnu::cold]] void bind(const vector<void*>& places, bool checks) {
    const auto list = [&](size_t place) __attribute__((noinline)) {
      port* const slot = lender(place);
      if (slot != nullptr) slot->addresses.push_back(addresses_.size());
      addresses_.push_back(place == schedule::none ? nullptr : places[place]);
      return slot != nullptr;
    };
    for (const schedule::job& job : jobs_) {
      launcher* kernel = job.kernel.get();
      if (checks && !job.moves) kernel = checks_.push_back(new finite_check(job, stores_, device_)).get();
      task& next = tasks_.push_back({kernel, job.packs});
      for (size_t input = 0; input < job.inputs.size(); ++input) {
        next.borrows |= list(job.inputs[input]);
        if (!job.offsets.empty()) addresses_.back() = static_cast<std::byte*>(addresses_.back()) + job.offsets[input];
      }
      for (const size_t place : job.outputs) next.borrows |= list(place);
    }
    for (port& result : results_) {
      result.own = places[result.store];
      list(result.store);
    }
    void* const* next = addresses_.data();
    for (size_t place = 0; place < jobs_.size(); ++place) {
      const schedule::job& job = jobs_[place];
      tasks_[place].data = {next, next + job.inputs.size(),
                            job.workspace == schedule::none ? nullptr : places[job.workspace]};
      next += tasks_[place].address_count = job.inputs.size() + job.outputs.size();
    }
  }

  executor& device_;
  rewriter* extra_;
  vector<axes> orders_;
  vector<port> arguments_;
  vector<port> results_;
  vector<variable_slot> variables_;
  vector<schedule::store> stores_;
  vector<lease> leases_;  ///< for each store
  shared<block> arena_;   ///< it outlives the kernels, whose work may still be under way on another thread
  vector<schedule::job> jobs_;
  size_t derived_count_ = 0;
  size_t restore_count_ = 0;  ///< the last jobs
  bool queues_restoring_ = false;
  bool stale_ = true;
  bool draws_ = false;
  std::uint64_t* random_key_ = nullptr;
  vector<void*> addresses_;
  vector<launcher_ptr> checks_;
  vector<task> tasks_;
  shared<sequence> derive_;
  shared<sequence> compute_;
};

}  // namespace tenon::detail

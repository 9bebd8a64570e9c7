#pragma once

#include "../core/random_stream.hpp"
#include "branches.hpp"
#include "derived_weights.hpp"
#include "finite_check.hpp"
#include "join_chores.hpp"
#include "rollback.hpp"

namespace tenon::detail {

/// A program made ready for one set of input extents and strides: its kernels, and where each value lies in an arena.
class plan final : public counted {
 public:
  /// Of a graph that has been through its passes. It outlives neither the arena nor the device.
  [[TENON_COLD]] plan(const graph& subject, const planning& context, arena& scratch, program_pass* own)
      : device_(context.device),
        arena_(scratch),
        own_pass_(own),
        orders_(context.orders.data(), context.orders.size()),
        storage_(subject.storage) {
    const program_options& options = context.options;
    const schedule steps(subject, options, device_);
    stores_ = steps.stores;
    key_store_ = steps.random_key;
    open_ports(context.arguments, subject.results, steps);

    for (const bool is_constant : {true, false}) {
      for (const schedule::job& job : steps.jobs) {
        if (job.is_constant == is_constant) jobs_.push_back(job);
      }
      if (is_constant) constant_count_ = jobs_.size();
    }
    for (const schedule::job& job : jobs_) job.kernel->warm();
    weights_.adopt(jobs_, constant_count_, stores_, steps.results, device_.where);
    restore_count_ = add_rollback(jobs_, constant_count_, stores_, device_, options.check_finite);
    queues_restoring_ = device_.queued && !options.check_finite;
    is_checked_ = options.check_finite;
    const bool branches = device_.runs_branches && options.cuda_graph && !options.check_finite;
    if (branches) {
      restore_count_ -= join_chores(jobs_, jobs_.size() - restore_count_, jobs_.size(), device_);
      join_chores(jobs_, constant_count_, jobs_.size() - restore_count_, device_);
    }
    find_lifetimes();
    if (branches) make_room_for_branches(jobs_, constant_count_, leases_);
    arena_bytes_ = pack_arena(leases_);
    list_tasks();
    if (branches) order_branches(jobs_, stores_, leases_, tasks_);
  }

  [[TENON_COLD]] ~plan() override {
    for (variable_slot& slot : variables_) slot.copy = {}, slot.subject->drop_unused_copy();
  }

  [[nodiscard]] size_t arena_bytes() const { return arena_bytes_; }

  /// Whether the weights are still stored as its kernels expect.
  [[nodiscard, TENON_COLD]] bool suits_storage() const {
    bool suits = true;
    for (const graph::stored_weights& each : storage_) suits &= each.subject->compact() == each.compact;
    return suits;
  }

  /// Points the tasks at the arena, if that is new, and has the backend compile them.
  void attach() {
    if (base_ != arena_.data() || arena_.size() < arena_bytes_ || !compute_) bind();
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
    attach();
    for (variable_slot& slot : variables_) {
      if (slot.seen == slot.subject->version()) continue;
      stale_ |= slot.has_derived;
      // Another plan of this program has written it, and no lock is needed to see that.
      if (slot.written && slot.copy->version == slot.subject->version() &&
          slot.copy->contents.owner->writer == device_.queued) {
        continue;
      }

      slot.seen = slot.subject->current(device_.where)->version;
    }
    if (!stale_) return;
    if (own_pass_ != nullptr) own_pass_->review();
    weights_.refresh(tasks_, device_);
    stale_ = false;
  }

  /// Has the system map the arena's pages now, rather than during the first call.
  [[TENON_COLD]] void touch_pages() {
    constexpr size_t page = 4096;
    auto* const bytes = reinterpret_cast<volatile unsigned char*>(base_);
    for (size_t place = 0; device_.where.on_host() && place < arena_bytes_; place += page) {
      const unsigned char held = bytes[place];
      bytes[place] = held;
    }
  }

  /// Sets the states that it writes to zero, but for those that have been set or zeroed since `time`.
  void clear_states(std::uint64_t time) {
    refresh();
    for (const variable_slot& slot : variables_) {
      if (!slot.written || slot.subject->kind == variable::role::parameter || slot.subject->set_at > time) continue;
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
    const std::uint64_t key =
        key_store_ != schedule::none ? random_stream::split().bits() ^ random_stream::global().salt : 0;
    if (random_key_ != nullptr) device_.put(random_key_, key);
    try {
      compute_->run();
    } catch (const data_error&) {
      restore();
      throw;
    }
    for (const size_t place : written_copies_)
      device_.transfer(arguments[place].data, arguments_[place].own, arguments[place].bytes(), arguments[place].where);
    if (has_mirrors_) weights_.note_mirrors(device_);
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
    void* own = nullptr;         ///< its place in the arena, or the first memory that it borrowed
    vector<size_t> addresses{};  ///< where kernels expect an address in what it borrows
  };
  struct variable_slot {
    variable_ptr subject;
    shared<variable::replica> copy;
    bool written;
    bool has_derived;  ///< stores that must be made anew when it changes
    std::uint64_t seen;
  };

  /// The tasks of each call. Where bad data throws at once, those that restore variables run only then.
  [[nodiscard]] size_t computed_count() const {
    return tasks_.size() - constant_count_ - (queues_restoring_ ? 0 : restore_count_);
  }

  [[TENON_COLD, gnu::noinline]] void restore() {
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
      if (slot.borrows) {
        point(slot, source.data);
      } else if (source.is_number) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, source.data, source.bytes());
        device_.put(static_cast<std::uint64_t*>(slot.own), bits);
      } else {
        device_.transfer(slot.own, source.data, source.bytes(), source.where);
      }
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
    for (const size_t address : slot.addresses)
      addresses_[address] = static_cast<std::byte*>(memory) + offsets_[address];
  }

  /// Whether kernels may write to a target while they still read the arguments and write the other results.
  [[nodiscard]] bool is_private(const region& target, span<const region> arguments, span<const region> targets) const {
    bool alone = device_.can_borrow(target);
    for (const region& argument : arguments) alone &= !target.overlaps(argument);
    for (const region& other : targets) alone &= &other == &target || !target.overlaps(other);
    return alone;
  }

  /// The port whose memory stands in for a store, if there is one.
  [[nodiscard, TENON_COLD, gnu::noinline]] port* lender(size_t store) const {
    for (const vector<port>* ports : {&arguments_, &results_}) {
      for (port& slot : *ports) {
        if (slot.borrows && slot.store == store && store != schedule::none) return &slot;
      }
    }
    return nullptr;
  }

  [[TENON_COLD]] void open_ports(span<const region> arguments, span<const edge> results, const schedule& steps) {
    const vector<size_t> fixed(stores_.size());
    for (const schedule::job& job : steps.jobs) {
      for (const vector<size_t>* places : {&job.inputs, &job.outputs}) {
        for (const size_t place : *places) {
          if (job.kernel->is_many_calls && place != schedule::none) fixed[place] = 1;
        }
      }
    }
    for (const region& argument : arguments) {
      arguments_.push_back({argument.layout, schedule::none, false, device_.can_borrow(argument), argument.data});
    }
    for (size_t place = 0; place < stores_.size(); ++place) {
      if (stores_[place].argument < 0) continue;
      port& slot = arguments_[static_cast<size_t>(stores_[place].argument)];
      slot.store = place;
      slot.borrows = slot.is_offered && fixed[place] == 0;
      if (!slot.borrows && stores_[place].written)
        written_copies_.push_back(static_cast<size_t>(stores_[place].argument));
    }
    for (const size_t place : steps.results) {
      const schedule::store& store = stores_[place];
      const edge& result = results[results_.size()];
      const bool computed =
          store.argument < 0 && !store.home && !store.is_constant && !store.is_mirror && lender(place) == nullptr;
      results_.push_back({result->layout, place,
                          computed && store.bytes == static_cast<size_t>(result->bytes()) && fixed[place] == 0});
    }
  }

  [[TENON_COLD]] void find_lifetimes() {
    const size_t end = jobs_.size();
    while (leases_.size() < stores_.size()) leases_.push_back({0, end, 0});
    const auto touch = [&](size_t place, size_t time) __attribute__((noinline)) {
      if (place == schedule::none) return;
      const schedule::store& store = stores_[place];
      lease& item = leases_[place];
      item.bytes = store.elsewhere != nullptr || (store.argument >= 0 && lender(place) != nullptr) ? 0 : store.bytes;
      const size_t first = store.argument >= 0 || place == key_store_ ? constant_count_ : time;
      item.first = first < item.first ? first : item.first;
      item.last = time;
      item.offset = store.offset;
      if (store.pool != schedule::none) item.pool = &leases_[store.pool];
    };
    for (size_t time = 0; time < end; ++time) {
      for (const size_t place : jobs_[time].inputs) touch(place, time);
      for (const size_t place : jobs_[time].outputs) touch(place, time);
      touch(jobs_[time].workspace, time);
    }
    for (const port& result : results_) touch(result.store, end);
    for (const size_t place : written_copies_) touch(arguments_[place].store, end);
  }

  /// Lists each task's stores, and last those of the results.
  [[TENON_COLD]] void list_tasks() {
    for (const schedule::store& store : stores_) {
      has_mirrors_ |= store.is_mirror;
      if (!store.home) continue;
      const shared<variable::replica> copy = store.home->current(device_.where);
      variables_.push_back({store.home, copy, store.written, !store.written || store.is_mirror, copy->version});
    }
    const auto list = [&](size_t place, size_t offset) __attribute__((noinline)) {
      port* const slot = lender(place);
      if (slot != nullptr) slot->addresses.push_back(places_.size());
      places_.push_back(place);
      offsets_.push_back(offset);
      return slot != nullptr;
    };
    for (const schedule::job& job : jobs_) {
      launcher* kernel = job.kernel.get();
      if (is_checked_ && !job.moves)
        kernel = checks_.push_back(new finite_check(job, stores_, device_, suspect_)).get();
      task& next = tasks_.push_back({kernel, job.packs});
      for (size_t input = 0; input < job.inputs.size(); ++input)
        next.borrows |= list(job.inputs[input], input < job.offsets.size() ? job.offsets[input] : 0);
      for (const size_t place : job.outputs) next.borrows |= list(place, 0);
      next.address_count = job.inputs.size() + job.outputs.size();
    }
    for (const port& result : results_) list(result.store, 0);
    addresses_ = vector<void*>(places_.size());
  }

  /// Until a call, an argument that is borrowed is where it was when the plan was made. Nothing runs on it there.
  [[TENON_COLD, gnu::noinline]] void bind() {
    compute_ = {};
    if (arena_.data() == nullptr || arena_.size() < arena_bytes_)
      arena_.resize(arena_bytes_ > 0 ? arena_bytes_ : arena_alignment, device_.where, device_.queued);
    base_ = arena_.data();
    vector<std::byte*> memory;
    const variable_slot* slot = variables_.data();
    for (const schedule::store& store : stores_) {
      void* own = store.home ? (slot++)->copy->contents.data : store.elsewhere;
      if (const port* lent = store.argument >= 0 ? lender(memory.size()) : nullptr) own = lent->own;
      memory.push_back(own != nullptr ? static_cast<std::byte*>(own) : base_ + leases_[memory.size()].offset);
    }
    for (vector<port>* ports : {&arguments_, &results_}) {
      for (port& each : *ports) {
        if (ports == &arguments_ && each.store != schedule::none && !each.borrows && leases_[each.store].bytes == 0)
          each.store = schedule::none;
        if (each.store != schedule::none) each.own = memory[each.store];
      }
    }
    if (key_store_ != schedule::none && leases_[key_store_].bytes > 0)
      random_key_ = reinterpret_cast<std::uint64_t*>(memory[key_store_]);
    for (size_t place = 0; place < places_.size(); ++place)
      addresses_[place] = places_[place] == schedule::none ? nullptr : memory[places_[place]] + offsets_[place];
    void* const* next = addresses_.data();
    for (size_t place = 0; place < jobs_.size(); next += tasks_[place++].address_count) {
      const schedule::job& job = jobs_[place];
      tasks_[place].data = {next, next + job.inputs.size(),
                            job.workspace == schedule::none ? nullptr : memory[job.workspace]};
    }
    compute_ = device_.compile({tasks_.data() + constant_count_, computed_count()}, !is_checked_);
  }

  executor& device_;
  arena& arena_;
  program_pass* own_pass_;
  vector<axes> orders_;
  vector<graph::stored_weights> storage_;
  vector<port> arguments_;
  vector<size_t> written_copies_;  ///< the arguments that it writes, but can't borrow
  vector<port> results_;
  vector<variable_slot> variables_;
  vector<schedule::store> stores_;
  vector<lease> leases_;  ///< for each store
  size_t arena_bytes_ = 0;
  std::byte* base_ = nullptr;
  derived_weights weights_;  ///< it outlives the kernels, whose work may still be under way on another thread
  vector<schedule::job> jobs_;
  size_t constant_count_ = 0;  ///< the first jobs
  size_t restore_count_ = 0;   ///< the last jobs
  bool queues_restoring_ = false;
  bool is_checked_ = false;
  bool has_mirrors_ = false;
  bool stale_ = true;
  size_t key_store_ = schedule::none;
  std::uint64_t* random_key_ = nullptr;
  vector<size_t> places_;  ///< for each address: its store, and how far into that it is
  vector<size_t> offsets_;
  vector<void*> addresses_;
  const schedule::job* suspect_ = nullptr;
  vector<launcher_ptr> checks_;
  vector<task> tasks_;
  shared<sequence> compute_;
};

}  // namespace tenon::detail

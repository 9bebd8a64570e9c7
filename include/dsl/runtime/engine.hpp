#pragma once

#include "../core/host_access.hpp"
#include "../passes/pipeline.hpp"
#include "clone_states.hpp"
#include "report.hpp"
#include "state_loan.hpp"
#include "step_timer.hpp"
#include "trace.hpp"

namespace tenon::detail {

/// A program's plans, their arena, and the backend that runs them. That is one lane,
/// which runs one call at a time. A program opens more when threads call it at once; they share its traces and weights.
class engine final : public runner {
 public:
  [[TENON_COLD]] engine(const shared<executor>& device, const program_options& settings)
      : runner(settings), device_(device) {
    if (options.max_plans < 1) fail<error>({"options: max_plans must be at least 1, but got ", options.max_plans});
    if (options.threads < 0) fail<error>({"options: threads can't be negative, but got ", options.threads});
    (*claim_).where = device->where;
    (*claim_).queued = device->queued;
  }

  /// One thread's use of a lane, with the trace for a signature.
  class turn {
   public:
    turn(engine& first, const recipe& how, void* function)
        : lane_(first.is_busy_.load(std::memory_order_relaxed) ? &first.free_lane(how, function) : &first),
          hold_(lane_->claim_outside_programs()),
          mark_(lane_->is_busy_),
          source(lane_->trace_for(hold_, how, function)) {}

    engine* operator->() const { return lane_; }

   private:
    /// It is only a hint: two threads that pick one lane take turns there.
    struct busy_mark {
      explicit busy_mark(std::atomic<bool>& own) : flag(own) { flag.store(true, std::memory_order_relaxed); }
      busy_mark(const busy_mark&) = delete;
      busy_mark& operator=(const busy_mark&) = delete;
      ~busy_mark() { flag.store(false, std::memory_order_relaxed); }
      std::atomic<bool>& flag;
    };

    engine* lane_;
    claim::hold hold_;
    busy_mark mark_;

   public:
    const trace& source;
  };

  /// Calls `action(turn, arguments)`, where those include the states among them.
  template <class Action>
  auto with_turn(const program_call& asked, Action action) {
    if (asked.states.empty()) return action(turn(*this, asked.how, asked.function), asked.arguments);
    for (vector<region> copies;;) {
      vector<size_t> wanted;
      {
        const turn own(*this, asked.how, asked.function);
        wanted = state_loan::to_copy(asked, own.source, copies);
        if (wanted.empty()) {
          const state_loan loan(asked, own.source, copies, *own->device_, own->arguments_);
          return action(own, own->arguments_);
        }
      }
      state_loan::copy(asked, wanted, copies);
    }
  }

  /// The plan for these arguments, made now if they are new.
  [[gnu::noinline]] plan& plan_for(const trace& source, span<const region> arguments, span<const axes> orders) {
    if (storage_seen_ != variable::storage_clock.load(std::memory_order_relaxed)) forget_unsuited_plans();
    for (cached& entry : plans_) {
      if (entry.source != &source || !entry.ready->fits(arguments, orders)) continue;
      entry.last_use = ++clock_;
      return *entry.ready;
    }
    return make_plan(source, arguments, orders);
  }

  /// Writes to the caller's memory. `orders` start as row-major, and stay so for a target that is flat or that
  /// row-major describes, so that equal layouts share a plan.
  [[gnu::noinline]] void run_into(const trace& source, span<const region> arguments, span<const region> targets,
                                  span<axes> orders) {
    for (size_t place = 0; place < targets.size(); ++place) {
      const geometry& target = targets[place].layout;
      if (!target.is_row_major()) orders[place] = target.order();
    }
    plan& chosen = plan_for(source, arguments, orders);
    bool wait = false;
    for (size_t place = 0; place < targets.size(); ++place) {
      check_target(targets[place].layout, chosen.result_layout(place));
      wait |= targets[place].where.on_host();
    }
    run(chosen, arguments, targets, wait);
  }

  /// Runs a plan and waits. `results` have their element sizes, and get fresh memory at `where`.
  [[gnu::noinline]] void run_to_fresh(plan& chosen, span<const region> arguments, span<region> results,
                                      const location& where) {
    for (size_t place = 0; place < results.size(); ++place) {
      results[place] = allocate_region(chosen.result_layout(place), results[place].element_size, where);
    }
    run(chosen, arguments, results, true);
    for (const region& result : results) result.owner->writer = {};
  }

  [[TENON_COLD]] void become_clone(const engine& original, bool same_backend, bool trains) {
    const claim::hold theirs(original.claim_outside_programs());
    family_ = original.family_;
    resets = original.resets.load();
    const vector<shared<trace>> known = original.recorded_->all();
    for (size_t place = 0; same_backend && place < known.size(); ++place)
      recorded_->add(traces_.push_back(known[place]));
    declarations_due_ = 1;
    if (trains) return;
    own_states_ = new clone_states(family_);
    if (original.own_states_) own_states_->adopt(*original.own_states_);
    for (const shared<trace>& each : known) own_states_->adopt(each->nodes);
  }

  [[nodiscard, TENON_COLD]] std::string plans_as_text() const {
    std::string out;
    for (const shared<engine>& lane : lanes()) {
      const claim::hold own((lane ? *lane : *this).claim_outside_programs());
      for (const cached& entry : (lane ? *lane : *this).plans_) {
        const std::string lines = plan_report(*entry.ready).lines();
        if (!lane || out.find(lines) == std::string::npos) out += lines;
      }
    }
    const claim::hold own(claim_outside_programs());
    return out.empty() ? "no plan yet: call or prepare the program first\n" : out + device_->remarks();
  }

  [[nodiscard, TENON_COLD]] std::string plans_as_graph() const {
    const claim::hold own(claim_outside_programs());
    std::string out = "digraph program {\n";
    for (size_t place = 0; place < plans_.size(); ++place) out += plan_report(*plans_[place].ready).cluster(place);
    return out + "}\n";
  }

  [[TENON_COLD]] std::string log_passes(const trace& source, span<const region> arguments, span<const axes> orders,
                                        std::string (*print)(graph&)) {
    const entered scope(*device_);
    graph subject(source.nodes);
    std::string log;
    run_passes(subject, {arguments, orders, options, *device_}, own_pass.get(), print, &log);
    return log;
  }

  [[TENON_COLD]] std::string time_steps(plan& chosen, span<const region> arguments) {
    const entered scope(*device_);
    step_timer::measure(chosen, arguments);
    return plan_report(chosen).lines();
  }

  [[TENON_COLD]] void warm(plan& chosen) {
    const entered scope(*device_);
    for (const cached& entry : plans_) entry.ready->attach();
    chosen.refresh();
    chosen.touch_pages();
  }

  [[nodiscard]] const location& where() const { return device_->where; }

  [[nodiscard]] size_t arena_bytes() const { return arena_.size(); }

 private:
  struct cached {
    const trace* source;
    shared<plan> ready;
    std::uint64_t last_use;
  };

  [[nodiscard]] claim& claim_outside_programs() const {
    if (recording::active != nullptr || claim::is_inside_op) {
      fail<error>({"a program can't be used inside another; call its function or its model instead"});
    }
    return *claim_;
  }

  /// The first is null, for this one.
  [[nodiscard, TENON_COLD]] vector<shared<engine>> lanes() const {
    const std::lock_guard lock(lanes_mutex_);
    vector<shared<engine>> all = other_lanes_;
    all.insert(0, {});
    return all;
  }

  /// A lane that is not busy, which may be new. This one if there is none, or if calls must take turns.
  [[gnu::noinline]] engine& free_lane(const recipe& how, void* function) {
    static_cast<void>(claim_outside_programs());
    if (own_states_ || recorded_->find(how, function, options, device_->where)->takes_turns) return *this;
    const std::lock_guard lock(lanes_mutex_);
    for (const shared<engine>& lane : other_lanes_) {
      if (!lane->is_busy_.exchange(true, std::memory_order_relaxed)) return *lane;
    }
    const shared<executor> device = device_->another(other_lanes_.size() + 1);
    if (!device) return *this;
    const shared<engine> lane = new engine(device, options);
    lane->recorded_ = recorded_;
    lane->own_pass = own_pass;
    lane->is_busy_ = true;
    return *other_lanes_.push_back(lane);
  }

  /// The place of the trace for a signature, or the number of traces.
  [[nodiscard]] size_t place_of(const std::type_info& signature) const {
    size_t place = 0;
    while (place < traces_.size() && traces_[place]->signature != signature) ++place;
    return place;
  }

  [[gnu::noinline]] const trace& trace_for(claim::hold& own, const recipe& how, void* function) {
    size_t place = place_of(how.signature);
    if (place == traces_.size() || !traces_[place]->is_current() || declarations_due_ > 0) {
      place = record_and_claim(own, how, function);
    }
    for (const variable_ptr& constant : traces_[place]->followers) constant->follows->catch_up(*constant);
    return *traces_[place];
  }

  /// Records the function, unless that has been done, and claims its variables. A clone first claims the states that it
  /// has yet to copy. Each claim lets other threads in, which may do a part of this.
  [[TENON_COLD, gnu::noinline]] size_t record_and_claim(claim::hold& own, const recipe& how, void* function) try {
    for (shared<trace> fresh;;) {
      const size_t place = place_of(how.signature);
      if (place == traces_.size() || (traces_[place] != fresh && !traces_[place]->is_current())) {
        if (place < traces_.size()) forget(place);
        fresh = traces_.push_back(recorded_->find(how, function, options, device_->where));
        declarations_due_ = own_states_ ? 2 : 1;
      } else if (declarations_due_ == 0) {
        return place;
      } else {
        for (const shared<trace>& known : traces_) {
          if (own_states_ && declarations_due_ == 1) own_states_->adopt(known->nodes);
        }
        vector<claim::use> uses = variables_used();
        --declarations_due_;
        own.redeclare(std::move(uses));
      }
    }
  } catch (const std::bad_alloc&) {
    fail<memory_error>({"out of host memory while recording a program"});
  }

  [[nodiscard]] const variable_ptr& own(const variable_ptr& subject) const {
    return own_states_ ? own_states_->own(subject) : subject;
  }

  [[nodiscard, TENON_COLD]] vector<claim::use> variables_used() const {
    vector<claim::use> uses;
    numbering listed;
    for (const shared<trace>& known : traces_) {
      for (const node_ptr& each : known->nodes.nodes) {
        for (const graph_value& value : each->outputs) {
          if (!value.home || value.home->kind == variable::role::constant ||
              value.home->kind == variable::role::argument)
            continue;
          variable* const subject = own(value.home).get();
          const size_t place = listed.add(subject);
          (place < uses.size() ? uses[place] : uses.push_back({subject, false})).writes |= value.overwrites >= 0;
        }
      }
    }
    return uses;
  }

  static void check_target(const geometry& target, const geometry& result) {
    if (target.rank() != result.rank()) {
      if (target.size() == result.size()) return;
      fail<shape_error>({"into: the target has ", target.size(), " elements, but the result is ", result.extents});
    }
    if (target.extents != result.extents) check_assignable(target.extents, result.extents);
    if (!target.addresses_like(result)) {
      fail<shape_error>({"into: a result needs memory without gaps, but its strides are ", target.strides});
    }
  }

  /// It waits if asked to, or if an argument is in the host's memory, which the caller may reuse at once.
  [[gnu::noinline]] void run(plan& chosen, span<const region> arguments, span<const region> targets, bool wait) {
    for (const region& argument : arguments) wait |= argument.where.on_host() && !argument.is_number;
    const entered scope(*device_);
    if (resets.load(std::memory_order_relaxed) != 0) {
      const std::uint64_t time = resets.exchange(0);
      for (const cached& entry : plans_) entry.ready->clear_states(time);
    }
    chosen.run(arguments, targets);
    if (wait && device_->queued) device_->queued->wait();
  }

  [[TENON_COLD]] void forget(size_t outdated) {
    for (size_t place = plans_.size(); place-- > 0;) {
      if (plans_[place].source == traces_[outdated].get()) plans_.erase(place);
    }
    traces_.erase(outdated);
  }

  [[TENON_COLD, gnu::noinline]] void forget_unsuited_plans() {
    storage_seen_ = variable::storage_clock;
    for (size_t place = plans_.size(); place-- > 0;) {
      if (!plans_[place].ready->suits_storage()) plans_.erase(place);
    }
  }

  [[TENON_COLD]] plan& make_plan(const trace& source, span<const region> arguments, span<const axes> orders) try {
    graph subject(source.nodes);
    for (const node_ptr& each : subject.nodes) {
      for (graph_value& value : each->outputs) value.home = own(value.home);
    }
    const entered scope(*device_);
    if (plans_.size() >= static_cast<size_t>(options.max_plans)) {
      size_t oldest = 0;
      for (size_t place = 1; place < plans_.size(); ++place) {
        oldest = plans_[place].last_use < plans_[oldest].last_use ? place : oldest;
      }
      plans_.erase(oldest);
    }
    const planning context{arguments, orders, options, *device_};
    run_passes(subject, context, own_pass.get());
    shared<plan> ready;
    try {
      ready = new plan(subject, context, arena_, own_pass.get());
      size_t largest = ready->arena_bytes();
      for (const cached& entry : plans_)
        largest = entry.ready->arena_bytes() > largest ? entry.ready->arena_bytes() : largest;
      if (largest > 0 && largest < arena_.size() / 2) arena_.resize(largest, device_->where, device_->queued);
      ready->attach();
    } catch (const memory_error& shortage) {
      fail<memory_error>({shortage.what(), "; the largest values in the plan are", largest_values(subject)});
    }
    ready->refresh();
    return *plans_.push_back({&source, ready, ++clock_}).ready;
  } catch (const std::bad_alloc&) {
    fail<memory_error>({"out of host memory while planning a program"});
  }

  shared<executor> device_;
  arena arena_;
  shared<trace_list> recorded_ = new trace_list;
  vector<shared<trace>> traces_;  ///< those that this lane has claimed the variables of
  vector<cached> plans_;
  vector<region> arguments_;  ///< during a call that has states among them
  std::uint64_t clock_ = 0;
  std::uint64_t storage_seen_ = 0;
  std::uint64_t family_ = ++node::count;  ///< the same in its clones
  shared<clone_states> own_states_;
  int declarations_due_ = 0;
  claim::owner claim_;
  std::atomic<bool> is_busy_ = false;
  mutable std::mutex lanes_mutex_;
  vector<shared<engine>> other_lanes_;
};

}  // namespace tenon::detail

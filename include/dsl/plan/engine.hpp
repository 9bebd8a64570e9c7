#pragma once

#include "recording.hpp"
#include "report.hpp"
#include "step_timer.hpp"

namespace tenon::detail {

/// A program's function, recorded for one list of argument types.
struct trace final : counted {
  [[gnu::cold]] trace(const std::type_info& types, const recording& recorded, span<const edge> arguments,
                      span<const edge> results)
      : signature(types), dependencies(recorded.dependencies) {
    vector<edge> roots = recorded.effects;
    for (const edge& result : results) roots.push_back(result);
    outline = make_draft(ancestry(roots), arguments, results);
  }

  [[nodiscard]] bool is_current() const {
    bool current = true;
    for (const dependency& on : dependencies) current &= on.subject->revision == on.revision;
    return current;
  }

  const std::type_info& signature;
  vector<dependency> dependencies;
  draft outline;
};

/// What the engine needs to know of a program's function and a list of argument types.
struct recipe {
  const std::type_info& signature;
  const std::type_info& backend;
  bool trains;
  span<const element_kind> arguments;
  size_t result_count;
  /// Calls the function with placeholders.
  void (*call)(void* function, const ticket* arguments, ticket* results);
};

/// The part of a program that has no types: its traces, its plans, and the backend that runs them.
class engine final : public counted {
 public:
  [[gnu::cold]] engine(const shared<executor>& device, const program_options& settings)
      : options(settings), device_(device) {
    if (options.max_plans < 1) fail<error>({"options: max_plans must be at least 1, but got ", options.max_plans});
    if (options.threads < 0) fail<error>({"options: threads can't be negative, but got ", options.threads});
  }

  /// The trace for a signature, recorded now if there is none or if it is out of date.
  [[gnu::noinline]] const trace& trace_for(const recipe& how, void* function) {
    for (size_t place = 0; place < traces_.size(); ++place) {
      if (traces_[place]->signature != how.signature) continue;
      if (traces_[place]->is_current()) return *traces_[place];
      forget(place);
      break;
    }
    return record(how, function);
  }

  /// The plan for these arguments, made now if they are new.
  [[gnu::noinline]] plan& plan_for(const trace& source, span<const region> arguments, span<const axes> orders) {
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
      if (!target.addresses_like(laid_out<row_major>(target.extents))) orders[place] = target.order();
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

  /// Takes the traces of another engine, if they are for this backend, and copies of the states that they write, as
  /// they are now.
  [[gnu::cold]] void inherit(const engine& original, bool same_backend) {
    substitute_ = &use_own_states;
    resets = original.resets.load();
    for (const stand_in& state : original.own_states_) own_states_.push_back({state.original, state.own->clone()});
    for (const shared<trace>& known : original.traces_) copy_written_states(known->outline);
    if (same_backend) traces_ = original.traces_;
  }

  [[nodiscard, gnu::cold]] std::string describe() const {
    std::string out;
    for (const cached& entry : plans_) out += plan_report(*entry.ready).lines();
    return out.empty() ? "no plan yet: call or prepare the program first\n" : out + device_->remarks();
  }

  [[nodiscard, gnu::cold]] std::string graphviz() const {
    std::string out = "digraph program {\n";
    for (size_t place = 0; place < plans_.size(); ++place) out += plan_report(*plans_[place].ready).cluster(place);
    return out + "}\n";
  }

  /// Times the steps of a plan, and describes it.
  [[gnu::cold]] std::string measure(plan& chosen, span<const region> arguments) {
    const entered scope(*device_);
    step_timer::measure(chosen, arguments);
    return plan_report(chosen).lines();
  }

  /// Does what the next call of a plan would otherwise have to do first.
  [[gnu::cold]] void warm(plan& chosen) {
    const entered scope(*device_);
    chosen.refresh();
    chosen.touch_pages();
  }

  [[nodiscard]] const location& where() const { return device_->where; }

  const program_options options;
  shared<rewriter> extra_pass;
  std::atomic<bool> resets = false;  ///< the next call starts from states of zeros

 private:
  struct cached {
    const trace* source;
    shared<plan> ready;
    std::uint64_t last_use;
  };
  struct stand_in {
    variable_ptr original;
    variable_ptr own;
  };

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
    for (const region& argument : arguments) wait |= argument.where.on_host();
    const entered scope(*device_);
    if (resets.load(std::memory_order_relaxed) && resets.exchange(false)) {
      for (const cached& entry : plans_) entry.ready->clear_states();
    }
    chosen.run(arguments, targets);
    if (wait && device_->queued) device_->queued->wait();
  }

  /// The variable that a clone uses in place of `subject`.
  [[nodiscard]] const variable_ptr& own(const variable_ptr& subject) const {
    for (const stand_in& state : own_states_) {
      if (state.original == subject) return state.own;
    }
    return subject;
  }

  /// A state that a program only reads stays shared, or a clone would pair newly loaded weights with old statistics.
  void copy_written_states(const draft& outline) {
    for (const draft::entry& current : outline.steps) {
      for (const size_t input : current.overwritten) {
        const variable_ptr& target = outline.values[current.inputs[input]].home;
        if (target->kind == variable::role::state && own(target) == target) {
          own_states_.push_back({target, target->clone()});
        }
      }
    }
  }

  static void use_own_states(engine& clone, draft& outline) {
    clone.copy_written_states(outline);
    for (draft::value& value : outline.values) value.home = clone.own(value.home);
  }

  [[gnu::cold]] void forget(size_t outdated) {
    for (size_t place = plans_.size(); place-- > 0;) {
      if (plans_[place].source == traces_[outdated].get()) plans_.erase(place);
    }
    traces_.erase(outdated);
  }

  [[gnu::cold]] const trace& record(const recipe& how, void* function) try {
    recording recorded(how.backend, how.trains);
    recorded.options = &options;
    recorded.where = device_->where;
    const recording::scope inside(&recorded);
    vector<edge> arguments;
    vector<ticket> placeholders;
    for (const element_kind element : how.arguments) {
      placeholders.push_back(recording::issue(arguments.push_back(make_source(element))));
    }
    if (!arguments.empty()) recorded.first_argument = arguments[0];
    vector<ticket> returned(how.result_count);
    how.call(function, placeholders.data(), returned.data());
    vector<edge> results;
    for (const ticket result : returned) results.push_back(recording::redeem(result));
    return *traces_.push_back(new trace(how.signature, recorded, arguments, results));
  } catch (const std::bad_alloc&) {
    fail<memory_error>({"out of host memory while recording a program"});
  }

  [[gnu::cold]] plan& make_plan(const trace& source, span<const region> arguments, span<const axes> orders) try {
    draft outline = source.outline;
    if (substitute_ != nullptr) substitute_(*this, outline);
    const entered scope(*device_);
    if (plans_.size() >= static_cast<size_t>(options.max_plans)) {
      size_t oldest = 0;
      for (size_t place = 1; place < plans_.size(); ++place) {
        oldest = plans_[place].last_use < plans_[oldest].last_use ? place : oldest;
      }
      plans_.erase(oldest);
    }
    shared<plan> ready;
    try {
      ready = new plan(outline, arguments, orders, options, *device_, extra_pass.get());
    } catch (const memory_error& shortage) {
      fail<memory_error>({shortage.what(), "; the largest values in the plan are", largest_values(outline)});
    }
    ready->refresh();
    return *plans_.push_back({&source, ready, ++clock_}).ready;
  } catch (const std::bad_alloc&) {
    fail<memory_error>({"out of host memory while planning a program"});
  }

  shared<executor> device_;
  vector<shared<trace>> traces_;
  vector<cached> plans_;
  std::uint64_t clock_ = 0;
  void (*substitute_)(engine&, draft&) = nullptr;  ///< set in a clone
  vector<stand_in> own_states_;
};

}  // namespace tenon::detail

#pragma once

#include "plan.hpp"
#include "recording.hpp"

namespace tenon::detail {

/// A program's function, recorded for one list of argument types.
struct trace {
  const std::type_info* signature = nullptr;
  draft outline;
  std::vector<recording::dependency> dependencies;

  [[nodiscard]] bool is_current() const {
    bool current = true;
    for (const recording::dependency& on : dependencies) current &= on.subject->revision == on.revision;
    return current;
  }
};

/// The part of a program that has no types: its traces, its plans, and the backend that runs them.
class engine {
 public:
  [[gnu::cold]] engine(std::unique_ptr<executor> device, const program_options& settings)
      : options(settings), device_(std::move(device)) {
    if (options.max_plans < 1) fail<error>({"options: max_plans must be at least 1, but got ", options.max_plans});
    if (options.threads < 0) fail<error>({"options: threads can't be negative, but got ", options.threads});
  }
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  [[gnu::cold]] ~engine() = default;

  /// The trace for a signature; null if there is none, or if it is out of date.
  [[nodiscard]] const trace* find(const std::type_info& signature) const {
    for (const auto& known : traces_) {
      if (*known->signature == signature) return known->is_current() ? known.get() : nullptr;
    }
    return nullptr;
  }

  [[gnu::cold]] const trace& add(const std::type_info& signature, recording& recorded, std::span<const edge> arguments,
                                 std::span<const edge> results) {
    std::vector<edge> roots = recorded.effects;
    roots.insert(roots.end(), results.begin(), results.end());
    auto fresh = std::make_shared<trace>(
        trace{&signature, make_draft(ancestry(roots), arguments, results), std::move(recorded.dependencies)});
    std::erase_if(plans_, [&](const cached& entry) { return *entry.source->signature == signature; });
    std::erase_if(traces_, [&](const auto& known) { return *known->signature == signature; });
    traces_.push_back(std::move(fresh));
    return *traces_.back();
  }

  /// The plan for these arguments, made now if they are new.
  plan& plan_for(const trace& source, std::span<const region> arguments, std::span<const axes> orders) {
    for (cached& entry : plans_) {
      if (entry.source != &source || !entry.ready->fits(arguments, orders)) continue;
      entry.last_use = ++clock_;
      return *entry.ready;
    }
    return make_plan(source, arguments, orders);
  }

  /// Runs a plan. It waits if asked to, or if any of the memory is the host's, which the caller may reuse at once.
  void run(plan& chosen, std::span<const region> arguments, std::span<const region> targets, bool wait) {
    for (size_t place = 0; place < targets.size(); ++place) {
      check_assignable(targets[place].layout.extents, chosen.result_layout(place).extents);
      if (!targets[place].layout.addresses_like(chosen.result_layout(place))) {
        fail<shape_error>(
            {"into: a result needs memory without gaps, but its strides are ", targets[place].layout.strides});
      }
      wait |= targets[place].where.on_host();
    }
    for (const region& argument : arguments) wait |= argument.where.on_host();
    const entered scope(*device_);
    chosen.run(arguments, targets);
    if (wait && device_->queued) device_->queued->wait();
  }

  /// Takes the traces of another engine, if they are for this backend, and copies of its states as they are now.
  [[gnu::cold]] void inherit(const engine& original, bool same_backend) {
    copies_states_ = true;
    for (const auto& [from, to] : original.own_states_) own_states_.emplace_back(from, to->clone());
    for (const auto& known : original.traces_) {
      for (const draft::value& value : known->outline.values) own(value.home);
    }
    if (same_backend) traces_ = original.traces_;
  }

  [[nodiscard, gnu::cold]] std::string describe() const {
    std::string out;
    for (const cached& entry : plans_) out += entry.ready->describe();
    return out.empty() ? "no plan yet: call or prepare the program first\n" : out + device_->remarks();
  }

  [[nodiscard]] const location& where() const { return device_->where; }

  const program_options options;

 private:
  struct cached {
    const trace* source;
    std::unique_ptr<plan> ready;
    std::uint64_t last_use;
  };

  /// The variable that this engine uses in place of `subject`.
  variable_ptr own(const variable_ptr& subject) {
    if (!copies_states_ || !subject || subject->kind != variable::role::state) return subject;
    for (const auto& [from, to] : own_states_) {
      if (from == subject) return to;
    }
    return own_states_.emplace_back(subject, subject->clone()).second;
  }

  [[gnu::cold]] plan& make_plan(const trace& source, std::span<const region> arguments, std::span<const axes> orders) {
    draft outline = source.outline;
    for (draft::value& value : outline.values) value.home = own(value.home);
    const entered scope(*device_);
    if (plans_.size() >= static_cast<size_t>(options.max_plans)) {
      plans_.erase(std::min_element(plans_.begin(), plans_.end(),
                                    [](const cached& a, const cached& b) { return a.last_use < b.last_use; }));
    }
    auto ready = std::make_unique<plan>(std::move(outline), arguments, orders, options, *device_);
    ready->refresh();
    plans_.push_back({&source, std::move(ready), ++clock_});
    return *plans_.back().ready;
  }

  std::unique_ptr<executor> device_;
  std::vector<std::shared_ptr<const trace>> traces_;
  std::vector<cached> plans_;
  std::uint64_t clock_ = 0;
  bool copies_states_ = false;
  std::vector<std::pair<variable_ptr, variable_ptr>> own_states_;
};

}  // namespace tenon::detail

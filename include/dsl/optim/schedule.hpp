#pragma once

#include <numbers>

#include "optimizer.hpp"

namespace tenon {
namespace detail {

/// The learning rate after a number of steps: a linear rise, and then a decay that starts where the rise ends.
struct rate_curve {
  [[nodiscard]] TENON_HOST_DEVICE float at(double base, int64_t steps) const {
    if (steps < warm_up) {
      return static_cast<float>(
          base * (start_factor + (1 - start_factor) * static_cast<double>(steps) / static_cast<double>(warm_up)));
    }
    steps -= warm_up;
    const int64_t periods = steps / period;
    if (!cosine) return static_cast<float>(base * std::pow(gamma, static_cast<double>(periods)));
    const double angle = std::numbers::pi * static_cast<double>(lesser(steps, period)) / static_cast<double>(period);
    return static_cast<float>(floor + (base - floor) * (1 + std::cos(angle)) / 2);
  }

  int64_t warm_up;
  double start_factor;
  int64_t period = 1;
  double gamma = 1;
  bool cosine = false;
  double floor = 0;
};

namespace op {

/// Its inputs are the count of steps and one group's rate, both of which it writes.
struct scheduled_rate {
  static constexpr op_traits traits{.name = "schedule"};

  rate_curve curve;
  double base;
  int64_t advance;  ///< 1 for the first group
};

}  // namespace op

/// What all schedules share. Each group starts from the rate that it has when the schedule is made, so one schedule may
/// follow another.
class rate_schedule {
 public:
  rate_schedule(const rate_schedule&) = delete;
  rate_schedule(rate_schedule&&) noexcept = default;
  rate_schedule& operator=(const rate_schedule&) = delete;
  ~rate_schedule() = default;

  /// Moves the rates on by one step: between calls, or inside a program, where it happens on every call and needs no
  /// wait.
  template <class Compiled = compiled_backends>
  void step() {
    if (recording::active != nullptr)
      recording::active->depend_on(access::contents(steps), access::contents(steps)->sets_by_name);
    for (scheduled& group : groups_) {
      if (is_moved_by_hand()) rebase(group, group.rate->number_by_name);
      if (recording::active != nullptr) recording::active->depend_on(group.rate, group.rate->sets_by_name);
      require_option(group.rate->sets_by_name == group.sets_seen, "schedule",
                     "the rate has been set by hand, and a step would overwrite that; to make it the schedule's "
                     "rate at step 0, call seek");
    }
    if (recording::active == nullptr) return move_to(steps.item() + 1);
    in_program<context<void, stage::free>, stage::training>("step", Compiled{}, [&]<class Context>(Context /*where*/) {
      for (const scheduled& group : groups_) {
        effect change(erased<typename Context::backend_type>(
            op::scheduled_rate{curve_, group.base, &group == groups_.begin() ? 1 : 0}));
        change.write(access::contents(steps), kind_of<int64_t>);
        change.write(group.rate);
        change.record();
      }
    });
  }

  /// Between calls: sets the count of steps, and the rates that go with it. For a new schedule that resumes a run, so
  /// the rates follow from those that the user last gave, not from what an earlier schedule has made of them.
  void seek(int64_t count) {
    require_option(count >= 0, "schedule", "the count of steps must be zero or more");
    const bool is_new = steps.item() == 0 || is_moved_by_hand();
    for (scheduled& group : groups_) {
      if (is_new || group.rate->sets_by_name != group.sets_seen) rebase(group, group.rate->number_by_name);
    }
    move_to(count);
  }

  state<int64_t> steps;

 protected:
  template <class Rule>
  rate_schedule(optimizer<Rule>& subject, const rate_curve& curve) : curve_(curve) {
    require_option(curve.warm_up >= 0, "schedule", "the steps of a warm-up must be zero or more");
    require_option(curve.start_factor >= 0 && curve.start_factor <= 1, "schedule",
                   "start_factor must be between 0 and 1");
    require_option(curve.period >= 1, "schedule", "step_size, or the steps after the warm-up, must be at least 1");
    require_option(curve.gamma >= 0 && curve.floor >= 0, "schedule", "gamma and min_lr must be zero or more");
    optimizer_ledger& ledger = access::contents(subject);
    require_option(!ledger.is_scheduled(), "schedule",
                   "the optimiser has one already; each takes a warm_up of its own");
    token_ = ledger.schedule_token;
    for (const optimizer_ledger::group& group : ledger.groups) {
      groups_.push_back({group.rate, rate_in(group.rate), group.first_rate});
    }
    move_to(0);
  }

 private:
  friend class checkpoint_contents;

  struct scheduled {
    variable_ptr rate;
    double base;
    double first_rate;            ///< that the optimiser was given
    std::uint64_t sets_seen = 0;  ///< the rate's `sets_by_name` at the last seek
  };

  static float rate_in(const variable_ptr& rate) { return *static_cast<const float*>(read_variable(rate).data); }

  static void rebase(scheduled& group, double base) {
    if (std::exchange(group.base, base) != base) ++group.rate->revision;
  }

  [[nodiscard]] bool is_moved_by_hand() const { return access::contents(steps)->sets_by_name != steps_sets_seen_; }

  void move_to(int64_t count) {
    write_variable(*access::contents(steps), &count);
    steps_sets_seen_ = access::contents(steps)->sets_by_name;
    for (scheduled& group : groups_) {
      fill_with(*group.rate, curve_.at(group.base, count));
      group.sets_seen = group.rate->sets_by_name;
    }
  }

  /// After a checkpoint was loaded. `base` is the one in the file, or NaN.
  [[TENON_COLD]] TENON_LINKED void resume(scheduled& group, double base) {
    const float loaded = rate_in(group.rate);
    if (!std::isnan(base)) {
      rebase(group, base);
    } else if (std::abs(curve_.at(group.base, steps.item()) - loaded) > 1e-6F * loaded) {
      rebase(group, group.rate->number_by_name);
    }
    group.sets_seen = group.rate->sets_by_name;
    steps_sets_seen_ = access::contents(steps)->sets_by_name;
  }

  shared<counted> token_;
  rate_curve curve_;
  std::uint64_t steps_sets_seen_ = 0;
  vector<scheduled> groups_;
};

}  // namespace detail

namespace optim {

// During a warm-up the rate rises linearly from `start_factor` times its own.

struct warm_up_lr_options {
  std::int64_t steps;
  double start_factor = 0;
};

struct step_lr_options {
  std::int64_t step_size;
  double gamma = 0.1;
  std::int64_t warm_up = 0;
  double start_factor = 0;
};

struct cosine_lr_options {
  /// In all, the warm-up included. After them the rate stays at `min_lr`.
  std::int64_t steps;
  double min_lr = 0;
  std::int64_t warm_up = 0;
  double start_factor = 0;
};

/// A warm-up, and then a constant rate: PyTorch's LinearLR.
struct warm_up_lr : detail::rate_schedule {
  template <class Rule>
  warm_up_lr(detail::optimizer<Rule>& subject, const warm_up_lr_options& options)
      : rate_schedule(subject, {options.steps, options.start_factor}) {}
};

/// Multiplies the rate by `gamma` every `step_size` steps: PyTorch's StepLR.
struct step_lr : detail::rate_schedule {
  template <class Rule>
  step_lr(detail::optimizer<Rule>& subject, const step_lr_options& options)
      : rate_schedule(subject, {options.warm_up, options.start_factor, options.step_size, options.gamma}) {}
};

/// Half a cosine down to `min_lr`: PyTorch's CosineAnnealingLR.
struct cosine_lr : detail::rate_schedule {
  template <class Rule>
  cosine_lr(detail::optimizer<Rule>& subject, const cosine_lr_options& options)
      : rate_schedule(subject, {options.warm_up, options.start_factor, options.steps - options.warm_up, 1, true,
                                options.min_lr}) {}
};

}  // namespace optim
}  // namespace tenon

#pragma once

#include "plan.hpp"

namespace tenon::detail {

/// Times each step of a plan.
class step_timer {
 public:
  /// Each step keeps its best time of several calls. No variable stays changed, and no random number is drawn.
  [[TENON_COLD]] static void measure(plan& timed, span<const region> arguments) {
    timed.attach();
    vector<launcher_ptr> clocks;
    vector<task> tasks = timed.tasks_;
    for (size_t place = 0; place < tasks.size(); ++place) {
      // Those that run only after bad data take no time.
      timed.jobs_[place].seconds = place < timed.constant_count_ + timed.computed_count() ? -1 : 0;
      tasks[place].kernel = clocks.push_back(new clock(timed, place)).get();
      tasks[place].packs = false;
    }
    const size_t derived = timed.constant_count_;
    const shared<sequence> derive = timed.device_.compile({tasks.data(), derived}, false);
    const shared<sequence> compute = timed.device_.compile({tasks.data() + derived, timed.computed_count()}, false);
    for (int round = 0; round < rounds; ++round) {
      vector<shared<variable>> before;
      for (const plan::variable_slot& slot : timed.variables_) {
        before.push_back(slot.written ? slot.subject->clone() : nullptr);
      }
      vector<region> given;
      for (const plan::port& slot : timed.arguments_) {
        const region& own = arguments[given.size()];
        given.push_back(slot.store != schedule::none && timed.stores_[slot.store].written ? copy_region(own, own.where)
                                                                                          : own);
      }
      try {
        call(timed, given, *derive, *compute);
      } catch (...) {
        restore(timed, before);
        throw;
      }
      restore(timed, before);
    }
  }

 private:
  static constexpr int rounds = 5;

  class clock final : public launcher {
   public:
    clock(plan& timed, size_t place)
        : device_(timed.device_), task_(timed.tasks_[place]), best_(timed.jobs_[place].seconds) {
      task_.kernel = timed.jobs_[place].kernel.get();
    }

    void run(const buffers& /*data*/) override {
      const double seconds = device_.seconds_for(task_);
      if (best_ < 0 || seconds < best_) best_ = seconds;
    }

   private:
    executor& device_;
    task task_;
    double& best_;
  };

  static void call(plan& timed, span<const region> arguments, sequence& derive, sequence& compute) {
    executor& device = timed.device_;
    timed.refresh();
    derive.run();
    timed.start(arguments);
    for (const plan::port& result : timed.results_) timed.point(result, result.own);
    if (timed.random_key_ != nullptr) device.put(timed.random_key_, 0);
    compute.run();
    device.submit();
    if (device.queued) device.queued->wait();
  }

  static void restore(plan& timed, const vector<shared<variable>>& before) {
    for (size_t place = 0; place < before.size(); ++place) {
      if (before[place]) timed.variables_[place].subject->write(before[place]->read().data);
    }
  }
};

}  // namespace tenon::detail

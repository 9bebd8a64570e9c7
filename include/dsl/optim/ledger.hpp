#pragma once

#include "../nn/module.hpp"
#include "../ops/update.hpp"

namespace tenon::detail {

/// The parameters of an optimiser, what it keeps for each, and the recording of its updates.
class optimizer_ledger {
 public:
  [[gnu::cold]] optimizer_ledger(const vector<named_variable>& variables, const update_inputs& inputs)
      : inputs_(inputs) {
    for (const named_variable& candidate : variables) {
      if (candidate.subject->kind != variable::role::parameter) continue;
      entry& fresh = entries_.push_back({candidate.subject});
      for (int moment = 0; moment < inputs.moments; ++moment) fresh.moments[moment] = zeros_like(*candidate.subject);
      if (inputs.counts) fresh.count = zero_count();
    }
    if (entries_.empty()) fail<error>({"optimizer: the module has no parameters; list its layers in TENON_MODULE"});
  }

  [[nodiscard]] update_inputs inputs(bool clears) const { return {inputs_.moments, inputs_.counts, clears}; }

  /// Whether any program has accumulated gradients here. One that asks records again when the answer changes.
  [[nodiscard]] bool accumulates() const {
    recording::required("optimizer").depend_on(accumulators_changed_);
    return accumulates_;
  }

  /// Records an update from `slopes`, or if that is null, from the accumulators.
  [[gnu::cold]] void record_update(step* action, const variable_ptr& rate, const gradients* slopes) const {
    effect update(action, rate);
    for (const entry& item : entries_) {
      if (!is_trained(item) || (slopes != nullptr ? !slopes->of(*item.weights) : !item.accumulator)) continue;
      update.write(item.weights);
      for (int moment = 0; moment < inputs_.moments; ++moment) update.write(item.moments[moment]);
      if (item.count) update.write(item.count, kind_of<int64_t>);
      if (slopes != nullptr) {
        update.read(slopes->of(*item.weights));
      } else {
        update.write(item.accumulator);
        update.write(item.pending, kind_of<int64_t>);
      }
    }
    update.record();
  }

  [[gnu::cold]] void record_accumulation(step* action, const variable_ptr& rate, const gradients& slopes) {
    effect update(action, rate);
    for (entry& item : entries_) {
      if (!is_trained(item) || !slopes.of(*item.weights)) continue;
      if (!item.accumulator) {
        item.accumulator = zeros_like(*item.weights);
        item.pending = zero_count();
        accumulates_ = true;
        ++accumulators_changed_->revision;
      }
      update.write(item.accumulator);
      update.write(item.pending, kind_of<int64_t>);
      update.read(slopes.of(*item.weights));
    }
    update.record();
  }

  /// A loss that reaches none of the parameters is a mistake, such as an optimiser made for a copy of the model.
  [[gnu::cold]] void check_reached(const gradients& slopes) const {
    for (const entry& item : entries_) {
      if (slopes.of(*item.weights)) return;
    }
    fail<error>({"optimizer: the loss depends on none of its parameters; was it made for another copy of the model?"});
  }

 private:
  struct entry {
    variable_ptr weights;
    variable_ptr moments[max_moments]{};
    variable_ptr count{};
    variable_ptr accumulator{};
    variable_ptr pending{};  ///< how many gradients the accumulator holds
  };

  class effect {
   public:
    effect(step* action, const variable_ptr& rate) : action_(action) {
      read(lower_variable(kind_of<float>, rate, recording::now()));
    }
    [[gnu::noinline]] void read(const edge& input) { inputs_.push_back(input); }
    [[gnu::cold, gnu::noinline]] void write(const variable_ptr& target, element_kind element = kind_of<float>) {
      written_.push_back(inputs_.size());
      read(lower_variable(element, target, recording::now()));
    }
    void record() const {
      if (!written_.empty()) recording::required("optimizer").write(action_, inputs_, written_);
    }

   private:
    step_ptr action_;
    vector<edge> inputs_;
    vector<size_t> written_;
  };

  static variable_ptr zero_count() { return variable::zeros(variable::role::state, {}, sizeof(int64_t)); }

  static variable_ptr zeros_like(const variable& weights) {
    return variable::zeros(variable::role::state, weights.layout.extents, sizeof(float));
  }

  static bool is_trained(const entry& item) {
    recording::required("optimizer").depend_on(item.weights);
    return !item.weights->frozen;
  }

  update_inputs inputs_;
  vector<entry> entries_;
  bool accumulates_ = false;
  variable_ptr accumulators_changed_ = variable::zeros(variable::role::state, {}, 1);
};

}  // namespace tenon::detail

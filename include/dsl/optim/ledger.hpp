#pragma once

#include "../graph/effect.hpp"
#include "../nn/module.hpp"
#include "../ops/reductions/gradient_norm.hpp"
#include "../ops/update.hpp"

namespace tenon::detail {

/// The other ranks, for an optimiser that steps by the gradients of them all.
class gradient_peers : public counted {
 public:
  gradient_peers(int own, int all) : rank(own), ranks(all) {}

  /// What the backward pass starts from, so that the ranks' gradients need only be added. `scale` may be null.
  [[nodiscard]] virtual edge seed(const edge& loss, const variable_ptr& scale) const = 0;
  /// Replaces each gradient by its sum over the ranks, or only makes it `own`: fit to be summed later.
  virtual void sum(span<edge> found, span<const int64_t> sizes, bool own) const = 0;
  virtual void sum(span<const variable_ptr> accumulators) const = 0;

  const int rank;
  const int ranks;
};

/// The op that updates all `float` parameters, and the one for each `double` one.
struct update_actions {
  operation floats;
  operation doubles;
};

/// The parameters of an optimiser, what it keeps for each, and the recording of its updates.
class optimizer_ledger {
 public:
  /// Parameters that share their options.
  struct group {
    variable_ptr rate;
    update_inputs inputs;
    float first_rate;
  };

  optimizer_ledger() {
    fill_with(*one_, 1);
    fill_with(*factor_, 1);
  }

  [[TENON_COLD]] TENON_LINKED void add_group(const vector<named_variable>& variables, const variable_ptr& rate,
                                             const update_inputs& inputs, double first_rate) {
    if (is_scheduled()) fail<error>({"optimizer: add all its groups before a schedule is made for it"});
    if (peers) fail<error>({"optimizer: add all its groups before it is replicated"});
    vector<entry> all = entries_;
    numbering known;
    for (const entry& item : all) known.add(item.weights.get());
    for (const named_variable& candidate : variables) {
      if (candidate.subject->kind != variable::role::parameter) continue;
      const size_t place = known.add(candidate.subject.get());
      if (place < entries_.size()) fail<error>({"optimizer: ", candidate.name, " is in a group already"});
      if (place < all.size()) continue;  // it is tied
      entry& fresh = all.push_back({candidate.name, candidate.subject, groups.size()});
      for (int moment = 0; moment < inputs.moments; ++moment) fresh.moments[moment] = zeros_like(*candidate.subject);
      if (inputs.counts) fresh.count = zero_count();
    }

    if (all.empty()) {
      fail<error>({"optimizer: the module has no parameters; list its layers in TENON_MODULE, or widen the predicate"});
    }
    entries_ = std::move(all);
    groups.push_back({rate, inputs, static_cast<float>(first_rate)});
    revise();
  }

  [[nodiscard]] bool is_scheduled() const { return !schedule_token->has_one_owner(); }

  /// Whether gradients have been accumulated that no step has taken yet.
  [[nodiscard, TENON_COLD]] TENON_LINKED bool has_pending() const {
    bool pending = false;
    for (const entry& item : entries_) {
      pending |= item.pending && *static_cast<const int64_t*>(item.pending->read().data) != 0;
    }
    return pending;
  }

  /// Makes the programs that use the optimiser record again.
  void revise() const { ++one_->revision; }

  /// Whether any program has accumulated gradients here.
  [[nodiscard]] bool accumulates() const {
    recording::required("optimizer").depend_on(one_);
    return accumulates_;
  }

  /// What it keeps from step to step, but for the accumulators, under the names that checkpoints have.
  [[nodiscard, TENON_COLD]] TENON_LINKED vector<named_variable> states() const {
    vector<named_variable> all = common_states();
    for (size_t place = 0; place < entries_.size(); ++place) {
      for (const named_variable& each : states_of(place)) all.push_back(each);
    }
    return all;
  }

  /// Those of its parameters that are not among `known`.
  [[nodiscard, TENON_COLD]] TENON_LINKED vector<named_variable> parameters_beyond(
      const vector<named_variable>& known) const {
    numbering listed;
    for (const named_variable& each : known) listed.add(each.subject.get());
    vector<named_variable> others;
    for (const entry& item : entries_) {
      if (listed.find(item.weights.get()) == listed.size()) others.push_back({item.name, item.weights, item.element()});
    }
    return others;
  }

  /// What has been accumulated so far is the same on all ranks, and must count once.
  [[TENON_COLD]] TENON_LINKED void share_with(gradient_peers* given) {
    for (const entry& item : entries_) {
      if (item.is_double())
        fail<error>({"replicate: ranks exchange only `float` gradients, but ", item.name, " is `double`"});
    }
    peers = given;
    for (const entry& item : entries_) {
      if (item.accumulator && given->rank > 0) fill_with(*item.accumulator, 0);
    }
    revise();
  }

  /// The gradient of each parameter, which is empty if that is frozen or the loss doesn't reach it. To reach none is a
  /// mistake, such as an optimiser made for a copy of the model.
  [[nodiscard, TENON_COLD]] TENON_LINKED vector<edge> pick(const gradients& all) const {
    vector<edge> found;
    bool reached = false;
    for (const entry& item : entries_) {
      reached |= all.reaches(*item.weights);
      found.push_back(is_trained(item) ? all.of(*item.weights) : edge{});
    }
    if (!reached) {
      fail<error>(
          {"optimizer: the loss depends on none of its parameters; was it made for another copy of the model?"});
    }
    return found;
  }

  // `found` are such gradients. Where it is null, they are those in the accumulators.

  [[TENON_COLD]] TENON_LINKED void record_sums(vector<edge>* found, bool own = false) const {
    if (!peers) return;
    vector<int64_t> sizes;
    vector<variable_ptr> accumulators;
    for (const entry& item : entries_) {
      sizes.push_back(item.weights->layout.size());
      if (has_gradient(item, nullptr)) accumulators.push_back(item.accumulator);
    }
    found != nullptr ? peers->sum(*found, sizes, own) : peers->sum(accumulators);
  }

  [[TENON_COLD]] TENON_LINKED void record_norm(const operation& action, const variable_ptr& norm,
                                               const variable_ptr& scale, const vector<edge>* found,
                                               edge (*convert)(const edge&, element_kind)) const {
    effect measure(action);
    measure.write(factor_);
    measure.write(norm);
    measure.write(scale);
    measure.write(streak_, kind_of<int64_t>);
    for (const entry& item : entries_) {
      if (!has_gradient(item, found)) continue;
      measure.read(convert(found != nullptr ? gradient_of(item, *found)
                                            : lower_variable(item.kind(), item.accumulator, recording::now()),
                           kind_of<float>));
    }
    measure.record();
  }

  [[TENON_COLD]] TENON_LINKED void record_update(const update_actions& actions, size_t number,
                                                 const vector<edge>* found) const {
    effect floats = started(actions.floats, groups[number].rate, factor_);
    for (const entry& item : entries_) {
      if (item.group != number || !has_gradient(item, found)) continue;
      effect own = started(actions.doubles, groups[number].rate, factor_);
      effect& update = item.is_double() ? own : floats;
      update.write(item.weights, item.kind());
      for (int moment = 0; moment < groups[number].inputs.moments; ++moment)
        update.write(item.moments[moment], item.kind());
      if (item.count) update.write(item.count, kind_of<int64_t>);
      if (found != nullptr) {
        update.read(gradient_of(item, *found));
      } else {
        update.write(item.accumulator, item.kind());
        update.write(item.pending, kind_of<int64_t>);
      }
      own.record();
    }
    floats.record();
  }

  [[TENON_COLD]] TENON_LINKED void record_accumulation(const update_actions& actions, vector<edge>& found) {
    record_sums(&found, true);
    effect floats = started(actions.floats, one_, one_);
    for (entry& item : entries_) {
      if (!has_gradient(item, &found)) continue;
      open_accumulator(item);
      effect own = started(actions.doubles, one_, one_);
      effect& update = item.is_double() ? own : floats;
      update.write(item.accumulator, item.kind());
      update.write(item.pending, kind_of<int64_t>);
      update.read(gradient_of(item, found));
      own.record();
    }
    floats.record();
  }

  vector<group> groups;
  shared<counted> schedule_token = new counted;  ///< a schedule shares it for as long as it lives
  shared<gradient_peers> peers;

 private:
  friend class checkpoint_contents;

  struct entry {
    [[nodiscard]] bool is_double() const { return weights->element_size == sizeof(double); }
    [[nodiscard]] element_kind kind() const { return is_double() ? kind_of<double> : kind_of<float>; }
    [[nodiscard]] const std::type_info* element() const { return is_double() ? &typeid(double) : &typeid(float); }

    std::string name;
    variable_ptr weights;
    size_t group;
    variable_ptr moments[max_moments]{};
    variable_ptr count{};
    variable_ptr accumulator{};
    variable_ptr pending{};  ///< how many gradients the accumulator holds
  };

  [[nodiscard, TENON_COLD]] TENON_LINKED vector<named_variable> common_states() const {
    vector<named_variable> all;
    for (const group& each : groups) all.push_back({text({"lr.", all.size()}), each.rate, &typeid(float)});
    all.push_back({"good_steps", streak_, &typeid(int64_t)});
    return all;
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED vector<named_variable> states_of(size_t place) const {
    const entry& item = entries_[place];
    vector<named_variable> all;
    for (int moment = 0; moment < groups[item.group].inputs.moments; ++moment) {
      all.push_back({text({place, ".", item.name, ".moment", moment + 1}), item.moments[moment], item.element()});
    }
    if (item.count) all.push_back({text({place, ".", item.name, ".step"}), item.count, &typeid(int64_t)});
    return all;
  }

  void open_accumulator(entry& item) {
    if (item.accumulator) return;
    item.pending = zero_count();
    item.accumulator = zeros_like(*item.weights);
    accumulates_ = true;
    revise();
  }

  [[TENON_COLD]] TENON_LINKED static effect started(const operation& action, const variable_ptr& rate,
                                                    const variable_ptr& factor) {
    effect update(action);
    update.read(rate);
    update.read(factor);
    return update;
  }

  static variable_ptr zero_count() { return variable::zeros(variable::role::state, {}, sizeof(int64_t)); }
  static variable_ptr zeros_like(const variable& weights) {
    return variable::zeros(variable::role::state, weights.layout.extents, weights.element_size);
  }

  [[TENON_COLD]] TENON_LINKED static bool is_trained(const entry& item) {
    recording::required("optimizer").depend_on(item.weights);
    return !item.weights->frozen;
  }

  [[nodiscard]] const edge& gradient_of(const entry& item, const vector<edge>& found) const {
    return found[static_cast<size_t>(&item - entries_.data())];
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED bool has_gradient(const entry& item, const vector<edge>* found) const {
    return found != nullptr ? static_cast<bool>(gradient_of(item, *found)) : is_trained(item) && item.accumulator;
  }

  vector<entry> entries_;
  bool accumulates_ = false;
  variable_ptr one_ = variable::zeros(variable::role::constant, {}, sizeof(float));  ///< its revision is the ledger's
  variable_ptr factor_ = variable::zeros(variable::role::state, {}, sizeof(float));
  variable_ptr streak_ = zero_count();
};

}  // namespace tenon::detail

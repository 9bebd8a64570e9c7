#pragma once

#include "../core/numbering.hpp"
#include "node.hpp"

namespace tenon::detail {

/// The backward steps from one loss to every argument and parameter behind it. Those that nobody asks for are reached
/// from no result, so they are never planned.
class gradients final : public counted {
 public:
  [[gnu::cold]] gradients(const edge& loss, const edge& seed)
      : loss_(loss),
        seed_(seed),
        graph_({&loss, 1}),
        shares_(graph_.edge_count() + 1),
        is_second_order_(shares_.size()) {
    const vector<size_t> varies = find_varying();
    shares_[graph_.number(loss)].slope = seed;
    // Newest first: by the time a node is reached, all its consumers have sent their shares.
    for (size_t place = graph_.nodes.size(); place-- > 0;) {
      node& current = *graph_.nodes[place];
      const size_t first = graph_.first_output(place);
      bool reached = false;
      bool is_behind_gradient = current.is_gradient && shares_[first].slope;
      for (size_t output = 0; output < current.outputs.size(); ++output) {
        const node::result& version = current.outputs[output];
        reached |= static_cast<bool>(shares_[first + output].slope);
        is_behind_gradient |= is_second_order_[first + output] != 0;
        if (version.home && is_second_order_[first + output] != 0) second_order_variables_.add(version.home.get());
        if (!version.home || !shares_[first + output].slope) continue;
        const size_t number = variables_.add(version.home.get());
        receive(number < totals_.size() ? totals_[number] : totals_.push_back({}), shares_[first + output]);
      }
      if (!current.action || current.is_effect()) continue;
      for (size_t input = 0; is_behind_gradient && input < current.inputs.size(); ++input) {
        if (current.action->traits.reads(input)) is_second_order_[graph_.number(current.inputs[input])] = 1;
      }
      if (!reached || varies[first] == 0 || current.is_gradient) continue;
      std::uint64_t wanted = 0;
      for (size_t input = 0; input < current.inputs.size(); ++input) {
        if (current.action->traits.is_smooth_in(input)) wanted |= varies[graph_.number(current.inputs[input])] << input;
      }
      vector<share> found(current.inputs.size());
      const std::uint64_t before = node::count;
      current.action->differentiate(wanted, {&shares_[first], current.outputs.size()}, current, found);
      for (size_t input = 0; input < found.size(); ++input) {
        if (!found[input].slope) continue;
        share& total = shares_[graph_.number(current.inputs[input])];
        receive(total, found[input]);
        attribute(*total.slope.source, before, current.from);
      }
    }
  }

  [[nodiscard]] bool start_at(const edge& loss, const edge& seed) const {
    return loss.source == loss_.source && (seed.source == seed_.source || (is_one(seed) && is_one(seed_)));
  }

  /// Empty if the loss doesn't depend on it.
  [[nodiscard]] const edge& of(const edge& link) const {
    if (is_second_order_[graph_.number(link)] != 0) refuse_second_order();
    return shares_[graph_.number(link)].slope;
  }
  [[nodiscard, gnu::cold, gnu::noinline]] const edge& of(const variable& parameter) const {
    if (second_order_variables_.find(&parameter) < second_order_variables_.size()) refuse_second_order();
    const size_t place = variables_.find(&parameter);
    return (place < totals_.size() ? totals_[place] : shares_.back()).slope;
  }

  [[nodiscard]] bool reaches(const variable& parameter) const { return variables_.find(&parameter) < totals_.size(); }

 private:
  [[noreturn, gnu::cold]] static void refuse_second_order() {
    fail<error>(
        {"gradient: the loss depends on another gradient, and second derivatives are not supported. To treat that one "
         "as a constant, write detach(gradient(...))"});
  }

  /// A seed is the constant 1, or else a loss scale.
  static bool is_one(const edge& seed) {
    const variable_ptr& home = seed.source->outputs[0].home;
    return home && home->kind == variable::role::constant;
  }

  [[gnu::cold, gnu::noinline]] static void receive(share& total, const share& term) {
    total = {total.slope ? term.add(total.slope, term.slope) : term.slope, term.add};
  }

  /// Gives the steps that one derivative has recorded the origin of the step that they derive.
  [[gnu::cold, gnu::noinline]] static void attribute(node& made, std::uint64_t before, const origin& forward) {
    if (made.serial <= before || made.from.backward) return;
    made.from = {forward.weights, forward.inside, true};
    for (const edge& input : made.inputs) attribute(*input.source, before, forward);
  }

  /// 1 for each edge that changes smoothly with an argument or a parameter.
  [[nodiscard]] vector<size_t> find_varying() const {
    vector<size_t> varies;
    for (const node* current : graph_.nodes) {
      bool inherited = (!current->action && !current->is_tensor) || current->is_gradient;
      for (size_t input = 0; input < current->inputs.size(); ++input) {
        inherited |= current->action->traits.is_smooth_in(input) && varies[graph_.number(current->inputs[input])] != 0;
      }
      for (const node::result& output : current->outputs) {
        const bool smooth = output.home ? output.home->kind == variable::role::parameter : inherited;
        varies.push_back(output.element.floating() && smooth ? 1 : 0);
      }
    }
    return varies;
  }

  edge loss_;
  edge seed_;
  ancestry graph_;
  vector<share> shares_;            ///< by the graph's numbers; the last stays empty
  vector<size_t> is_second_order_;  ///< likewise: it lies behind a gradient that the loss depends on
  numbering second_order_variables_;
  numbering variables_;
  vector<share> totals_;  ///< for each of those, over all its versions
};

}  // namespace tenon::detail

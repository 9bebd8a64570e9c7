#pragma once

#include "../core/numbering.hpp"
#include "node.hpp"

namespace tenon::detail {

/// What an op's derivative is given. It records the gradient of each input in `found`.
struct derivation {
  /// Empty if it was absent.
  [[nodiscard, TENON_COLD]] TENON_LINKED edge input(size_t place) const {
    return self.reads(place) ? self.inputs[place] : edge{};
  }
  [[nodiscard, TENON_COLD]] TENON_LINKED edge output(size_t place) const { return {&self, place}; }

  node& self;
  span<const edge> dy;  ///< the gradient of each output; empty for one on which the loss doesn't depend
  span<edge> found;
};

class gradients;

/// Records the derivative of a node that has none of its own, and sends each gradient to the value that it is for.
/// False if there is none; see ops/higher_order.hpp.
using higher_order_rule = bool (*)(gradients&, node&, span<const edge> dy);

/// The backward pass from some values to all the floating ones behind them. What nobody asks for is reached from no
/// result, so it is never planned.
class gradients final : public counted {
 public:
  /// `seeds` are the gradients of the `roots`. It stops at the nodes whose serial number is at most `floor`.
  [[TENON_COLD]] TENON_LINKED gradients(span<const edge> roots, span<const edge> seeds, const adders& sums,
                                        higher_order_rule further, std::uint64_t floor = 0)
      : root_(roots[0]), seed_(seeds[0]), sums_(sums) {
    const vector<node*> nodes = ancestry(roots, floor);
    for (const node* current : nodes) {
      places_.add(current);
      entries_.push_back({vector<edge>(current->outputs.size())});
      for (size_t type = 0; current->op && type < element_kind::floating_count; ++type) {
        if (current->op.type->sums.by_type[type] != nullptr) sums_.by_type[type] = current->op.type->sums.by_type[type];
      }
    }
    for (size_t place = 0; place < roots.size(); ++place) send(roots[place], seeds[place]);
    // Newest first: by the time a node is reached, all its readers have sent their gradients.
    for (size_t place = nodes.size(); place-- > 0;) {
      node& current = *nodes[place];
      const entry& own = entries_[place];
      bool reached = false;
      for (size_t output = 0; output < own.dy.size(); ++output) {
        reached |= static_cast<bool>(own.dy[output]);
        if (current.outputs[output].home) collect(*current.outputs[output].home, own.dy[output], own.obstacle);
      }
      if (!current.op && (reached || own.obstacle != nullptr)) sources_.push_back(&current);
      if (!current.op || current.is_effect() || current.serial <= floor) continue;
      if (own.obstacle != nullptr) block_inputs(current, own.obstacle);
      if (!reached || own.obstacle != nullptr) continue;
      first_new_ = node::count;
      from_ = &current.from;
      if (!current.primal.empty() || current.op.type->derive == nullptr) {
        if (further == nullptr || !further(*this, current, own.dy)) block_inputs(current, current.traits().name);
      } else {
        derive(current, current.checkpoint == 0 ? current : recomputed(nodes, place), own.dy);
      }
    }
  }

  /// Adds a term to the gradient of a value.
  [[TENON_COLD]] TENON_LINKED void send(const edge& target, const edge& term) {
    if (term) accumulate(entries_[places_.find(target.source.get())].dy[target.output], term);
  }

  [[nodiscard]] bool start_at(const edge& root, const edge& seed) const {
    return root == root_ && (seed == seed_ || (seed.source->is("literal") && seed_.source->is("literal")));
  }

  /// Empty if the roots don't depend on it.
  [[nodiscard, TENON_COLD]] TENON_LINKED edge of(const edge& link) const {
    const size_t place = places_.find(link.source.get());
    return place < entries_.size() ? entries_[place].checked(link.output) : edge{};
  }

  /// Whether `of` would throw.
  [[nodiscard]] bool is_blocked(const edge& link) const {
    const size_t place = places_.find(link.source.get());
    return place < entries_.size() && entries_[place].obstacle != nullptr;
  }

  /// Over all its versions.
  [[nodiscard, TENON_COLD]] TENON_LINKED edge of(const variable& subject) const {
    const size_t place = variables_.find(&subject);
    return place < totals_.size() ? totals_[place].checked(0) : edge{};
  }

  [[nodiscard]] bool reaches(const variable& subject) const { return variables_.find(&subject) < totals_.size(); }
  /// Those on which the roots depend.
  [[nodiscard]] span<const node_ptr> sources() const { return sources_; }
  [[nodiscard]] const adders& sums() const { return sums_; }

 private:
  struct entry {
    [[nodiscard]] const edge& checked(size_t output) const {
      if (obstacle == nullptr) return dy[output];
      fail<error>(
          {"gradient: it would flow through ", obstacle,
           ", which has no derivative there. A second derivative needs your own op's or functor's derivative to "
           "be made of ops that have one. An op over captured tensors alone has none; give one of them the type "
           "of a program's value, as in `decltype(x) v = t;`. To treat a value as a constant, write detach(v)"});
    }

    vector<edge> dy;
    const char* obstacle = nullptr;  ///< an op between it and the roots that has no derivative
    node_ptr again{};                ///< its copy for the backward pass
  };

  [[TENON_COLD]] TENON_LINKED void derive(const node& original, node& current, span<const edge> dy) {
    const vector<edge> found(current.inputs.size());
    const std::uint64_t before = node::count;
    current.op.type->derive({current, dy, found});
    const bool stands_in =
        current.traits().is_linear || (current.op.type->decompose != nullptr && !current.traits().is_elementwise);
    for (size_t input = 0; input < found.size(); ++input) {
      if (!current.is_smooth_in(input) || current.inputs[input].source->is("literal")) continue;
      // A primitive such as a comparison is flat.
      if (!found[input] && (!current.traits().is_elementwise || current.traits().is_users))
        entries_[places_.find(original.inputs[input].source.get())].obstacle = current.traits().name;
      send(original.inputs[input], found[input]);
      if (!stands_in || !found[input] || found[input].source->serial <= before) continue;
      found[input]->gradient_of = static_cast<int>(input);
      vector<edge>& primal = found[input].source->primal;
      if (primal.empty()) (primal = {dy.data(), dy.size()}).push_back({&current});
    }
  }

  /// A copy of a node of a `recompute`, which reads copies of the others.
  [[TENON_COLD]] TENON_LINKED node& recomputed(span<node* const> nodes, size_t last) {
    for (size_t place = 0; !entries_[last].again; ++place) {
      if (nodes[place]->checkpoint != nodes[last]->checkpoint) continue;
      node& copy = *(entries_[place].again = new node(static_cast<const node_data&>(*nodes[place])));
      copy.repeat = std::exchange(copy.checkpoint, 0);
      for (edge& input : copy.inputs) {
        if (input.source->checkpoint == copy.repeat) input.source = entries_[places_.find(input.source.get())].again;
      }
    }
    return *entries_[last].again;
  }

  [[TENON_COLD]] TENON_LINKED void block_inputs(const node& current, const char* obstacle) {
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      if (current.is_smooth_in(input)) entries_[places_.find(current.inputs[input].source.get())].obstacle = obstacle;
    }
  }

  [[TENON_COLD]] TENON_LINKED void collect(const variable& subject, const edge& term, const char* obstacle) {
    if (!term && obstacle == nullptr) return;
    const size_t number = variables_.add(&subject);
    entry& total = number < totals_.size() ? totals_[number] : totals_.push_back({vector<edge>(1)});
    if (obstacle != nullptr) total.obstacle = obstacle;
    if (term) accumulate(total.dy[0], term);
  }

  [[TENON_COLD]] TENON_LINKED void accumulate(edge& total, const edge& term) {
    total = total ? sums_.by_type[term->element.type](total, term) : term;
    if (from_ != nullptr) attribute(*total.source);
  }

  /// Gives the nodes that one derivative has recorded the origin of the node that they derive.
  [[TENON_COLD]] TENON_LINKED void attribute(node& made) const {
    if (made.serial <= first_new_ || made.from.backward || made.repeat != 0) return;
    made.from = {from_->weights, from_->inside, true};
    for (const edge& input : made.inputs) attribute(*input.source);
  }

  edge root_;
  edge seed_;
  adders sums_;
  numbering places_;
  vector<entry> entries_;  ///< for each of those
  vector<node_ptr> sources_;
  numbering variables_;
  vector<entry> totals_;  ///< likewise
  std::uint64_t first_new_ = 0;
  const origin* from_ = nullptr;
};

}  // namespace tenon::detail

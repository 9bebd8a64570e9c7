#pragma once

#include <algorithm>
#include <vector>

#include "../graph/dispatch.hpp"
#include "../graph/graph.hpp"
#include "../optim/ledger.hpp"
#include "link.hpp"

namespace tenon {
namespace distributed {

struct replicate_options {
  /// Each rank's loss is a mean over its samples, and counts by their share of all. With `false` the losses are added.
  bool average = true;
  /// Gradients are summed as soon as so many bytes of them are ready.
  std::int64_t bucket_bytes = 25 << 20;
};

}  // namespace distributed

namespace detail {

// All these steps count as checks of data: those run on every call, and keep their order on a GPU.
namespace op {

/// The number from which the backward pass starts, from (loss, the program's first argument[, the loss scale]): this
/// rank's share of the samples, times that scale. The gradients of the ranks then need only be added.
struct share_of_batch {
  static constexpr op_traits traits{.name = "share of batch", .shape_only = 0b11, .checks_data = true};
  static void infer(span<const geometry> /*in*/, span<geometry> out) { out[0].extents = {}; }

  shared<link> peers;
  bool averages;
};

/// Of a program whose first argument is this.
inline int64_t samples_in(const geometry& first) { return first.rank() > 0 ? first.extents[0] : 1; }

/// From (the first argument, gradients...): the same, or zeros on a rank without samples. The mean of none is NaN,
/// which a share of zero doesn't cancel.
struct own_gradients {
  static constexpr op_traits traits{.name = "own gradients", .shape_only = 0b1, .checks_data = true, .pools = true};

  static void infer(span<const geometry> in, span<geometry> out) {
    for (size_t place = 0; place < out.size(); ++place) out[place].extents = in[place + 1].extents;
  }
};

/// As that, and starts to sum them over the ranks; or else only waits for all such buckets.
template <bool Starts>
struct sum_gradients : own_gradients {
  static constexpr op_traits traits{
      .name = Starts ? "all_reduce" : "wait for all_reduce", .shape_only = 0b1, .checks_data = true, .pools = true};

  shared<link> peers;
  size_t bucket = 0;
};

/// Its inputs are accumulators, which it writes.
struct sum_accumulators {
  static constexpr op_traits traits{.name = "all_reduce accumulated", .checks_data = true};
  shared<link> peers;
};

}  // namespace op

/// Moves each bucket's node up to just after its last gradient, but not past the bucket before it.
[[TENON_COLD]] inline void start_sums_early(graph& subject) {
  const vector<node_ptr>& nodes = subject.nodes;
  for (size_t time = 0; time < nodes.size(); ++time) {
    if (!nodes[time]->is("all_reduce")) continue;
    const auto must_follow = [&](const node_ptr& before) {
      bool found = before->is("all_reduce");
      for (const edge& input : nodes[time]->inputs) found |= input.source == before;
      return found;
    };
    size_t place = time;
    while (place > 0 && !must_follow(nodes[place - 1])) --place;
    std::rotate(&nodes[place], &nodes[time], &nodes[time] + 1);
  }
}

/// Records the steps by which an optimiser's gradients become those of the whole batch.
template <class Compiled>
class gradient_exchange final : public gradient_peers {
 public:
  gradient_exchange(shared<link> peers, const distributed::replicate_options& options)
      : gradient_peers(peers->rank, peers->size), peers_(std::move(peers)), options_(options) {}

  [[nodiscard]] edge seed(const edge& loss, const variable_ptr& scale) const override {
    recording& program = recording::required("optimizer");
    // Optimisers that start from the same seed share their backward pass.
    const bool is_usual = !scale && options_.average;
    for (const edge& known : program.seeds) {
      if (is_usual && known.source->inputs[0].source == loss.source) return known;
    }
    const edge factor = scale ? lower_variable(kind_of<float>, scale, recording::now()) : edge{};
    const edge operands[] = {loss, program.first_argument, factor};
    edge made = record(op::share_of_batch{peers_, options_.average}, operands, {&loss->element, 1});
    if (is_usual) program.seeds.push_back(made);
    return made;
  }

  void sum(span<edge> found, span<const int64_t> sizes, bool own) const override {
    std::vector<size_t> order;
    for (size_t place = 0; place < found.size(); ++place) {
      if (found[place]) order.push_back(place);
    }
    if (order.empty()) return;
    if (own) return pass_through(op::own_gradients{}, found, order);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return found[a].source->serial < found[b].source->serial; });
    vector<void (*)(graph&)>& passes = recording::required("optimizer").passes;
    if (passes.empty()) passes.push_back(&start_sums_early);
    size_t bucket = 0;
    for (size_t first = 0, end = 0; first < order.size(); first = end) {
      for (int64_t bytes = 0; end < order.size() && bytes < options_.bucket_bytes; ++end) {
        bytes += sizes[order[end]] * int64_t{sizeof(float)};
      }
      pass_through(op::sum_gradients<true>{{}, peers_, bucket++}, found, {&order[first], end - first});
    }
    pass_through(op::sum_gradients<false>{{}, peers_}, found, order);
  }

  void sum(span<const variable_ptr> accumulators) const override {
    on_backend([&](auto where) {
      effect adding(erased<typename decltype(where)::backend_type>(op::sum_accumulators{peers_}));
      for (const variable_ptr& each : accumulators) adding.write(each);
      adding.record();
    });
  }

 private:
  static void on_backend(const auto& function) {
    in_program<context<void, stage::free>, stage::inference>("replicate", Compiled{}, function);
  }

  template <class Op>
  static edge record(const Op& op, span<const edge> inputs, span<const element_kind> outputs) {
    edge made;
    on_backend([&](auto where) {
      made = make_node(erased<typename decltype(where)::backend_type, false, float, float>(op), inputs, outputs);
    });
    return made;
  }

  /// Replaces the chosen gradients by what a step makes of them.
  static void pass_through(const auto& op, span<edge> found, span<const size_t> chosen) {
    const edge& first = recording::required("optimizer").first_argument;
    vector<edge> inputs;
    inputs.push_back(first ? first : make_shape({}));
    vector<element_kind> outputs;
    for (const size_t place : chosen) {
      inputs.push_back(found[place]);
      outputs.push_back(kind_of<float>);
    }
    const edge made = record(op, inputs, outputs);
    made.source->from = {};
    for (size_t place = 0; place < chosen.size(); ++place) {
      found[chosen[place]] = {made.source, place};
    }
  }

  shared<link> peers_;
  distributed::replicate_options options_;
};

}  // namespace detail
}  // namespace tenon

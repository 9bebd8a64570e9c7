#pragma once

#include "../algebra/matmul.hpp"
#include "unrolled.hpp"

// Several recurrent layers as one step, for a backend whose library takes them so.
namespace tenon::detail {

/// The weights of one direction of one layer, in PyTorch's order.
enum recurrent_weight : size_t { weight_ih, weight_hh, bias_ih, bias_hh, weight_hr, weights_of_a_direction };

struct stack_settings {
  [[nodiscard]] constexpr int64_t size() const { return projected > 0 ? projected : hidden; }
  [[nodiscard]] constexpr size_t weight_count() const {
    return static_cast<size_t>(layers * directions) * weights_of_a_direction;
  }

  /// Weights are numbered through all directions. One that is absent has no elements.
  [[nodiscard]] constexpr axes extents_of(size_t weight) const {
    const bool is_first = weight / weights_of_a_direction < static_cast<size_t>(directions);
    const int64_t rows = gates_of(cell) * hidden;
    switch (weight % weights_of_a_direction) {
      case weight_ih:
        return axes_of(is_first && skips_input ? 0 : rows, is_first ? inputs : directions * size());
      case weight_hh:
        return axes_of(rows, size());
      case weight_hr:
        return axes_of(projected, hidden);
      default:
        return axes_of(has_bias ? rows : 0);
    }
  }

  /// The one layer with this number.
  [[nodiscard]] constexpr stack_settings layer(int64_t number) const {
    return {cell,     number == 0 ? inputs : directions * size(),
            hidden,   projected,
            1,        directions,
            has_bias, skips_input && number == 0};
  }

  cell_kind cell;
  int64_t inputs;
  int64_t hidden;
  int64_t projected;  ///< 0 if there is no projection
  int64_t layers;
  int64_t directions;
  bool has_bias;
  bool skips_input;
};

namespace op {

/// What the three steps of one call of a stack share. Each has x [N, T, inputs] first.
struct stack_call {
  enum : size_t { x, packed, h0, c0, lengths, shared_inputs };

  struct tally final : counted {
    int backward_passes = 0;  ///< it is final by the time that kernels are prepared
  };

  stack_settings settings;
  bool has_lengths;
  shared<tally> uses = new tally;
};

/// The weights, which follow x, in the library's own form. Its kernel says how many bytes that takes.
struct pack_stack : stack_call {
  static constexpr op_traits traits{.name = "pack weights", .shape_only = 1, .no_gradient = ~std::uint64_t{0}};

  static void infer(span<const geometry> /*in*/, span<geometry> out) { out[0].extents = axes_of(1); }
};

/// The gradients of x, of the first h and c, and of each weight.
struct stack_gradient : stack_call {
  enum : size_t { y = shared_inputs, reserve, dy, dh, dc };
  enum : int { dx, dh0, dc0, first_weight };

  static constexpr op_traits traits{.name = "recurrent_gradient"};

  void infer(span<const geometry> in, span<geometry> out) const {
    out[dx].extents = in[x].extents;
    out[dh0].extents = axes_of(settings.layers * settings.directions, in[x].extents[0], settings.size());
    out[dc0].extents = axes_of(settings.layers * settings.directions, in[x].extents[0], settings.hidden);
    for (size_t weight = 0; weight < settings.weight_count(); ++weight) {
      out[first_weight + weight].extents = settings.extents_of(weight);
    }
  }
};

/// y, and the last h and c. The weights follow the shared inputs, only to take their gradients.
struct recurrent_stack : stack_call {
  enum : int { y, h, c, reserve, output_count };

  static constexpr op_traits traits{.name = "recurrent", .results = 3, .checks_data = true};
  /// Each input needs a bit in its traits.
  static constexpr size_t most_weights = 64 - shared_inputs;

  void infer(span<const geometry> in, span<geometry> out) const {
    const int64_t batch = in[x].extents[0];
    out[y].extents = axes_of(batch, in[x].extents[1], settings.directions * settings.size());
    out[h].extents = axes_of(settings.layers * settings.directions, batch, settings.size());
    out[c].extents = axes_of(settings.layers * settings.directions, batch, settings.hidden);
    out[reserve].extents = axes_of(1);
  }

  template <class Backend, class T, class...>
  [[TENON_COLD]] static void derive(const derivation& task) {
    const auto& call = task.self.op.as<stack_call>();
    ++call.uses->backward_passes;
    vector<element_kind> kinds;
    while (kinds.size() < stack_gradient::first_weight + call.settings.weight_count()) kinds.push_back(kind_of<T>);
    const node_ptr made =
        make_node(erased<Backend, false, T, T>(stack_gradient{call}),
                  {task.input(x), task.input(packed), task.input(h0), task.input(c0), task.input(lengths),
                   task.output(y), task.output(reserve), task.dy[y], task.dy[h], task.dy[c]},
                  kinds)
            .source;
    task.found[x] = {made, stack_gradient::dx};
    task.found[h0] = {made, stack_gradient::dh0};
    task.found[c0] = {made, stack_gradient::dc0};
    for (size_t weight = 0; weight < call.settings.weight_count(); ++weight) {
      task.found[shared_inputs + weight] = {made, stack_gradient::first_weight + weight};
    }
  }

  [[TENON_COLD]] TENON_LINKED void decompose(span<const symbol> in, span<symbol> out) const {
    composer& make = composer::current();
    const axes size = make.extents(in[x]);
    vector<symbol> states[2];
    out[y] = in[x];
    for (int64_t layer = 0; layer < settings.layers; ++layer) {
      const symbol rows = make.reshape(out[y], axes_of(1, size[0] * size[1], make.extents(out[y])[2]));
      vector<symbol> sides;
      for (int64_t side = 0; side < settings.directions; ++side) {
        const int64_t part = layer * settings.directions + side;
        const symbol* const w = &in[shared_inputs + static_cast<size_t>(part) * weights_of_a_direction];
        const symbol copies[] = {rows, rows, rows, rows};
        symbol gates = w[weight_ih] ? unrolled::linear(rows, w[weight_ih])
                                    : make.concat({copies, static_cast<size_t>(gates_of(settings.cell))}, 2);
        if (w[bias_ih]) gates = gates + w[bias_ih];
        const auto first = [&](symbol all) { return all ? make.narrow(all, 0, part, 1) : all; };
        symbol made[3];
        unrolled{settings.cell, side == 1, w[weight_hh], w[bias_hh], w[weight_hr], in[lengths]}(
            make.reshape(gates, axes_of(size[0], size[1], make.extents(gates)[2])), first(in[h0]), first(in[c0]), made);
        sides.push_back(made[y]);
        states[0].push_back(made[h]);
        states[1].push_back(made[c]);
      }
      out[y] = make.concat(sides, 2);
    }
    out[h] = make.concat(states[0], 0);
    out[c] = make.concat(states[1], 0);
  }

  template <class Backend, bool Derives, class T>
  requires Derives static constexpr const op_type* companion() { return batched_product<Backend, computed<T>>; }
};

}  // namespace op

/// How a backend runs recurrent layers: as a product and an op::recurrence for each direction, unless it has
/// `whole_stacks`. If it does, it also has
///
///     template <class T> static constexpr bool has_recurrence(const stack_settings&);
///     static bool prefers_recurrence(bool has_it, const program_options&, const location&);
template <class Backend>
struct recurrent_route {
  static constexpr bool whole_stacks = false;
};

}  // namespace tenon::detail

#pragma once

#include "../algebra/matmul.hpp"
#include "unrolled.hpp"

namespace tenon::detail {

template <class T, class Context>
using sequence_value = value<T, shape<dynamic, dynamic, dynamic>, Context>;

namespace op {

/// What the two passes over one direction of one layer share. There are `Hidden` units, whose output is projected to
/// `Projected` numbers unless that is 0. Both passes have W_hh, W_hr and the int64 lengths in the same places.
template <cell_kind Cell, int64_t Hidden, int64_t Projected>
struct recurrence_pass {
  enum : size_t { weight_hh = 1, weight_hr = 2, lengths = 6 };

  static constexpr cell_kind cell = Cell;
  static constexpr int64_t hidden = Hidden;
  static constexpr bool projects = Projected > 0;
  static constexpr int64_t size = projects ? Projected : Hidden;  ///< of h
  // These two stay static in the general form.
  static constexpr int64_t static_hidden = hidden;
  static constexpr int64_t static_size = size;

  bool reverse;
};

/// Either pass, with its sizes as members.
template <template <cell_kind, int64_t, int64_t> class Pass, cell_kind Cell>
struct any_recurrence : Pass<Cell, dynamic, 0> {
  int64_t hidden;
  int64_t size;
  bool projects;
};

/// The gradients of the gates, and of the first h and c. Past a sample's length they are zero.
template <cell_kind Cell, int64_t Hidden, int64_t Projected>
struct recurrence_gradient : recurrence_pass<Cell, Hidden, Projected> {
  enum : size_t { saved = 0, dy = 3, dh = 4, dc = 5 };
  enum : int { d_in, dh0, dc0, d_own, d_projected, output_count };  // only a GRU's `d_own` differs from `d_in`

  static constexpr op_traits traits{.name = "recurrence_gradient"};
  static constexpr bool has_static_kernels = true;

  void infer(span<const geometry> in, span<geometry> out) const {
    const int64_t batch = in[0].extents[0];
    out[d_in].extents = out[d_own].extents = axes_of(batch, in[0].extents[1], gates_of(Cell) * Hidden);
    out[dh0].extents = axes_of(1, batch, this->size);
    out[dc0].extents = axes_of(1, batch, Hidden);
    out[d_projected].extents = axes_of(batch, in[0].extents[1], this->size);
  }

  [[nodiscard]] auto general() const {
    return any_recurrence<op::recurrence_gradient, Cell>{{{this->reverse}}, Hidden, this->size, this->projects};
  }
};

/// y [N, T, size] and the last h and c, [1, N, ...], from W_ih x + b for all steps: [N, T, gates * Hidden]. Only a GRU
/// has a bias here. A sample's state stands still past its length, where y is zero.
template <cell_kind Cell, int64_t Hidden, int64_t Projected>
struct recurrence : recurrence_pass<Cell, Hidden, Projected> {
  using pass = recurrence_pass<Cell, Hidden, Projected>;
  enum : size_t { gates = 0, bias_hh = 3, h0 = 4, c0 = 5 };
  enum : int { y, h, c, saved, previous, unprojected, output_count };  // `previous` is the h that each step took

  static constexpr op_traits traits{.name = name_of(Cell), .results = 3};
  static constexpr bool has_static_kernels = true;

  void infer(span<const geometry> in, span<geometry> out) const {
    const int64_t batch = in[0].extents[0];
    const int64_t steps = in[0].extents[1];
    out[y].extents = out[previous].extents = axes_of(batch, steps, pass::size);
    out[h].extents = axes_of(1, batch, pass::size);
    out[c].extents = axes_of(1, batch, Hidden);
    out[saved].extents = axes_of(batch, steps, saved_count_of(Cell) * Hidden);
    out[unprojected].extents = axes_of(batch, steps, Hidden);
  }

  template <class Backend, class T, class...>
  [[TENON_COLD]] static void derive(const derivation& task) {
    using where = context<Backend, stage::inference>;
    using opposite = recurrence_gradient<Cell, Hidden, Projected>;
    const element_kind kinds[opposite::output_count] = {kind_of<T>, kind_of<T>, kind_of<T>, kind_of<T>, kind_of<T>};
    const node_ptr made = make_node(erased<Backend, false, T, T>(opposite{{task.self.op.as<pass>().reverse}}),
                                    {task.output(saved), task.input(pass::weight_hh), task.input(pass::weight_hr),
                                     task.dy[y], task.dy[h], task.dy[c], task.input(pass::lengths)},
                                    kinds)
                              .source;
    const auto rows_of = [](const edge& link) { return rows(value_at<sequence_value<T, where>>(link)); };
    const auto summed_over_steps = [&](size_t gradient, size_t factor) {
      return edge_of<where>(apply(matmul{}, tenon::transpose(rows_of({made, gradient})), rows_of(task.output(factor))));
    };
    constexpr size_t d_own = Cell == cell_kind::gru ? opposite::d_own : opposite::d_in;
    task.found[gates] = {made, opposite::d_in};
    task.found[h0] = {made, opposite::dh0};
    task.found[c0] = {made, opposite::dc0};
    task.found[pass::weight_hh] = summed_over_steps(d_own, previous);
    if (pass::projects) task.found[pass::weight_hr] = summed_over_steps(opposite::d_projected, unprojected);
    if (Cell == cell_kind::gru) task.found[bias_hh] = edge_of<where>(tenon::sum<0>(rows_of({made, d_own})));
  }

  void decompose(span<const symbol> in, span<symbol> out) const {
    unrolled{Cell, this->reverse, in[pass::weight_hh], in[bias_hh], in[pass::weight_hr], in[pass::lengths]}(
        in[gates], in[h0], in[c0], out);
  }

  template <class Backend, bool Derives, class T>
  requires Derives static constexpr const op_type* companion() { return batched_product<Backend, computed<T>>; }

  [[nodiscard]] auto general() const {
    return any_recurrence<op::recurrence, Cell>{{{this->reverse}}, Hidden, this->size, this->projects};
  }
};

}  // namespace op
}  // namespace tenon::detail

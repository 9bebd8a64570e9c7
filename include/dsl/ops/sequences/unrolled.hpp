#pragma once

#include "../../graph/composer.hpp"
#include "recurrent_cell.hpp"

namespace tenon::detail {

/// One direction of one recurrent layer in simpler ops, a step at a time. All but `weight_hh` may be absent.
struct unrolled {
  /// x [1, rows, in] times the transpose of w [out, in], plus a bias if there is one.
  [[TENON_COLD]] TENON_LINKED static symbol linear(symbol x, symbol w, symbol bias = {}) {
    composer& make = composer::current();
    const axes size = make.extents(w);
    const symbol y = make.matmul(x, make.transpose(make.reshape(w, axes_of(1, size[0], size[1]))));
    return bias ? y + bias : y;
  }

  /// Gives y, and the last h and c, from W_ih x + b for all steps, [N, T, gates * hidden], and the first h and c.
  [[TENON_COLD]] TENON_LINKED void operator()(symbol gates, symbol h, symbol c, span<symbol> out) const {
    composer& make = composer::current();
    const axes size = make.extents(gates);
    const int64_t width = make.extents(weight_hh)[1];
    if (!h) h = make.broadcast(symbol(0), axes_of(1, size[0], width));
    if (!c) c = make.broadcast(symbol(0), axes_of(1, size[0], size[2] / gates_of(cell)));
    const vector<symbol> y(static_cast<size_t>(size[1]));
    for (int64_t count = 0; count < size[1]; ++count) {
      const int64_t step = reverse ? size[1] - 1 - count : count;
      const symbol in = make.reshape(make.narrow(gates, 1, step, 1), axes_of(1, size[0], size[2]));
      symbol next[] = {h, c};
      (cell == cell_kind::lstm   ? &advance<cell_kind::lstm>
       : cell == cell_kind::gru  ? &advance<cell_kind::gru>
       : cell == cell_kind::tanh ? &advance<cell_kind::tanh>
                                 : &advance<cell_kind::relu>)(in, linear(h, weight_hh, bias_hh), next);
      if (weight_hr) next[0] = linear(next[0], weight_hr);
      const symbol runs = lengths ? symbol(step) < make.reshape(lengths, axes_of(size[0], 1)) : symbol(1);
      y[static_cast<size_t>(step)] = make.reshape(runs.select(next[0], symbol(0)), axes_of(size[0], 1, width));
      h = runs.select(next[0], h);
      c = runs.select(next[1], c);
    }
    out[0] = make.concat(y, 1);
    out[1] = h;
    out[2] = c;
  }

  cell_kind cell;
  bool reverse;
  symbol weight_hh;
  symbol bias_hh;
  symbol weight_hr;
  symbol lengths;

 private:
  template <cell_kind Cell>
  [[TENON_COLD]] static void advance(symbol from_input, symbol from_state, symbol* states) {
    composer& make = composer::current();
    using rule = cell_rule<Cell>;
    const int64_t hidden = make.extents(from_input)[2] / rule::gates;
    symbol in[rule::gates];
    symbol own[rule::gates];
    symbol unused[rule::saved];
    for (int gate = 0; gate < rule::gates; ++gate) {
      in[gate] = make.narrow(from_input, 2, gate * hidden, hidden);
      own[gate] = make.narrow(from_state, 2, gate * hidden, hidden);
    }
    rule::forward(in, own, states[0], states[1], unused);
  }
};

}  // namespace tenon::detail

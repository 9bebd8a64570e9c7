#pragma once

#include "../../core/math.hpp"

namespace tenon::detail {

/// With cuDNN's numbers.
enum class cell_kind { relu, tanh, lstm, gru };

constexpr int gates_of(cell_kind cell) { return cell == cell_kind::lstm ? 4 : cell == cell_kind::gru ? 3 : 1; }
/// How many numbers each unit keeps at each step for the backward pass.
constexpr int saved_count_of(cell_kind cell) { return gates_of(cell) > 1 ? 5 : 1; }

constexpr const char* name_of(cell_kind cell) {
  return cell == cell_kind::lstm ? "lstm" : cell == cell_kind::gru ? "gru" : "rnn";
}

struct exact_gates {
  template <class V>
  TENON_HOST_DEVICE static V sigmoid(V x) {
    return math::sigmoid(x);
  }
  template <class V>
  TENON_HOST_DEVICE static V tanh(V x) {
    return math::tanh(x);
  }
};

/// One step of one unit, or of a vector of them. `in` is W_ih x + b_ih for each gate, and `own` is W_hh h + b_hh.
template <cell_kind Cell, class Gates = exact_gates>
struct cell_rule {
  static constexpr int gates = gates_of(Cell);
  static constexpr int saved = saved_count_of(Cell);

  template <class V>
  TENON_HOST_DEVICE static void forward(const V (&in)[gates], const V (&own)[gates], V& h, V& c, V (&kept)[saved]) {
    if constexpr (Cell == cell_kind::lstm) {
      const V i = kept[0] = Gates::sigmoid(in[0] + own[0]);
      const V f = kept[1] = Gates::sigmoid(in[1] + own[1]);
      const V g = kept[2] = Gates::tanh(in[2] + own[2]);
      const V o = kept[3] = Gates::sigmoid(in[3] + own[3]);
      kept[4] = c;
      c = f * c + i * g;
      h = o * Gates::tanh(c);
    } else if constexpr (Cell == cell_kind::gru) {
      const V r = kept[0] = Gates::sigmoid(in[0] + own[0]);
      const V z = kept[1] = Gates::sigmoid(in[1] + own[1]);
      const V n = kept[2] = Gates::tanh(in[2] + r * own[2]);
      kept[3] = own[2];
      kept[4] = h;
      h = n + z * (h - n);
    } else if constexpr (Cell == cell_kind::tanh) {
      h = kept[0] = Gates::tanh(in[0] + own[0]);
    } else {
      const V sum = in[0] + own[0];
      h = kept[0] = math::select(sum <= V(0), V(0), sum);
    }
  }

  /// From the gradients of the new h and c to those of the old, but for what reaches h through W_hh.
  template <class V>
  TENON_HOST_DEVICE static void backward(const V (&kept)[saved], V& dh, V& dc, V (&d_in)[gates], V (&d_own)[gates]) {
    const V one(1);
    if constexpr (Cell == cell_kind::gru) {
      const V r = kept[0];
      const V z = kept[1];
      const V n = kept[2];
      d_in[2] = dh * (one - z) * (one - n * n);
      d_own[2] = d_in[2] * r;
      d_own[0] = d_in[0] = d_own[2] * kept[3] * (one - r);
      d_own[1] = d_in[1] = dh * (kept[4] - n) * z * (one - z);
      dh = dh * z;
    } else if constexpr (Cell == cell_kind::lstm) {
      const V i = kept[0];
      const V f = kept[1];
      const V g = kept[2];
      const V o = kept[3];
      const V squashed = Gates::tanh(f * kept[4] + i * g);
      dc = dc + dh * o * (one - squashed * squashed);
      d_own[0] = d_in[0] = dc * g * i * (one - i);
      d_own[1] = d_in[1] = dc * kept[4] * f * (one - f);
      d_own[2] = d_in[2] = dc * i * (one - g * g);
      d_own[3] = d_in[3] = dh * squashed * o * (one - o);
      dc = dc * f;
      dh = V(0);
    } else {
      d_own[0] = d_in[0] =
          Cell == cell_kind::tanh ? dh * (one - kept[0] * kept[0]) : math::select(kept[0] <= V(0), V(0), dh);
      dh = V(0);
    }
  }
};

}  // namespace tenon::detail

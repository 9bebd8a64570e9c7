#pragma once

#include "../ops/shapes/expand.hpp"
#include "../ops/shapes/matching.hpp"
#include "recurrent.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(cell_options, ==, "recurrent cell: its option is no_bias; rnn_cell has nn::relu or nn::tanh too");
TENON_DETAIL_RULE(cell_rank, ==, "recurrent cell: the input is [batch, features]");
TENON_DETAIL_RULE(cell_state, ==, "recurrent cell: a state is [batch, hidden units]");

namespace op {

/// A state as it is, once it has been found to fit the cell and the input.
template <int64_t Hidden>
struct cell_operand : matching<cell_state> {
  static constexpr axes shape(verdict& check, const axes& state, const axes& x) {
    if (!check.numbers<cell_rank>(x.rank, 2)) return axes_of(dynamic, Hidden);
    return matching<cell_state>::shape(check, state, axes_of(x[0], Hidden));
  }
};

/// Input 0 as it is, but as a value of the program if input 1 is one.
struct beside : matching<cell_state> {
  static constexpr axes shape(verdict& /*check*/, const axes& x, const axes& /*other*/) { return x; }
};

}  // namespace op

/// One step, made of ordinary ops.
template <cell_kind Kind, int64_t In, int64_t Hidden, class... Options>
struct recurrent_cell {
 private:
  using given = option_set<Options...>;
  static constexpr int64_t hidden = greater(Hidden, 1);
  static constexpr int64_t rows = gates_of(Kind) * hidden;
  static constexpr bool has_bias = !given::template has<no_bias>;
  static constexpr int functions =
      Kind == cell_kind::tanh ? given::template count<nn::relu> + given::template count<nn::tanh> : 0;

  struct checked {
    static constexpr verdict outcome = [] {
      verdict check;
      check.numbers<cell_options>(given::template unknown<no_bias> - functions, 0);
      check.numbers<option_once>(greater(given::most_repeats(), functions), 1);
      check.numbers<recurrent_sizes>(lesser(In, Hidden), 1);
      return check;
    }();
  };

 public:
  BOOST_HANA_DEFINE_STRUCT(recurrent_cell, (parameter_if<true, rows, greater(In, 1)>, weight_ih),
                           (parameter_if<true, rows, hidden>, weight_hh), (parameter_if<has_bias, rows>, bias_ih),
                           (parameter_if<has_bias, rows>, bias_hh));

  recurrent_cell() {
    report<checked>();
    initialise_recurrent(Hidden, weight_ih, weight_hh, bias_ih, bias_hh);
  }

  /// x [N, In] and h [N, Hidden] -> the next h.
  template <Expression X, Expression H>
  requires(Kind != cell_kind::lstm) auto operator()(const X& x, const H& h) const {
    const auto old = state_for(h, x);
    const auto in = gates(apply(op::beside{}, x, h), weight_ih, bias_ih);
    const auto own = gates(old, weight_hh, bias_hh);
    if constexpr (Kind == cell_kind::gru) {
      const auto n = tenon::tanh(gate<2>(in) + tenon::sigmoid(gate<0>(in) + gate<0>(own)) * gate<2>(own));
      return finished(n + tenon::sigmoid(gate<1>(in) + gate<1>(own)) * (old - n));
    } else if constexpr (given::template has<nn::relu>) {
      return finished(tenon::relu(in + own));
    } else {
      return finished(tenon::tanh(in + own));
    }
  }

  /// Likewise with c: a tuple of the next h and c.
  template <Expression X, Expression H, Expression C>
  requires(Kind == cell_kind::lstm) auto operator()(const X& x, const H& h, const C& c) const {
    const auto sums = gates(apply(op::beside{}, x, h), weight_ih, bias_ih) + gates(state_for(h, x), weight_hh, bias_hh);
    const auto next = cut(tenon::sigmoid(gate<1>(sums)) * state_for(c, x) +
                          tenon::sigmoid(gate<0>(sums)) * tenon::tanh(gate<2>(sums)));
    return together(finished(tenon::sigmoid(gate<3>(sums)) * tenon::tanh(next)), next);
  }

  template <Expression X, class H, class C>
  auto operator()(const X& x, const std::tuple<H, C>& states) const {
    return (*this)(x, std::get<0>(states), std::get<1>(states));
  }

  /// From states of zeros.
  template <Expression X>
  auto operator()(const X& x) const {
    const auto zeros = tenon::expand<0>(tensor<element_t<X>, shape<1, hidden>, backend_t<X>>{}, x);
    if constexpr (Kind == cell_kind::lstm) {
      return (*this)(x, zeros, zeros);
    } else {
      return (*this)(x, zeros);
    }
  }

 private:
  template <class State, class X>
  static auto state_for(const State& state, const X& x) {
    return apply(op::cell_operand<hidden>{}, as_type<element_t<X>>(state), x);
  }

  template <class X>
  static auto gates(const X& x, const auto& weight, const auto& bias) {
    if constexpr (has_bias) {
      return tenon::linear(x, in_precision_of<X>(weight), in_precision_of<X>(bias));
    } else {
      return tenon::linear(x, in_precision_of<X>(weight));
    }
  }

  template <int64_t Number>
  static auto gate(const auto& all) {
    return tenon::slice<-1, Number * hidden, (Number + 1) * hidden>(all);
  }

  /// As a value, so that a loop can assign it to the state that it came from.
  template <class X>
  static auto cut(const X& x) {
    return hold<own_context<X>>(x);
  }

  auto finished(const auto& h) const { return observed(*this, cut(h)); }
};

}  // namespace detail

namespace nn {

template <std::int64_t In, std::int64_t Hidden, class... Options>
using rnn_cell = detail::recurrent_cell<detail::cell_kind::tanh, In, Hidden, Options...>;

template <std::int64_t In, std::int64_t Hidden, class... Options>
using lstm_cell = detail::recurrent_cell<detail::cell_kind::lstm, In, Hidden, Options...>;

template <std::int64_t In, std::int64_t Hidden, class... Options>
using gru_cell = detail::recurrent_cell<detail::cell_kind::gru, In, Hidden, Options...>;

}  // namespace nn
}  // namespace tenon

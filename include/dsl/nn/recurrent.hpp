#pragma once

#include "../ops/sequences/recurrent.hpp"
#include "../runtime/evaluate.hpp"
#include "activation.hpp"
#include "dropout.hpp"

namespace tenon {

// Options of the recurrent layers.

template <std::int64_t Count>
struct layers {};
struct bidirectional {};
/// An LSTM's output is projected to this size.
template <std::int64_t Size>
struct projection {};
/// The first layer has no input weights: x itself is added to each gate.
struct skip_input {};

namespace detail {

template <int64_t Count>
struct option_parts<layers<Count>> {
  using family = layers<1>;
  static constexpr axes numbers = axes_of(Count);
};
template <int64_t Size>
struct option_parts<projection<Size>> {
  using family = projection<0>;
  static constexpr axes numbers = axes_of(Size);
};

TENON_DETAIL_RULE(
    recurrent_options, ==,
    "recurrent layer: its options are layers, bidirectional, nn::dropout, no_bias and skip_input; lstm has "
    "projection too, and rnn nn::relu or nn::tanh");
TENON_DETAIL_RULE(recurrent_sizes, >=, "recurrent layer: its inputs, hidden units and layers must each be at least 1");
TENON_DETAIL_RULE(recurrent_depth, <=, "recurrent layer: it has at most 30 layers");
TENON_DETAIL_RULE(recurrent_projection, <, "lstm: a projection must be from 1 to one less than the hidden units");
TENON_DETAIL_RULE(recurrent_skip, ==, "recurrent layer: skip_input needs as many inputs as hidden units");
TENON_DETAIL_RULE(recurrent_dropout, >=, "recurrent layer: dropout acts between layers, so it needs at least two");
TENON_DETAIL_RULE(recurrent_rank, ==, "recurrent layer: the input is [batch, steps, features]");
TENON_DETAIL_RULE(recurrent_features, ==, "recurrent layer: the input's last axis must equal the layer's input size");
TENON_DETAIL_RULE(recurrent_steps, >=, "recurrent layer: the input must have at least one step");
TENON_DETAIL_RULE(recurrent_state, ==, "recurrent layer: a state is [layers * directions, batch, its size]");
TENON_DETAIL_RULE(recurrent_lengths, ==, "recurrent layer: the lengths are a vector with one for each sample");

namespace op {

/// x as it is, once it and the states and lengths have been found to fit the layer.
template <class Layers, int States>
struct recurrent_operands : reshaping {
  static constexpr op_traits traits{
      .name = "match", .shape_only = ~std::uint64_t{1}, .is_view = true, .is_identity_if_same_extents = true};

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... rest) {
    constexpr stack_settings settings = Layers::settings;
    if (!check.numbers<recurrent_rank>(x.rank, 3)) return all_dynamic(3);
    check.sizes<recurrent_features>(x[2], settings.inputs);
    check.sizes<recurrent_steps>(x[1], 1);
    const axes others[] = {rest..., {}};
    for (int place = 0; place < States; ++place) {
      const axes wanted =
          axes_of(settings.layers * settings.directions, x[0], place == 0 ? settings.size() : settings.hidden);
      check.numbers<recurrent_state>(others[place].rank, 3);
      for (int axis = 0; axis < 3; ++axis) check.sizes<recurrent_state>(others[place][axis], wanted[axis]);
    }
    if (sizeof...(rest) > States && check.numbers<recurrent_lengths>(others[States].rank, 1)) {
      check.sizes<recurrent_lengths>(others[States][0], x[0]);
    }
    return x;
  }
};

}  // namespace op

/// PyTorch's default for all recurrent weights: uniform within 1 / sqrt(hidden) of zero.
template <class... Weights>
void initialise_recurrent(int64_t hidden, Weights&... weights) {
  const auto fill = [&]<class Weight>(Weight& each) {
    if constexpr (Expression<Weight>) initialise(*access::contents(each), hidden);
  };
  (fill(weights), ...);
}

/// `Kind` is tanh for a plain RNN, whose options may say otherwise.
template <cell_kind Kind, int64_t In, int64_t Hidden, class... Options>
class recurrent_layers {
  using given = option_set<Options...>;
  static constexpr int64_t count = given::template numbers<layers<1>>(axes_of(1))[0];
  static constexpr int64_t projected = given::template numbers<projection<0>>(axes_of(0))[0];
  static constexpr double probability = real_option<nn::dropout<0>, Options...>;
  static_assert(probability >= 0 && probability <= 1, "dropout: the probability must be between 0 and 1");

  struct checked {
    static constexpr verdict outcome = [] {
      verdict check;
      const int own = Kind == cell_kind::lstm   ? given::template count<projection<0>>
                      : Kind == cell_kind::tanh ? given::template count<nn::relu> + given::template count<nn::tanh>
                                                : 0;
      check.numbers<recurrent_options>(
          given::template unknown<layers<1>, bidirectional, nn::dropout<0>, no_bias, skip_input> - own, 0);
      check.numbers<option_once>(greater(given::most_repeats(), own), 1);
      check.numbers<recurrent_sizes>(lesser(lesser(In, Hidden), count), 1);
      check.numbers<recurrent_depth>(count, 30);
      if (given::template has<projection<0>> && check.numbers<recurrent_projection>(0, projected)) {
        check.numbers<recurrent_projection>(projected, Hidden);
      }
      if (given::template has<skip_input>) check.numbers<recurrent_skip>(In, Hidden);
      if (probability > 0) check.numbers<recurrent_dropout>(count, 2);
      return check;
    }();
  };

 public:
  static constexpr stack_settings settings{given::template has<nn::relu> ? cell_kind::relu : Kind,
                                           greater(In, 1),
                                           greater(Hidden, 1),
                                           greater(projected, 0),
                                           checked::outcome.failed() ? 1 : count,
                                           given::template has<bidirectional> ? 2 : 1,
                                           !given::template has<no_bias>,
                                           given::template has<skip_input>};

  recurrent_layers() { report<checked>(); }

  /// x [N, T, In], then perhaps the first states, and then perhaps an integer length for each sample. It gives a tuple
  /// of y [N, T, directions * size] and the last states, each [layers * directions, N, its size].
  template <Expression X, Expression... Rest>
  auto operator()(const X& x, const Rest&... rest) const {
    constexpr bool has_lengths = IndexType<element_t<type_at<sizeof...(Rest), X, Rest...>>> && sizeof...(Rest) > 0;
    constexpr int states = static_cast<int>(sizeof...(Rest)) - (has_lengths ? 1 : 0);
    constexpr bool counts_fit = states == 0 || states == (Kind == cell_kind::lstm ? 2 : 1);
    constexpr bool types_fit = Floating<element_t<X>> && (0 + ... + int{Floating<element_t<Rest>>}) == states;
    static_assert(counts_fit && types_fit,
                  "recurrent layer: give a floating x, then no state or all (h, and for an LSTM c), and last perhaps "
                  "integer lengths");
    if constexpr (counts_fit && types_fit) {
      const auto input = apply(op::recurrent_operands<recurrent_layers, states>{}, x, rest...);
      using fitting = decltype(input);
      using where = own_context<fitting>;
      recurrent_links links;
      if constexpr (fitting::valid && !checked::outcome.failed()) {
        links = record<where, element_t<X>, states>(input, rest...);
      }
      return results<where, element_t<X>, named_extents<shape_t<fitting>>[0], named_extents<shape_t<fitting>>[1]>(
          links);
    } else {
      return (*this)(cast<float>(x));
    }
  }

  /// Likewise with an LSTM's two states as one tuple.
  template <Expression X, class H, class C, Expression... Lengths>
  auto operator()(const X& x, const std::tuple<H, C>& states, const Lengths&... lengths) const {
    return (*this)(x, std::get<0>(states), std::get<1>(states), lengths...);
  }

  /// For the inventory of a module.
  void list_own_members(inventory& found, const std::string& path) const {
    for_each_weight([&](size_t number, const variable_ptr* weight, std::uint64_t /*time*/) {
      constexpr const char* names[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"};
      const auto direction = static_cast<int64_t>(number / weights_of_a_direction);
      if (weight == nullptr) return;
      found.add(text({path, ".", names[number % weights_of_a_direction], "_l", direction / settings.directions,
                      direction % settings.directions == 1 ? "_reverse" : ""}),
                *weight, typeid(float));
    });
    found.add(path + ".in_mode", access::contents(in_mode_), typeid(bool));
  }

  /// For `for_each_parameter`: calls `visit` with each weight of these layers in turn.
  static void visit_own_members(const auto& visit, auto& self, auto&... others) {
    const auto all = [&](auto&... own) {
      visit(own.weight_ih...), visit(own.weight_hh...), visit(own.bias_ih...), visit(own.bias_hh...),
          visit(own.weight_hr...);
    };
    for (size_t place = 0; place < self.first_.size(); ++place) all(self.first_[place], others.first_[place]...);
    for (size_t place = 0; place < self.rest_.size(); ++place) all(self.rest_[place], others.rest_[place]...);
  }

  /// The `weight_ih`, `weight_hh`, `bias_ih`, `bias_hh` and `weight_hr` of one layer.
  template <int64_t Layer, bool Reverse = false>
  auto& weights() {
    return weights_in<Layer, Reverse>(*this);
  }

  template <int64_t Layer, bool Reverse = false>
  [[nodiscard]] const auto& weights() const {
    return weights_in<Layer, Reverse>(*this);
  }

 private:
  static constexpr int64_t rows = gates_of(Kind) * settings.hidden;

  template <int64_t Inputs, bool Skips>
  struct direction_weights {
    direction_weights() { initialise_recurrent(Hidden, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr); }

    parameter_if<!Skips, rows, Inputs> weight_ih;
    parameter_if<true, rows, settings.size()> weight_hh;
    parameter_if<settings.has_bias, rows> bias_ih;
    parameter_if<settings.has_bias, rows> bias_hh;
    parameter_if<(projected > 0), settings.projected, settings.hidden> weight_hr;
  };

  template <int64_t Layer, bool Reverse>
  static auto& weights_in(auto& self) {
    static_assert(Layer >= 0 && Layer < settings.layers && int{Reverse} < settings.directions,
                  "weights: there is no such layer or direction");
    if constexpr (Layer == 0) {
      return self.first_[size_t{Reverse}];
    } else {
      return self.rest_[static_cast<size_t>((Layer - 1) * settings.directions + int{Reverse})];
    }
  }

  /// Calls `visit(number, its variable or null, the moment that its name means)`.
  template <class Visit>
  void for_each_weight(Visit visit) const {
    size_t number = 0;
    const auto one = [&]<class Weight>(const Weight& weight) {
      if constexpr (Expression<Weight>) {
        visit(number++, &access::contents(weight), access::named_at(weight));
      } else {
        visit(number++, nullptr, 0);
      }
    };
    const auto all = [&](const auto& directions) {
      for (const auto& own : directions) {
        one(own.weight_ih), one(own.weight_hh), one(own.bias_ih), one(own.bias_hh), one(own.weight_hr);
      }
    };
    all(first_);
    all(rest_);
  }

  template <class Context, class T, int States, class X, class... Rest>
  recurrent_links record(const X& x, const Rest&... rest) const {
    static constexpr index_wording wording{name_of(Kind), "length", "steps"};
    const auto others = std::tie(rest...);
    recurrent_links in{edge_of<Context>(x)};
    if constexpr (States > 0) in.h = edge_of<Context>(as_type<T>(std::get<0>(others)));
    if constexpr (States > 1) in.c = edge_of<Context>(as_type<T>(std::get<1>(others)));
    if constexpr (sizeof...(Rest) > States) {
      in.lengths = edge_of<Context>(apply(op::checked_indices{{}, {&wording, 0, 1}, 1}, std::get<States>(others),
                                          value_at<sequence_value<T, Context>>(in.x)));
      in.x = zero_past_lengths<Context, T>(in.x, in.lengths);
    }
    vector<edge> links;
    for_each_weight([&](size_t /*number*/, const variable_ptr* weight, std::uint64_t time) {
      links.push_back(weight != nullptr ? lower_variable(kind_of<float>, *weight, time) : edge{});
    });
    const bool drops = probability > 0 && in_mode_.trains();
    if (drops && Context::phase != stage::training) refuse_unbound(name_of(Kind));
    return recurrent_recorder<recurrent_layers, Context, T>::record(in, links, drops ? probability : 0);
  }

  template <class Context, class T, int64_t Batch, int64_t Steps>
  auto results(const recurrent_links& links) const {
    constexpr int64_t all = settings.layers * settings.directions;
    const auto y = observed(
        *this,
        bare(value_at<value_like<Context, operand<T, shape<Batch, Steps, settings.directions * settings.size()>>>>(
            links.x)));
    const auto h = bare(value_at<value_like<Context, operand<T, shape<all, Batch, settings.size()>>>>(links.h));
    if constexpr (Kind == cell_kind::lstm) {
      return together(y, h,
                      bare(value_at<value_like<Context, operand<T, shape<all, Batch, settings.hidden>>>>(links.c)));
    } else {
      return together(y, h);
    }
  }

  std::array<direction_weights<settings.inputs, settings.skips_input>, settings.directions> first_;
  std::array<direction_weights<settings.directions * settings.size(), false>,
             (settings.layers - 1) * settings.directions>
      rest_;
  mode_flag in_mode_;
};

}  // namespace detail

namespace nn {

// Batch first, and otherwise as in PyTorch.

/// h = tanh(W_ih x + b_ih + W_hh h + b_hh), or with the option `nn::relu` that.
template <std::int64_t In, std::int64_t Hidden, class... Options>
using rnn = detail::recurrent_layers<detail::cell_kind::tanh, In, Hidden, Options...>;

template <std::int64_t In, std::int64_t Hidden, class... Options>
using lstm = detail::recurrent_layers<detail::cell_kind::lstm, In, Hidden, Options...>;

template <std::int64_t In, std::int64_t Hidden, class... Options>
using gru = detail::recurrent_layers<detail::cell_kind::gru, In, Hidden, Options...>;

}  // namespace nn
}  // namespace tenon

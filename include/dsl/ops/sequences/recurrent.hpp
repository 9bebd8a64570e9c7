#pragma once

#include <array>

#include "../elementwise/compare.hpp"
#include "../indexing/indices.hpp"
#include "../random/dropout.hpp"
#include "../shapes/concat.hpp"
#include "../shapes/reshape.hpp"
#include "positions.hpp"
#include "recurrence.hpp"
#include "recurrent_stack.hpp"

namespace tenon::detail {

/// The operands of a recurrent layer, or its results, in whose `x` is y. Absent operands are empty, and only an LSTM's
/// c means anything.
struct recurrent_links {
  edge x{};
  edge h{};
  edge c{};
  edge lengths{};
};

/// x [N, T, In] with zeros past each sample's length. The gradient of W_ih is a product over all steps, in which a zero
/// gradient would not cancel NaN or infinity.
template <class Context, class T>
edge zero_past_lengths(const edge& x, const edge& lengths) {
  const auto steps = value_at<sequence_value<T, Context>>(x);
  const auto ends =
      tenon::unsqueeze<1>(tenon::unsqueeze<1>(value_at<value<int64_t, shape<dynamic>, Context>>(lengths)));
  return edge_of<Context>(tenon::where(tenon::unsqueeze<1>(tenon::positions<1>(steps)) < ends, steps, 0));
}

/// Records recurrent layers over elements of type T. `Layers::settings` is their stack_settings.
template <class Layers, class Context, class T>
class recurrent_recorder {
  static constexpr stack_settings settings = Layers::settings;
  static constexpr size_t directions = settings.directions;
  static constexpr size_t layers = settings.layers;

  using backend = typename Context::backend_type;
  using route = recurrent_route<backend>;
  /// Where no library takes 16 bits, the steps are computed in `float`.
  using element = std::conditional_t<route::whole_stacks, T, computed<T>>;
  using sequence = sequence_value<element, Context>;
  using matrix = value<element, shape<dynamic, dynamic>, Context>;
  using line = value<element, shape<dynamic>, Context>;

 public:
  /// `weights` are `float`, and `dropout` is the probability between the layers.
  [[TENON_COLD]] static recurrent_links record(recurrent_links in, span<const edge> weights, double dropout) {
    for (edge* link : {&in.x, &in.h, &in.c}) *link = converted<element, T>(*link);
    recurrent_links out = routed(in, weights, Context::phase == stage::training ? dropout : 0);
    for (edge* link : {&out.x, &out.h, &out.c}) *link = converted<T, element>(*link);
    return out;
  }

 private:
  /// An element-wise step doesn't look at static shapes.
  template <class To, class From>
  static edge converted(const edge& link) {
    return link ? edge_of<Context>(as_type<To>(value_at<value<From, shape<>, Context>>(link))) : link;
  }

  static edge weight(const edge& link) { return converted<element, float>(link); }

  static recurrent_links routed(const recurrent_links& in, span<const edge> weights, double dropout) {
    if constexpr (route::whole_stacks) {
      constexpr bool has_own = route::template has_recurrence<T>(settings);
      const recording* program = InProgram<Context> ? recording::active : nullptr;
      const bool own = program != nullptr && program->options != nullptr &&
                       route::prefers_recurrence(has_own, *program->options, program->where);
      if constexpr (has_own) {
        if (own) return layer_by_layer<1>(in, weights, dropout, &by_recurrences);
      }
      if (dropout == 0 && weights.size() <= op::recurrent_stack::most_weights) {
        return by_stack(settings, in, weights, false);
      }
      return layer_by_layer<directions>(in, weights, dropout, &by_stack);
    } else {
      return layer_by_layer<1>(in, weights, dropout, &by_recurrences);
    }
  }

  /// `record_part` takes `Together` directions of one layer.
  template <size_t Together>
  static recurrent_links layer_by_layer(recurrent_links in, span<const edge> weights, double dropout,
                                        recurrent_links (*record_part)(const stack_settings&, const recurrent_links&,
                                                                       span<const edge>, bool)) {
    constexpr size_t each = directions / Together;
    constexpr auto parts = std::make_index_sequence<layers * each>{};
    std::array h = split_states<Together>(in.h, parts);
    std::array c = split_states<Together>(in.c, parts);
    for (size_t layer = 0; layer < layers; ++layer) {
      if (layer > 0 && dropout > 0) in.x = edge_of<Context>(drop<false>(value_at<sequence>(in.x), dropout, true));
      std::array<edge, each> y;
      for (size_t side = 0; side < each; ++side) {
        const size_t part = layer * each + side;
        constexpr size_t count = Together * weights_of_a_direction;
        const recurrent_links made =
            record_part(settings.layer(static_cast<int64_t>(layer)), {in.x, h[part], c[part], in.lengths},
                        {&weights[part * count], count}, side == 1);
        y[side] = made.x;
        h[part] = made.h;
        c[part] = made.c;
      }
      in.x = joined_along<2>(y, std::make_index_sequence<each>{});
    }
    return {in.x, joined_along<0>(h, parts), joined_along<0>(c, parts)};
  }

  template <size_t Together, size_t... Part>
  static std::array<edge, sizeof...(Part)> split_states(const edge& states, std::index_sequence<Part...> /*parts*/) {
    if (!states || sizeof...(Part) == 1) return {states};
    const auto all = value_at<sequence>(states);
    return {edge_of<Context>(tenon::slice<0, Part * Together, (Part + 1) * Together>(all))...};
  }

  template <int Axis, size_t... Part>
  static edge joined_along(const std::array<edge, sizeof...(Part)>& parts, std::index_sequence<Part...> /*parts*/) {
    if constexpr (sizeof...(Part) == 1) {
      return parts[0];
    } else {
      return edge_of<Context>(tenon::concat<Axis>(value_at<sequence>(parts[Part])...));
    }
  }

  /// But for a GRU's, the two biases act as one.
  static edge input_bias(span<const edge> weights) {
    if constexpr (settings.has_bias && settings.cell != cell_kind::gru) {
      using master = value<float, shape<>, Context>;
      return weight(edge_of<Context>(value_at<master>(weights[bias_ih]) + value_at<master>(weights[bias_hh])));
    } else {
      return weight(weights[bias_ih]);
    }
  }

  /// W_ih x + b for all steps at once.
  static edge input_gates(const stack_settings& layer, const edge& x, span<const edge> weights) {
    [[maybe_unused]] const edge bias = input_bias(weights);
    if constexpr (settings.skips_input) {
      if (layer.skips_input) {
        std::array<edge, gates_of(settings.cell)> copies;
        copies.fill(x);
        const edge all = joined_along<2>(copies, std::make_index_sequence<gates_of(settings.cell)>{});
        return bias ? edge_of<Context>(value_at<sequence>(all) + value_at<line>(bias)) : all;
      }
    }
    const auto w = value_at<matrix>(weight(weights[weight_ih]));
    if constexpr (settings.has_bias) {
      return edge_of<Context>(tenon::linear(value_at<sequence>(x), w, value_at<line>(bias)));
    } else {
      return edge_of<Context>(tenon::linear(value_at<sequence>(x), w));
    }
  }

  static recurrent_links by_recurrences(const stack_settings& layer, const recurrent_links& in,
                                        span<const edge> weights, bool reverse) {
    using pass = op::recurrence<settings.cell, settings.hidden, settings.projected>;
    std::array<element_kind, pass::output_count> kinds{};
    kinds.fill(kind_of<element>);
    edge own_bias;  // as a conditional expression in the list below, it would crash nvcc 13.0
    if (settings.cell == cell_kind::gru) own_bias = weights[bias_hh];
    const node_ptr made = make_node(erased<backend, Differentiable<Context>, element, element>(pass{{reverse}}),
                                    {input_gates(layer, in.x, weights), weight(weights[weight_hh]),
                                     weight(weights[weight_hr]), weight(own_bias), in.h, in.c, in.lengths},
                                    kinds)
                              .source;
    return {{made, pass::y}, {made, pass::h}, {made, pass::c}};
  }

  static recurrent_links by_stack(const stack_settings& part, const recurrent_links& in, span<const edge> weights,
                                  bool /*reverse*/) {
    using stack = op::recurrent_stack;
    const op::stack_call call{part, static_cast<bool>(in.lengths)};
    const edge shared_inputs[] = {in.x, {}, in.h, in.c, in.lengths};
    vector<edge> loose(shared_inputs, 1);
    vector<edge> inputs(shared_inputs, stack::shared_inputs);
    for (const edge& link : weights) inputs.push_back(loose.push_back(weight(link)));
    const element_kind kinds[stack::output_count] = {kind_of<T>, kind_of<T>, kind_of<T>, kind_of<std::uint8_t>};
    inputs[stack::packed] =
        make_node(erased<backend, false, T, T>(op::pack_stack{call}), loose, {&kinds[stack::reserve], 1});
    const node_ptr made = make_node(erased<backend, Differentiable<Context>, T, T>(stack{call}), inputs, kinds).source;
    return {{made, stack::y}, {made, stack::h}, {made, stack::c}};
  }
};

}  // namespace tenon::detail

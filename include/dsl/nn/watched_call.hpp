#pragma once

#include "../runtime/trace.hpp"
#include "tap.hpp"

namespace tenon::detail {

/// A model's inference, recorded with the outputs of all its layers as results, and then its own.
struct watched_call {
  shared<trace> recorded;
  inventory members;
  vector<layer_outputs::entry> outputs;
  const std::type_info* element;  ///< of the model's own output
};

/// `Inputs` are operand<T, Shape>. Of a model's several outputs, the first counts.
template <class Backend, class... Inputs, class Module>
watched_call watch(const Module& model) {
  using where = context<Backend, stage::inference>;
  recording recorded(typeid(Backend), false);
  const recording::scope inside(&recorded);
  const edge arguments[] = {make_source(kind_of<element_t<Inputs>>)...};
  const edge* next = arguments;
  const std::tuple<value_like<where, Inputs>...> in{value_like<where, Inputs>(access{}, recording::issue(*next++))...};
  const auto y = leading_value(std::apply(model, in));

  layer_outputs seen(inventory_of(model), 0);
  vector<edge> results;
  for (const layer_outputs::entry& layer : seen.entries) results.push_back(recording::redeem(layer.output));
  results.push_back(recording::redeem(lower<where>(y)));
  return {new trace(typeid(void), recorded, arguments, results), seen.members(), seen.entries,
          &typeid(element_t<decltype(y)>)};
}

}  // namespace tenon::detail

#pragma once

#include <dsl/ops/elementwise/plain_functor.hpp>

#include "provide.hpp"

namespace tenon::detail::compiled {

template <class T, class... Functor, size_t... Place>
void provide_maps_over(std::index_sequence<Place...> /*operands*/) {
  (provide<op::map<Functor, T, T, Place...>>(), ...);
}

template <class T, size_t Operands, class... Functor>
void provide_maps() {
  provide_maps_over<T, Functor...>(std::make_index_sequence<Operands>{});
}

template <class T, class Plain, size_t... Input>
void provide_slopes(std::index_sequence<Input...> /*inputs*/) {
  provide_maps<T, 1 + sizeof...(Input), functor::times_slope<Plain, Input>...>();
}

/// For functors in the form that `elementwise` takes.
template <class T, size_t Operands, class... Plain>
void provide_with_slopes() {
  provide_maps<T, Operands, functor::from_plain<Plain>...>();
  (provide_slopes<T, Plain>(std::make_index_sequence<Operands>{}), ...);
}

}  // namespace tenon::detail::compiled

#pragma once

#include "../graph/expression.hpp"

namespace tenon {
namespace detail {

template <class X>
concept Chain = requires {
  typename X::chain_type;
};

template <class X>
concept Declared = requires {
  typename X::hana_accessors_impl;
};

/// It is the same for a layer and for the base class that does its work.
template <class Layer>
layer_identity identity_of(const Layer& layer) {
  if constexpr (Declared<Layer>) {
    return {&layer, &typeid(typename Layer::hana_accessors_impl)};
  } else if constexpr (Chain<Layer>) {
    return {&layer, &typeid(typename Layer::chain_type)};
  } else {
    return {&layer, &typeid(Layer)};
  }
}

/// Whether X is a value of a program, and no mistake has been reported about it.
template <class X>
concept Observable = InProgram<context_t<X>> &&(Holds<X, value_id> || X::valid);

template <class X>
void note_output(layer_identity layer, const char* name, const X& y, bool by_container = false) {
  if constexpr (Observable<X>) {
    recording::note({layer, name, lower<context_t<X>>(y), &typeid(element_t<X>)}, by_container);
  }
}

}  // namespace detail

/// Gives `y` back, and notes it as the output of a module for `tap`, `summary` and `compare_activations`. Tenon's
/// layers, and those in a `sequential`, are noted without it.
template <class Module, Expression X>
requires(!std::is_array_v<Module>) X observed(const Module& layer, X y) {
  detail::note_output(detail::identity_of(layer), nullptr, y);
  return y;
}

/// Likewise for any value, under a name of its own, which is a literal.
template <std::size_t Length, Expression X>
X observed(const char (&name)[Length], X y) {
  detail::note_output({}, &name[0], y);
  return y;
}

}  // namespace tenon

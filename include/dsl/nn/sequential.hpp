#pragma once

#include "activation.hpp"
#include "linear.hpp"
#include "norm.hpp"

namespace tenon {
namespace nn {

template <class... Layers>
struct sequential;

}  // namespace nn

namespace detail {

/// What passes from layer to layer. A fold over these needs no recursion, which compilers limit.
template <class X>
struct passing {
  X x;
};

/// In a program it is cut to a value, which keeps the types in an error short.
template <class X>
auto passed(X x) {
  if constexpr (requires { requires InProgram<context_t<X>> && X::valid; }) {
    return passed(hold<context_t<X>>(x));
  } else {
    return passing<X>{static_cast<X&&>(x)};
  }
}

template <class X, class Layer>
auto operator|(passing<X>&& before, const Layer& layer) {
  auto after = passed(layer(static_cast<X&&>(before.x)));
  if constexpr (Expression<decltype(after.x)>) note_output(identity_of(layer), nullptr, after.x, true);
  return after;
}

template <class Places, class... Layers>
class numbered_chain;

template <size_t... Place, class... Layers>
class numbered_chain<std::index_sequence<Place...>, Layers...> {
 public:
  using chain_type = numbered_chain;

  numbered_chain() : contents_() { label_variables(inventory_of(*this)); }

  template <Expression X>
  auto operator()(X&& x) const {
    if constexpr (sizeof...(Layers) == 0) {
      return observed(*this, hold<context_t<X>>(x));
    } else {
      auto y = (passing<X&&>{std::forward<X>(x)} | ... | item_at<Place>(contents_)).x;
      if constexpr (Expression<decltype(y)>) note_output(identity_of(*this), nullptr, y);
      return y;
    }
  }

  /// Layer number `Wanted`, which files call "0", "1" and so on.
  template <size_t Wanted>
  friend type_at<Wanted, Layers...>& get(numbered_chain& chain) {
    return static_cast<slot<Wanted, type_at<Wanted, Layers...>>&>(chain.contents_).item;
  }

  template <size_t Wanted>
  friend const type_at<Wanted, Layers...>& get(const numbered_chain& chain) {
    return item_at<Wanted>(chain.contents_);
  }

 private:
  friend struct access;

  pack<Layers...> contents_;
};

template <class... Layers>
struct layer_chain : numbered_chain<std::index_sequence_for<Layers...>, Layers...> {};

/// After a mistake, which has been reported, any size serves.
constexpr int64_t sized(int64_t declared, const axes& input, int axis) {
  if (declared != nn::infer) return declared;
  if (axis < 0 || axis >= input.rank) return dynamic;
  return input[axis] == mistaken ? 1 : greater(input[axis], dynamic);
}

/// A layer with `infer` replaced by the extent that it gets from X.
template <class Layer, class X>
struct fitted {
  using type = Layer;
};

template <class X>
inline constexpr axes extents_in = named_extents<shape_t<X>>;

template <template <int64_t, int64_t, auto, class...> class Convolution, int64_t Out, auto Kernel, class... Options,
          class X>
struct fitted<Convolution<nn::infer, Out, Kernel, Options...>, X> {
  using type = Convolution<sized(nn::infer, extents_in<X>, 1), Out, Kernel, Options...>;
};

template <int64_t In, int64_t Out, class... Options, class X>
struct fitted<nn::linear<In, Out, Options...>, X> {
  using type = nn::linear<sized(In, extents_in<X>, rank_of<X> - 1), Out, Options...>;
};

template <int64_t Channels, class... Options, class X>
struct fitted<nn::batch_norm<Channels, Options...>, X> {
  using type = nn::batch_norm<sized(Channels, extents_in<X>, 1), Options...>;
};

template <norm_kind Kind, int64_t Groups, int64_t Channels, class... Options, class X>
struct fitted<channel_norm_layer<Kind, Groups, Channels, Options...>, X> {
  using type = channel_norm_layer<Kind, Groups, sized(Channels, extents_in<X>, 1), Options...>;
};

template <class... Options, class X>
struct fitted<nn::layer_norm<nn::infer, Options...>, X> {
  using type = nn::layer_norm<sized(nn::infer, extents_in<X>, rank_of<X> - 1), Options...>;
};

template <class... Options, class X>
struct fitted<nn::rms_norm<nn::infer, Options...>, X> {
  using type = nn::rms_norm<sized(nn::infer, extents_in<X>, rank_of<X> - 1), Options...>;
};

template <int64_t Channels, class X>
struct fitted<nn::prelu<Channels>, X> {
  using type = nn::prelu<sized(Channels, extents_in<X>, 1)>;
};

/// The layers so far, and the value that the last one gives.
template <class X, class... Done>
struct fitting {
  template <template <class...> class Container>
  using as = Container<Done...>;

  template <class Layer, class Fitted = typename fitted<Layer, X>::type>
  fitting<value_like<cpu_inference, std::invoke_result_t<const Fitted&, const X&>>, Done..., Fitted> operator|(
      std::type_identity<Layer>) const;
};

template <class X, class... Layers>
using fitted_all = decltype((fitting<value_like<cpu_inference, X>>{} | ... | std::type_identity<Layers>{}));

template <class First, class... Layers, class X>
requires(!Expression<First> && !requires { First::rank; }) struct fitted<nn::sequential<First, Layers...>, X> {
  using type = typename fitted_all<X, First, Layers...>::template as<nn::sequential>;
};

template <class... Layers>
struct chain_for {
  using type = layer_chain<Layers...>;
};

template <int64_t... Extents, class... Layers>
struct chain_for<shape<Extents...>, Layers...> {
  using type = typename fitted_all<operand<float, shape<Extents...>>, Layers...>::template as<layer_chain>;
};

template <class T, class Shape, class Backend, class Layout, class... Layers>
struct chain_for<tensor<T, Shape, Backend, Layout>, Layers...> {
  using type = typename fitted_all<operand<T, Shape>, Layers...>::template as<layer_chain>;
};

}  // namespace detail

namespace nn {

/// Applies its layers in turn; `get<I>(model)` is one of them. If the list starts with the input's shape, or with its
/// tensor type, a layer's input size may be `infer`, in nested sequentials too:
///
///     nn::sequential<shape<dynamic, 1, 28, 28>, nn::conv2d<infer, 8, 3>, nn::relu, nn::flatten<>, nn::linear<infer,
///     10>>
template <class... Layers>
struct sequential : detail::chain_for<Layers...>::type {};

}  // namespace nn
}  // namespace tenon

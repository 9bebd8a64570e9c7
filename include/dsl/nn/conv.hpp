#pragma once

#include "../ops/conv.hpp"
#include "module.hpp"

namespace tenon {

/// The extents of a layer's kernel: one number for all spatial axes, or `dims{1, 7}`.
struct dims {
  static constexpr std::int64_t unset = -2;

  // nvcc hands a template argument to the host compiler as a list of its members, so the constructor takes just those.
  constexpr dims(std::int64_t a, std::int64_t b = unset, std::int64_t c = unset) : first(a), second(b), third(c) {}

  [[nodiscard]] constexpr int count() const { return second == unset ? 1 : third == unset ? 2 : 3; }
  [[nodiscard]] constexpr std::int64_t operator[](int axis) const {
    return axis == 0 || count() == 1 ? first : axis == 1 ? second : third;
  }

  std::int64_t first;
  std::int64_t second;
  std::int64_t third;
};

namespace detail {

/// The op of a layer: its options without `no_bias`.
template <class Op, class... Options>
struct layer_op {
  using type = Op;
};
template <class... Kept, class First, class... Rest>
struct layer_op<op::conv<Kept...>, First, Rest...>
    : layer_op<std::conditional_t<std::is_same_v<First, no_bias>, op::conv<Kept...>, op::conv<Kept..., First>>,
               Rest...> {};

}  // namespace detail

namespace nn {

/// x [N, In, H, W] -> [N, Out, H', W']. It takes the options of `conv`, and `no_bias`.
template <std::int64_t In, std::int64_t Out, dims Kernel, class... Options>
struct conv2d {
 private:
  using given = detail::option_set<Options...>;
  using op_type = typename detail::layer_op<detail::op::conv<>, Options...>::type;
  static constexpr std::int64_t group_count =
      detail::greater(given::template numbers<groups<1>>(detail::axes_of(1))[0], 1);
  static constexpr bool has_bias = !given::template has<no_bias>;

  static_assert(Kernel.count() <= 2, "conv2d: the kernel is one number, or dims{height, width}");
  static_assert(In % group_count == 0, "conv2d: the input channels must divide into the groups");
  static_assert(given::template count<no_bias> <= 1, "options: each may be given only once");

 public:
  TENON_MODULE(conv2d, (parameter<shape<Out, In / group_count, Kernel[0], Kernel[1]>>, weight),
               (std::conditional_t<has_bias, parameter<shape<Out>>, detail::absent>, bias));

  conv2d() { detail::initialise_layer(weight, bias); }

  template <Expression X>
  auto operator()(const X& x) const {
    if constexpr (has_bias) {
      return detail::apply(op_type{}, x, detail::in_precision_of<X>(weight), detail::in_precision_of<X>(bias));
    } else {
      return detail::apply(op_type{}, x, detail::in_precision_of<X>(weight));
    }
  }
};

}  // namespace nn
}  // namespace tenon

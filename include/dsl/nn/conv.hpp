#pragma once

#include "../ops/windows/conv_transpose.hpp"
#include "module.hpp"
#include "options.hpp"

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

template <class Leading, auto Kernel, class Spatial>
struct weight_shape;

template <int64_t... Leading, auto Kernel, int... Axis>
struct weight_shape<shape<Leading...>, Kernel, std::integer_sequence<int, Axis...>> {
  using type = shape<Leading..., greater(dims(Kernel)[Axis], 0)...>;
};

template <class... Options>
struct transposing {
  static auto of(const auto&... operands) { return conv_transpose<Options...>(operands...); }
};

template <int Rank, bool Transposed, int64_t In, int64_t Out, auto Kernel, class... Options>
struct conv_layer {
 private:
  static constexpr int sizes_given = dims(Kernel).count();
  using given = option_set<Options...>;
  static constexpr int64_t group_count = greater(given::template numbers<groups<1>>(axes_of(1))[0], 1);
  static constexpr int64_t in = usable_size(In);
  static constexpr int64_t out = usable_size(Out);
  static constexpr bool has_bias = !given::template has<no_bias>;
  using weights = typename weight_shape<shape<Transposed ? in : out, (Transposed ? out : in) / group_count>, Kernel,
                                        std::make_integer_sequence<int, Rank>>::type;

  struct checked {
    static constexpr verdict outcome = [] {
      verdict check;
      check.numbers<layer_size_known>(lesser(In, Out), 0);
      check.numbers<option_numbers>(sizes_given == 1 ? Rank : sizes_given, Rank);
      check.numbers<option_once>(given::most_repeats(), 1);
      check.numbers<conv_groups>(in % group_count, 0);
      check.numbers<conv_groups>(out % group_count, 0);
      return check;
    }();
  };

 public:
  BOOST_HANA_DEFINE_STRUCT(conv_layer, (nn::parameter<weights>, weight),
                           (std::conditional_t<has_bias, nn::parameter<shape<out>>, absent>, bias));

  conv_layer() {
    report<checked>();
    initialise_layer(weight, bias);
  }

  template <Expression X>
  auto operator()(const X& x) const {
    using plain =
        typename without_option<std::conditional_t<Transposed, transposing<>, op::conv<>>, no_bias, Options...>::type;
    if constexpr (!Transposed && !checked::outcome.failed()) {
      TENON_DETAIL_REPORT(inferred<plain, shape_t<X>, weights>);
    }
    if constexpr (checked::outcome.failed()) {
      return unknown_like<Rank + 2>(x);
    } else if constexpr (Transposed && has_bias) {
      return observed(*this, plain::of(x, in_precision_of<X>(weight), in_precision_of<X>(bias)));
    } else if constexpr (Transposed) {
      return observed(*this, plain::of(x, in_precision_of<X>(weight)));
    } else if constexpr (has_bias) {
      return observed(*this, detail::apply(plain{}, x, in_precision_of<X>(weight), in_precision_of<X>(bias)));
    } else {
      return observed(*this, detail::apply(plain{}, x, in_precision_of<X>(weight)));
    }
  }
};

}  // namespace detail

namespace nn {

// x [N, In, spatial...] -> [N, Out, spatial...]. They take the options of `conv` or `conv_transpose`, and `no_bias`.
// They are no aliases, because nvcc can't pass a `dims` through one.

template <std::int64_t In, std::int64_t Out, auto Kernel, class... Options>
struct conv1d : detail::conv_layer<1, false, In, Out, Kernel, Options...> {};

template <std::int64_t In, std::int64_t Out, auto Kernel, class... Options>
struct conv2d : detail::conv_layer<2, false, In, Out, Kernel, Options...> {};

template <std::int64_t In, std::int64_t Out, auto Kernel, class... Options>
struct conv3d : detail::conv_layer<3, false, In, Out, Kernel, Options...> {};

template <std::int64_t In, std::int64_t Out, auto Kernel, class... Options>
struct conv_transpose1d : detail::conv_layer<1, true, In, Out, Kernel, Options...> {};

template <std::int64_t In, std::int64_t Out, auto Kernel, class... Options>
struct conv_transpose2d : detail::conv_layer<2, true, In, Out, Kernel, Options...> {};

template <std::int64_t In, std::int64_t Out, auto Kernel, class... Options>
struct conv_transpose3d : detail::conv_layer<3, true, In, Out, Kernel, Options...> {};

}  // namespace nn
}  // namespace tenon

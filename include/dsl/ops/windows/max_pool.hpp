#pragma once

#include "pooling.hpp"
#include "selection.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(max_pool_options, ==,
                  "max_pool: its options are window, stride, padding, padding_end, dilation, ceil_mode");

constexpr bool has_byte_choices(const sliding& window) { return window.cells() < 256; }

template <class... Options>
struct max_pool_settings : pool_settings<Options...> {
  using base = pool_settings<Options...>;

  /// Holds the number of a cell in the window, or the number of cells if the window lies wholly in the padding.
  template <int Rank>
  using choice = std::conditional_t<has_byte_choices(base::of(Rank)), std::uint8_t, std::int32_t>;
};

namespace op {

template <bool Backward>
struct any_max_pool {
  static constexpr short_floats takes = Backward ? short_floats::on_tensor_cores : short_floats::everywhere;

  sliding (*window_for)(int rank);
};

/// dx from (dy, the cells chosen), with the extents of x.
template <class Settings>
struct max_pool_gradient : op_defaults {
  static constexpr op_traits traits{.name = "max_pool_gradient", .shape_only = 0b1100};
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& /*chosen*/, const axes& x,
                              const axes& /*y*/) {
    return x;
  }

  template <class Backend, class X, class...>
  static void derive(const derivation& task) {
    constexpr sliding window = Settings::of(rank_of<X>);
    take_chosen::record<Backend>(task, window);
  }

  static auto general() { return any_max_pool<true>{&Settings::of}; }
};

/// A max pooling, as passes see it.
struct pooling_op : floating_op {
  sliding (*window_for)(int rank);
};

template <class Settings>
struct max_pool : pooling_op {
  max_pool() : pooling_op{{}, &Settings::of} {}

  static constexpr op_traits traits{.name = "max_pool"};
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::everywhere;
  template <class Y, class X>
  using saved = type_list<operand<typename Settings::template choice<rank_of<X>>, shape_t<Y>>>;

  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<max_pool_options>(
        Settings::given::template unknown<window<1>, stride<1>, padding<0>, padding_end<0>, dilation<1>, ceil_mode>, 0);
    return Settings::shape(check, x);
  }

  static void saved_extents(span<const geometry> /*in*/, span<geometry> out) { out[1] = out[0]; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& y, const auto& chosen, const auto& x) const {
    return apply(max_pool_gradient<Settings>{}, dy, chosen, x, y);
  }

  static auto general() { return any_max_pool<false>{&Settings::of}; }
};

struct any_byte_max_pool {
  sliding (*window_for)(int rank);
};

template <class Settings>
struct byte_max_pool : op_defaults {
  static constexpr op_traits traits{.name = "int8_max_pool"};
  static constexpr bool ignores_shapes = true;
  static constexpr axes shape(verdict& check, const axes& x) { return max_pool<Settings>::shape(check, x); }

  static auto general() { return any_byte_max_pool{&Settings::of}; }
};

/// The same, described by numbers alone.
struct byte_pool {
  static constexpr op_traits traits{.name = "int8_max_pool"};
  static void arrange(span<geometry> in, span<geometry> out) { arranged<channels_last>::arrange(in, out); }

  sliding window;  ///< over three axes
  bool is_unsigned;
};

}  // namespace op
}  // namespace detail

/// The largest of each window of x: [N, C, spatial...] -> [N, C, pooled...]. The stride defaults to the window.
/// NaN beats any number, and of equals the first takes the gradient.
template <class... Options, Expression X>
auto max_pool(const X& x) {
  using settings = detail::max_pool_settings<Options...>;
  if constexpr (detail::Byte<detail::element_t<X>>) {
    return detail::apply(detail::op::byte_max_pool<settings>{}, x);
  } else {
    return detail::apply(detail::op::max_pool<settings>{}, x);
  }
}

}  // namespace tenon

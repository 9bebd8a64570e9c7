#pragma once

#include "../core/element.hpp"
#include "../ops/options.hpp"

namespace tenon {
namespace detail {

// The type of a template argument such as 0.5, which Clang takes only from version 18.
#if __cpp_nontype_template_args >= 201911L
#define TENON_DETAIL_REAL auto
#else
#define TENON_DETAIL_REAL ::tenon::detail::real
#endif

}  // namespace detail

namespace nn {

/// As a layer's input size, in a `sequential` that starts with its input's shape: whatever reaches the layer.
inline constexpr std::int64_t infer = -3;

template <TENON_DETAIL_REAL Number>
struct eps {};

/// The share of each batch in the running statistics.
template <TENON_DETAIL_REAL Number>
struct momentum {};

/// Whether a norm has a weight and a bias.
struct affine {};
struct no_affine {};

/// The row of an embedding that starts as zeros and gets no gradient.
template <std::int64_t Row>
struct padding_idx {};

}  // namespace nn

namespace detail {

TENON_DETAIL_RULE(layer_size_known, >=,
                  "layer: its sizes must be known; `infer` needs a sequential that starts with its input's shape, and "
                  "a static extent there");

/// A layer's size, or after a mistake a stand-in for it.
constexpr int64_t usable_size(int64_t size) { return size < 0 ? 1 : size; }

template <TENON_DETAIL_REAL Number>
struct option_parts<nn::eps<Number>> {
  using family = nn::eps<0>;
  static constexpr axes numbers = axes_of(real(Number).bits);
};

template <TENON_DETAIL_REAL Number>
struct option_parts<nn::momentum<Number>> {
  using family = nn::momentum<0>;
  static constexpr axes numbers = axes_of(real(Number).bits);
};

template <int64_t Row>
struct option_parts<nn::padding_idx<Row>> {
  using family = nn::padding_idx<0>;
  static constexpr axes numbers = axes_of(Row);
};

/// The number of the option that is of `Otherwise`'s family.
template <class Otherwise, class... Options>
inline constexpr double real_option =
    same_bits<double>(option_set<Options...>::template numbers<Otherwise>(option_parts<Otherwise>::numbers)[0]);

}  // namespace detail
}  // namespace tenon

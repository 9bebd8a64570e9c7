#pragma once

#include "../core/element.hpp"
#include "../core/pack.hpp"
#include "../core/shape.hpp"

namespace tenon {
namespace detail {

/// A template argument such as 0.5.
struct real {
  constexpr real(Scalar auto number) : bits(same_bits<int64_t>(static_cast<double>(number))) {}
  constexpr operator double() const { return same_bits<double>(bits); }

  int64_t bits;
};

}  // namespace detail

// Options are types, given in any order. Those with numbers take one for each spatial axis, or one for all.

template <std::int64_t... Steps>
struct stride {};
/// Cells added on both sides.
template <std::int64_t... Cells>
struct padding {};
/// Cells added after the data, where that differs from `padding`.
template <std::int64_t... Cells>
struct padding_end {};

/// As much padding as keeps the extents. If that is odd, the extra cell goes at the end.
struct padding_same {};
template <std::int64_t... Steps>
struct dilation {};
template <std::int64_t... Sizes>
struct window {};
template <std::int64_t Count>
struct groups {};
/// Keeps a last window that sticks out past the end.
struct ceil_mode {};
/// True convolution instead of cross-correlation.
struct flip_kernel {};
/// Cells added at the end of a transposed convolution's result.
template <std::int64_t... Cells>
struct output_padding {};

/// An average divides by the cells of the data alone.
struct exclude_padding {};

template <detail::real... Factors>
struct scale_factor {};

template <std::int64_t... Extents>
struct output_size {};

/// Linear upsampling keeps the centres of the first and last cells in place, rather than their outer edges.
struct align_corners {};

/// In making an image smaller, the filter is widened so that every cell counts.
struct antialias {};

struct no_bias {};

namespace detail {
enum class reduction_option { keep_dims };

/// An option's name and numbers.
template <class Option>
struct option_parts {
  using family = Option;
  static constexpr axes numbers{};
};
template <template <int64_t...> class Family, int64_t... Numbers>
struct option_parts<Family<Numbers...>> {
  using family = Family<1>;
  static constexpr axes numbers = axes_of(Numbers...);
};
template <int64_t Count>
struct option_parts<groups<Count>> {
  using family = groups<1>;
  static constexpr axes numbers = axes_of(Count);
};

template <real... Factors>
struct option_parts<scale_factor<Factors...>> {
  using family = scale_factor<1>;
  static constexpr axes numbers = axes_of(Factors.bits...);
};

/// The options given to one op. A family is named by any of its members, such as stride<1>.
template <class... Options>
struct option_set {
  template <class Member>
  static constexpr int count =
      (0 + ... + int{std::is_same_v<typename option_parts<Options>::family, typename option_parts<Member>::family>});

  template <class Member>
  static constexpr bool has = count<Member> > 0;

  template <class... Known>
  static constexpr int unknown = static_cast<int>(sizeof...(Options)) - (0 + ... + count<Known>);

  static constexpr int64_t most_repeats() {
    int64_t most = 0;
    ((most = greater(most, count<Options>)), ...);
    return most;
  }

  template <class Member>
  static constexpr axes numbers(axes otherwise) {
    ((otherwise = option_set<Options>::template has<Member> ? option_parts<Options>::numbers : otherwise), ...);
    return otherwise;
  }
};

/// The template of `Empty`, with the options that are not of a family.
template <class Empty, class Member, class... Options>
struct without_option;

template <template <class...> class Target, class Member, class... Options>
struct without_option<Target<>, Member, Options...> {
  template <class... Kept>
  static Target<Kept...> of(type_list<Kept...>);
  using type =
      decltype(of((type_list<>{} + ... +
                   std::conditional_t<option_set<Options>::template has<Member>, type_list<>, type_list<Options>>{})));
};

TENON_DETAIL_RULE(option_once, <=, "options: each may be given only once");
TENON_DETAIL_RULE(axis_below_rank, <, "axis: it must be below the rank");
TENON_DETAIL_RULE(axis_from_end, >=, "axis: a negative one must be at least minus the rank");

/// `axis` counted from the front; 0 if it is out of range. As in PyTorch, a scalar takes 0 and -1.
constexpr int resolve_axis(verdict& check, int64_t axis, int rank) {
  const int64_t count = greater(rank, 1);
  if (!check.numbers<axis_below_rank>(axis, count) || !check.numbers<axis_from_end>(axis, -count)) return 0;
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

constexpr int resolve_axis(int64_t axis, int rank) {
  verdict unused;
  return resolve_axis(unused, axis, rank);
}

}  // namespace detail

/// Keeps the reduced axes, with extent 1. It is a constant rather than a type, so that it can stand among the axes:
/// `sum<1, keep_dims>(x)`.
inline constexpr auto keep_dims = detail::reduction_option::keep_dims;

}  // namespace tenon

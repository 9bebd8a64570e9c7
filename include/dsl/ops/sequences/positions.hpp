#pragma once

#include "../elementwise/arithmetic.hpp"
#include "../indexing/indices.hpp"
#include "../shapes/reshape.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(within_context, <=, "positions: the sequence can't be longer than the context");
TENON_DETAIL_RULE(start_rank, <=, "positions: the start is one integer, or a vector with one for each sample");

inline constexpr index_wording context_wording{"positions", "a sequence of length", "context", index_wording::length};

namespace op {

struct any_length {
  static constexpr size_t typed_inputs = 0;

  int axis;
};

struct any_count {
  static constexpr size_t typed_inputs = 0;
};

/// The extent of an axis of input 0, as a number. It doesn't read the elements.
template <int Axis, int64_t Limit = dynamic>
struct length_of : op_defaults {
  static constexpr op_traits traits{.name = "length", .shape_only = 0b1};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class...>
  using result = int64_t;

  static constexpr axes shape(verdict& check, const axes& x) {
    const int axis = resolve_axis(check, Axis, x.rank);
    check.numbers<axis_below_rank>(0, x.rank);
    // At run time the data's check says so, with the start counted in.
    if (std::is_constant_evaluated()) check.sizes<within_context>(x[axis], Limit);
    return {};
  }

  static auto general() { return any_length{Axis}; }
};

/// The numbers just below input 0, one for each cell along an axis of input 1.
template <int Axis>
struct count_up_to : op_defaults {
  static constexpr op_traits traits{.name = "positions", .shape_only = 0b10};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& /*check*/, const axes& /*end*/, const axes& x) {
    return axes_of(x[resolve_axis(Axis, x.rank)]);
  }

  static auto general() { return any_count{}; }
};

}  // namespace op

/// `end` as it is, once it has been found to be from 0 to Limit.
template <int64_t Limit>
auto within_limit(const index_wording& wording, const auto& end) {
  if constexpr (Limit == dynamic) {
    return end;
  } else {
    return apply(op::checked_indices{{}, {&wording, Limit + 1}}, end);
  }
}

}  // namespace detail

/// 0, 1, 2, ... as int64, one for each cell along an axis of x. More than `Context` of them throw data_error.
template <int Axis, std::int64_t Context = dynamic>
auto positions(const Expression auto& x) {
  using namespace detail;
  return apply(op::count_up_to<Axis>{},
               within_limit<Context>(context_wording, apply(op::length_of<Axis, Context>{}, x)), x);
}

/// The same from `start` on, which is one integer, such as the length of a cache. With a start for each sample, [N],
/// they are [N, L].
template <int Axis, std::int64_t Context = dynamic, Expression Start>
auto positions(const Expression auto& x, const Start& start) {
  using namespace detail;
  static_assert(IndexType<element_t<Start>>, "positions: the start must be int32, int64 or uint8");
  expect<start_rank, rank_of<Start>, 1>();
  const auto length = apply(op::length_of<Axis, Context>{}, x);
  const auto end = within_limit<Context>(context_wording, length + start);
  if constexpr (rank_of<Start> == 1) {
    return unsqueeze<1>(end - length) + apply(op::count_up_to<Axis>{}, length, x);
  } else {
    return apply(op::count_up_to<Axis>{}, end, x);
  }
}

}  // namespace tenon

#pragma once

#include "../windows/sliding.hpp"
#include "reshape.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(permute_count, ==, "permute: it must list every axis");
TENON_DETAIL_RULE(permute_once, <=, "permute: an axis may be listed only once");
TENON_DETAIL_RULE(shuffle_rank, >=, "pixel_shuffle: the input is [..., C, H, W], with at least 3 axes");
TENON_DETAIL_RULE(shuffle_channels, ==,
                  "pixel_shuffle: dividing the channels by the square of the factor must leave no remainder");

namespace op {

template <int A, int B>
struct transpose : op_defaults {
  static constexpr op_traits traits{.name = "transpose", .is_view = true};
  static constexpr bool ignores_shapes = true;
  static constexpr int64_t most_unplanned = most_unplanned_elements;

  static constexpr axes shape(verdict& check, axes x) {
    const int a = resolve_axis(check, A, x.rank);
    std::swap(x[a], x[resolve_axis(check, B, x.rank)]);
    return x;
  }

  static void view(const geometry& in, geometry& out) {
    verdict unused;
    out.strides = shape(unused, in.strides);
  }

  static void derive(const derivation& task) { task.found[0] = make_node(task.self.op, {task.dy[0]}); }
};

/// Axis i of the output is axis Axes[i] of the input, or the other way round.
template <bool Inverse, int... Axes>
struct permute : op_defaults {
  static constexpr op_traits traits{.name = "permute", .is_view = true};
  static constexpr bool ignores_shapes = true;
  static constexpr int64_t most_unplanned = most_unplanned_elements;

  static constexpr axes shape(verdict& check, const axes& x) {
    if (!check.numbers<permute_count>(sizeof...(Axes), x.rank)) return x;
    axes result = x;
    axes seen{x.rank};
    for (int place = 0; place < x.rank; ++place) {
      const int axis = resolve_axis(check, axes_of(Axes...)[place], x.rank);
      check.numbers<permute_once>(++seen[axis], 1);
      result[Inverse ? axis : place] = x[Inverse ? place : axis];
    }
    return result;
  }

  static void view(const geometry& in, geometry& out) {
    verdict unused;
    out.strides = shape(unused, in.strides);
  }

  static void derive(const derivation& task) {
    task.found[0] = make_node(erased<void, true, void, void>(permute<!Inverse, Axes...>{}), {task.dy[0]});
  }
};

template <int From, int To>
struct movedim : op_defaults {
  static constexpr op_traits traits{.name = "permute", .is_view = true};
  static constexpr bool ignores_shapes = true;
  static constexpr int64_t most_unplanned = most_unplanned_elements;

  static constexpr axes shape(verdict& check, axes x) {
    const int to = resolve_axis(check, To, x.rank);
    for (int axis = resolve_axis(check, From, x.rank), step = axis < to ? 1 : -1; axis != to; axis += step)
      std::swap(x[axis], x[axis + step]);
    return x;
  }

  static void view(const geometry& in, geometry& out) {
    verdict unused;
    out.strides = shape(unused, in.strides);
  }

  static void derive(const derivation& task) {
    task.found[0] = make_node(erased<void, true, void, void>(movedim<To, From>{}), {task.dy[0]});
  }
};

/// [..., C * R * R, H, W] as [..., C, R, R, H, W].
template <int64_t Factor>
struct pixel_blocks : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    if (!check.numbers<shuffle_rank>(x.rank, 3) || !check.numbers<option_positive>(Factor, 1)) return all_dynamic(5);
    const int64_t channels = x[x.rank - 3];
    if (!is_dynamic(channels)) check.numbers<shuffle_channels>(channels % greater(Factor * Factor, 1), 0);
    return unflatten<-3, -1, Factor, Factor>::shape(check, x);
  }
};

}  // namespace op
}  // namespace detail

/// Swaps two axes, by default the last two. Nothing is moved.
template <int A = -2, int B = -1>
auto transpose(const Expression auto& x) {
  return detail::apply(detail::op::transpose<A, B>{}, x);
}

/// Axis i of the result is axis Axes[i] of x. Nothing is moved.
template <int... Axes>
auto permute(const Expression auto& x) {
  return detail::apply(detail::op::permute<false, Axes...>{}, x);
}

/// Moves one axis to another place, and keeps the order of the rest. No element is moved.
template <int From, int To>
auto movedim(const Expression auto& x) {
  return detail::apply(detail::op::movedim<From, To>{}, x);
}

/// [..., C * Factor * Factor, H, W] -> [..., C, H * Factor, W * Factor].
template <std::int64_t Factor>
auto pixel_shuffle(const Expression auto& x) {
  const auto blocks = detail::apply(detail::op::pixel_blocks<Factor>{}, x);
  const auto interleaved = transpose<-2, -1>(transpose<-3, -2>(transpose<-4, -2>(blocks)));
  return flatten<-3, -2>(flatten<-2, -1>(interleaved));
}

}  // namespace tenon

#pragma once

#include <algorithm>
#include <bit>
#include <tuple>

#include "../graph/open_step.hpp"
#include "slice.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(split_not_negative, >=, "split: a size must not be negative");

namespace op {

/// All parts of input 0 at once, so that their gradients are joined by one step rather than padded and added. That
/// step takes the whole and then each part's gradient, and those whose bits aren't `present` count as zero.
template <bool Backward, int Axis, int64_t... Sizes>
struct parts {
  static constexpr int64_t sizes[sizeof...(Sizes)] = {Sizes...};  // Clang 14 needs the bound

  static constexpr int64_t before(size_t part) {
    int64_t total = 0;
    while (part > 0) total += sizes[--part];
    return total;
  }

  static int64_t start_of(const geometry& whole, size_t part) {
    return before(part) * whole.strides[resolve_axis(Axis, whole.rank())];
  }

  static constexpr op_traits traits{.name = Backward ? "split_gradient" : "split",
                                    .shape_only = Backward ? 1 : 0,
                                    .results = Backward ? 1 : sizeof...(Sizes),
                                    .part_start = Backward ? nullptr : &start_of};

  void infer(span<const geometry> in, span<geometry> out) const {
    verdict check;
    slice<Axis, 0, 0, 1, (Sizes + ...)>::shape(check, in[0].extents);
    if (check.failed()) raise_for(check, {in.data(), 1});
    for (size_t part = 0; part < out.size(); ++part) {
      out[part].extents = in[0].extents;
      if (!Backward) out[part].extents[resolve_axis(Axis, in[0].rank())] = sizes[part];
    }
  }

  template <class T>
  void list(const problem& task, box_copies& copies) const {
    const box whole{Backward ? task.out[0] : task.in[0]};
    const T zero{};
    if (Backward && std::popcount(present) < static_cast<int>(sizeof...(Sizes))) copies.fill(whole.layout, &zero);
    for (size_t part = 0; part < sizeof...(Sizes); ++part) {
      const box chosen = whole.narrowed(resolve_axis(Axis, whole.layout.rank()), before(part), sizes[part]);
      if (!Backward) copies.copy(0, chosen, {task.out[part]}, part);
      if ((present >> part & 1U) != 0) copies.copy(1 + part, {task.in[1 + part]}, chosen);
    }
  }

  template <class Backend, class T>
  void derive(const edge& self, span<const share> slopes, span<edge> found) const {
    parts<true, Axis, Sizes...> joining;
    vector<edge> inputs = edges({input_of(self, 0)});
    for (size_t part = 0; part < slopes.size(); ++part) {
      if (inputs.push_back(slopes[part].slope)) joining.present |= std::uint64_t{1} << part;
    }
    found[0] =
        open_step<decltype(joining), context<Backend, stage::inference>, T>::record(joining, inputs, {&kind_of<T>, 1});
  }

  std::uint64_t present = 0;
};

}  // namespace op

template <bool Backward, int Axis, int64_t... Sizes, class Tag>
struct kernel<op::parts<Backward, Axis, Sizes...>, Tag> : box_kernel {
  template <class T>
  static launcher_ptr prepare(const op::parts<Backward, Axis, Sizes...>& op, const problem& task) {
    return copies_for<T>(op, task);
  }
};

template <int Axis, int64_t... Sizes, class X, size_t... Place>
auto split_into(const X& x, std::index_sequence<Place...> /*places*/) {
  using all = op::parts<false, Axis, Sizes...>;
  using where = context_t<X>;
  using T = element_t<X>;
  const auto slices =
      pack_of(apply(op::slice<Axis, all::before(Place), all::before(Place + 1), 1, (Sizes + ...)>{}, x)...);
  if constexpr (where::phase == stage::training && Floating<T> && sizeof...(Sizes) < 64 &&
                std::remove_cvref_t<decltype(item_at<0>(slices))>::valid) {
    const element_kind kinds[] = {(static_cast<void>(Place), kind_of<T>)...};
    const edge made = open_step<all, where, T>::record({}, edges({edge_of<where>(x)}), kinds);
    return std::tuple(value_at<value_like<where, decltype(item_at<Place>(slices))>>(output_of(made, Place))...);
  } else {
    return std::tuple(item_at<Place>(slices)...);
  }
}

}  // namespace detail

/// A tuple of the parts of x along an axis, whose extent the sizes must add up to.
template <int Axis, std::int64_t First, std::int64_t... Sizes>
auto split(const Expression auto& x) {
  detail::expect<detail::split_not_negative, (std::min)({First, Sizes...}), 0>();
  return detail::split_into<Axis, detail::greater(First, 0), detail::greater(Sizes, 0)...>(
      x, std::make_index_sequence<1 + sizeof...(Sizes)>{});
}

}  // namespace tenon

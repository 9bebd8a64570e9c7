#pragma once

#include "../../core/tensor.hpp"
#include "../shapes/reshape.hpp"

// Strides can't describe channels in blocks. So [N, C, ...] in that layout is held as [N, C / Lanes, ..., Lanes], and
// an op that has no kernel for it gets a plain view of that.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(blocked_rank, >=, "channels_blocked: the shape is [N, C, ...], with at least 2 axes");
TENON_DETAIL_RULE(blocked_channels, ==,
                  "channels_blocked: dividing the channels into the blocks must leave no remainder");

namespace op {

template <int Lanes>
struct split_channels : op_defaults {
  static constexpr op_traits traits{.name = "split_channels", .no_gradient = 1, .is_view = true};

  static constexpr axes shape(verdict& check, axes x) {
    if (!check.numbers<blocked_rank>(x.rank, 2)) return all_dynamic(3);
    if (!is_dynamic(x[1]) && check.numbers<blocked_channels>(x[1] % Lanes, 0)) x[1] /= Lanes;
    x[1] = greater(x[1], dynamic);
    x.push_back(Lanes);
    return x;
  }

  static void view(const geometry& in, geometry& out) {
    out.strides = in.strides;
    out.strides.push_back(in.strides[1]);
    out.strides[1] *= Lanes;
  }
};

struct join_channels : op_defaults {
  static constexpr op_traits traits{.name = "join_channels", .no_gradient = 1, .is_view = true};

  static constexpr axes shape(verdict& /*check*/, const axes& x) { return joined(x); }

  static constexpr axes joined(axes x) {
    x[1] = times(x[1], x[x.rank - 1]);
    x[--x.rank] = 0;
    return x;
  }

  /// It asks for a copy that is channels-last.
  static void view(geometry& in, geometry& out) {
    out = laid_out<channels_last>(out.extents);
    in.strides = out.strides;
    in.strides.push_back(1);
    in.strides[1] = in.extents[out.rank()];
  }
};

}  // namespace op

template <class Op, class Shape>
using shape_after =
    decltype(shape_of_result<inferred<Op, Shape>>(std::make_index_sequence<inferred<Op, Shape>::result.rank>{}));

template <class T, int Lanes>
constexpr void expect_blocks_of() {
  static_assert((std::is_same_v<T, std::int8_t> && (Lanes == 4 || Lanes == 32)) ||
                    (std::is_same_v<T, std::uint8_t> && Lanes == 4),
                "channels_blocked takes int8 in blocks of 4 or 32, or uint8 in blocks of 4");
}

/// An expression [N, C, ...] whose channels are in blocks. `Blocks` is a tensor, a value or another expression.
template <class Blocks>
class blocked {
 public:
  using value_type = element_t<Blocks>;
  using shape_type = shape_after<op::join_channels, shape_t<Blocks>>;
  using context_type = context_of_op<op::join_channels, Blocks>;
  using blocks_type = Blocks;
  static constexpr int lanes = static_cast<int>(static_extents<shape_t<Blocks>>[rank_of<Blocks> - 1]);

  template <class Contents>
  blocked(access key, Contents contents) : blocks_(made_from(key, std::move(contents))) {}

  /// [N, C / lanes, ..., lanes].
  [[nodiscard]] const Blocks& blocks() const { return blocks_; }
  [[nodiscard]] auto data() const requires Stored<Blocks> { return blocks_.data(); }
  [[nodiscard]] auto unblocked() const { return apply(op::join_channels{}, blocks_); }

 protected:
  Blocks blocks_;

 private:
  static Blocks made_from(access /*key*/, Blocks whole) { return whole; }
  static Blocks made_from(access /*key*/, value_id link) { return access::make<Blocks>(link); }
  static Blocks made_from(access /*key*/, region elements) { return access::make<Blocks>(std::move(elements)); }
};

template <class Blocks>
blocked<Blocks> as_blocked(Blocks blocks) {
  return {access{}, std::move(blocks)};
}

// A program's argument or result stays in its blocks; see runtime/program.hpp.
template <class Context, class X>
struct placeholder_for;
template <class X, class Backend>
struct result_for;

template <class Context, Blocked X>
struct placeholder_for<Context, X> {
  using type = blocked<value_like<Context, typename X::blocks_type>>;
};

template <Blocked X, class Backend>
struct result_for<X, Backend> {
  using type = tensor<element_t<X>, shape_t<X>, Backend, channels_blocked<X::lanes>>;
};

}  // namespace detail

/// The same elements with their channels in blocks. A program that returns this gives a tensor in that layout.
template <int Lanes, Expression X>
auto in_blocks(const X& x) {
  detail::expect_blocks_of<detail::element_t<X>, Lanes>();
  if constexpr (detail::block_size<X> == Lanes) {
    return detail::as_blocked(detail::hold<detail::context_t<X>>(x.blocks()));
  } else {
    return detail::as_blocked(detail::apply(detail::op::split_channels<Lanes>{}, x));
  }
}

/// A tensor of bytes in cuDNN's NCHW_VECT_C. It has no strides.
template <Element T, class Shape, class Backend, int Lanes>
class tensor<T, Shape, Backend, channels_blocked<Lanes>>
    : public detail::blocked<tensor<T, detail::shape_after<detail::op::split_channels<Lanes>, Shape>, Backend>> {
  using splitting = detail::op::split_channels<Lanes>;
  using base = detail::blocked<tensor<T, detail::shape_after<splitting, Shape>, Backend>>;
  using base::blocks_;

 public:
  using typename base::blocks_type;
  using backend_type = Backend;
  using layout_type = channels_blocked<Lanes>;
  static constexpr int rank = Shape::rank;

  /// Zeros. Dynamic axes have extent 0.
  tensor() : base(checked(), blocks_type{}) {}

  /// Zeros.
  explicit tensor(const tenon::extents& sizes, Backend tag = {}) : base(checked(), blocks_type(split(sizes), tag)) {}

  /// All elements, in row-major order.
  template <detail::Scalar... Numbers>
  requires(sizeof...(Numbers) > 1) tensor(Numbers... numbers) : tensor(tensor<T, Shape, Backend>(numbers...)) {}

  /// Evaluates an expression in any layout.
  template <Expression X>
  tensor(const X& source) : tensor() {
    *this = source;
  }

  template <Expression X>
  tensor& operator=(const X& source) & {
    if constexpr (!detail::fits_tensor<T, Shape, Backend, X>) {
      detail::explain_misfit<T, Shape, Backend, X>();
    } else if constexpr (!detail::inferred<splitting, Shape>::outcome.failed()) {
      blocks_ = in_blocks<Lanes>(source).blocks();
    }
    return *this;
  }

  [[nodiscard]] std::int64_t extent(int axis) const {
    if (axis < -rank || axis >= rank) detail::fail<shape_error>({"axis ", axis, " is outside a tensor of rank ", rank});
    const int own = static_cast<int>(detail::from_front(axis, rank));
    return blocks_.extent(own) * (own == 1 ? Lanes : 1);
  }
  [[nodiscard]] std::int64_t size() const { return blocks_.size(); }

  [[nodiscard]] T& operator()(std::integral auto... index) { return span()[place_of(index...)]; }
  [[nodiscard]] const T& operator()(std::integral auto... index) const { return span()[place_of(index...)]; }

  /// The elements in memory order.
  [[nodiscard]] std::span<T> span() { return blocks_.span(); }
  [[nodiscard]] std::span<const T> span() const { return blocks_.span(); }

  /// A host or device address, according to the backend.
  [[nodiscard]] T* data() { return blocks_.data(); }
  [[nodiscard]] const T* data() const { return blocks_.data(); }

 private:
  friend struct detail::access;

  tensor(detail::access /*key*/, detail::region contents) : base(checked(), std::move(contents)) {}

  static detail::access checked() {
    detail::expect_blocks_of<T, Lanes>();
    detail::report<detail::inferred<splitting, Shape>>();
    return {};
  }

  static tenon::extents split(const tenon::extents& sizes) {
    const detail::axes whole = detail::complete_extents(detail::static_extents<Shape>, sizes);
    detail::verdict check;
    const detail::axes result = splitting::shape(check, whole);
    if (check.failed()) check.raise({" (given ", whole, ")"});
    return tenon::extents(result);
  }

  template <class... Index>
  [[nodiscard]] std::size_t place_of(Index... index) const {
    detail::expect<detail::index_count, sizeof...(index), rank>();
    const detail::axes position = detail::axes_of(index...);
    std::int64_t place = 0;
    std::int64_t lane = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const std::int64_t own = detail::from_front(position[axis], extent(axis));
      if (own < 0 || own >= extent(axis)) {
        detail::fail<shape_error>(
            {"indexing: index ", position[axis], " is outside axis ", axis, ", whose extent is ", extent(axis)});
      }
      place = place * blocks_.extent(axis) + (axis == 1 ? own / Lanes : own);
      if (axis == 1) lane = own % Lanes;
    }
    return static_cast<std::size_t>(place * Lanes + lane);
  }
};

}  // namespace tenon

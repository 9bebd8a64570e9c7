#pragma once

#include <numbers>

#include "../../graph/composer.hpp"
#include "../elementwise/convert.hpp"
#include "../random/dropout.hpp"
#include "../shapes/concat.hpp"
#include "../shapes/permute.hpp"

// The few ops in which all others decompose. They are each other's derivatives, so these can be taken to any order.
namespace tenon::detail {

/// How to record them on one backend, over one floating type.
struct primitive_ops {
  element_kind element;
  edge (*apply)(primitive, span<const edge> three);
  edge (*broadcast_as)(const edge& x, const edge& like);
  edge (*sum_to)(const edge& x, const edge& like);
  edge (*max_to)(const edge& x, const edge& like);
  edge (*convert)(const edge& x, element_kind to);
  edge (*kept)(const edge& key, const edge& like, const thinning&);
  edge (*add)(const edge& a, const edge& b);
};

/// Records what is done with symbols as nodes.
class node_composer final : public composer {
 public:
  /// With `infers`, each node gets its extents at once.
  node_composer(const primitive_ops& ops, bool infers, const op_type* product = nullptr)
      : ops_(ops), infers_(infers), product_(product) {}

  [[TENON_COLD]] TENON_LINKED symbol of(const edge& link) {
    values_.push_back(link);
    return symbol::numbered(link ? static_cast<int>(values_.size()) - 1 : -1);
  }
  [[nodiscard]] TENON_LINKED edge at(symbol x) const { return x ? values_[static_cast<size_t>(x.number)] : edge{}; }

  int constant(double number) override { return made(make_number(ops_.element, number)).number; }

  [[TENON_COLD]] TENON_LINKED int apply(primitive what, int a, int b, int c) override {
    const bool is_unary = what < primitive::atan2 || what == primitive::sigmoid || what == primitive::negate;
    const edge operands[] = {floating(symbol::numbered(a)), floating(is_unary ? symbol(0) : symbol::numbered(b)),
                             floating(what == primitive::select ? symbol::numbered(c) : symbol(0))};
    return made(ops_.apply(what, {operands, 3})).number;
  }

  axes extents(symbol x) override { return at(x)->layout.extents; }
  symbol reshape(symbol x, const axes& to) override {
    return made(make_node(erased<void, true>(op::reshape_as{}), {at(x), make_shape(to)}));
  }
  symbol broadcast(symbol x, const axes& to) override { return made(ops_.broadcast_as(at(x), make_shape(to))); }
  symbol transpose(symbol x) override {
    return made(make_node(erased<void, true, void, void>(op::transpose<-2, -1>{}), {at(x)}));
  }
  symbol sum_to(symbol x, const axes& to) override { return made(ops_.sum_to(at(x), make_shape(to))); }
  symbol max_to(symbol x, const axes& to) override { return made(ops_.max_to(at(x), make_shape(to))); }
  symbol matmul(symbol a, symbol b) override { return made(make_node({*product_, nullptr}, {at(a), at(b)})); }
  symbol kept(symbol key, const thinning& how, const axes& to) override {
    return made(ops_.kept(at(key), make_shape(to), how));
  }

  [[TENON_COLD]] TENON_LINKED symbol narrow(symbol x, int axis, int64_t first, int64_t count) override {
    axes part = extents(x);
    part[axis] = count;
    return made(make_node(erased<void, true>(op::narrow_as{{{axis, first}, {}}, {}}), {at(x), make_shape(part)}));
  }

  [[TENON_COLD]] TENON_LINKED symbol concat(span<const symbol> parts, int axis) override {
    if (parts.size() == 1) return parts[0];
    const size_t half = parts.size() / 2;
    const edge first = at(concat({parts.data(), half}, axis));
    const edge second = at(concat({&parts[half], parts.size() - half}, axis));
    return made(axis == 0 ? joined<0>(first, second) : axis == 1 ? joined<1>(first, second) : joined<2>(first, second));
  }

  [[TENON_COLD]] TENON_LINKED symbol iota(const axes& to) override {
    const region numbers = allocate_region(laid_out<row_major>(to), ops_.element.size, host);
    for (int64_t place = 0; place < to.product(); ++place)
      write_number(numbers.data, ops_.element, place, static_cast<double>(place));
    return of(make_constant(ops_.element, numbers));
  }

  template <int Axis>
  static edge joined(const edge& a, const edge& b) {
    return make_node(erased<void, true, void, void, void>(op::concat<Axis>{}), {a, b});
  }

 private:
  [[TENON_COLD]] TENON_LINKED symbol made(const edge& link) {
    if (infers_) infer(*link.source);
    return of(link);
  }

  [[TENON_COLD]] TENON_LINKED edge floating(symbol x) {
    return at(at(x)->element == ops_.element ? x : made(ops_.convert(at(x), ops_.element)));
  }

  const primitive_ops& ops_;
  bool infers_;
  const op_type* product_;
  vector<edge> values_;
};

/// The slope of y = what(a, b) in a, or in b. Absent where it is flat.
[[TENON_COLD]] TENON_LINKED symbol slope_of(primitive what, bool in_b, symbol y, symbol a, symbol b) {
  using enum primitive;
  const symbol zero(0);
  const symbol one(1);
  switch (what) {
    case multiply:
    case scale:
      return in_b ? a : b;
    case divide:
      return in_b ? -y / b : one / b;
    case pow:
      return in_b ? (a == zero).select(zero, y * math::log(a)) : b.apply(scale, math::pow(a, b - one));
    case sigmoid:
      return y * (one - y);
    case exp:
      return y;
    case expm1:
      return y + one;
    case log:
      return one / a;
    case log1p:
      return one / (one + a);
    case sqrt:
      return symbol(0.5) / y;
    case tanh:
      return one - y * y;
    case sin:
      return math::cos(a);
    case cos:
      return -math::sin(a);
    case sinh:
      return math::cosh(a);
    case cosh:
      return math::sinh(a);
    case erf:
    case erfc:
      return symbol((what == erf ? 2 : -2) * std::numbers::inv_sqrtpi) * math::exp(-a * a);
    case less:
    case less_equal:
    case equal:
      return {};
    default:
      fail<error>({"gradient: a functor's derivative uses a function that has none"});
  }
}

[[TENON_COLD]] TENON_LINKED void derive_primitive(const derivation& task, primitive what, const primitive_ops& ops) {
  using enum primitive;
  node_composer make(ops, false);
  const symbol dy = make.of(task.dy[0]);
  const symbol a = make.of(task.input(0));
  for (size_t input = what == select ? 1 : 0; input < 3; ++input) {
    if (task.input(input).source->is("literal")) continue;
    symbol term = dy;
    if (what == select) {
      term = input == 1 ? a.select(dy, symbol(0)) : a.select(symbol(0), dy);
    } else if (what == negate || (what == subtract && input == 1)) {
      term = -dy;
    } else if (what != add && what != subtract) {
      const symbol slope = slope_of(what, input == 1, make.of(task.output(0)), a, make.of(task.input(1)));
      if (!slope) continue;
      term = dy.apply(scale, slope);
    }
    task.found[input] = ops.sum_to(make.at(term), task.input(input));
  }
}

namespace functor {

/// Any primitive that a derivative has, chosen at run time, so that they cost one kernel to compile.
struct any_primitive {
  static constexpr const char* name = "primitive";

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b, V c) const {
    using enum primitive;
    switch (what) {
      case add:
        return a + b;
      case subtract:
        return a - b;
      case multiply:
        return a * b;
      case divide:
        return a / b;
      case negate:
        return -a;
      case scale:
        return math::select(a == V(0), V(0), a * b);
      case select:
        return math::select(a == V(0), c, b);
      case less:
        return math::truth<V>(a < b);
      case less_equal:
        return math::truth<V>(a <= b);
      case equal:
        return math::truth<V>(a == b);
      case pow:
        return math::pow(a, b);
      case sigmoid:
        return math::sigmoid(a);
#define TENON_DETAIL_CASE(named) \
  case named: \
    return math::named(a)
        TENON_DETAIL_CASE(exp);
        TENON_DETAIL_CASE(expm1);
        TENON_DETAIL_CASE(log);
        TENON_DETAIL_CASE(log1p);
        TENON_DETAIL_CASE(sqrt);
        TENON_DETAIL_CASE(tanh);
        TENON_DETAIL_CASE(sin);
        TENON_DETAIL_CASE(cos);
        TENON_DETAIL_CASE(sinh);
        TENON_DETAIL_CASE(cosh);
        TENON_DETAIL_CASE(erf);
#undef TENON_DETAIL_CASE
      default:
        return math::erfc(a);
    }
  }

  primitive what;
};

}  // namespace functor

template <class Backend, class T>
struct primitives_for {
  struct applied : op::map<functor::any_primitive, T, T, 0, 1, 2> {
    static void derive(const derivation& task) {
      derive_primitive(task, task.self.op.as<applied>().functor.what, table);
    }
  };

  static edge apply(primitive what, span<const edge> three) {
    return make_node(erased<Backend, true, T, T, T, T>(applied{{{}, {what}}}), three);
  }
  static edge kept(const edge& key, const edge& like, const thinning& how) {
    return make_node(erased<Backend, false, void, void, void>(op::keep_mask<false>{{}, how}), {key, like},
                     {&kind_of<bool>, 1});
  }

  static constexpr primitive_ops table{kind_of<T>,
                                       &apply,
                                       &broadcast_as<Backend, T>,
                                       &reduce_to<Backend, T>,
                                       &reduce_to<Backend, T, reducer::largest>,
                                       &convert_to<Backend>,
                                       &kept,
                                       &add_gradients<Backend, T>};
};

}  // namespace tenon::detail

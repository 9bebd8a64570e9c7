#pragma once

#include "../core/view.hpp"
#include "elementwise/elementwise.hpp"
#include "shapes/matching.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(custom_equal, ==, "apply_op: the op's shape rule needs these two numbers to be equal");
TENON_DETAIL_RULE(custom_gradient, ==, "apply_op: the derivative must have the shape of its input");
TENON_DETAIL_RULE(custom_at_least, >=,
                  "apply_op: the op's shape rule needs the first number to be at least the second");

}  // namespace detail

/// What the shape rule of your own op states its demands to. A `dynamic` number passes until it is known.
class shape_check {
 public:
  constexpr explicit shape_check(detail::verdict* outcome) : outcome_(outcome) {}

  /// Each says whether its demand holds, so that the rule can stop before it reads an axis that isn't there.
  constexpr bool equal(std::int64_t a, std::int64_t b) {
    return outcome_ == nullptr || outcome_->sizes<detail::custom_equal>(a, b);
  }
  constexpr bool at_least(std::int64_t a, std::int64_t b) {
    return outcome_ == nullptr || outcome_->sizes<detail::custom_at_least>(a, b);
  }

 private:
  detail::verdict* outcome_;  ///< null if everything passes
};

namespace detail {
template <class Own, int Input, class... X>
concept HasDerivative = requires(const Own& own, const X&... x) {
  own.template derivative<Input>(x...);
};

template <class Own, class... X>
concept Runs = requires(const Own& own, const X&... x) {
  own.run(x...);
};

namespace op {

template <class Own>
struct custom : op_defaults {
  /// Its code may read more than its operands, so it runs even if those haven't changed.
  static constexpr op_traits traits{.name = Own::name, .is_users = true, .checks_data = true};
  static constexpr bool has_static_kernels = true;
  static constexpr bool is_unlisted = true;

  static constexpr axes shape(verdict& outcome, const std::same_as<axes> auto&... in) {
    shape_check check(&outcome);
    axes names;
    const auto unnamed = [&](axes x) {
      for (int axis = 0; axis < x.rank; ++axis) {
        if (is_named(x[axis]) && names.find(x[axis]) < 0 && names.rank < max_rank) names.push_back(x[axis]);
        x[axis] = greater(x[axis], dynamic);
      }
      return extents(x);
    };
    axes result = Own::shape(check, unnamed(in)...);
    if (std::is_constant_evaluated() && !outcome.failed()) find_dynamic(result, in...);
    return names.rank == 0 || outcome.failed() ? result : with_names(outcome, result, names, in...);
  }

  /// A rule may do arithmetic on `dynamic`. What changes with the numbers that stand in for that is dynamic too.
  static constexpr void find_dynamic(axes& result, const auto&... in) {
    for (const int64_t number : {24, 1009}) {
      const auto filled = [&](axes x) {
        for (int axis = 0; axis < x.rank; ++axis) x[axis] = x[axis] < 0 ? number : x[axis];
        return extents(x);
      };
      shape_check lenient(nullptr);
      const axes other = Own::shape(lenient, filled(in)...);
      for (int axis = 0; axis < result.rank; ++axis) result[axis] = other[axis] == result[axis] ? other[axis] : dynamic;
    }
  }

  /// A user's rule need only know `dynamic`. A second run, with a mark for each name, shows where it has copied or
  /// compared them. The marks are small, since the rule may multiply them.
  static constexpr axes with_names(verdict& outcome, axes result, const axes& names, const auto&... in) {
    const auto marked = [&](axes x) {
      for (int axis = 0; axis < x.rank; ++axis)
        x[axis] = names.find(x[axis]) < 0 ? greater(x[axis], dynamic) : -1009 - 6 * names.find(x[axis]);
      return extents(x);
    };
    const auto name_for = [&](int64_t mark) {
      const int place = marked(names).find(mark);
      return place < 0 ? dynamic : names[place];
    };
    verdict traced;
    shape_check check(&traced);
    const axes marks = Own::shape(check, marked(in)...);
    if (traced.hash == same_name.hash) outcome.sizes<custom_equal>(name_for(traced.left), name_for(traced.right));
    for (int axis = 0; axis < result.rank; ++axis) result[axis] = surest(result[axis], name_for(marks[axis]));
    return result;
  }

  template <size_t Input, class Y, class... X>
  requires HasDerivative<Own, Input, Y, Y, X...>
  [[nodiscard]] auto derivative(const Y& dy, const Y& y, const X&... x) const {
    return apply(matching<custom_gradient>{},
                 as_type<element_t<type_at<Input, X...>>>(own.template derivative<Input>(dy, y, x...)),
                 item_at<Input>(pack_of(x...)));
  }

  template <class Context, class Y, class... X>
  static void expect_derivative() {
    using backward = context<typename Context::backend_type, stage::backward>;
    using result = value_like<backward, Y>;
    []<size_t... Input>(std::index_sequence<Input...> /*inputs*/) {
      static_assert(((!Floating<element_t<Y>> || !Floating<element_t<type_at<Input, X...>>> ||
                      HasDerivative<Own, Input, result, result, value_like<backward, X>...>)&&...),
                    "apply_op: in a training program the op needs template <int Input> derivative(dy, y, inputs...)");
    }
    (std::index_sequence_for<X...>{});
  }

  Own own;
};

}  // namespace op

struct inside_op {
  inside_op() = default;
  inside_op(const inside_op&) = delete;
  inside_op& operator=(const inside_op&) = delete;
  ~inside_op() { claim::is_inside_op = outer; }

  bool outer = std::exchange(claim::is_inside_op, true);
};

template <class Own, class Tag, class Places, class Y, class... X>
class custom_launcher;

template <class Own, class Tag, size_t... Place, class Y, class... X>
class custom_launcher<Own, Tag, std::index_sequence<Place...>, Y, X...> final : public launcher {
 public:
  custom_launcher(const Own& own, const problem& task)
      : own_(own), device_(task.device), out_(task.out[0]), in_{task.in[Place]...} {
    runs_alone = true;
  }

  void run(const buffers& data) override {
    const location now = device_.current();
    Tag tag{};
    if constexpr (std::is_same_v<Tag, backend::cudnn_t>) tag = {now.device, now.stream};
    const inside_op scope;
    own_.run(tag, viewed<element_t<Y>, Y>(data.out[0], out_, now),
             viewed<const element_t<X>, X>(data.in[Place], in_[Place], now)...);
    device_.check_launch(Own::name);
  }

 private:
  template <class T, class Operand>
  static auto viewed(void* data, const geometry& layout, const location& where) {
    return access::make<tensor_view<T, shape_t<Operand>, Tag>>(region{data, layout, sizeof(T), where});
  }

  Own own_;
  executor& device_;
  geometry out_;
  geometry in_[sizeof...(X)];
};

template <class Own, class Tag>
struct kernel<op::custom<Own>, Tag> {
  template <class... X>
  static launcher_ptr prepare(const op::custom<Own>& wrapped, const problem& task) {
    using checked = inferred<op::custom<Own>, shape_t<X>...>;
    using result = operand<element_t<type_at<0, X...>>,
                           decltype(shape_of_result<checked>(std::make_index_sequence<checked::result.rank>{}))>;
    constexpr bool known = Runs<Own, Tag, tensor_view<element_t<result>, shape_t<result>, Tag>,
                                tensor_view<const element_t<X>, shape_t<X>, Tag>...>;
    static_assert(known, "apply_op: the op has no run(tag, output, inputs...) const for this backend");
    for (int axis = 0; axis < checked::result.rank; ++axis) {
      if (checked::result.rank == task.out[0].rank() &&
          (is_dynamic(checked::result[axis]) || checked::result[axis] == task.out[0].extents[axis]))
        continue;
      fail<shape_error>({"apply_op: the shape rule of ", Own::name, " gives ", task.out[0].extents,
                         ", but gave the compiler ", checked::result,
                         "; return `dynamic` for an extent that depends on a dynamic one"});
    }
    if constexpr (known) {
      return new custom_launcher<Own, Tag, std::index_sequence_for<X...>, result, X...>(wrapped.own, task);
    } else {
      return nullptr;
    }
  }
};

}  // namespace detail

/// Applies an op of your own. Its result has the element type of its first operand. The op is trivially copyable, and
/// has
///
///     static constexpr const char* name;
///     static constexpr extents shape(shape_check&, extents inputs...);
///     void run(backend::eigen_t, auto output, auto inputs...) const;   // row-major views
///     void run(backend::cudnn_t, auto output, auto inputs...) const;   // it only queues work on the tag's stream
///     template <int Input> auto derivative(auto dy, auto y, auto inputs...) const;   // in terms of other ops
template <class Op, Expression... X>
requires(sizeof...(X) > 0) auto apply_op(const Op& op, const X&... x) {
  constexpr bool is_static = !requires { requires std::is_member_function_pointer_v<decltype(&Op::shape)>; };
  static_assert(is_static, "apply_op: the op's `shape` must be static; make what it depends on a template argument");
  if constexpr (is_static) {
    return detail::apply(detail::op::custom<Op>{{}, op}, x...);
  } else {
    return detail::item_at<0>(detail::pack_of(x...));
  }
}

}  // namespace tenon

#pragma once

#include "../core/pack.hpp"
#include "../core/value.hpp"
#include "graph.hpp"

namespace tenon::detail {

/// What an op declares, with the usual answers. Besides these it has
///
///     static constexpr step_traits traits;
///     static constexpr axes shape(verdict&, const axes&... inputs);
///     template <size_t Input> auto derivative(gradient, output, saved..., inputs...) const;  // in terms of other ops
///
/// A view has `view(in, out)` instead of a kernel. An op with `saved` outputs has `saved_extents(in, out)`.
struct op_defaults {
  template <class First, class...>
  struct first_of {
    using type = First;
  };
  template <class... T>
  using result = typename first_of<T...>::type;
  template <class... T>
  static constexpr bool accepts = true;
  /// Further outputs, for the derivative alone, as operand<T, Shape>.
  template <class Output, class... Inputs>
  using saved = type_list<>;
  /// Whether one step serves every static shape.
  static constexpr bool ignores_shapes = false;
};

/// An op whose operands are all float or all double.
struct floating_op : op_defaults {
  template <class First, class... Rest>
  static constexpr bool accepts = std::is_floating_point_v<First> && (std::is_same_v<First, Rest> && ...);
};

template <class Op>
concept Elementwise = requires {
  typename Op::formula_type;
};

[[noreturn, gnu::cold]] inline void raise_for(const verdict& check, std::span<const geometry> in) {
  std::string shapes;
  for (const geometry& layout : in) shapes += text({shapes.empty() ? " (given " : " and ", layout.extents});
  check.raise(shapes + ")");
}

template <class Op, class Backend>
constexpr step_traits traits_on() {
  step_traits traits = Op::traits;
  if constexpr (requires { kernel<Op, Backend>::absorbs; }) traits.absorbs = kernel<Op, Backend>::absorbs;
  return traits;
}

/// Op and its kernel behind the planner's interface.
template <class Op, class Backend, class... Inputs>
class forward_step : public step {
 public:
  explicit forward_step(const Op& op) : step(traits_on<Op, Backend>()), op_(op) {}

  void infer(std::span<const geometry> in, std::span<geometry> out) const final {
    verdict check;
    out[0].extents = shape_rule(check, in, std::index_sequence_for<Inputs...>{});
    if (check.failed()) raise_for(check, in);
    if constexpr (requires { Op::saved_extents(in, out); }) Op::saved_extents(in, out);
  }

  void arrange(std::span<geometry> in, std::span<geometry> out) const final {
    if constexpr (Op::traits.is_view) {
      Op::view(in[0], out[0]);
    } else if constexpr (requires { typename kernel<Op, Backend>::arranges_by_type; }) {
      kernel<Op, Backend>::template arrange<Inputs...>(in, out);
    } else if constexpr (requires { kernel<Op, Backend>::arrange(in, out); }) {
      kernel<Op, Backend>::arrange(in, out);
    } else {
      arranged<row_major>::arrange(in, out);
    }
  }

  [[nodiscard]] launcher_ptr prepare(const problem& task) const final {
    if constexpr (Op::traits.is_view) {
      return nullptr;
    } else {
      return kernel<Op, Backend>::template prepare<Inputs...>(op_, task);
    }
  }

 protected:
  Op op_;

 private:
  template <size_t... Input>
  static axes shape_rule(verdict& check, std::span<const geometry> in, std::index_sequence<Input...> /*inputs*/) {
    return Op::shape(check, in[Input].extents...);
  }
};

/// A forward step that can record its backward steps. Only training programs instantiate it.
template <class Op, class Backend, class Output, class Saved, class... Inputs>
class differentiable_step;

template <class Op, class Backend, class Output, class... Saved, class... Inputs>
class differentiable_step<Op, Backend, Output, type_list<Saved...>, Inputs...> final
    : public forward_step<Op, Backend, Inputs...> {
 public:
  using forward_step<Op, Backend, Inputs...>::forward_step;

  [[nodiscard, gnu::cold]] edge derivative(size_t input, const edge& gradient, const node_ptr& self) const override {
    return choose(input, gradient, self, std::index_sequence_for<Inputs...>{});
  }

 private:
  // Backward steps are not differentiated in turn.
  using backward = context<Backend, stage::inference>;

  template <class Operand>
  static auto typed(edge link) {
    return access::make<value_like<backward, Operand>>(std::move(link));
  }

  template <size_t... Input>
  [[nodiscard]] edge choose(size_t input, const edge& gradient, const node_ptr& self,
                            std::index_sequence<Input...> all) const {
    edge result;
    ((input == Input ? void(result = of<Input>(gradient, self, std::index_sequence_for<Saved...>{}, all)) : void()),
     ...);
    return result;
  }

  template <size_t Wanted, size_t... Extra, size_t... Input>
  [[nodiscard]] edge of(const edge& gradient, const node_ptr& self, std::index_sequence<Extra...> /*saved*/,
                        std::index_sequence<Input...> /*inputs*/) const {
    if constexpr (std::is_floating_point_v<element_t<type_at<Wanted, Inputs...>>> && Op::traits.reads(Wanted)) {
      return lower<backward>(this->op_.template derivative<Wanted>(typed<Output>(gradient), typed<Output>({self}),
                                                                   typed<Saved>({self, Extra + 1})...,
                                                                   typed<Inputs>(self->inputs[Input])...));
    } else {
      return {};
    }
  }
};

template <class Op, class Operand>
using as_seen_by = operand<element_t<Operand>, std::conditional_t<Op::ignores_shapes, shape<>, shape_t<Operand>>>;

template <class Context, class Op, class Output, class... Saved, class... Inputs>
edge record_typed(const Op& op, std::span<const edge> inputs, Output /*output*/, type_list<Saved...> /*saved*/,
                  Inputs... /*operands*/) {
  using backend_type = typename Context::backend_type;
  constexpr bool differentiable =
      Context::phase == stage::training && !Op::traits.stops_gradient && std::is_floating_point_v<element_t<Output>>;
  using typed =
      std::conditional_t<differentiable, differentiable_step<Op, backend_type, Output, type_list<Saved...>, Inputs...>,
                         forward_step<Op, backend_type, Inputs...>>;
  const node::result outputs[] = {{kind_of<element_t<Output>>}, {kind_of<element_t<Saved>>}...};
  return make_step_node(new typed(op), inputs, outputs);
}

/// Records Op, whose result and operands are described by operand<T, Shape>.
template <class Context, class Output, class... Inputs, class Op>
edge record_step(const Op& op, std::span<const edge> inputs) {
  return record_typed<Context>(op, inputs, as_seen_by<Op, Output>{}, typename Op::template saved<Output, Inputs...>{},
                               as_seen_by<Op, Inputs>{}...);
}

}  // namespace tenon::detail

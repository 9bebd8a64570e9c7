#pragma once

#include "../core/pack.hpp"
#include "op.hpp"
#include "value.hpp"

namespace tenon::detail {

/// What an op declares, with the usual answers. Besides these it has
///
///     static constexpr op_traits traits;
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

/// An op whose operands are all of one floating type.
struct floating_op : op_defaults {
  template <class First, class... Rest>
  static constexpr bool accepts = Floating<First> && (std::is_same_v<First, Rest> && ...);
};

template <class Op>
concept Elementwise = requires {
  typename Op::formula_type;
};

template <class Op, size_t... Input>
[[gnu::cold]] void infer_for(verdict& check, span<const geometry> in, span<geometry> out) {
  out[0].extents = Op::shape(check, in[Input].extents...);
  if constexpr (requires { Op::saved_extents(in, out); }) Op::saved_extents(in, out);
}

template <class Op>
[[gnu::cold]] void arrange_view(span<geometry> in, span<geometry> out) {
  Op::view(in[0], out[0]);
}

template <class Op, class Backend, class... Inputs>
[[gnu::cold]] launcher_ptr prepare_for(const void* op, const problem& task) {
  return kernel<Op, Backend>::template prepare<Inputs...>(*static_cast<const Op*>(op), task);
}

/// Records a + b for two gradients of one value; see gradient.hpp.
template <class Backend, class T>
edge add_gradients(const edge& a, const edge& b);

/// Records the gradient of input `Wanted`. `links` has the gradient, the output, the saved outputs and the inputs.
template <size_t Wanted, class Op, class Backend, class Places, class... Operands>
struct derivative_for;

template <size_t Wanted, class Op, class Backend, size_t... Place, class... Operands>
struct derivative_for<Wanted, Op, Backend, std::index_sequence<Place...>, Operands...> {
  // Backward steps are not differentiated in turn.
  using backward = context<Backend, stage::inference>;

  [[gnu::cold]] static value_id record(const void* op, const value_id* links) {
    return lower<backward>(static_cast<const Op*>(op)->template derivative<Wanted>(
        value_like<backward, Operands>(access{}, links[Place])...));
  }
};

/// The table of Op over operands of these types. Only a training program's has derivatives, so only that compiles any.
template <class Op, class Context, class Output, class Saved, class Places, class... Inputs>
struct typed_step;

template <class Op, class Context, class Output, class... Saved, size_t... Input, class... Inputs>
struct typed_step<Op, Context, Output, type_list<Saved...>, std::index_sequence<Input...>, Inputs...> {
  using backend_type = typename Context::backend_type;
  using door = kernel<Op, backend_type>;

  template <size_t Wanted, class X>
  static constexpr step_table::derivative derivative() {
    if constexpr (Context::phase == stage::training && Op::traits.is_smooth_in(Wanted) && Floating<element_t<Output>> &&
                  Floating<element_t<X>>) {
      using places = std::make_index_sequence<2 + sizeof...(Saved) + sizeof...(Inputs)>;
      constexpr size_t recorded = Op::traits.derives_jointly ? 0 : Wanted;
      return {&derivative_for<recorded, Op, backend_type, places, Output, Output, Saved..., Inputs...>::record,
              &add_gradients<backend_type, element_t<X>>};
    } else {
      return {};
    }
  }

  static constexpr element_kind outputs[] = {kind_of<element_t<Output>>, kind_of<element_t<Saved>>...};
  static constexpr step_table::derivative derivatives[] = {derivative<Input, Inputs>()...};

  static constexpr step_table make_table() {
    step_table result{Op::traits, sizeof(Op), sizeof...(Inputs), outputs, derivatives, &infer_for<Op, Input...>};
    if constexpr (Op::traits.is_view) {
      result.arrange = &arrange_view<Op>;
    } else {
      if constexpr (Absorbs<door>) result.traits.absorbs = door::absorbs;
      if constexpr (requires { typename door::arranges_by_type; }) {
        result.arrange = &door::template arrange<Inputs...>;
      } else if constexpr (requires { &door::arrange; }) {
        result.arrange = &door::arrange;
      }
      if constexpr (requires { typename door::adapts; }) result.adapt = &door::template adapt<Inputs...>;
      if constexpr (Op::traits.acts_as == epilogue::norm) {
        using factors = operand<computed<element_t<Output>>, shape<>>;
        result.folded = &typed_step<typename Op::folded, context<backend_type, stage::inference>, factors, type_list<>,
                                    std::index_sequence<0>, Output>::table;
      }
      result.prepare = &prepare_for<Op, backend_type, Inputs...>;
    }
    return result;
  }

  static constexpr step_table table = make_table();
};

/// Whether 16-bit operands are cast to `float` for the kernel, and its result cast back.
template <class Op, class Backend, class... T>
concept Widened = (ShortFloat<T> || ...) && !Op::traits.is_view && !requires {
  typename kernel<Op, Backend>::takes_short_floats;
};

template <class Op, class Operand>
using as_seen_by = operand<element_t<Operand>, std::conditional_t<Op::ignores_shapes, shape<>, shape_t<Operand>>>;

/// `Output` and `Inputs` are operand<T, Shape>.
template <class Op, class Context, class Output, class... Inputs>
using typed_step_for = typed_step<Op, Context, as_seen_by<Op, Output>, typename Op::template saved<Output, Inputs...>,
                                  std::index_sequence_for<Inputs...>, as_seen_by<Op, Inputs>...>;

}  // namespace tenon::detail

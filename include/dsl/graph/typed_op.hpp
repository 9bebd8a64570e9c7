#pragma once

#include "../core/pack.hpp"
#include "box_copies.hpp"
#include "kernel_entry.hpp"
#include "value.hpp"

namespace tenon::detail {

/// Where an op's kernel takes 16-bit operands. Elsewhere they are cast to `float` for it, and its result is cast back.
enum class short_floats { nowhere, on_tensor_cores, everywhere };

/// An op is a struct, whose members are its attributes. It has `static constexpr op_traits traits`, and these:
///
///     // The shape rule: the first form if an expression stands for it, so that the compiler runs it too.
///     static constexpr axes shape(verdict&, const axes&... inputs);
///     void infer(span<const geometry> in, span<geometry> out) const;
///
///     // The derivative, if it has one: on typed values, or from graph to graph.
///     template <size_t Input> auto derivative(gradient, output, saved..., inputs...) const;
///     template <class Backend, class Output, class... Inputs> static void derive(const derivation&);
///
///     // If its derivative has none in turn, and it is not linear: itself in simpler ops.
///     void decompose(span<const symbol> in, span<symbol> out) const;
///
/// It runs by `kernel<Op, Tag>`, unless it is a view and has `view(in, out)`, moves boxes and has `list_moves`, or
/// needs no backend and has its own `prepare`. An op with `saved` outputs has `saved_extents(in, out)`.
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
  /// Whether one table serves every static shape.
  static constexpr bool ignores_shapes = false;
  /// Whether its `derivative` is one node, whose output i is the gradient of input i.
  static constexpr bool derives_jointly = false;
  static constexpr short_floats takes = short_floats::nowhere;
  /// Outside a program, the host needs no plan for it over static shapes of up to so many elements; see unplanned.hpp.
  static constexpr int64_t most_unplanned = 0;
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

// clang-format off
template <class Op>
concept RunsByKernel = !Op::traits.is_view && !requires { &Op::list_moves; } && !requires { &Op::expand; } &&
                       !requires { &Op::prepare; };

template <class Op>
concept ArrangesItself = requires { &Op::view; } || requires { &Op::arrange; };

template <class Op>
concept Reduces = requires { &Op::reduced; };
// clang-format on

/// Whether its bytes can be compared. An op as large as its alignment is one number.
template <class Op, size_t Alignment = alignof(Op)>
concept Unpadded = std::has_unique_object_representations_v<Op> ||
                   (sizeof(Op) == Alignment && Alignment > 1 && std::is_trivially_copyable_v<Op>) ||
                   requires {
  typename Op::has_no_padding;
};

/// It asks for a call, since nvcc finds no address of such a template, and would then leave its kernels out.
template <class Op, class... Types>
concept Derived = requires(const derivation& task) {
  Op::template derive<Types...>(task);
};

/// Records a + b; see ops/arithmetic.hpp.
template <class Backend, class T>
[[TENON_COLD]] edge add_gradients(const edge& a, const edge& b);

// The entries of a table. Each has only the template arguments that it needs, so that tables share them.

template <class Op, size_t... Input>
[[TENON_COLD]] void infer_for([[maybe_unused]] const void* op, [[maybe_unused]] verdict& check,
                              [[maybe_unused]] span<const geometry> in, [[maybe_unused]] span<geometry> out) {
  if constexpr (requires { &Op::infer; }) {
    static_cast<const Op*>(op)->infer(in, out);
  } else if constexpr (requires { Op::shape(check, in[Input].extents...); }) {
    out[0].extents = Op::shape(check, in[Input].extents...);
    if constexpr (requires { Op::saved_extents(in, out); }) Op::saved_extents(in, out);
  }
}

template <class Op>
[[TENON_COLD]] void arrange_itself([[maybe_unused]] const void* op, span<geometry> in, span<geometry> out) {
  if constexpr (requires { Op::view(in[0], out[0]); }) {
    Op::view(in[0], out[0]);
  } else {
    static_cast<const Op*>(op)->arrange(in, out);
  }
}

template <class Op>
[[TENON_COLD]] void list_moves_for(const void* op, span<const geometry> in, span<const geometry> out,
                                   vector<box_move>& moves) {
  static_cast<const Op*>(op)->list_moves(in, out, moves);
}

template <class Op>
[[TENON_COLD]] launcher_ptr prepare_itself(const void* op, const problem& task) {
  const Op& own = *static_cast<const Op*>(op);
  if constexpr (requires { &Op::prepare; }) {
    return own.prepare(task);
  } else {
    vector<box_move> moves;
    own.list_moves(task.in, task.out, moves);
    return prepare_moves(moves, task);
  }
}

template <class Op>
[[TENON_COLD]] void decompose_for(const void* op, span<const symbol> in, span<symbol> out) {
  static_cast<const Op*>(op)->decompose(in, out);
}

/// The gradient, the outputs and the inputs of the node.
[[TENON_COLD]] TENON_LINKED vector<value_id> operands_of(const derivation& task) {
  vector<value_id> all;
  all.push_back(recording::issue(task.dy[0]));
  for (size_t output = 0; output < task.self.outputs.size(); ++output)
    all.push_back(recording::issue(task.output(output)));
  for (const edge& input : task.self.inputs) all.push_back(recording::issue(input));
  return all;
}

/// Calls an op's typed `derivative`. The Operands are those that `operands_of` gives.
template <class Op, class Backend, class Places, class... Operands>
struct typed_derivative;

template <class Op, class Backend, size_t... Place, class... Operands>
struct typed_derivative<Op, Backend, std::index_sequence<Place...>, Operands...> {
  using backward = context<Backend, stage::backward>;

  template <size_t Input, class X>
  static void derive_one(const derivation& task, [[maybe_unused]] const value_id* links) {
    if constexpr (Floating<element_t<X>> && ((Op::traits.shape_only | Op::traits.no_gradient) >> Input & 1U) == 0) {
      const Op& op = task.self.op.as<Op>();
      if constexpr (Op::derives_jointly && Input > 0) {
        task.found[Input] = {task.found[0].source, Input};
      } else if constexpr (requires {
                             op.template derivative<Input>(std::declval<const value_like<backward, Operands>&>()...);
                           }) {
        task.found[Input] = recording::redeem(
            lower<backward>(op.template derivative<Input>(value_like<backward, Operands>(access{}, links[Place])...)));
      }
    }
  }

  template <class... Inputs, size_t... Input>
  static void derive_each(const derivation& task, std::index_sequence<Input...> /*inputs*/) {
    const vector<value_id> links = operands_of(task);
    (derive_one<Input, Inputs>(task, links.data()), ...);
  }
};

/// The table of Op. `Output` and the `Inputs` are operand<T, Shape>, or for an op that no expression stands for, what
/// its kernel and its `derive` want to know. Unless it `Derives`, no code for gradients is compiled.
template <class Op, class Backend, bool Derives = false, class Output = void, class... Inputs>
struct typed_op {
  static constexpr op_type make() {
    op_type made{Op::traits, std::is_empty_v<Op> ? 0 : sizeof(Op)};
    made.is_comparable = Unpadded<Op>;
    made.infer = infer(std::index_sequence_for<Inputs...>{});
    if constexpr (requires { &Op::list_moves; }) {
      made.list_moves = &list_moves_for<Op>;
      made.arrange = &arrange_boxes;
    } else if constexpr (!has_kernel && !arranges_itself) {
      made.arrange = &arrange_for<arranged<row_major>, void>;
    }
    if constexpr (arranges_itself) made.arrange = &arrange_itself<Op>;
    if constexpr (has_kernel) {
      list_kernel(made);
    } else if constexpr (requires { &Op::expand; }) {
      made.expand = &Op::expand;
    } else if constexpr (!Op::traits.is_view) {
      made.prepare = &prepare_itself<Op>;
    }
    if constexpr (requires { &Op::reduced; }) made.reduced = &Op::reduced, made.reduction = Op::reducer_kind;
    if constexpr (requires { Op::gathered_axis; }) made.gathered_axis = &Op::gathered_axis;
    if constexpr (requires { &Op::decompose; }) {
      if constexpr (Derives || (backend_traits<Backend>::generates_source && Op::traits.is_elementwise))
        made.decompose = &decompose_for<Op>;
    }
    if constexpr (requires { Op::template companion<Backend, Derives, Output>(); })
      made.companion = Op::template companion<Backend, Derives, Output>();
    if constexpr (is_typed) made.outputs = kinds_of(typename Op::template saved<Output, Inputs...>{});
    if constexpr (Derives) {
      (list_adder<Output>(made), ..., list_adder<Inputs>(made));
      if constexpr (requires { &Op::derive; }) {
        made.derive = &Op::derive;
      } else if constexpr (Derived<Op, Backend, Output, Inputs...>) {
        made.derive = &Op::template derive<Backend, Output, Inputs...>;
      } else if constexpr (is_typed && !Op::traits.is_elementwise) {
        if constexpr (Floating<element_t<Output>>) made.derive = &derive;
      }
    }
    return made;
  }

 private:
  static constexpr bool is_typed = requires { typename Output::shape_type; };
  static constexpr bool has_kernel = RunsByKernel<Op>;
  static constexpr bool arranges_itself = ArrangesItself<Op>;

  static constexpr void list_kernel(op_type& made) {
    using found = kernel_of<Op, Backend, Inputs...>;
    using entry = typename found::entry;
    if constexpr (found::converted) {
      made.prepare = &prepare_generally<Op, entry>;
    } else {
      made.prepare = entry::prepare;
    }
    if constexpr (!arranges_itself && found::converted && entry::arranges_by_op) {
      made.arrange = &arrange_generally<Op, entry>;
    } else if constexpr (!arranges_itself) {
      made.arrange = entry::arrange;
    }
    if constexpr (backend_traits<Backend>::evaluates_blocks &&
                  (Op::traits.is_elementwise || Reduces<Op> || requires { Op::has_body; }))
      made.body = entry::body;
  }

  template <size_t... Input>
  static constexpr auto infer(std::index_sequence<Input...> /*inputs*/) {
    return &infer_for<Op, Input...>;
  }

  template <class... Saved>
  static constexpr element_kind kinds[] = {kind_of<element_t<Output>>, kind_of<element_t<Saved>>...};
  template <class... Saved>
  static constexpr span<const element_kind> kinds_of(type_list<Saved...> /*saved*/) {
    return {kinds<Saved...>, 1 + sizeof...(Saved)};
  }

  template <class X>
  static constexpr void list_adder(op_type& made) {
    if constexpr (requires { typename X::value_type; }) {
      list_adder<element_t<X>>(made);
    } else if constexpr (Floating<X>) {
      made.sums.by_type[kind_of<X>.type] = &add_gradients<Backend, X>;
    }
  }

  template <class... Saved>
  static void derive_with(const derivation& task, type_list<Saved...> /*saved*/) {
    using places = std::make_index_sequence<2 + sizeof...(Saved) + sizeof...(Inputs)>;
    typed_derivative<Op, Backend, places, Output, Output, Saved..., Inputs...>::template derive_each<Inputs...>(
        task, std::index_sequence_for<Inputs...>{});
  }

  [[TENON_COLD]] static void derive(const derivation& task) {
    derive_with(task, typename Op::template saved<Output, Inputs...>{});
  }
};

template <class Op, class Backend, bool Derives = false, class... Operands>
inline constexpr op_type op_table = typed_op<Op, Backend, Derives, Operands...>::make();

/// An op with its table; see `typed_op`.
template <class Backend, bool Derives = false, class... Operands, class Op>
operation erased(const Op& op) {
  return operation::of(op_table<Op, Backend, Derives, Operands...>, op);
}

template <class Op, class Backend>
inline constexpr bool takes_short_floats = Op::takes == short_floats::everywhere ||
                                           (Op::takes == short_floats::on_tensor_cores &&
                                            backend_traits<Backend>::has_tensor_cores);

template <class Op, class Backend, class... T>
concept Widened = (ShortFloat<T> || ...) && RunsByKernel<Op> && !takes_short_floats<Op, Backend>;

/// An op on `float` copies of `bfloat16`, with the one that a pass may put in its place.
template <class Op>
struct of_bfloat16 : Op {
  template <class Backend, bool, class>
  static constexpr const op_type* companion() {
    return &op_table<typename Op::in_pairs, Backend>;
  }
};

template <class T, class Op>
auto on_copies_of(const Op& op) {
  if constexpr (std::is_same_v<T, bfloat16> && requires { typename Op::in_pairs; }) {
    return of_bfloat16<Op>{op};
  } else {
    return op;
  }
}

template <class Op, class Operand>
using as_seen_by = operand<element_t<Operand>,
                           std::conditional_t<Op::ignores_shapes, shape<>, typename unnamed<shape_t<Operand>>::type>>;

}  // namespace tenon::detail

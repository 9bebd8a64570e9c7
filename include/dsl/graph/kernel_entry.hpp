#pragma once

#include "../../backend/interface/compiled.hpp"
#include "../../backend/interface/traits.hpp"
#include "../core/concepts.hpp"
#include "../core/pack.hpp"

// From an op to its kernel, which is in the headers or in the compiled runtime.
//
// That library can hold only so many instantiations. So an op whose template arguments are numbers has `general()`,
// which gives a struct with those as members, and the kernel is written for that. Of the operands, the kernel gets the
// element types of the first `typed_inputs`, by default one, and no shapes.
//
// An op that `has_static_kernels` has a kernel for itself too, which gets all operands with their static shapes, and
// compiles only the variants that those need.
namespace tenon::detail {

template <class T>
using any_shape = operand<T, shape<>>;

template <class X>
struct without_shape {
  using type = X;
};

template <class T, class Shape>
struct without_shape<operand<T, Shape>> {
  using type = any_shape<T>;
};

/// `Entry<Taken..., the first Count of Rest>`, those without their shapes.
template <size_t Count, class Entry, class... Rest>
struct with_leading {
  using type = Entry;
};

template <size_t Count, template <class...> class Entry, class... Taken, class Next, class... Rest>
requires(Count > 0) struct with_leading<Count, Entry<Taken...>, Next, Rest...>
    : with_leading<Count - 1, Entry<Taken..., typename without_shape<Next>::type>, Rest...> {
};

template <class Door, class Op>
[[TENON_COLD]] void arrange_for([[maybe_unused]] const void* op, span<geometry> in, span<geometry> out) {
  if constexpr (std::is_void_v<Op>) {
    Door::arrange(in, out);
  } else {
    Door::arrange(*static_cast<const Op*>(op), in, out);
  }
}

template <class Tag, class Op, class... Operands>
[[TENON_COLD]] launcher_ptr prepare_for(const void* op, const problem& task) {
  if constexpr (sizeof...(Operands) == 0) {
    return kernel<Op, Tag>::prepare(*static_cast<const Op*>(op), task);
  } else {
    return kernel<Op, Tag>::template prepare<Operands...>(*static_cast<const Op*>(op), task);
  }
}

template <class Tag, class Op, class... Operands>
const void* body_for() {
  return kernel<Op, Tag>::template body<Operands...>();
}

template <class Door, class Op>
concept ArrangesByOp = requires(const Op& op, span<geometry> layouts) {
  Door::arrange(op, layouts, layouts);
};

/// The functions of `kernel<Op, Tag>`, with the op's type erased. Each has only the template arguments that it needs,
/// so that entries share them.
template <class Tag, class Op, class... Operands>
class own_entry {
  using door = kernel<Op, Tag>;
  using body_function = const void* (*)();

  static constexpr auto arrangement() {
    if constexpr (requires { typename door::arranges_by_type; }) {
      return &arrange_for<typename door::template arrangement<element_t<type_at<0, Operands...>>>, void>;
    } else if constexpr (ArrangesByOp<door, Op>) {
      return &arrange_for<door, Op>;
    } else if constexpr (requires { &door::arrange; }) {
      return &arrange_for<door, void>;
    } else {
      return &arrange_for<arranged<row_major>, void>;
    }
  }

  static constexpr body_function body_if_any() {
    if constexpr (requires { door::template body<Operands...>(); }) {
      return &body_for<Tag, Op, Operands...>;
    } else {
      return nullptr;
    }
  }

 public:
  static constexpr bool arranges_by_op = ArrangesByOp<door, Op>;
  static constexpr void (*arrange)(const void*, span<geometry>, span<geometry>) = arrangement();
  static constexpr launcher_ptr (*prepare)(const void*, const problem&) = &prepare_for<Tag, Op, Operands...>;
  static constexpr body_function body = body_if_any();
};

/// An op or a functor that the compiled runtime lacks, such as the user's.
template <class X>
concept Unlisted = X::is_unlisted;

template <class Op>
inline constexpr bool is_in_library = is_compiled && !Unlisted<Op>;

template <class Op>
struct general_for {
  using type = Op;
};

template <class Op>
requires requires(const Op& op) { op.general(); }
struct general_for<Op> {
  using type = std::remove_cvref_t<decltype(std::declval<const Op&>().general())>;
};

template <class General>
inline constexpr size_t typed_inputs_of = 1;

template <class General>
requires(General::typed_inputs != 1) inline constexpr size_t typed_inputs_of<General> = General::typed_inputs;

template <class Op, class Entry>
[[TENON_COLD]] void arrange_generally(const void* op, span<geometry> in, span<geometry> out) {
  const auto general = static_cast<const Op*>(op)->general();
  Entry::arrange(&general, in, out);
}

template <class Op, class Entry>
[[TENON_COLD]] launcher_ptr prepare_generally(const void* op, const problem& task) {
  const auto general = static_cast<const Op*>(op)->general();
  return Entry::prepare(&general, task);
}

/// The `entry` of an op's kernel, and whether the op must be `converted` for that, rather than derive from what it
/// takes.
template <class Op, class Tag, class... Inputs>
struct kernel_of {
  using general = typename general_for<Op>::type;
  static constexpr bool converted = !std::is_base_of_v<general, Op>;
  using entry = typename with_leading<
      typed_inputs_of<general>,
      std::conditional_t<is_in_library<Op>, compiled::entry<Tag, general>, own_entry<Tag, general>>, Inputs...>::type;
};

template <class Op, class Tag, class... Inputs>
requires(Op::has_static_kernels && !is_in_library<Op>) struct kernel_of<Op, Tag, Inputs...> {
  static constexpr bool converted = false;
  using entry = own_entry<Tag, Op, Inputs...>;
};

/// Starts a backend.
template <class Tag>
shared<executor> start_executor(const location& where, const program_options& options) {
  if constexpr (is_compiled) {
    return compiled::make_executor<Tag>(where, options);
  } else {
    return executor_for<Tag>::make(where, options);
  }
}

}  // namespace tenon::detail

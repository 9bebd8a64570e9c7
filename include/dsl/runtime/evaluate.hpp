#pragma once

#include "../ops/elementwise/elementwise.hpp"
#include "runner.hpp"

namespace tenon::detail {

inline void check_writable(const geometry& layout) {
  bool repeats = layout.reach() < layout.size();
  for (int axis = 0; axis < layout.rank(); ++axis) repeats |= layout.extents[axis] > 1 && layout.strides[axis] == 0;
  if (repeats) {
    fail<shape_error>({"assignment: strides ", layout.strides, " put several elements of the target in one place"});
  }
}

/// Whether writing `target` element by element could change what `source` has yet to give.
inline bool interferes(const region& target, const region& source) {
  return target.overlaps(source) &&
         (target.data != source.data || target.element_size != source.element_size ||
          target.layout.extents != source.layout.extents || !target.layout.addresses_like(source.layout));
}

template <class X>
inline constexpr bool is_direct = Stored<X>;
template <Elementwise Op, class... Leaves>
inline constexpr bool is_direct<expr<Op, Leaves...>> = expr<Op, Leaves...>::valid && (Stored<Leaves> && ...);

template <class X>
struct leaves_of {
  using type = type_list<element_t<X>>;
};
template <class Op, class... Leaves>
struct leaves_of<expr<Op, Leaves...>> {
  using type = type_list<element_t<Leaves>...>;
};

template <class X>
using leaf_elements = typename leaves_of<X>::type;

template <class Backend, class Formula, size_t... Input>
void evaluate_by_tape(const Formula& body, span<const region* const> operands,
                      std::index_sequence<Input...> /*inputs*/) {
  using T = typename Formula::type;
  using where = context<Backend, stage::eager>;
  // A part may be converted twice, and the whole may be copied.
  constexpr size_t most = 3 * formula::part_count<Formula> + 1;
  tape::step steps[most];
  size_t read[most];
  tape listed(operands, steps, read);
  const tape::link inputs[] = {{&listed, Input}...};
  const tape::link result[] = {record_formula<where, T>(body, inputs)};
  if (listed.steps.empty()) record_map<where, T, T>(formula::convert{}, result, std::index_sequence<0>{});
  listed.run(Backend{});
}

/// Evaluates X outside any program. An element-wise chain over tensors needs no graph, and on the CPU no allocation.
template <class X, class Backend>
struct evaluation {
  using T = element_t<X>;

  /// The elements of x: its own, if it has them.
  static region readable(const X& x) {
    if constexpr (Stored<X>) {
      access::contents(x).check_not_captured();
      return access::contents(x);
    } else {
      return fresh(x, row_major::order(rank_of<X>), {});
    }
  }

  /// Writes to a view.
  static void write(const X& x, const region& target) {
    check_writable(target.layout);
    if (in_place(x, target)) return;
    const region result = fresh(x, target.layout.order(), target);
    check_assignable(target.layout.extents, result.layout.extents);
    copy(result, target);
  }

  /// Writes to a tensor's own memory, and says so, if that takes no other.
  static bool overwrite(const X& x, const region& target) { return target.owner && in_place(x, target); }

  /// Writes to a tensor otherwise. If that has no memory or other extents, it gives new memory for it instead.
  static region assign(const X& x, const region& target, const axes& declared, const axes& order) {
    region result = fresh(x, order, target);
    check_assignable(declared, result.layout.extents);
    if (!target.owner || target.layout.extents != result.layout.extents) return result;
    copy(result, target);
    return {};
  }

  /// For a program on another backend.
  static edge as_constant(const X& x) {
    return constant_from_other_backend(access::contents(x), row_major::order(rank_of<X>), locator<Backend>::find({}),
                                       &start_executor<Backend>);
  }

  /// An element-wise op over operands with elements of the types In.
  template <class Op, class... In, class... Regions>
  static void loop(type_list<In...> /*elements*/, const Op& op, const region& target, const Regions&... in) {
    if (((in.where.device != target.where.device) || ...)) {
      fail<device_error>({"the operands are on different devices"});
    }
    (target.check_not_captured(), ..., in.check_not_captured());
    (target.settle(), ..., in.settle());
    target.note_write();
    if (target.layout.size() == 0) return;
    if constexpr (is_compiled) {
      const region* const operands[] = {&target, &in...};
      evaluate_by_tape<Backend>(op.body, operands, std::index_sequence_for<In...>{});
    } else {
      kernel<Op, Backend>::template evaluate<In...>(op, target, in...);
    }
  }

 private:
  static constexpr bool is_unplanned = cost_unplanned<X>.has_other_ops && cost_unplanned<X>.is_low();

  /// Calls `function(op, regions...)`.
  template <class Function>
  static auto take_apart(const X& x, Function function) {
    if constexpr (Stored<X>) {
      return function(op::identity<T>{}, access::contents(x));
    } else {
      return unpack(x.operands, [&](const auto&... leaf) { return function(x.op, leaf.contents_...); });
    }
  }

  template <class Op, class... Regions>
  static axes extents_of(const Op& /*op*/, const Regions&... in) {
    verdict check;
    const axes result = Op::shape(check, in.layout.extents...);
    if (check.failed()) {
      const geometry layouts[] = {in.layout...};
      raise_for(check, layouts);
    }
    return result;
  }

  static void copy(const region& source, const region& target) {
    loop(type_list<T>{}, op::identity<T>{}, target, source);
  }

  static bool in_place(const X& x, const region& target) {
    if constexpr (is_direct<X>) {
      return take_apart(x, [&](const auto& op, const auto&... in) {
        if (extents_of(op, in...) != target.layout.extents || (interferes(target, in) || ...)) return false;
        loop(leaf_elements<X>{}, op, target, in...);
        return true;
      });
    } else if constexpr (is_unplanned) {
      static constexpr axes extents = static_extents<shape_t<X>>;
      const bool is_dense = has_row_major<shape_t<X>>(target.layout);
      if (!is_dense && target.layout.extents != extents) return false;
      // The target may be an operand.
      alignas(64) T items[extents.product()];
      unplanned_kernels<Backend>::write(x, items);
      target.check_not_captured();
      target.settle();
      target.note_write();
      T* const out = static_cast<T*>(target.data);
      is_dense ? void(std::memcpy(out, items, sizeof items))
               : for_each_offset<shape_t<X>>(target.layout.strides,
                                             [&](int64_t place, int64_t offset) { out[offset] = items[place]; });
      return true;
    } else {
      return false;
    }
  }

  static region fresh(const X& x, const axes& order, const region& target) {
    if constexpr (is_direct<X>) {
      return take_apart(x, [&](const auto& op, const region& first, const auto&... rest) {
        const axes extents = extents_of(op, first, rest...);
        check_extents(extents);
        region result = allocate_region(packed(extents, order), sizeof(T), first.where);
        result.where.stream = first.where.stream;
        loop(leaf_elements<X>{}, op, result, first, rest...);
        result.where.stream = nullptr;
        return result;
      });
    } else if constexpr (is_unplanned) {
      region result = allocate_region(packed(static_extents<shape_t<X>>, order), sizeof(T), host);
      in_place(x, result);
      return result;
    } else {
      const location otherwise = target.data != nullptr ? target.where : locator<Backend>::find({});
      const edge root = lower<context<Backend, stage::eager>>(x);
      check_not_captured(root);
      region result;
      evaluate_graph({&root, 1}, {&order, 1}, {&result, 1}, otherwise, &start_executor<Backend>);
      return result;
    }
  }
};

}  // namespace tenon::detail

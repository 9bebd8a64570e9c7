#pragma once

#include <backend/eigen/kernels.hpp>
#include <backend/eigen/simd/instruction_sets.hpp>
#include <backend/portable.hpp>

#include "entry_definitions.hpp"

namespace tenon::detail::compiled {

using tag = backend::eigen_t;
using cpu::instruction_set;

constexpr instruction_set own_set = instruction_set::TENON_INSTRUCTION_SET;

/// The file that is compiled for a set defines these for it.
template <instruction_set Set, class Op, class... Operands>
struct entry_for_set {
  static const functions& find();
};

template <class Op, class... Operands>
struct entry_for_set<own_set, Op, Operands...> {
  [[gnu::used]] static const functions& find() { return functions_of<own_entry<tag, Op, Operands...>>; }
};

/// Only int8.cpp is compiled for VNNI.
template <class Op>
inline constexpr bool multiplies_bytes =
    std::is_same_v<Op, op::int8_layer> || std::is_same_v<Op, op::any_int8_product<false>> ||
    std::is_same_v<Op, op::any_int8_product<true>> || std::is_same_v<Op, op::rounded_rows> ||
    std::is_same_v<Op, op::compact_linear>;

template <class Op, class... Operands>
struct finder<tag, Op, Operands...> {
  static const functions& find() {
#ifdef __x86_64__
    using enum instruction_set;
    constexpr bool vnni = multiplies_bytes<Op>;
    constexpr const functions& (*for_each_set[])() = {
        &entry_for_set<baseline, Op, Operands...>::find, &entry_for_set<avx2, Op, Operands...>::find,
        &entry_for_set<(vnni ? avx2_vnni : avx2), Op, Operands...>::find, &entry_for_set<avx512, Op, Operands...>::find,
        &entry_for_set<(vnni ? avx512_vnni : avx512), Op, Operands...>::find};
    return for_each_set[static_cast<int>(cpu::chosen_instruction_set())]();
#else
    return entry_for_set<own_set, Op, Operands...>::find();
#endif
  }
};

template <class Op, class... Operands>
void provide() {
  if constexpr (own_set == instruction_set::baseline) {
    define_entry<tag, Op, Operands...>();
  } else {
    entry_for_set<own_set, Op, Operands...>::find();
  }
}

}  // namespace tenon::detail::compiled

#pragma once

#include <dsl/graph/kernel_entry.hpp>

namespace tenon::detail::compiled {

struct functions {
  void (*arrange)(const void*, span<geometry>, span<geometry>);
  launcher_ptr (*prepare)(const void*, const problem&);
  const void* (*body)();
};

template <class Own>
inline constexpr functions functions_of{Own::arrange, Own::prepare, Own::body};

/// A backend's specialisation has `static const functions& find()`.
template <class Tag, class Op, class... Operands>
struct finder;

template <class Tag, class Op, class... Operands>
[[gnu::used]] void entry<Tag, Op, Operands...>::arrange(const void* op, span<geometry> in, span<geometry> out) {
  finder<Tag, Op, Operands...>::find().arrange(op, in, out);
}

template <class Tag, class Op, class... Operands>
[[gnu::used]] launcher_ptr entry<Tag, Op, Operands...>::prepare(const void* op, const problem& task) {
  return finder<Tag, Op, Operands...>::find().prepare(op, task);
}

template <class Tag, class Op, class... Operands>
[[gnu::used]] const void* entry<Tag, Op, Operands...>::body() {
  const auto own = finder<Tag, Op, Operands...>::find().body;
  return own != nullptr ? own() : nullptr;
}

template <class Tag, class Op, class... Operands>
void define_entry() {
  using own = entry<Tag, Op, Operands...>;
  [[maybe_unused]] const functions all{&own::arrange, &own::prepare, &own::body};
}

}  // namespace tenon::detail::compiled

#pragma once

#include "executor.hpp"

// The templates that the compiled runtime instantiates. Under TENON_COMPILED a program sees only these declarations.
namespace tenon::detail::compiled {

/// An `own_entry` of that library. On the CPU it is the one for the widest instructions that the processor has.
template <class Tag, class Op, class... Operands>
struct entry {
  static constexpr bool arranges_by_op = true;

  static void arrange(const void* op, span<geometry> in, span<geometry> out);
  static launcher_ptr prepare(const void* op, const problem& task);
  /// Null if the kernel has none.
  static const void* body();
};

template <class Tag>
shared<executor> make_executor(const location& where, const program_options& options);

}  // namespace tenon::detail::compiled

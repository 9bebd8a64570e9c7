#pragma once

#include <backend/cudnn/kernels.hpp>
#include <backend/portable.hpp>

#include "entry_definitions.hpp"

namespace tenon::detail::compiled {

using tag = backend::cudnn_t;

template <class Op, class... Operands>
struct finder<tag, Op, Operands...> {
  static const functions& find() { return functions_of<own_entry<tag, Op, Operands...>>; }
};

template <class Op, class... Operands>
void provide() {
  define_entry<tag, Op, Operands...>();
}

}  // namespace tenon::detail::compiled

#pragma once

#include <backend/interface/compiled.hpp>
#include <dsl/quant/passes.hpp>

namespace tenon::detail::compiled {

template <class Tag>
shared<executor> make_executor(const location& where, const program_options& options) {
  return executor_for<Tag>::make(where, options);
}

}  // namespace tenon::detail::compiled

#pragma once

#include "../graph/inspect.hpp"
#include "captured_expression.hpp"
#include "engine.hpp"

namespace tenon::detail {

[[TENON_COLD]] TENON_RUNTIME shared<runner> runner::make(const shared<executor>& device,
                                                         const program_options& options) {
  return new engine(device, options);
}

TENON_RUNTIME void runner::call(const program_call& asked, span<region> results, const location* where) {
  static_cast<engine&>(*this).with_turn(asked, [&](const engine::turn& own, span<const region> arguments) {
    own->run_to_fresh(own->plan_for(own.source, arguments, asked.orders), arguments, results,
                      where != nullptr ? *where : own->where());
  });
}

TENON_RUNTIME void runner::call_into(const program_call& asked, span<const region> targets, span<axes> orders) {
  static_cast<engine&>(*this).with_turn(asked, [&](const engine::turn& own, span<const region> arguments) {
    own->run_into(own.source, arguments, targets, orders);
  });
}

[[TENON_COLD]] TENON_RUNTIME void runner::prepare(const program_call& asked) {
  static_cast<engine&>(*this).with_turn(asked, [&](const engine::turn& own, span<const region> arguments) {
    own->warm(own->plan_for(own.source, arguments, asked.orders));
  });
}

[[TENON_COLD]] TENON_RUNTIME std::string runner::measure(const program_call& asked) {
  return static_cast<engine&>(*this).with_turn(asked, [&](const engine::turn& own, span<const region> arguments) {
    return own->time_steps(own->plan_for(own.source, arguments, asked.orders), arguments);
  });
}

[[TENON_COLD]] TENON_RUNTIME std::string runner::explain(const program_call& asked) {
  return static_cast<engine&>(*this).with_turn(asked, [&](const engine::turn& own, span<const region> arguments) {
    return own->log_passes(own.source, arguments, asked.orders, &to_text);
  });
}

[[TENON_COLD]] TENON_RUNTIME void runner::inherit(const runner& original, bool same_backend, bool trains) {
  static_cast<engine&>(*this).become_clone(static_cast<const engine&>(original), same_backend, trains);
}

[[TENON_COLD]] TENON_RUNTIME std::string runner::describe() const {
  return static_cast<const engine&>(*this).plans_as_text();
}

[[TENON_COLD]] TENON_RUNTIME std::string runner::graphviz() const {
  return static_cast<const engine&>(*this).plans_as_graph();
}

[[TENON_COLD]] TENON_RUNTIME edge constant_from_other_backend(const edge& root, const axes& order,
                                                              const location& where, executor_maker start) {
  return captured_expression::constant_for(root, order, where, start);
}

}  // namespace tenon::detail

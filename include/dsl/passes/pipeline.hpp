#pragma once

#include "common_subexpressions.hpp"
#include "drop_unit_factors.hpp"
#include "fold_constants.hpp"
#include "infer_extents.hpp"
#include "order_effects.hpp"
#include "preserve_overwritten.hpp"

namespace tenon::detail {

/// Runs the passes of every program, the program's `own` if it has one, and those of its backend. The `log` gets the
/// graph after each pass that has changed it.
[[TENON_COLD]] inline void run_passes(graph& subject, const planning& context, program_pass* own,
                                      std::string (*print)(graph&) = nullptr, std::string* log = nullptr) {
  std::string last;
  const auto done = [&](const char* name) __attribute__((noinline)) {
    if (graph::verifier != nullptr) graph::verifier(subject, name);
    if (log == nullptr) return;
    const std::string before = std::exchange(last, print(subject));
    if (last == before) return;
    log->append(text({"# ", name, "\n", last}));
  };
  infer_extents(subject, context.arguments);
  done("infer_extents");
  if (own != nullptr) own->run(subject);
  done("quantize");
  static constexpr graph_pass first[] = {{"drop_unit_factors", &drop_unit_factors},
                                         {"merge_common_subexpressions", &merge_common_subexpressions},
                                         {"hoist_checks", &hoist_checks, false},
                                         {"fold_constants", &fold_constants, false}};
  static constexpr graph_pass final[] = {{"preserve_overwritten", &preserve_overwritten, false}};
  for (const span<const graph_pass> list :
       {span<const graph_pass>(first), context.device.passes, span<const graph_pass>(final)}) {
    for (const graph_pass& next : list) {
      if (next.fuses && (!context.options.merge || context.options.check_finite)) continue;
      next.run(subject, context);
      done(next.name);
    }
  }
  subject.index();
}

}  // namespace tenon::detail

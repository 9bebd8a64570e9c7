#pragma once

#include "../../dsl/ops/update.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// The first pass changes the elements of one `double` parameter, and the second its counts.
template <class Rule>
struct update_doubles {
  void bind(const buffers& data) {
    rate = data.input<float>(0);
    factor = data.input<float>(1);
    own = op.inputs.of(data, 0, 0);
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    if (own.pending != nullptr && *own.pending == 0) return;
    const bool steps = !(*factor < 0);
    if (is_second) {
      if (own.count != nullptr && steps) ++*own.count;
      if (own.pending != nullptr) *own.pending = 0;
      return;
    }
    const typename Rule::factors now = op.rule.at(*rate, own.count != nullptr ? *own.count + 1 : 0);
    for (; first < end; ++first) {
      const auto at = [first](void* elements) -> double& { return static_cast<double*>(elements)[first]; };
      double moments[max_moments]{};
      for (int moment = 0; moment < op.inputs.moments; ++moment) moments[moment] = at(own.moments[moment]);
      if (steps) op.rule(now, at(own.weights), at(own.gradient) * *factor, moments);
      for (int moment = 0; moment < op.inputs.moments; ++moment) at(own.moments[moment]) = moments[moment];
      if (op.inputs.clears) at(own.gradient) = 0;
    }
  }

  op::update_double<Rule> op;
  bool is_second;
  const float* rate = nullptr;
  const float* factor = nullptr;
  update_inputs::arrays own{};
};

template <class Rule, class Tag>
struct kernel<op::update_double<Rule>, Tag> {
  static launcher_ptr prepare(const op::update_double<Rule>& op, const problem& task) {
    return new in_turn(make_portable<Tag>(task, update_doubles<Rule>{op, false}, {1, task.in[2].size(), 8, true}),
                       make_portable<Tag>(task, update_doubles<Rule>{op, true}, {1, 1, 1, true}));
  }
};

}  // namespace tenon::detail

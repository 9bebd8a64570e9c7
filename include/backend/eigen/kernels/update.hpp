#pragma once

#include "../../../dsl/ops/update.hpp"
#include "../simd/lanes.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

template <class Rule>
class update final : public launcher {
 public:
  [[TENON_COLD]] update(const op::update<Rule>& op, const problem& task) : op_(op), sizes_(op.inputs.sizes(task.in)) {
    int64_t largest = 0;
    for (const int64_t size : sizes_) largest = greater(largest, size);
    threads_ = team(task.options, 2 * largest);
  }

  void run(const buffers& data) override {
    const float factor = *data.input<float>(1);
    for (size_t parameter = 0; parameter < sizes_.size(); ++parameter) {
      const update_inputs::arrays own = op_.inputs.of(data, parameter, sizes_[parameter]);
      if (own.pending != nullptr && std::exchange(*own.pending, 0) == 0) continue;
      if (factor < 0) {
        if (op_.inputs.clears) std::fill_n(own.gradient, own.size, 0.0F);
        continue;
      }
      const typename Rule::factors now = op_.rule.at(*data.input<float>(0), own.count != nullptr ? ++*own.count : 0);
      threads_.share(divide_up(own.size, piece),
                     [&](int64_t item, int /*member*/) { change(op_, own, now, factor, item * piece); });
    }
  }

 private:
  static constexpr int64_t piece = team::least_work / 2;

  // The arguments are copies, so that the compiler knows that no store changes them.
  [[gnu::flatten]] static void change(op::update<Rule> op, update_inputs::arrays own, typename Rule::factors now,
                                      float factor, int64_t first) {
    sweep<float>(lesser(piece, own.size - first), [&]<class V>(V zero, int64_t position) {
      position += first;
      V weight = load<V>(own.weights + position);
      V moments[max_moments] = {op.inputs.moments > 0 ? load<V>(own.moments[0] + position) : zero,
                                op.inputs.moments > 1 ? load<V>(own.moments[1] + position) : zero,
                                op.inputs.moments > 2 ? load<V>(own.moments[2] + position) : zero};
      op.rule(now, weight, load<V>(own.gradient + position) * V(factor), moments);
      store(weight, own.weights + position);
      if (op.inputs.moments > 0) store(moments[0], own.moments[0] + position);
      if (op.inputs.moments > 1) store(moments[1], own.moments[1] + position);
      if (op.inputs.moments > 2) store(moments[2], own.moments[2] + position);
      if (op.inputs.clears) store(zero, own.gradient + position);
    });
  }

  op::update<Rule> op_;
  vector<int64_t> sizes_;
  team threads_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <class Rule>
struct kernel<op::update<Rule>, backend::eigen_t> {
  template <class... Operands>
  static launcher_ptr prepare(const op::update<Rule>& op, const problem& task) {
    return new cpu::update<Rule>(op, task);
  }
};

}  // namespace tenon::detail

#pragma once

#include "../../../dsl/ops/reductions/gradient_norm.hpp"
#include "../simd/lanes.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The workspace has a total for each piece of a gradient, so the number of threads doesn't change the result.
template <class Control>
class gradient_norm final : public launcher {
 public:
  [[TENON_COLD]] gradient_norm(const Control& op, const problem& task) : op_(op) {
    for (size_t input = Control::first_gradient; input < task.in.size(); ++input) {
      for (int64_t first = 0; first < task.in[input].size(); first += team::least_work) {
        pieces_.push_back({input, first, lesser(team::least_work, task.in[input].size() - first)});
      }
    }
    threads_ = team(task.options, static_cast<int64_t>(pieces_.size()) * team::least_work / 2);
    workspace_bytes = pieces_.size() * sizeof(double);
  }

  void run(const buffers& data) override {
    auto* const totals = static_cast<double*>(data.workspace);
    threads_.share(static_cast<int64_t>(pieces_.size()), [&](int64_t item, int /*member*/) {
      const piece& own = pieces_[static_cast<size_t>(item)];
      const float* gradient = data.input<float>(own.input) + own.first;
      lanes<double> squares(0);
      int64_t place = 0;
      for (; place + squares.width <= own.count; place += squares.width) {
        const auto items = lanes<double>::load(gradient + place);
        squares = items.times_plus(items, squares);
      }
      totals[item] = squares.sum();
      for (; place < own.count; ++place) totals[item] += double{gradient[place]} * gradient[place];
    });
    double squares = 0;
    for (size_t item = 0; item < pieces_.size(); ++item) squares += totals[item];
    op_.settle(squares, Control::states_of(data));
  }

 private:
  struct piece {
    size_t input;
    int64_t first;
    int64_t count;
  };

  Control op_;
  vector<piece> pieces_;
  team threads_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::gradient_norm, backend::eigen_t> {
  template <class... Operands, class Op>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new cpu::gradient_norm<Op>(op, task);
  }
};

}  // namespace tenon::detail

#pragma once

#include "../../../dsl/ops/indices.hpp"

namespace tenon::detail {
namespace cpu {

template <class Index>
class checked_indices final : public launcher {
 public:
  checked_indices(const index_check& check, int64_t count) : check_(check), count_(count) {}

  void run(const buffers& data) override {
    for (int64_t position = 0; position < count_; ++position) {
      const int64_t index = data.input<Index>(0)[position];
      if (!check_.holds(index)) check_.wording->raise(index, position, check_.bound);
      data.output<int64_t>()[position] = index;
    }
  }

 private:
  index_check check_;
  int64_t count_;
};

}  // namespace cpu

template <>
struct kernel<op::checked_indices, backend::eigen_t> {
  template <class Indices, class... Like>
  static launcher_ptr prepare(const op::checked_indices& op, const problem& task) {
    return new cpu::checked_indices<element_t<Indices>>(op.for_problem(task), task.in[0].size());
  }
};

}  // namespace tenon::detail

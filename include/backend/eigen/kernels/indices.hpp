#pragma once

#include "../../../dsl/ops/indices.hpp"

namespace tenon::detail {
namespace cpu {

template <class Index>
class checked_indices final : public launcher {
 public:
  checked_indices(const index_check& check, int64_t count) : check_(check), count_(count) {}

  void run(const buffers& data) override {
    const Index* const in = data.input<Index>(0);
    auto* const out = data.output<int64_t>();
    const index_check check = check_;
    const int64_t count = count_;
    // The sign bit is set by an index past either end.
    std::uint64_t outside = 0;
    for (int64_t position = 0; position < count; ++position) {
      const auto offset = static_cast<std::uint64_t>(out[position] = in[position]) - check.least;
      outside |= offset | (check.bound - 1 - offset);
    }
    for (int64_t position = 0; outside >> 63 != 0 && position < count; ++position) {
      if (!check.holds(in[position])) check.wording->raise(in[position], position, check.bound);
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

#pragma once

#include "../../../dsl/ops/indexing/indices.hpp"
#include "../simd/packets.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

template <class Index>
class checked_indices final : public launcher {
 public:
  checked_indices(const index_check& check, const problem& task)
      : check_(check),
        threads_(task.options, task.in[0].size()),
        parts_(task.in[0].size(), team::least_work, run_length) {}

  void run(const buffers& data) override {
    const Index* const in = data.input<Index>(0);
    std::atomic<bool> is_bad = false;
    threads_.share(parts_.count, [&](int64_t part, int /*member*/) {
      if (widen(in + parts_.first(part), data.output<int64_t>() + parts_.first(part), parts_.size(part), check_))
        is_bad = true;
    });
    for (int64_t position = 0; is_bad && position < parts_.total; ++position) {
      if (!check_.holds(in[position])) check_.wording->raise(in[position], position, check_.bound);
    }
  }

 private:
  /// Runs of a fixed length are vectorised at -O2 too.
  static constexpr int64_t run_length = 64;

  /// Says whether an index lies past either end, which sets the sign bit.
  [[gnu::noinline]] static bool widen(const Index* __restrict in, int64_t* __restrict out, int64_t count,
                                      index_check check) {
    std::uint64_t outside = 0;
    const auto take = [&](int64_t position) {
      const auto offset = static_cast<std::uint64_t>(out[position] = in[position]) - check.least;
      outside |= offset | (check.bound - 1 - offset);
    };
    for (; count >= run_length; count -= run_length, in += run_length, out += run_length) {
      for (int64_t position = 0; position < run_length; ++position) take(position);
    }
    while (count > 0) take(--count);
    return outside >> 63 != 0;
  }

  index_check check_;
  team threads_;
  pieces parts_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::checked_indices, backend::eigen_t> {
  template <class Indices, class... Like>
  static launcher_ptr prepare(const op::checked_indices& op, const problem& task) {
    return new cpu::checked_indices<element_t<Indices>>(op.for_problem(task), task);
  }
};

}  // namespace tenon::detail

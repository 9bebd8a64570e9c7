#pragma once

#include "../../../dsl/ops/elementwise.hpp"
#include "../simd/lanes.hpp"
#include "../simd/strided.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// Runs a formula's body, which knows only dense arrays of whole vectors, over any strides. Operands with other
/// strides, and the last few elements, pass through a buffer. This part is compiled once for all formulas.
struct chunked_loop {
  static constexpr int64_t chunk = 256;
  struct alignas(64) buffer {
    std::byte bytes[chunk * sizeof(double)];
  };

  [[gnu::noinline]] void run(void* const* data, buffer* spare, void** dense, int64_t first, int64_t end) const {
    bool is_dense = loops.rank == 1 && ((end - first) & (granule - 1)) == 0;
    for (size_t operand = 0; is_dense && operand < strides.size(); ++operand) {
      is_dense = strides[operand][0] == 1;
      dense[operand] = static_cast<std::byte*>(data[operand]) + first * sizes[operand];
    }
    if (is_dense) return body(formula, dense, end - first);
    for (run_cursor at(loops, first, end); at.length() > 0;) {
      const bool tail = at.length() < granule;
      const int64_t count = tail ? at.length() : lesser(at.length() / granule * granule, chunk);
      for (size_t operand = 0; operand < strides.size(); ++operand) {
        std::byte* own = static_cast<std::byte*>(data[operand]) + at.offset(strides[operand]) * sizes[operand];
        dense[operand] = strides[operand][0] == 1 && !tail ? own : spare[operand].bytes;
        if (dense[operand] == own || operand == 0) continue;
        if (tail) std::memset(spare[operand].bytes, 0, static_cast<size_t>(granule * sizes[operand]));
        copy_run(spare[operand].bytes, 1, own, strides[operand][0], count, sizes[operand]);
      }
      body(formula, dense, count);
      if (dense[0] == spare[0].bytes) {
        copy_run(static_cast<std::byte*>(data[0]) + at.offset(strides[0]) * sizes[0], strides[0][0], spare[0].bytes, 1,
                 count, sizes[0]);
      }
      at.advance(count);
    }
  }

  void (*body)(const void* formula, void* const* dense, int64_t count);
  const void* formula;
  int64_t granule;
  const int* sizes;
  span<const axes> strides;
  const axes& loops;
};

/// A formula over a target and its operands.
template <class Formula, size_t Operands>
class formula_loop {
  using result = typename Formula::type;
  static constexpr size_t count = 1 + Operands;
  using number = typename formula::working<Formula>::type;
  static constexpr bool vectorised = std::is_floating_point_v<number> && formula::is_uniform<Formula, number>;

 public:
  formula_loop(const Formula& formula, span<const geometry* const> operands, const int* sizes)
      : formula_(formula), sizes_(sizes), loops_(loop_nest::build(operands, strides_)) {}

  /// `data` has the target first.
  void run(void* const* data, int64_t first, int64_t end) const {
    chunked_loop::buffer spare[count];
    void* dense[count];
    chunked_loop{&body, &formula_, granule, sizes_, strides_, loops_}.run(data, spare, dense, first, end);
  }

 private:
  struct source {
    template <class U>
    using lanes_of = std::conditional_t<vectorised, lanes<number>, computed<U>>;

    TENON_DETAIL_UNCHECKED template <size_t Index, class U>
    TENON_HOST_DEVICE lanes_of<U> load() const {
      return cpu::load<lanes_of<U>>(static_cast<const U*>(arrays[Index + 1]) + position);
    }

    void* arrays[count];
    int64_t position;
  };

  static constexpr int64_t granule = width_of<typename source::template lanes_of<result>>;

  [[gnu::flatten]] TENON_DETAIL_NO_CONTRACTION static void body(const void* erased, void* const* dense,
                                                                int64_t length) {
    const Formula formula = *static_cast<const Formula*>(erased);
    source at{};
    std::memcpy(at.arrays, dense, sizeof at.arrays);
    for (; at.position < length; at.position += granule) {
      store(formula(at), static_cast<result*>(at.arrays[0]) + at.position);
    }
  }

  Formula formula_;
  const int* sizes_;
  axes strides_[count];
  axes loops_;
};

template <class Formula, class... T>
class elementwise final : public launcher {
 public:
  elementwise(const Formula& formula, span<const geometry* const> operands, const program_options& options)
      : loop_(formula, operands, sizes),
        threads_(options, operands[0]->size()),
        parts_(operands[0]->size(), team::least_work, chunked_loop::chunk) {}

  void run(const buffers& data) override {
    void* all[1 + sizeof...(T)] = {data.out[0]};
    std::memcpy(all + 1, data.in, sizeof...(T) * sizeof(void*));
    if (threads_.size() == 1) return loop_.run(all, 0, parts_.total);
    threads_.share(parts_.count,
                   [&](int64_t part, int /*member*/) { loop_.run(all, parts_.first(part), parts_.end(part)); });
  }

 private:
  static constexpr int sizes[] = {sizeof(typename Formula::type), sizeof(T)...};

  formula_loop<Formula, sizeof...(T)> loop_;
  team threads_;
  pieces parts_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <class Formula>
struct kernel<op::elementwise<Formula>, backend::eigen_t> : elementwise_arrangement {
  template <class... Operands>
  static launcher_ptr prepare(const op::elementwise<Formula>& op, const problem& task) {
    const geometry* operands[1 + sizeof...(Operands)] = {task.out.data()};
    for (size_t input = 0; input < sizeof...(Operands); ++input) operands[input + 1] = &task.in[input];
    return new cpu::elementwise<Formula, element_t<Operands>...>(op.body, operands, task.options);
  }

  /// Outside a program: one loop on the calling thread.
  template <class... T, class... Regions>
  static void evaluate(const op::elementwise<Formula>& op, const region& target, const Regions&... in) {
    const geometry* operands[] = {&target.layout, &in.layout...};
    void* const data[] = {target.data, in.data...};
    static constexpr int sizes[] = {sizeof(typename Formula::type), sizeof(T)...};
    cpu::formula_loop<Formula, sizeof...(in)>(op.body, operands, sizes).run(data, 0, target.layout.size());
  }
};

}  // namespace tenon::detail

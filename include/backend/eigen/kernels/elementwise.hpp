#pragma once

#include "../../../dsl/ops/arithmetic.hpp"
#include "../fusion/accumulator.hpp"
#include "../simd/strided.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// Runs a compiled body, which knows only dense arrays of whole vectors, over any strides. Operands with other strides,
/// and the last few elements, pass through a buffer. This part is compiled once for all formulas.
struct chunked_loop {
  static constexpr int64_t chunk = 256;
  struct alignas(64) buffer {
    std::byte bytes[chunk * sizeof(double)];
  };

  /// `data` has the target first. `spare`, `dense` and `masks` have room for each operand.
  [[gnu::noinline]] void run(void* const* data, buffer* spare, void** dense, int64_t* masks, int64_t first,
                             int64_t end) const {
    const int64_t granule = body.granule;
    bool is_dense = loops.rank == 1 && ((end - first) & (granule - 1)) == 0;
    for (size_t operand = 0; operand < strides.size(); ++operand) {
      is_dense &= strides[operand][0] == 1;
      masks[operand] = strides[operand][0] == 0 && granule > 1 ? 0 : -1;
      dense[operand] = static_cast<std::byte*>(data[operand]) + (is_dense ? first * sizes[operand] : 0);
    }
    if (is_dense) return body.run(attributes, dense, masks, end - first);
    for (run_cursor at(loops, first, end); at.length() > 0;) {
      const bool tail = at.length() < granule;
      const int64_t count = tail ? at.length() : lesser(at.length() & -granule, chunk);
      for (size_t operand = 0; operand < strides.size(); ++operand) {
        std::byte* own = static_cast<std::byte*>(data[operand]) + at.offset(strides[operand]) * sizes[operand];
        dense[operand] = strides[operand][0] == 1 && !tail ? own : spare[operand].bytes;
        if (dense[operand] == own || operand == 0) continue;
        if (tail) std::memset(spare[operand].bytes, 0, static_cast<size_t>(granule * sizes[operand]));
        copy_run(spare[operand].bytes, 1, own, strides[operand][0], masks[operand] == 0 ? granule : count,
                 sizes[operand]);
      }
      body.run(attributes, dense, masks, count);
      if (dense[0] == spare[0].bytes) {
        copy_run(static_cast<std::byte*>(data[0]) + at.offset(strides[0]) * sizes[0], strides[0][0], spare[0].bytes, 1,
                 count, sizes[0]);
      }
      at.advance(count);
    }
  }

  const map_body& body;
  const void* attributes;
  const int* sizes;
  span<const axes> strides;
  const axes& loops;
};

/// The body of a formula over a target and so many operands. Its `Holder` is the formula, or a map that can make it.
template <class Formula, size_t Operands, class Holder = Formula>
class formula_body {
  using result = typename Formula::type;
  using number = typename formula::working<Formula>::type;
  static constexpr bool vectorised = std::is_floating_point_v<number> && formula::is_uniform<Formula, number>;

  struct source {
    template <class U>
    using lanes_of = std::conditional_t<vectorised, lanes<number>, computed<U>>;

    TENON_DETAIL_UNCHECKED template <size_t Index, class U>
    TENON_HOST_DEVICE lanes_of<U> load() const {
      return cpu::load<lanes_of<U>>(static_cast<const U*>(arrays[Index + 1]) +
                                    (granule > 1 ? position & masks[Index + 1] : position));
    }

    void* arrays[1 + Operands];
    int64_t masks[1 + Operands];
    int64_t position;
  };

  static constexpr int64_t granule = vectorised ? lanes<std::conditional_t<vectorised, number, float>>::width : 1;

  static Formula formula_of(const Formula& own) { return own; }
  static Formula formula_of(const Mapping auto& op) { return op.call(); }

  [[gnu::flatten]] TENON_DETAIL_NO_CONTRACTION static void run(const void* holder, void* const* dense,
                                                               const int64_t* masks, int64_t length) {
    const Formula formula = formula_of(*static_cast<const Holder*>(holder));
    source at{};
    for (size_t operand = 0; operand <= Operands; ++operand)
      at.arrays[operand] = dense[operand], at.masks[operand] = masks[operand];
    for (; at.position < length; at.position += granule)
      store(formula(at), static_cast<result*>(at.arrays[0]) + at.position);
  }

 public:
  static constexpr map_body table{&run, granule};
};

template <class Functor>
inline constexpr arithmetic arithmetic_of = std::is_same_v<Functor, functor::add>        ? arithmetic::add
                                            : std::is_same_v<Functor, functor::subtract> ? arithmetic::subtract
                                            : std::is_same_v<Functor, functor::multiply> ? arithmetic::multiply
                                            : std::is_same_v<Functor, functor::divide>   ? arithmetic::divide
                                            : std::is_same_v<Functor, functor::negate>   ? arithmetic::negate
                                                                                         : arithmetic::none;

template <class Op, size_t Operands>
inline constexpr map_body body_of = formula_body<typename Op::call_type, Operands, Op>::table;

template <class Functor, size_t... Place, size_t Operands>
requires(arithmetic_of<Functor> !=
         arithmetic::none) inline constexpr map_body body_of<op::map<Functor, float, float, Place...>, Operands>{
    formula_body<typename op::map<Functor, float, float, Place...>::call_type, Operands>::table.run,
    lanes<float>::width, arithmetic_of<Functor>, &accumulate<>};

// GCC vectorises a conversion from bytes, but not one from `bool`.
template <class T>
inline constexpr map_body body_of<op::map<formula::convert, T, bool, 0>, 1> =
    formula_body<formula::call<formula::convert, T, formula::argument<0, std::uint8_t>>, 1>::table;

/// One element-wise node alone.
template <size_t Count>
class elementwise final : public launcher {
 public:
  [[TENON_COLD]] elementwise(const map_body& body, const void* op, size_t bytes, const problem& task)
      : body_(body),
        op_(bytes / sizeof(size_t) + 1),
        threads_(task.options, task.out[0].size()),
        parts_(task.out[0].size(), team::least_work, chunked_loop::chunk) {
    std::memcpy(op_.data(), op, bytes);
    const geometry* layouts[Count] = {task.out.data()};
    for (size_t operand = 0; operand < Count; ++operand) {
      if (operand > 0) layouts[operand] = &task.in[operand - 1];
      sizes_[operand] = task.elements[(operand + Count - 1) % Count].size;
    }
    loops_ = loop_nest::build(layouts, strides_);
    is_one_run_ = threads_.size() == 1 && loops_.rank == 1 && parts_.total % body.granule == 0;
    for (size_t operand = 0; operand < Count; ++operand)
      is_one_run_ &= strides_[operand][0] == 1, unmasked_[operand] = -1;
  }

  void run(const buffers& data) override {
    void* all[Count] = {data.out[0]};
    std::memcpy(all + 1, data.in, (Count - 1) * sizeof(void*));
    if (is_one_run_) return body_.run(op_.data(), all, unmasked_, parts_.total);
    threads_.share(parts_.count, [&](int64_t part, int /*member*/) { run(all, parts_.first(part), parts_.end(part)); });
  }

 private:
  void run(void* const* data, int64_t first, int64_t end) const {
    chunked_loop::buffer spare[Count];
    void* dense[Count];
    int64_t masks[Count];
    chunked_loop{body_, op_.data(), sizes_, strides_, loops_}.run(data, spare, dense, masks, first, end);
  }

  const map_body& body_;
  vector<size_t> op_;
  int sizes_[Count]{};
  axes strides_[Count];
  axes loops_;
  team threads_;
  pieces parts_;
  bool is_one_run_ = false;  ///< of whole vectors, on one thread
  int64_t unmasked_[Count]{};
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <Mapping Op>
struct kernel<Op, backend::eigen_t> {
  template <class... T>
  static constexpr const cpu::map_body* body() {
    return &cpu::body_of<Op, sizeof...(T)>;
  }

  template <class... T>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new cpu::elementwise<1 + sizeof...(T)>(*body<T...>(), &op, sizeof op, task);
  }
};

template <class Formula>
struct kernel<op::elementwise<Formula>, backend::eigen_t> {
  /// Outside a program: one loop on the calling thread.
  template <class... T, class... Regions>
  static void evaluate(const op::elementwise<Formula>& op, const region& target, const Regions&... in) {
    const geometry* operands[] = {&target.layout, &in.layout...};
    void* const data[] = {target.data, in.data...};
    static constexpr int sizes[] = {sizeof(typename Formula::type), sizeof(T)...};
    constexpr size_t count = 1 + sizeof...(in);
    axes strides[count];
    const axes loops = loop_nest::build(operands, strides);
    cpu::chunked_loop::buffer spare[count];
    void* dense[count];
    int64_t masks[count];
    cpu::chunked_loop{cpu::formula_body<Formula, sizeof...(in)>::table, &op.body, sizes, strides, loops}.run(
        data, spare, dense, masks, 0, target.layout.size());
  }
};

}  // namespace tenon::detail

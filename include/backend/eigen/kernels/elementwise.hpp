#pragma once

#include "../../../dsl/ops/elementwise/arithmetic.hpp"
#include "../fusion/accumulator.hpp"
#include "../fusion/chunked_loop.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The body of a formula over a target and so many operands. Its `Holder` is the formula, or a map that can make it.
template <class Formula, size_t Operands, class Holder = Formula, class Result = typename Formula::type>
class formula_body {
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
  static Formula formula_of(const auto& op) { return op.call(); }

  [[gnu::flatten]] TENON_DETAIL_NO_CONTRACTION static void run(const void* holder, void* const* dense,
                                                               const int64_t* masks, int64_t length) {
    const Formula formula = formula_of(*static_cast<const Holder*>(holder));
    source at{};
    for (size_t operand = 0; operand <= Operands; ++operand)
      at.arrays[operand] = dense[operand], at.masks[operand] = masks[operand];
    for (; at.position < length; at.position += granule)
      store(formula(at), static_cast<Result*>(at.arrays[0]) + at.position);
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

// Storing rounds, so the conversion needn't.
template <ShortFloat T>
inline constexpr map_body body_of<op::map<formula::convert, T, float, 0>, 1> =
    formula_body<formula::argument<0, float>, 1, formula::argument<0, float>, T>::table;

// GCC vectorises a conversion from bytes, but not one from `bool`.
template <class T>
inline constexpr map_body body_of<op::map<formula::convert, T, bool, 0>, 1> =
    formula_body<formula::call<formula::convert, T, formula::argument<0, std::uint8_t>>, 1>::table;

}  // namespace TENON_DETAIL_SIMD

/// The launcher of one element-wise node alone, whose op has so many `bytes`.
launcher_ptr plan_map(const map_body& body, const void* op, size_t bytes, const problem& task);

}  // namespace cpu

template <class Functor, class T, class Operand, size_t... Place>
struct kernel<op::map<Functor, T, Operand, Place...>, backend::eigen_t> {
  using applied = op::map<Functor, T, Operand, Place...>;

  template <class...>
  static constexpr const cpu::map_body* body() {
    return &cpu::body_of<applied, sizeof...(Place)>;
  }

  static launcher_ptr prepare(const applied& op, const problem& task) {
    return cpu::plan_map(*body(), &op, sizeof op, task);
  }
};

template <class Formula>
struct kernel<op::elementwise<Formula>, backend::eigen_t> {
  /// Outside a program: one loop on the calling thread.
  template <class... T, class... Regions>
  static void evaluate(const op::elementwise<Formula>& op, const region& target, const Regions&... in) {
    const region* const operands[] = {&target, &in...};
    cpu::chunked_loop::run_once(cpu::formula_body<Formula, sizeof...(in)>::table, &op.body, operands);
  }
};

}  // namespace tenon::detail

#pragma once

#include "../../core/random_stream.hpp"
#include "../../core/tensor.hpp"
#include "../../graph/dispatch.hpp"
#include "../elementwise/powers.hpp"
#include "../indexing/indices.hpp"
#include "../reductions/extremes.hpp"
#include "../shapes/reshape.hpp"

namespace tenon {
namespace detail {

inline constexpr index_wording bernoulli_wording{"bernoulli", "the probability", "must be between 0 and 1",
                                                 index_wording::condition, true};
inline constexpr index_wording multinomial_wording{
    "multinomial", "the weights", "must be finite and not negative, with one above zero", index_wording::condition};

/// What is drawn: uniform in [0, 1), normal, or the `count` whole numbers from `low`.
struct distribution {
  enum : int64_t { uniform, normal, whole } kind;
  int64_t low = 0;
  std::uint64_t count = 0;
  std::uint64_t draw = 0;  ///< it sets this use apart from the program's others
};

/// Fills a dense tensor on the host. A floating type has so many `digits`.
void fill_at_random(const region& target, element_kind element, int digits, const distribution& how);

namespace op {

/// From (the random key, x): a number for each element of x.
template <class T>
struct draw : distribution, op_defaults {
  static constexpr op_traits traits{.name = "random", .shape_only = 0b10};
  static constexpr size_t typed_inputs = 0;
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;
  template <class...>
  using result = T;

  static constexpr axes shape(verdict& /*check*/, const axes& /*key*/, const axes& x) { return x; }
};

}  // namespace op

/// How many functions of loops are running on this thread outside a program. There all steps would get one draw.
TENON_DETAIL_ONE_PER_PROCESS inline thread_local int eager_loops = 0;

[[TENON_COLD]] TENON_LINKED void refuse_draw_in_eager_loop() {
  if (eager_loops == 0 || recording::active != nullptr) return;
  fail<error>(
      {"scan: outside a program its function can't draw random numbers; draw them all, and make them a sequence"});
}

/// Outside a program the key is drawn now, so that the expression has the same numbers wherever it is used.
template <class T, class X>
auto draw_like(distribution how, const X& x) {
  static_assert(Floating<T>,
                "rand_like, randn_like, bernoulli and multinomial: they take a floating type; use cast<T>");
  refuse_draw_in_eager_loop();
  recording* const program = recording::active;
  if (program != nullptr) how.draw = program->draws++;
  return apply(
      op::draw<T>{how, {}},
      number_leaf<int64_t>{program != nullptr ? program->loop : random_stream::next_seed(), program != nullptr}, x);
}

/// Inside a program, makes the tensor stand for numbers that are drawn on each call. The host can't read it there.
template <class... Backends>
[[TENON_COLD]] void draw_on_each_call(region& contents, element_kind element, distribution how,
                                      type_list<Backends...> compiled) {
  recording& program = *recording::active;
  how.draw = program.draws++;
  in_program<context<void, stage::free>, stage::inference>("rand", compiled, [&]<class Context>(Context /*where*/) {
    const operation op = erased<typename Context::backend_type, false, void, void, void>(op::draw<float>{how, {}});
    program.drawn.push_back(
        {contents.owner, make_node(op, {program.random_key(), make_shape(contents.layout.extents)}, {&element, 1})});
  });
  contents.is_local = false;
}

template <class T, class Shape, class Compiled>
tensor<T, Shape> random_tensor(const distribution& how, const extents& sizes) {
  refuse_draw_in_eager_loop();
  tensor<T, Shape> result{sizes};
  fill_at_random(access::contents(result), kind_of<T>, std::numeric_limits<T>::digits, how);
  if (recording::active != nullptr) draw_on_each_call(access::contents(result), kind_of<T>, how, Compiled{});
  return result;
}

/// Whether T holds every whole number from 0 to this one.
template <class T>
constexpr bool counts_to(int64_t number) {
  if constexpr (Floating<T>) {
    constexpr int64_t limit = int64_t{1} << std::numeric_limits<T>::digits;
    return number >= -limit && number <= limit;
  } else {
    return static_cast<T>(number) == number;
  }
}

}  // namespace detail

/// Restarts the random numbers behind initial weights, random fills, shuffling and dropout. They differ from PyTorch's.
inline void manual_seed(std::uint64_t seed) {
  detail::random_stream::global().restart(seed);
  detail::random_stream::global().is_chosen = true;
}

/// What `manual_seed` was last given, or else the seed that the process drew from the system. It repeats the run.
inline std::uint64_t initial_seed() { return detail::random_stream::global().seed; }

/// Every element is `number`.
template <Element T, class Shape>
tensor<T, Shape> full(detail::Scalar auto number, const extents& sizes = extents{}) {
  detail::check_fits<T>("full", number);
  tensor<T, Shape> result{sizes};
  const auto element = static_cast<T>(number);
  detail::fill_elements(detail::access::contents(result).data, result.size(), &element, sizeof element);
  return result;
}

// Inside a program, all of these draw anew on each call.

/// Uniform in [0, 1).
template <detail::Floating T, class Shape, class Compiled = detail::compiled_backends>
tensor<T, Shape> rand(const extents& sizes = extents{}) {
  return detail::random_tensor<T, Shape, Compiled>({detail::distribution::uniform}, sizes);
}

/// Normal, with mean 0 and variance 1.
template <detail::Floating T, class Shape, class Compiled = detail::compiled_backends>
tensor<T, Shape> randn(const extents& sizes = extents{}) {
  return detail::random_tensor<T, Shape, Compiled>({detail::distribution::normal}, sizes);
}

/// Whole numbers, uniform in [low, high).
template <Element T, class Shape, class Compiled = detail::compiled_backends>
tensor<T, Shape> randint(std::int64_t low, std::int64_t high, const extents& sizes = extents{}) {
  if (low >= high) detail::fail<data_error>({"randint: low must be below high, but got ", low, " and ", high});
  if (!detail::counts_to<T>(low) || !detail::counts_to<T>(high - 1)) {
    detail::fail<data_error>({"randint: the element type can't hold ", low, " to ", high - 1, "; use a wider one"});
  }
  const std::uint64_t count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  return detail::random_tensor<T, Shape, Compiled>({detail::distribution::whole, low, count}, sizes);
}

// With the shape, the element type and the backend of x.

template <Expression X>
auto rand_like(const X& x) {
  return detail::draw_like<detail::element_t<X>>({detail::distribution::uniform}, x);
}

template <Expression X>
auto randn_like(const X& x) {
  return detail::draw_like<detail::element_t<X>>({detail::distribution::normal}, x);
}

/// 1 with the probability p, and else 0. A probability outside [0, 1] throws data_error.
template <Expression X>
auto bernoulli(const X& p) {
  using namespace detail;
  const auto uniform = draw_like<computed<element_t<X>>>({distribution::uniform}, p);
  return provided(bernoulli_wording, (p >= 0) & (p <= 1), cast<element_t<X>>(uniform < p));
}

/// For weights [..., classes], which need not add up to 1: one int64 index [...] that is drawn with those odds. A
/// weight that is negative or not finite throws data_error, as do a row's if all are zero.
template <Expression X>
auto multinomial(const X& weights) {
  using namespace detail;
  // The first of several exponential clocks to ring. Each has its weight for its rate.
  const auto rates = as_type<computed<element_t<X>>>(weights);
  const auto times = 1e-20 - log1p(-draw_like<computed<element_t<X>>>({distribution::uniform}, weights));
  const auto largest = amax<-1>(rates);
  const auto drawn = where((amin<-1>(rates) >= 0) & (largest > 0) & isfinite(largest),
                           argmax<-1>(rates / unsqueeze<-1>(largest) / times), -1);
  return apply(op::checked_indices{{}, {&multinomial_wording, int64_t{1} << 31}}, drawn);
}

}  // namespace tenon

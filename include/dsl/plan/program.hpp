#pragma once

#include <array>
#include <tuple>

#include "../core/expression.hpp"
#include "../core/tensor.hpp"
#include "engine.hpp"

namespace tenon {
namespace detail {

template <class X>
inline constexpr bool is_tuple = false;
template <class... X>
inline constexpr bool is_tuple<std::tuple<X...>> = true;
template <class A, class B>
inline constexpr bool is_tuple<std::pair<A, B>> = true;

/// Calls `function` with the members of a tuple, or with `x` itself.
template <class X, class Function>
decltype(auto) with_members(X&& x, Function function) {
  if constexpr (is_tuple<std::remove_cvref_t<X>>) {
    return std::apply(function, x);
  } else {
    return function(x);
  }
}

/// The types that a program's function returns: none, one, or a tuple's.
template <class X>
struct members {
  static_assert(Expression<X>, "program: the function must return nothing, an expression, or a tuple of expressions");
  using type = type_list<X>;
};
template <>
struct members<void> {
  using type = type_list<>;
};
template <class... X>
struct members<std::tuple<X...>> {
  using type = type_list<std::remove_cvref_t<X>...>;
};
template <class A, class B>
struct members<std::pair<A, B>> : members<std::tuple<A, B>> {};

template <class T, class Shape, class Backend>
struct tensor_for;
template <class T, int64_t... Extents, class Backend>
struct tensor_for<T, shape<Extents...>, Backend> {
  using type = tensor<T, shape<Extents...>, Backend>;
};

/// Row-major wherever that describes the layout, so that equal layouts share a plan.
inline axes order_of(const geometry& layout) {
  return layout.addresses_like(laid_out<row_major>(layout.extents)) ? row_major::order(layout.rank()) : layout.order();
}

TENON_DETAIL_RULE(target_count, ==, "into: give one target for each result");

/// What `training` and `inference` return. It records its function when it first meets a list of argument types, and
/// plans when it first meets their extents. One thread uses it at a time.
template <class Context, class Function>
class runnable {
  using backend_type = typename Context::backend_type;

 public:
  runnable(backend_type tag, Function function, const program_options& options)
      : function_(std::move(function)),
        engine_(std::make_unique<engine>(executor_for<backend_type>::make(locator<backend_type>::find(tag), options),
                                         options)) {}

  /// Runs and waits. The results are new tensors on the first argument's backend.
  template <Stored... In>
  auto operator()(const In&... in) {
    using returned = std::remove_cvref_t<decltype(function_(std::declval<value_like<Context, In>>()...))>;
    return call<returned>(typename members<returned>::type{}, in...);
  }

  /// Writes the results to a tensor, a view or a tuple of them (std::tie), and allocates nothing. If all of these and
  /// the arguments are on the GPU, it only queues the work on the program's stream.
  template <class Out, Stored... In>
  void into(Out&& out, const In&... in) {
    with_members(out, [&](auto&... target) {
      write(results_for<In...>{}, std::array<region, sizeof...(In)>{access::contents(in)...}, traced<In...>(),
            target...);
    });
  }

  /// Records and plans for arguments like these, without running.
  template <Stored... In>
  void prepare(const In&... in) {
    const std::array<region, sizeof...(In)> arguments{access::contents(in)...};
    engine_->plan_for(traced<In...>(), arguments, row_major_orders(results_for<In...>{}));
  }

  /// Another program, for another thread, stream or backend. It shares the parameters and has its own copy of the
  /// states.
  template <class Backend>
  [[nodiscard]] auto clone(Backend tag) const {
    runnable<context<Backend, Context::phase>, Function> copy(tag, function_, engine_->options);
    copy.engine_->inherit(*engine_, std::is_same_v<Backend, backend_type>);
    return copy;
  }

  /// The steps of each plan, one a line.
  [[nodiscard]] std::string describe() const { return engine_->describe(); }

 private:
  template <class, class>
  friend class runnable;

  template <class... In>
  using returned_for =
      std::remove_cvref_t<decltype(std::declval<Function&>()(std::declval<value_like<Context, In>>()...))>;
  template <class... In>
  using results_for = typename members<returned_for<In...>>::type;

  template <class... In>
  const trace& traced() {
    return traced_for<value_like<Context, In>...>();
  }

  template <class... Values>
  const trace& traced_for() {
    const trace* known = engine_->find(typeid(type_list<Values...>));
    return known != nullptr ? *known : record(access::make<Values>(make_source(kind_of<element_t<Values>>))...);
  }

  template <class... Values>
  [[gnu::cold]] const trace& record(const Values&... in) {
    recording recorded(typeid(backend_type));
    const recording::scope inside(&recorded);
    std::vector<edge> results;
    if constexpr (std::is_void_v<returned_for<Values...>>) {
      function_(Values(in)...);
    } else {
      with_members(function_(Values(in)...),
                   [&](const auto&... result) { (results.push_back(lower<Context>(result)), ...); });
    }
    const std::array<edge, sizeof...(in)> arguments{access::contents(in)...};
    return engine_->add(typeid(type_list<Values...>), recorded, arguments, results);
  }

  template <class... Results>
  static auto row_major_orders(type_list<Results...> /*results*/) {
    return std::array<axes, sizeof...(Results)>{row_major::order(rank_of<Results>)...};
  }

  template <class Returned, class... Results, class... In>
  auto call(type_list<Results...> results, const In&... in) {
    using home = type_at<0, backend_t<In>..., backend_type>;
    const std::array<region, sizeof...(In)> arguments{access::contents(in)...};
    plan& chosen = engine_->plan_for(traced<In...>(), arguments, row_major_orders(results));
    const location where = item_at<0>(pack_of(access::contents(in).where..., engine_->where()));
    [[maybe_unused]] size_t place = 0;
    std::array<region, sizeof...(Results)> targets{
        allocate_region(chosen.result_layout(place++), sizeof(element_t<Results>), where)...};
    engine_->run(chosen, arguments, targets, true);
    for (const region& target : targets) target.owner->writer = nullptr;
    place = 0;
    std::tuple<typename tensor_for<element_t<Results>, shape_t<Results>, home>::type...> tensors{
        access::make<typename tensor_for<element_t<Results>, shape_t<Results>, home>::type>(
            std::move(targets[place++]))...};
    if constexpr (is_tuple<Returned>) {
      return tensors;
    } else if constexpr (!std::is_void_v<Returned>) {
      return std::get<0>(std::move(tensors));
    }
  }

  template <class... Results, class... Targets>
  void write(type_list<Results...> /*results*/, std::span<const region> arguments, const trace& source,
             Targets&... out) {
    expect<target_count, sizeof...(Targets), sizeof...(Results)>();
    if constexpr (sizeof...(Targets) == sizeof...(Results)) {
      static_assert((std::is_same_v<decltype(out.data()), element_t<Results>*> && ...),
                    "into: a target must be writable, and have its result's element type");
      (report<assignment<shape_t<Targets>, shape_t<Results>>>(), ...);
      const std::array<region, sizeof...(out)> targets{access::contents(out)...};
      const std::array<axes, sizeof...(out)> orders{order_of(access::contents(out).layout)...};
      engine_->run(engine_->plan_for(source, arguments, orders), arguments, targets, false);
    }
  }

  Function function_;
  std::unique_ptr<engine> engine_;
};

}  // namespace detail

/// A program in which `function` may ask for gradients and update parameters. It is called with placeholder values,
/// not on every run: what it captures is constant, apart from parameters and states.
template <class Backend, class Function>
auto training(Backend tag, Function function, const program_options& options = {}) {
  return detail::runnable<detail::context<Backend, detail::stage::training>, Function>(tag, std::move(function),
                                                                                       options);
}

/// A program without gradients, for which no backward code is compiled.
template <class Backend, class Function>
auto inference(Backend tag, Function function, const program_options& options = {}) {
  return detail::runnable<detail::context<Backend, detail::stage::inference>, Function>(tag, std::move(function),
                                                                                        options);
}

}  // namespace tenon

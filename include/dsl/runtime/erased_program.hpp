#pragma once

#include <algorithm>
#include <memory>

#include "../ops/quantized/blocked.hpp"
#include "program.hpp"

namespace tenon {
namespace detail {

template <class X>
struct view_for {
  using type = tensor_view<element_t<X>, shape_t<X>, backend_t<X>>;
};
template <Blocked X>
struct view_for<X> {
  using type = blocked<typename view_for<typename X::blocks_type>::type>;
};

template <Scalar X>
struct view_for<X> {
  using type = X;
};

template <StateArgument X>
struct view_for<X> {
  using type = X;
};

template <class X>
using view_like = typename view_for<std::remove_cvref_t<X>>::type;

template <class In, bool Anywhere>
requires StateArgument<std::remove_cvref_t<In>>
const auto& lent_as(const auto& given) {
  static_assert(std::is_same_v<decltype(given), const view_like<In>&>,
                "program: this argument holds states of another type");
  return given;
}

/// `given` as the parameter In. Whatever has elements of that type lends them, from any backend if `Anywhere`.
template <class In, bool Anywhere, class X>
requires(!StateArgument<std::remove_cvref_t<In>>) view_like<In> lent_as(const X& given) {
  if constexpr (Scalar<In>) {
    static_assert(Scalar<X>, "program: this argument is a number");
    check_fits<In>("program", given);
    return static_cast<In>(given);
  } else if constexpr (Blocked<In> && block_size<X> == block_size<In>) {
    return as_blocked(lent_as<typename In::blocks_type, Anywhere>(given.blocks()));
  } else if constexpr (Blocked<In>) {
    return lent_as<In, Anywhere>(In(lent_as<tensor<element_t<In>, shape_t<In>, backend_t<In>>, false>(given)));
  } else if constexpr (Flat<const X>) {
    constexpr const axes& wanted = static_extents<shape_t<In>>;
    static_assert(
        std::count_if(wanted.begin(), wanted.end(), [](int64_t extent) { return extent < 0; }) <= 1,
        "program: a vector can't tell the extents of several dynamic axes; pass view<Shape>(v, extents{...})");
    return lent_as<In, Anywhere>(view<shape_t<In>>(given));
  } else if constexpr (Matrix<const X>) {
    return lent_as<In, Anywhere>(view(given));
  } else if constexpr (!Expression<X> && !Scalar<X>) {
    static_assert(sizeof(X) == 0,
                  "program: an argument is an expression, a contiguous container or a matrix; call .eval() on one of "
                  "Eigen's expressions");
  } else if constexpr (!Stored<X>) {
    return lent_as<In, Anywhere>(tensor<element_t<In>, shape_t<In>, backend_t<In>>(given));
  } else {
    using home = std::conditional_t<Anywhere, backend_t<X>, backend_t<In>>;
    if constexpr (!fits_tensor<element_t<In>, shape_t<In>, home, X>) {
      explain_misfit<element_t<In>, shape_t<In>, home, X>();
    }
    check_assignable(static_extents<shape_t<In>>, access::contents(given).layout.extents);
    return access::make<view_like<In>>(access::contents(given));
  }
}

/// The targets of `into` for these results.
template <class Results>
struct target_views;

template <class... Results>
struct target_views<type_list<Results...>> {
  using type = std::tuple<view_like<Results>...>;

  template <class... Targets>
  static type of(Targets&... out) {
    expect<target_count, sizeof...(Targets), sizeof...(Results)>();
    if constexpr (sizeof...(Targets) == sizeof...(Results)) {
      return type(access::make<view_like<Results>>(target_from<Results>(out))...);
    } else {
      fail<error>({});
    }
  }
};

}  // namespace detail

/// A training or inference program under a type that names only its results and arguments. A class can hold one, and
/// only the file that constructs it needs nvcc. `Out` is a tensor, a std::tuple of them, or void. Views, containers and
/// matrices may stand for the tensors, and are not copied.
template <class Out, class... In>
class program<Out(In...)> {
  using targets = detail::target_views<typename detail::members<Out>::type>;

 public:
  /// Holds nothing, until one is assigned.
  program() = default;

  template <class Context, class Function>
  program(detail::runnable<Context, Function> source)
      : self_(std::make_unique<holder<Context, Function>>(std::move(source))) {}

  explicit operator bool() const { return self_ != nullptr; }

  template <class... Given>
  requires(sizeof...(Given) == sizeof...(In)) Out operator()(const Given&... in) const {
    return held().call(detail::lent_as<In, false>(in)...);
  }

  template <class Target, class... Given>
  requires(sizeof...(Given) == sizeof...(In)) void into(Target&& out, const Given&... in) const {
    held().into(detail::with_members(out, [](auto&... each) { return targets::of(each...); }),
                detail::lent_as<In, true>(in)...);
  }

  template <class... Given>
  requires(sizeof...(Given) == sizeof...(In)) void prepare(const Given&... in) const {
    held().prepare(detail::lent_as<In, true>(in)...);
  }

  template <class... Given>
  requires(sizeof...(Given) == sizeof...(In)) std::string measure(const Given&... in)
  const { return held().measure(detail::lent_as<In, true>(in)...); }

  template <class... Given>
  requires(sizeof...(Given) == sizeof...(In)) std::string explain(const Given&... in)
  const { return held().explain(detail::lent_as<In, true>(in)...); }

  void reset() { held().reset(); }

  [[nodiscard]] std::string describe() const { return held().runner().describe(); }
  [[nodiscard]] std::string graphviz() const { return held().runner().graphviz(); }

  /// A clone for another thread, device or stream. The backend must stay the same: kernels for no other were compiled.
  template <class Backend>
  [[nodiscard]] program clone(Backend tag) const {
    return held().clone(typeid(Backend), &tag);
  }

 private:
  struct callable {
    virtual ~callable() = default;
    virtual Out call(const detail::view_like<In>&... in) = 0;
    virtual void into(typename targets::type out, const detail::view_like<In>&... in) = 0;
    virtual void prepare(const detail::view_like<In>&... in) = 0;
    virtual std::string measure(const detail::view_like<In>&... in) = 0;
    virtual std::string explain(const detail::view_like<In>&... in) = 0;
    virtual void reset() = 0;
    [[nodiscard]] virtual const detail::runner& runner() const = 0;
    virtual program clone(const std::type_info& backend_type, const void* tag) const = 0;
  };

  template <class Context, class Function>
  struct holder final : callable {
    explicit holder(detail::runnable<Context, Function> source) : inner(std::move(source)) {}

    Out call(const detail::view_like<In>&... in) override { return inner(in...); }
    void into(typename targets::type out, const detail::view_like<In>&... in) override { inner.into(out, in...); }
    void prepare(const detail::view_like<In>&... in) override { inner.prepare(in...); }
    std::string measure(const detail::view_like<In>&... in) override { return inner.measure(in...); }
    std::string explain(const detail::view_like<In>&... in) override { return inner.explain(in...); }
    void reset() override { inner.reset(); }
    [[nodiscard]] const detail::runner& runner() const override { return inner.held(); }

    program clone(const std::type_info& backend_type, const void* tag) const override {
      using own = typename Context::backend_type;
      if (backend_type != typeid(own)) detail::fail<error>({"clone: a program<...> can't change its backend"});
      if constexpr (std::is_copy_constructible_v<Function>) {
        return inner.clone(*static_cast<const own*>(tag));
      } else {
        detail::fail<error>({"clone: the program's function can't be copied"});
      }
    }

    detail::runnable<Context, Function> inner;
  };

  [[nodiscard]] callable& held() const {
    if (!self_) detail::fail<error>({"program: it is empty; assign one made by training or inference"});
    return *self_;
  }

  std::unique_ptr<callable> self_;
};

}  // namespace tenon

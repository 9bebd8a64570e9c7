#pragma once

#include "../core/tensor.hpp"
#include "../graph/dispatch.hpp"
#include "../ops/shapes/sizes.hpp"
#include "evaluate.hpp"
#include "state_arguments.hpp"

namespace tenon {
namespace detail {

template <class X>
concept Fill = Expression<X> || Scalar<X>;

/// What parameters and states share.
template <class T, class Shape, variable::role Role>
class variable_handle : public variable_holder {
  static_assert(is_static<Shape> || Role == variable::role::state, "a parameter can't have a dynamic axis");

 public:
  using value_type = T;
  using shape_type = Shape;
  using context_type = context<void, stage::free>;

  /// Dynamic axes have extent 0.
  variable_handle() : variable_holder(Role, smallest_extents<Shape>, sizeof(T)) {}

  /// A copy of the current elements, on the host.
  [[nodiscard]] tensor<T, Shape> get() const { return access::make<tensor<T, Shape>>(elements()); }

  [[nodiscard]] T item() const { return get().item(); }

  /// Replaces the elements by those of an expression, or all by one number. Programs see them at their next call.
  template <Fill X>
  void set(const X& source) {
    refuse_in_program();
    fill(source);
  }

 protected:
  explicit variable_handle(const axes& sizes) : variable_holder(Role, sizes, sizeof(T)) {}

  template <class X>
  void fill(const X& source) {
    if constexpr (Scalar<X>) {
      check_fits<T>("set", source);
      const int64_t count = is_static<Shape> ? static_extents<Shape>.product() : own_extents().product();
      vector<T> fresh(static_cast<size_t>(count));
      const auto element = static_cast<T>(source);
      fill_elements(fresh.data(), count, &element, sizeof element);
      write(fresh.data());
    } else {
      const tensor<T, Shape> fresh = to(backend::eigen, source);
      if constexpr (!is_static<Shape>) check_assignable(own_extents(), access::contents(fresh).layout.extents);
      write(fresh.data());
    }
  }
};

}  // namespace detail

/// Data that a program reads anew on every call. It starts as zeros, unless it is given a number or a tensor. Its
/// dynamic axes get their extents when it is made, or when another is assigned to it.
template <Element T, class Shape = shape<>>
class state : public detail::variable_handle<T, Shape, detail::variable::role::state> {
  using handle = detail::variable_handle<T, Shape, detail::variable::role::state>;

 public:
  state() = default;

  explicit state(const extents& sizes) : handle(detail::complete_extents(detail::static_extents<Shape>, sizes)) {}

  template <detail::Fill X>
  explicit state(const X& initial) {
    if constexpr (detail::is_static<Shape>) {
      this->fill(initial);
    } else {
      static_assert(Expression<X>, "state: a shape with a dynamic axis takes extents{...} or a tensor, not a number");
      const tensor<T, Shape> fresh = to(backend::eigen, initial);
      this->replace(new detail::variable(detail::variable::role::state,
                                         detail::copy_region(detail::access::contents(fresh), detail::host)));
    }
  }

  /// Outside a program.
  [[nodiscard]] std::int64_t extent(int axis) const { return this->own_extent(axis); }
};

template <Element T, class Shape>
struct detail::states_in<state<T, Shape>> {
  static constexpr size_t count = 1;
  static void for_each(auto& own, const auto& function) { function(own); }
};

/// Inside a program: writes `source` to a state or a parameter on every call. Later reads see the new elements.
template <class T, class Shape, detail::variable::role Role, Expression X, class Compiled = detail::compiled_backends>
void assign(const detail::variable_handle<T, Shape, Role>& target, const X& source) {
  static_assert(std::is_same_v<detail::element_t<X>, T> || detail::is_mistaken<detail::shape_t<X>>,
                "assign: both sides must have the same element type; use cast<T>");
  detail::report<detail::assignment<Shape, detail::shape_t<X>>>();
  detail::in_program<detail::context_t<X>, detail::stage::inference>("assign", Compiled{}, [&](auto where) {
    detail::record_assignment(target, detail::kind_of<T>, detail::lower<decltype(where)>(source));
  });
}

/// Likewise, with one number for every element.
template <class T, class Shape, detail::variable::role Role>
void assign(const detail::variable_handle<T, Shape, Role>& target, detail::Scalar auto number) {
  detail::check_fits<T>("assign", number);
  T element = static_cast<T>(number);
  if constexpr (!detail::is_static<Shape>) return assign(target, detail::filled_like(element, target));
  const detail::axes sizes = detail::static_extents<Shape>;
  const detail::region everywhere{&element, {sizes, {sizes.rank}}, sizeof(T)};
  detail::recording::required("assign");
  detail::record_assignment(target, detail::kind_of<T>,
                            detail::recording::issue(detail::make_constant(detail::kind_of<T>, everywhere)));
}

}  // namespace tenon

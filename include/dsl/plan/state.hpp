#pragma once

#include "../core/expression.hpp"
#include "../core/tensor.hpp"
#include "copy_step.hpp"
#include "dispatch.hpp"

namespace tenon {
namespace detail {

template <class X>
concept Fill = Expression<X> || Scalar<X>;

/// What parameters and states share. A copy is deep. Assigning, by copy or move, writes into the same variable, so
/// that programs which have recorded it see the new elements.
template <class T, class Shape, variable::role Role>
class variable_handle {
  static_assert(is_static<Shape>, "a parameter or state can't have a dynamic axis");

 public:
  using value_type = T;
  using shape_type = Shape;
  using context_type = context<void, stage::free>;

  variable_handle() : contents_(make()) {}
  variable_handle(const variable_handle& other) : contents_(other.subject().clone()) {}
  variable_handle(variable_handle&&) noexcept = default;
  ~variable_handle() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): a variable may be written from itself
  variable_handle& operator=(const variable_handle& other) {
    write(other.subject().read().data);
    return *this;
  }

  /// A copy of the current elements, on the host.
  [[nodiscard]] tensor<T, Shape> get() const {
    return access::make<tensor<T, Shape>>(copy_region(subject().read(), host));
  }

  [[nodiscard]] T item() const { return get().item(); }

  /// Replaces the elements by those of an expression, or all by one number. Programs see them at their next call.
  template <Fill X>
  void set(const X& source) {
    if (recording::active != nullptr)
      fail<error>({"set: inside a program, write to a state with assign(state, value)"});
    fill(source);
  }

 protected:
  template <class X>
  void fill(const X& source) {
    if constexpr (Scalar<X>) {
      vector<T> elements(static_cast<size_t>(static_extents<Shape>.product()));
      for (T& element : elements) element = static_cast<T>(source);
      write(elements.data());
    } else {
      const tensor<T, Shape> elements = to(backend::eigen, source);
      write(elements.data());
    }
  }

 private:
  friend struct access;

  void write(const void* elements) {
    if (!contents_) contents_ = make();
    contents_->write(elements);
  }

  static variable_ptr make() { return variable::zeros(Role, static_extents<Shape>, sizeof(T)); }

  [[nodiscard]] variable& subject() const {
    if (!contents_) fail<error>({"a parameter or state was used after it was moved from"});
    return *contents_;
  }

  variable_ptr contents_;
};

[[gnu::cold]] inline void record_assignment(const variable_ptr& target, element_kind element, ticket source) {
  recording& recorded = recording::required("assign");
  const edge inputs[] = {lower_variable(element, target, recording::now()), recording::redeem(source)};
  const size_t written[] = {0};
  recorded.write(new copy_step("assign", element.size), inputs, written);
}

}  // namespace detail

/// Data that a program reads anew on every call. It starts as zeros, unless it is given a number or a tensor.
template <Element T, class Shape = shape<>>
class state : public detail::variable_handle<T, Shape, detail::variable::role::state> {
 public:
  state() = default;

  template <detail::Fill X>
  explicit state(const X& initial) {
    this->fill(initial);
  }
};

/// Inside a program: writes `source` to `target` on every call. Later reads see the new elements.
template <class T, class Shape, Expression X, class Compiled = detail::compiled_backends>
void assign(const state<T, Shape>& target, const X& source) {
  static_assert(std::is_same_v<detail::element_t<X>, T>,
                "assign: both sides must have the same element type; use cast<T>");
  detail::report<detail::assignment<Shape, detail::shape_t<X>>>();
  detail::in_program<detail::context_t<X>, detail::stage::inference>("assign", Compiled{}, [&](auto where) {
    detail::record_assignment(detail::access::contents(target), detail::kind_of<T>,
                              detail::lower<decltype(where)>(source));
  });
}

}  // namespace tenon

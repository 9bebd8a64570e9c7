#pragma once

#include "elements.hpp"

namespace tenon {
namespace detail {
TENON_DETAIL_RULE(value_count, ==, "tensor: give exactly one value for each element");

/// Inside a program, a copy of a captured tensor is that tensor, so that passing one by value loses nothing.
TENON_LINKED region copy_of_tensor(const region& source, const location& where) {
  return source.is_captured_here() ? source : copy_region(source, where);
}

/// Copies, and says so, if the layouts are the same.
TENON_LINKED bool copy_in_place(const region& target, const region& source) {
  if (!target.owner || target.layout != source.layout) return false;
  target.check_not_captured();
  target.settle();
  source.settle();
  target.note_write();
  copy_bytes(target.data, target.where, source.data, source.where, target.bytes());
  return true;
}

/// A tensor no longer has this memory. The programs that have captured it record again, and find what is in its place.
TENON_LINKED void note_replaced(const shared<block>& old) noexcept {
  if (old && old->is_captured && program_being_recorded::active == nullptr) ++old->replacements;
}

TENON_LINKED void replace_memory(region& contents, shared<block>& given_away, const region& fresh) {
  if (contents.owner) contents.check_not_captured();
  note_replaced(contents.owner);
  note_replaced(given_away);
  given_away = {};
  contents = fresh;
}

}  // namespace detail

/// An array that owns its elements, which are on the heap or the device. It copies as a value.
template <Element T, class Shape, class Backend = backend::eigen_t, class Layout = row_major>
class tensor : public detail::elements<T, Shape, Backend> {
  using base = detail::elements<T, Shape, Backend>;
  using base::contents_;

 public:
  using layout_type = Layout;

  /// Zeros. Dynamic axes have extent 0.
  tensor() : tensor(tenon::extents(detail::smallest_extents<Shape>)) {}

  /// Zeros.
  explicit tensor(const tenon::extents& sizes, Backend tag = {})
      : base(allocate(detail::complete_extents(detail::static_extents<Shape>, sizes), tag)) {
    const detail::location where = detail::locator<Backend>::find(tag);
    if (contents_.bytes() > 0) where.space->clear(contents_.data, contents_.bytes(), where);
  }

  /// All elements, in row-major order whatever the layout.
  template <detail::Scalar... Numbers>
  requires(sizeof...(Numbers) > 0) explicit(sizeof...(Numbers) == 1 && Shape::rank > 0) tensor(Numbers... numbers)
      : base(allocate(detail::smallest_extents<Shape>, Backend{})) {
    static_assert(detail::is_static<Shape>, "tensor: a shape with a dynamic axis takes extents{...}, not values");
    constexpr std::int64_t count = sizeof...(Numbers);
    if constexpr (detail::is_static<Shape>)
      detail::expect<detail::value_count, count, detail::smallest_extents<Shape>.product()>();
    const T listed[] = {static_cast<T>(numbers)...};
    T arranged[count];
    for (std::int64_t i = 0; i < count; ++i) arranged[detail::offset_of(contents_.layout, i)] = listed[i];
    detail::copy_bytes(contents_.data, contents_.where, arranged, detail::host, sizeof arranged);
  }

  /// Evaluates an expression.
  template <Expression X>
  tensor(const X& source) : base({}) {
    *this = source;
  }

  tensor(const tensor& other) : base(detail::copy_of_tensor(other.contents_, other.contents_.where)) {}
  tensor(tensor&& other) noexcept : base(other.release()) {}
  ~tensor() { detail::note_replaced(contents_.owner); }

  // Only a tensor with a name can be assigned to: `p.get() = x` would change nothing.

  tensor& operator=(const tensor& other) & {
    if (this == &other) return *this;
    other.contents_.check_not_captured();
    if (!detail::copy_in_place(contents_, other.contents_)) {
      replace(detail::copy_region(other.contents_, other.contents_.where));
    }
    return *this;
  }

  /// If a program has captured this tensor, the elements are copied to where it expects them, unless the user may
  /// have a pointer to them.
  tensor& operator=(tensor&& other) & {  // NOLINT(performance-noexcept-move-constructor)
    if (this == &other) return *this;
    const bool stays = contents_.owner && contents_.owner->is_captured && other.contents_.owner &&
                       !other.contents_.owner->is_exposed && !other.contents_.is_captured_here() &&
                       contents_.where.device == other.contents_.where.device;
    if (!stays || !detail::copy_in_place(contents_, other.contents_)) replace(other.contents_);
    other.release();
    return *this;
  }

  /// Evaluates an expression, which may read this tensor. The elements stay where they are unless an extent changes.
  template <Expression X>
  tensor& operator=(const X& source) & {
    if constexpr (detail::fits_tensor<T, Shape, Backend, X>) {
      if (detail::evaluation<X, Backend>::overwrite(source, contents_)) return *this;
      const detail::region fresh = detail::evaluation<X, Backend>::assign(
          source, contents_, detail::static_extents<Shape>, Layout::order(Shape::rank));
      if (fresh.owner) replace(fresh);
    } else {
      detail::explain_misfit<T, Shape, Backend, X>();
    }
    return *this;
  }

  [[nodiscard]] T& operator()(std::integral auto... index) & { return exposed().at(index...); }
  [[nodiscard]] const T& operator()(std::integral auto... index) const& { return this->at(index...); }

  /// The elements in memory order.
  [[nodiscard]] std::span<T> span() & { return exposed().all(); }
  [[nodiscard]] std::span<const T> span() const& { return this->all(); }

  /// A host or device address, according to the backend.
  [[nodiscard]] T* data() { return exposed().first(); }
  [[nodiscard]] const T* data() const { return this->first(); }

 private:
  friend struct detail::access;
  tensor(detail::access /*key*/, detail::region contents) : base(std::move(contents)) {}

  static detail::region allocate(const detail::axes& sizes, Backend tag) {
    return detail::allocate_region(detail::laid_out<Layout>(sizes), sizeof(T), detail::locator<Backend>::find(tag));
  }

  /// Leaves a tensor with no elements, which can be assigned to.
  detail::region release() noexcept {
    if (contents_.owner && contents_.owner->is_captured) given_away_ = contents_.owner;
    detail::region empty{nullptr, {}, sizeof(T), contents_.where, {}};
    empty.layout.extents.rank = empty.layout.strides.rank = Shape::rank > 0 ? Shape::rank : 1;
    return std::exchange(contents_, std::move(empty));
  }

  void replace(const detail::region& fresh) { detail::replace_memory(contents_, given_away_, fresh); }

  tensor& exposed() {
    detail::block* const owner = contents_.owner.get();
    if (owner != nullptr && !owner->is_exposed.load(std::memory_order_relaxed)) owner->is_exposed = true;
    return *this;
  }

  detail::shared<detail::block> given_away_;  ///< captured memory that it has been moved from, as by std::swap
};

template <Expression X>
requires(!requires { typename X::layout_type; }) tensor(const X&)
->tensor<detail::element_t<X>, detail::shape_t<X>, detail::backend_t<X>>;

namespace detail {

/// The elements of any expression: its own, if they are in that order and place already.
template <class X>
region row_major_on_host(const X& x) {
  if constexpr (Stored<X>) {
    access::contents(x).check_not_captured();
    if (access::contents(x).layout.is_row_major()) return host_readable(access::contents(x));
  }
  using evaluated = tensor<element_t<X>, shape_t<X>, backend_t<X>>;
  return host_readable(access::contents(static_cast<const evaluated&>(evaluated(x))));
}

}  // namespace detail

/// A copy on another backend or device. A tensor keeps its layout.
template <class Backend, Expression X>
auto to(Backend tag, const X& source) {
  if constexpr (requires { typename X::layout_type; }) {
    using result = tensor<detail::element_t<X>, detail::shape_t<X>, Backend, typename X::layout_type>;
    const detail::location where = detail::locator<Backend>::find(tag);
    return detail::access::make<result>(
        detail::copy_of_tensor(detail::access::contents(detail::as_stored(source)), where));
  } else {
    tensor evaluated = source;
    if constexpr (std::is_same_v<Backend, backend::eigen_t> && std::is_same_v<detail::backend_t<X>, Backend>) {
      return evaluated;
    } else {
      return to(tag, evaluated);
    }
  }
}

}  // namespace tenon

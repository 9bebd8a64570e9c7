#pragma once

#include "../runtime/program.hpp"
#include "module.hpp"

namespace tenon {
namespace detail {

/// The outputs that were noted during one call of a model, by name. A layer's second call has "#2" after its name.
class layer_outputs {
 public:
  struct entry {
    std::string name;
    value_id output;
    const std::type_info* element;
  };

  /// From the notes of the active recording, starting at `first`.
  layer_outputs(inventory members, size_t first);

  [[nodiscard]] const entry* find(std::string_view name) const {
    for (const entry& known : entries) {
      if (known.name == name) return &known;
    }
    return nullptr;
  }

  [[nodiscard]] value_id require(std::string_view name, const std::type_info& element) const;

  [[nodiscard]] const inventory& members() const { return members_; }

  vector<entry> entries;

 private:
  inventory members_;
};

namespace op {

/// Input 0 as it is, once it has been found to have these extents.
template <class Shape>
struct tapped : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    check = assignable(static_extents<Shape>, x);
    if (check.failed()) check.sentence = "tap: the layer's output must have the shape that is given";
    return x;
  }
};

}  // namespace op

/// What a model gives, or the first of several.
template <class Y>
auto leading_value(const Y& y) {
  if constexpr (is_tuple<Y>) {
    return leading_value(std::get<0>(y));
  } else {
    return hold<context_t<Y>>(y);
  }
}

template <class Shape, class Y>
auto tapped_value(const layer_outputs& seen, std::string_view name, const Y& y) {
  using result = value_like<context_t<Y>, operand<floating<element_t<Y>>, Shape>>;
  if (name.empty() && !Floating<element_t<Y>>) fail<error>({"tap: only floating outputs can be tapped"});
  const value_id output = name.empty() ? lower<context_t<Y>>(y) : seen.require(name, typeid(element_t<result>));
  return hold<context_t<Y>>(apply(op::tapped<Shape>{}, result(access{}, output)));
}

template <class... Shapes, class Module, class... X>
auto tapped_values(const Module& model, const std::string_view* names, const X&... x) {
  if constexpr ((InProgram<context_t<X>> || ...)) {
    const size_t first = recording::required("tap").notes.size();
    const auto y = leading_value(model(x...));
    const layer_outputs seen(inventory_of(model), first);
    const auto next = [&] { return *names++; };
    return std::tuple<decltype(tapped_value<Shapes>(seen, "", y))...>{tapped_value<Shapes>(seen, next(), y)...};
  } else {
    return inference(
        type_at<0, backend_t<X>...>{}, [&](auto... in) { return tapped_values<Shapes...>(model, names, in...); },
        for_one_call())(x...);
  }
}

}  // namespace detail

/// Calls `model(x...)`, and gives the output of the layer with this name, which has this shape. In a program,
/// gradients flow through it, and the steps that nothing needs are dropped.
template <class Shape, class Module, Expression... X>
auto tap(const Module& model, std::string_view name, const X&... x) {
  return std::get<0>(detail::tapped_values<Shape>(model, &name, x...));
}

/// Likewise a tuple for several layers, from one call. The name "" stands for the model itself.
template <class... Shapes, class Module, std::size_t Count, Expression... X>
auto tap(const Module& model, const std::string_view (&names)[Count], const X&... x) {
  static_assert(Count == sizeof...(Shapes), "tap: give one shape for each name");
  return detail::tapped_values<Shapes...>(model, &names[0], x...);
}

}  // namespace tenon

#pragma once

#include "module.hpp"

namespace tenon {
namespace detail {

/// Calls `visit` with the parameters that are at one place in each of these members.
template <class Visit, class First, class... Rest>
void visit_parameters(const Visit& visit, First& first, Rest&... rest) {
  using own = std::remove_const_t<First>;
  const auto inner = [&](auto&... members) { visit_parameters(visit, members...); };
  if constexpr (requires { own::is_parameter; }) {
    visit(first, rest...);
  } else if constexpr (Reflected<own>) {
    const auto member = [&](auto field) {
      inner(boost::hana::second(field)(first), boost::hana::second(field)(rest)...);
    };
    boost::hana::unpack(boost::hana::accessors<own>(), [&](auto... field) { (member(field), ...); });
  } else if constexpr (ListsItself<own>) {
    own::visit_own_members(inner, first, rest...);
  } else if constexpr (Chain<own>) {
    const auto layer = [&]<size_t Place>(std::index_sequence<Place> /*place*/) {
      inner(get<Place>(first), get<Place>(rest)...);
    };
    [&]<size_t... Place, class... Layers>(const slots<std::index_sequence<Place...>, Layers...>& /*layers*/) {
      (layer(std::index_sequence<Place>{}), ...);
    }
    (access::contents(first));
  } else if constexpr (Sequence<own>) {
    for (size_t place = 0; place < std::tuple_size_v<own>; ++place) inner(first[place], rest[place]...);
  }
}

}  // namespace detail

namespace nn {

/// Calls `function(p, others...)` for each parameter of a module, with those at the same place in other modules of its
/// type. A function that takes one more argument gets the parameter's name first. Tied parameters come once.
template <class Function, class Module, class... Others>
void for_each_parameter(Function function, Module&& model, Others&&... others) {
  using namespace detail;
  using own = std::remove_cvref_t<Module>;
  constexpr bool fit =
      (!requires { typename own::lists_variables; } && ... && std::is_same_v<own, std::remove_cvref_t<Others>>);
  static_assert(fit, "for_each_parameter: it takes modules, all of one type");
  if constexpr (fit) {
    const vector<named_variable> all = variables_of(model);
    size_t next = 0;
    numbering met;
    const auto visit = [&](auto&... each) {
      const variable* const subjects[] = {access::contents(each).get()...};
      while (all[next].subject.get() != subjects[0]) ++next;
      const std::string& name = all[next++].name;
      const size_t before = met.size();
      for (const variable* subject : subjects) met.add(subject);
      if (met.size() == before) return;
      if constexpr (std::is_invocable_v<Function&, decltype(each)...>) {
        function(each...);
      } else {
        function(name, each...);
      }
    };
    visit_parameters(visit, model, others...);
  }
}

}  // namespace nn
}  // namespace tenon

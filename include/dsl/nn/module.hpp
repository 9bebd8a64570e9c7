#pragma once

#include <array>
#include <boost/hana/accessors.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/define_struct.hpp>

#include "parameter.hpp"

/// Declares the members of a module, as `(type, name)` pairs, so that optimisers and files can find its weights.
#define TENON_MODULE(...) BOOST_HANA_DEFINE_STRUCT(__VA_ARGS__)

namespace tenon {
namespace detail {

/// A parameter or state of a module, under the name that PyTorch would give it.
struct named_variable {
  std::string name;
  variable_ptr subject;
  const std::type_info* element;
};

template <class X>
concept Reflected = boost::hana::Struct<X>::value;

/// A std::array. Assigning to a vector would replace its parameters rather than write into them.
template <class X>
concept Sequence = requires(const X& items) {
  std::begin(items);
  std::tuple_size<X>::value;
};

/// What a module may hold besides weights. Any other member might hide some, which would silently not be trained.
template <class X>
concept Setting = std::is_arithmetic_v<X> || std::is_enum_v<X> || std::is_empty_v<X> || Stored<X> ||
    std::is_convertible_v<X, std::string_view>;

[[gnu::cold, gnu::noinline]] inline void list_variable(vector<named_variable>& found, const std::string& path,
                                                       const variable_ptr& subject, const std::type_info& element) {
  check_not_moved(subject);
  found.push_back({path.empty() ? "weight" : path.substr(1), subject, &element});
}

template <class X>
void list_variables(vector<named_variable>& found, const std::string& path, const X& member) {
  if constexpr (Holds<X, variable_ptr>) {
    list_variable(found, path, access::contents(member), typeid(element_t<X>));
  } else if constexpr (Reflected<X>) {
    boost::hana::unpack(boost::hana::accessors<X>(), [&](auto... field) {
      (list_variables(found, text({path, ".", boost::hana::first(field).c_str()}), boost::hana::second(field)(member)),
       ...);
    });
  } else if constexpr (requires { typename X::numbers_layers; }) {
    unpack(access::contents(member), [&](const auto&... layer) {
      [[maybe_unused]] int64_t place = 0;
      (list_variables(found, text({path, ".", place++}), layer), ...);
    });
  } else if constexpr (requires { typename X::lists_variables; }) {
    for (const auto& item : member) found.push_back(access::contents(item));
  } else if constexpr (Sequence<X>) {
    int64_t place = 0;
    for (const auto& item : member) list_variables(found, text({path, ".", place++}), item);
  } else {
    static_assert(
        Setting<X>,
        "module: a member must be a layer, a parameter, a state, a struct with TENON_MODULE, or a std::array of "
        "these; declare anything else outside TENON_MODULE, and give that macro to a layer of yours that holds data");
  }
}

[[gnu::cold]] inline vector<named_variable> sift(const vector<named_variable>& all, bool modes) {
  vector<named_variable> kept;
  for (const named_variable& entry : all) {
    if ((entry.subject->kind == variable::role::mode) == modes) kept.push_back(entry);
  }
  return kept;
}

/// The parameters and states of a module, or else its layers' modes, in the order of their declaration.
template <class Module>
[[gnu::cold]] vector<named_variable> variables_of(const Module& root, bool modes = false) {
  vector<named_variable> found;
  list_variables(found, "", root);
  return sift(found, modes);
}

[[gnu::cold]] inline void set_frozen(const vector<named_variable>& variables, bool frozen) {
  for (const named_variable& entry : variables) {
    if (entry.subject->frozen != frozen) ++entry.subject->revision;
    entry.subject->frozen = frozen;
  }
}

}  // namespace detail

/// Keeps optimisers from changing the parameters of a module, or with `false` lets them again. Gradients still flow
/// through it. Programs that use it record again at their next call.
template <class Module>
void freeze(Module&& root, bool frozen = true) {
  detail::set_frozen(detail::variables_of(root), frozen);
}

}  // namespace tenon

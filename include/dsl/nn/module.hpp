#pragma once

#include <array>
#include <boost/hana/accessors.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/define_struct.hpp>
#include <boost/hana/length.hpp>

#include "observed.hpp"
#include "parameter.hpp"
#include "unlisted.hpp"

/// Declares the members of a module, as `(type, name)` pairs, so that optimisers and files can find its weights.
#define TENON_MODULE(...) \
  BOOST_HANA_DEFINE_STRUCT(__VA_ARGS__); \
  ::tenon::detail::labeller tenon_labeller { ::tenon::detail::access{}, *this }

namespace tenon {
namespace nn {

/// A second name, in files, for a parameter that a module uses twice. Both are relative to the module that has
///
///     static constexpr nn::tie tied[] = {{"head.weight", "embed.weight"}};
struct tie {
  constexpr tie(const char* second_name, const char* own_name) : alias(second_name), name(own_name) {}

  /// As a statement: from now on `a` is the parameter `b`, and so it is in copies of a module that has both.
  template <class Parameter>
  requires Parameter::is_parameter tie(Parameter& a, const Parameter& b) { tie_variables(a, b); }

  const char* alias = "";
  const char* name = "";
};

/// What files call a member, where that can't be its name in C++:
///
///     static constexpr nn::stored_as stored[] = {{"new_", "new"}, {"rest", "blocks", 1}};
///
/// An empty key adds nothing to the keys inside the member. The items of an array count from `first`, and `separator`
/// stands before each number.
struct stored_as {
  std::string_view member;
  std::string_view key;
  std::int64_t first = 0;
  std::string_view separator = ".";
};

}  // namespace nn

namespace detail {

/// A parameter or state of a module, under the name that PyTorch would give it.
struct named_variable {
  std::string name;
  variable_ptr subject;
  const std::type_info* element;
};

/// A module or a layer. Its name is empty if it is the root.
struct named_layer {
  std::string name;
  layer_identity identity;
  span<const nn::tie> ties;
};

/// What a module holds, in the order of its declaration.
struct inventory {
  vector<named_variable> variables;
  vector<named_layer> layers;
  bool has_hidden_layers = false;
  bool has_renamed_members = false;

  [[nodiscard, TENON_COLD]] TENON_LINKED numbering numbered() const {
    numbering all;
    for (const named_variable& entry : variables) all.add(entry.subject.get());
    return all;
  }

  /// A path has a dot before each name.
  [[TENON_COLD]] TENON_LINKED void add(const std::string& path, const variable_ptr& subject,
                                       const std::type_info& element) {
    check_not_moved(subject);
    variables.push_back({path.empty() ? "weight" : path.substr(1), subject, &element});
  }

  [[TENON_COLD]] TENON_LINKED void add(const std::string& path, layer_identity identity,
                                       span<const nn::tie> ties = {}) {
    layers.push_back({path.empty() ? path : path.substr(1), identity, ties});
  }
};

template <class X>
concept Reflected = boost::hana::Struct<X>::value;

template <class X>
concept ListsItself = requires {
  &X::list_own_members;
};

// In a template, nvcc finds the length of such an array only once it has been asked for its size.
template <class X>
concept Tied = requires {
  sizeof(X::tied);
  span<const nn::tie>(X::tied);
};

template <class X>
concept Renames = requires {
  sizeof(X::stored);
  span<const nn::stored_as>(X::stored);
};

template <class X>
constexpr nn::stored_as storage_of(std::string_view member) {
  for (const nn::stored_as& each : X::stored) {
    if (each.member == member) return each;
  }
  return {{}, member};
}

template <class X>
inline constexpr size_t renamed_members = boost::hana::unpack(boost::hana::accessors<X>(), [](auto... field) {
  return (size_t{0} + ... + size_t{!storage_of<X>(boost::hana::first(field).c_str()).member.empty()});
});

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

template <class X>
void list_members(inventory& found, const std::string& path, const X& member, nn::stored_as place = {});

template <class Module, class X>
void list_member_of(inventory& found, const std::string& path, const char* name, const X& member) {
  static_assert(renamed_members<Module> == std::size(Module::stored),
                "module: each entry of `stored` must name another member of TENON_MODULE");
  const nn::stored_as place = storage_of<Module>(name);
  found.has_renamed_members = true;
  list_members(found, text({path, place.key.empty() ? "" : ".", place.key}), member, place);
}

template <class X>
void list_members(inventory& found, const std::string& path, const X& member, [[maybe_unused]] nn::stored_as place) {
  if constexpr (Holds<X, variable_ptr>) {
    found.add(path, access::contents(member), typeid(element_t<X>));
  } else if constexpr (Reflected<X>) {
    // The macro adds one member.
    found.has_hidden_layers |= hides_layers<X, decltype(boost::hana::length(boost::hana::accessors<X>()))::value + 2>();
    if constexpr (Tied<X>) {
      found.add(path, identity_of(member), X::tied);
    } else {
      found.add(path, identity_of(member));
    }
    boost::hana::unpack(boost::hana::accessors<X>(), [&](auto... field) {
      if constexpr (Renames<X>) {
        (list_member_of<X>(found, path, boost::hana::first(field).c_str(), boost::hana::second(field)(member)), ...);
      } else {
        (list_members(found, text({path, ".", boost::hana::first(field).c_str()}), boost::hana::second(field)(member)),
         ...);
      }
    });
  } else if constexpr (ListsItself<X>) {
    found.add(path, identity_of(member));
    member.list_own_members(found, path);
  } else if constexpr (Chain<X>) {
    found.add(path, identity_of(member));
    unpack(access::contents(member), [&](const auto&... layer) {
      [[maybe_unused]] int64_t number = 0;
      (list_members(found, text({path, ".", number++}), layer), ...);
    });
  } else if constexpr (requires { typename X::lists_variables; }) {
    for (const auto& item : member) found.variables.push_back(access::contents(item));
  } else if constexpr (requires { typename X::cached_type; }) {
    const char* const names[] = {".keys", ".values", ".length"};
    const char* const* next = names;
    states_in<X>::for_each(member, [&](const auto& own) { list_members(found, path + *next++, own); });
  } else if constexpr (Sequence<X>) {
    for (const auto& item : member) list_members(found, text({path, place.separator, place.first++}), item);
  } else {
    static_assert(
        Setting<X>,
        "module: a member must be a layer, a parameter, a state, a struct with TENON_MODULE, or a std::array of "
        "these; declare other data outside TENON_MODULE, and give that macro to a layer of yours that holds data");
    if constexpr (std::is_empty_v<X> && !std::is_same_v<X, absent>) found.add(path, identity_of(member));
  }
}

template <Reflected X>
struct states_in<X> {
  template <class Field>
  using member = std::remove_cvref_t<decltype(boost::hana::second(std::declval<Field>())(std::declval<const X&>()))>;

  static constexpr size_t count = boost::hana::unpack(
      boost::hana::accessors<X>(),
      []<class... Field>(Field... /*all*/) { return (size_t{0} + ... + state_count<member<Field>>); });

  /// It is apart from `for_each`, which is a template, so that a mistake gives one error.
  static void check_members() {
    constexpr bool has_only_states =
        boost::hana::unpack(boost::hana::accessors<X>(),
                            []<class... Field>(Field... /*all*/) { return (StateArgument<member<Field>> && ...); });
    static_assert(has_only_states,
                  "program: a module that is an argument may hold only states and caches; capture a model instead");
  }

  static void for_each(auto& module, const auto& function) {
    check_members();
    const auto visit = [&]<class Field>(Field field) {
      if constexpr (StateArgument<member<Field>>)
        states_in<member<Field>>::for_each(boost::hana::second(field)(module), function);
    };
    boost::hana::unpack(boost::hana::accessors<X>(), [&](auto... field) { (visit(field), ...); });
  }
};

template <class Module>
[[gnu::cold]] inventory inventory_of(const Module& root) {
  inventory found;
  list_members(found, "", root);
  return found;
}

/// Tells the variables their names, so that a program can say in which layer a step is. An outer module is finished
/// after those in it, so its names are the ones that stay.
[[TENON_COLD]] TENON_LINKED void label_variables(const inventory& found) {
  if (recording::active != nullptr) return;  // there a copy shares the variables of another module
  for (const named_variable& entry : found.variables) entry.subject->label = entry.name;
}

/// A module's last member. Tenon's own layers do without: a name such as "weight" would say nothing.
struct labeller {
  template <class Module>
  labeller(access /*key*/, const Module& finished) {
    label_variables(inventory_of(finished));
  }
};

[[TENON_COLD]] TENON_LINKED vector<named_variable> sift(const vector<named_variable>& all, bool modes = false) {
  vector<named_variable> kept;
  for (const named_variable& entry : all) {
    if ((entry.subject->kind == variable::role::mode) == modes) kept.push_back(entry);
  }
  return kept;
}

/// It throws if the module has layers that it doesn't list.
template <class Module>
[[gnu::cold]] inventory whole_inventory_of(const Module& root) {
  inventory found = inventory_of(root);
  check_listed(&root, sizeof root, found.numbered(), found.has_hidden_layers);
  return found;
}

/// The parameters and states of a module, or else its layers' modes.
template <class Module>
[[gnu::cold]] vector<named_variable> variables_of(const Module& root, bool modes = false) {
  return sift(whole_inventory_of(root).variables, modes);
}

[[TENON_COLD]] TENON_LINKED void set_frozen(const vector<named_variable>& variables, bool frozen) {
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

#pragma once

#include "../runtime/variable_holder.hpp"

// Finds the layers that are members of a module but not in its TENON_MODULE, and so would be neither trained nor saved.
namespace tenon::detail {

/// Those that lie inside the module itself, at any depth, are found by their addresses. `hidden` is from
/// `hides_layers`.
[[TENON_COLD]] TENON_LINKED void check_listed(const void* module, size_t bytes, const numbering& known, bool hidden) {
  if (hidden) {
    fail<error>(
        {"module: layers in a container or a std::unique_ptr beside TENON_MODULE would be neither trained nor saved; "
         "list a std::array of them in the macro"});
  }
  listed_holder::for_each([&](const listed_holder& each) {
    if (reinterpret_cast<std::uintptr_t>(&each) - reinterpret_cast<std::uintptr_t>(module) >= bytes) return;
    const variable_ptr& subject = access::contents(static_cast<const variable_holder&>(each));
    if (!subject || subject->kind == variable::role::state || known.find(subject.get()) < known.size()) return;
    fail<error>(
        {"module: a member, ",
         subject->kind == variable::role::mode ? "with dropout or running statistics"
                                               : text({"with a parameter of shape ", subject->layout.extents}),
         ", is declared beside TENON_MODULE, so it would be neither trained nor saved; list it in the macro. To "
         "keep it as it is, freeze it, or hold it by a pointer"});
  });
}

template <class X>
concept Layer = requires {
  typename X::hana_accessors_impl;
}
|| requires { typename X::chain_type; }
|| requires { X::is_parameter; }
|| requires { &X::list_own_members; };

/// A layer, or any container of them or pointer to one.
template <class X>
constexpr bool leads_to_layers() {
  if constexpr (Layer<X>) {
    return true;
  } else if constexpr (requires { typename X::element_type; }) {
    return leads_to_layers<typename X::element_type>();
  } else if constexpr (requires { typename X::second_type; }) {
    return leads_to_layers<typename X::second_type>();
  } else if constexpr (requires { requires !std::is_same_v<X, typename X::value_type>; }) {
    return leads_to_layers<typename X::value_type>();
  } else {
    return false;
  }
}

/// A container on the heap or a std::unique_ptr that has layers in it.
template <class X>
concept OwnsLayers = (
                         requires { typename X::deleter_type; } || requires { typename X::allocator_type; }) &&
                     leads_to_layers<X>();

/// Stands for any member in an aggregate's initialiser, or for any that doesn't own layers.
template <bool AnyAtAll, size_t Place>
struct any_member {
  template <class X>
  requires(AnyAtAll || !OwnsLayers<X>) operator X() const;
};

template <class Module, bool AnyAtAll, size_t... Place>
constexpr bool takes_members(std::index_sequence<Place...> /*places*/) {
  return requires {
    requires std::is_aggregate_v<Module>;
    Module{any_member<AnyAtAll, Place>{}...};
  };
}

/// Whether one of an aggregate's first `Count` or more members owns layers elsewhere in memory.
template <class Module, size_t Count>
constexpr bool hides_layers() {
  if constexpr (Count > 128 || !takes_members<Module, true>(std::make_index_sequence<Count>{})) {
    return false;
  } else if constexpr (!takes_members<Module, false>(std::make_index_sequence<Count>{})) {
    return true;
  } else {
    return hides_layers<Module, Count + 1>();
  }
}

}  // namespace tenon::detail

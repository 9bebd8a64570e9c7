#pragma once

#include "../nn/module.hpp"

namespace tenon::detail {

/// The keys that a module has in files. A tied parameter is there once for each of its names.
[[TENON_COLD]] TENON_LINKED vector<named_variable> stored_keys(const inventory& members) {
  vector<named_variable> keys = sift(members.variables);
  for (size_t later = 0; members.has_renamed_members && later < keys.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (keys[earlier].name == keys[later].name) fail<error>({"stored: two members have the key ", keys[later].name});
    }
  }
  for (const named_layer& layer : members.layers) {
    for (const nn::tie& tie : layer.ties) {
      named_variable added{text({layer.name, layer.name.empty() ? "" : ".", tie.alias}), {}, nullptr};
      const std::string name = text({layer.name, layer.name.empty() ? "" : ".", tie.name});
      bool plain = !added.name.empty();
      for (const char letter : added.name) plain &= letter > ' ' && letter != '"' && letter != '\\';
      for (const named_variable& known : keys) {
        plain &= known.name != added.name;
        if (known.name == name) added = {added.name, known.subject, known.element};
      }
      if (!added.subject) fail<error>({"tied: the module has no parameter ", name});
      if (!plain) {
        fail<error>({"tied: ", added.name, " must be a plain name that no member has; use ", name, " twice instead"});
      }
      keys.push_back(added);
    }
  }
  return keys;
}

template <class X>
inline constexpr bool holds_weights = !Setting<X> || std::is_empty_v<X>;
template <class X, size_t Count>
inline constexpr bool holds_weights<std::array<X, Count>> = holds_weights<X>;

template <class Module>
vector<named_variable> keys_of(const Module& root) {
  static_assert(holds_weights<Module>,
                "save and load take modules, parameters and states; for a tensor, use save_npy and load_npy");
  return stored_keys(whole_inventory_of(root));
}

}  // namespace tenon::detail

#pragma once

#include <map>
#include <vector>

#include "../core/nearest_name.hpp"
#include "tap.hpp"

namespace tenon::detail {

[[TENON_COLD]] TENON_RUNTIME layer_outputs::layer_outputs(inventory members, size_t first)
    : members_(std::move(members)) {
  std::multimap<const void*, const named_layer*> by_address;
  for (const named_layer& layer : members_.layers) by_address.emplace(layer.identity.address, &layer);
  std::map<std::string, int> calls;
  const vector<layer_note>& notes = recording::active->notes;
  for (size_t place = first; place < notes.size(); ++place) {
    const layer_note& note = notes[place];
    std::string name = note.name != nullptr ? note.name : "";
    for (auto [next, end] = by_address.equal_range(note.layer.address); next != end; ++next) {
      if (*next->second->identity.type == *note.layer.type) name = next->second->name;
    }
    if (name.empty()) continue;
    const int count = ++calls[name];
    entries.push_back({count == 1 ? name : text({name, "#", count}), note.output, note.element});
  }
}

[[TENON_COLD]] TENON_RUNTIME value_id layer_outputs::require(std::string_view name,
                                                             const std::type_info& element) const {
  if (const entry* found = find(name)) {
    if (*found->element != element) fail<error>({"tap: ", name, " gives another element type than the model does"});
    return found->output;
  }
  for (const named_layer& layer : members_.layers) {
    if (layer.name != name) continue;
    fail<error>({"tap: the output of ", name,
                 " was not seen: it must be called on a value of the program, and not through a copy; a module of "
                 "yours that is in no sequential must return observed(*this, y)"});
  }
  std::vector<std::string> names;
  for (const entry& known : entries) names.push_back(known.name);
  fail<error>({"tap: the model has no layer ", name, name_search(names).hint_for(name)});
}

}  // namespace tenon::detail

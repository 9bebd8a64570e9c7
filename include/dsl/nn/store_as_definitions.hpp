#pragma once

#include "encoding.hpp"
#include "store_as.hpp"

namespace tenon::detail {

[[TENON_COLD]] TENON_RUNTIME void store_variables(const vector<named_variable>& variables, weight_format format,
                                                  const compact_kernels& kernels) try {
  vector<named_variable> chosen;
  vector<variable_ptr> targets;
  numbering listed;
  for (const named_variable& key : variables) {
    if (key.subject->kind != variable::role::parameter || format_for(key, format) != format) continue;
    if (listed.add(key.subject.get()) == targets.size()) targets.push_back(chosen.push_back(key).subject);
  }
  const host_access writing(targets, true);
  vector<variable_ptr> staged;
  for (const named_variable& key : chosen) {
    const shared<variable::generator> compact = key.subject->compact();
    variable_ptr& fresh = staged.push_back({});
    if (format == (compact ? compact_weights::of(compact)->layout.format : weight_format::plain)) continue;
    fresh = format == weight_format::plain ? new variable(key.subject->kind, key.subject->read())
                                           : encoded(format, key.subject->read_once(), kernels);
    if (!fresh) fail<data_error>({"store_as: an element of ", key.name, " ", misfit_in(format)});
  }
  for (size_t place = 0; place < staged.size(); ++place) {
    if (staged[place]) host_access::take(*targets[place], *staged[place]);
  }
} catch (const std::bad_alloc&) {
  fail<memory_error>({"out of host memory in store_as"});
}

}  // namespace tenon::detail

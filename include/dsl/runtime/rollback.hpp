#pragma once

#include "schedule.hpp"

// A call that meets bad data changes nothing. Effects wait for the checks as long as they can; these two passes are for
// the checks that are left behind an effect, as when a second loss reads the weights that the first has updated.
namespace tenon::detail {

/// Moves the checks that don't depend on an effect, with the steps that they need, before the first effect.
[[gnu::cold]] inline void hoist_checks(draft& outline) {
  const size_t count = outline.steps.size();
  size_t first = 0;
  while (first < count && outline.steps[first].overwritten.empty()) ++first;
  const vector<size_t> is_late(outline.values.size());
  for (size_t time = first; time < count; ++time) {
    const draft::entry& current = outline.steps[time];
    size_t late = current.overwritten.empty() ? 0 : 1;
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      const size_t value = current.inputs[input];
      if (current.action->traits.reads(input) || outline.values[value].home) late |= is_late[value];
    }
    for (const size_t output : current.outputs) is_late[output] = late;
  }

  const vector<size_t> is_needed(outline.values.size());
  const vector<size_t> moves(count);
  for (size_t time = count; time-- > first;) {
    const draft::entry& current = outline.steps[time];
    moves[time] = current.action->traits.refuses_data && is_late[current.outputs[0]] == 0 ? 1 : 0;
    for (const size_t output : current.outputs) moves[time] |= is_needed[output];
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      if (current.action->traits.reads(input)) is_needed[current.inputs[input]] |= moves[time];
    }
  }

  vector<draft::entry> ordered;
  for (const bool early : {true, false}) {
    for (size_t time = 0; time < count; ++time) {
      if ((time < first || moves[time] != 0) == early) ordered.push_back(outline.steps[time]);
    }
  }
  outline.steps = std::move(ordered);
}

/// Saves, before job `first`, the variables that are written before the last check. Appends the jobs that restore them,
/// and gives their number. If the plan `checks_all`, any job may throw.
[[gnu::cold]] inline size_t add_rollback(vector<schedule::job>& jobs, size_t first, vector<schedule::store>& stores,
                                         executor& device, bool checks_all) {
  size_t end = jobs.size();
  while (!checks_all && end > first && !jobs[end - 1].refuses_data) --end;
  vector<size_t> at_risk;
  for (size_t time = first; time < end; ++time) {
    for (const size_t place : jobs[time].outputs) {
      const bool lasts = place != schedule::none && (stores[place].written || stores[place].is_mirror);
      if (lasts && stores[place].size() > 0 && !at_risk.contains(place)) at_risk.push_back(place);
    }
  }

  vector<schedule::job> all(jobs.data(), first);
  for (const size_t place : at_risk) {
    const schedule::store original = stores[place];
    const geometry flat = laid_out<row_major>(axes_of(original.size() / static_cast<size_t>(original.element.size)));
    stores.push_back({original.size()}).element = original.element;
    const size_t copy = stores.size() - 1;
    const launcher_ptr copier = device.copier(flat, flat, original.element.size, false);
    all.push_back(schedule::transfer(copier, "back up", place, copy));
    jobs.push_back(schedule::transfer(checks_all ? copier : device.restorer(flat, original.element.size), "restore",
                                      copy, place))
        .checks_data = true;
  }
  for (size_t time = first; time < jobs.size(); ++time) all.push_back(jobs[time]);
  jobs = std::move(all);
  return at_risk.size();
}

}  // namespace tenon::detail

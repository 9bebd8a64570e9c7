#pragma once

#include "schedule.hpp"

// A call that meets bad data changes nothing. This is for the checks that must follow an effect, as when a second loss
// reads the weights that the first has updated.
namespace tenon::detail {

/// Saves, before job `first`, the variables that are written before the last check. Appends the jobs that restore them,
/// and gives their number. If the plan `checks_all`, any job may throw, and looks at all of a cache.
[[TENON_COLD]] inline size_t add_rollback(vector<schedule::job>& jobs, size_t first, vector<schedule::store>& stores,
                                          executor& device, bool checks_all) {
  size_t end = jobs.size();
  while (!checks_all && end > first && !jobs[end - 1].refuses_data) --end;
  vector<size_t> at_risk;
  for (size_t time = first; time < end; ++time) {
    for (size_t output = 0; output < jobs[time].outputs.size(); ++output) {
      const size_t place = jobs[time].outputs[output];
      if (!checks_all && output < 64 && (jobs[time].appends >> output & 1U) != 0) continue;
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

#pragma once

#include "branches.hpp"

namespace tenon::detail {

/// Makes one job of each run of chores of one kind, from job `first` to `end`, and gives how many fewer jobs there are.
/// The counts of a model's caches, which are backed up, checked, assigned and restored, would take a kernel each.
[[TENON_COLD]] inline size_t join_chores(vector<schedule::job>& jobs, size_t first, size_t end, executor& device) {
  vector<schedule::job> all(jobs.data(), first);
  for (size_t next = first; first < jobs.size(); first = next) {
    vector<chore> chores;
    schedule::job joint{{}, jobs[first].title};
    for (; next < end && chores.size() < chore::most_joined; ++next) {
      const schedule::job& job = jobs[next];
      const chore& own = job.kernel->chore;
      bool fits = own.kind != chore::none && own.kind == jobs[first].kernel->chore.kind && job.title == joint.title;
      for (size_t before = first; fits && before < next; ++before) fits = !interfere(jobs[before], job);
      if (!fits) break;
      joint.inputs.push_back(job.inputs[chores.push_back(own).input]);
      joint.offsets.push_back(own.input < job.offsets.size() ? job.offsets[own.input] : 0);
      joint.outputs.push_back(job.outputs[0]);
    }
    if (chores.size() < 2) {
      all.push_back(jobs[first]);
      next = first + 1;
      continue;
    }
    joint.kernel = device.joined(chores);
    joint.checks_data = jobs[first].checks_data;
    joint.moves = jobs[first].moves;
    all.push_back(joint);
  }
  const size_t fewer = jobs.size() - all.size();
  jobs = std::move(all);
  return fewer;
}

}  // namespace tenon::detail

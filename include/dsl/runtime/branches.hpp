#pragma once

#include "schedule.hpp"

// Finds the jobs that may run side by side: weight gradients beside the rest of a backward pass, or a shortcut beside
// its block. Each job is compared with a few neighbours only, so the cost is linear.
namespace tenon::detail {

/// Calls `function(store, is_written)` for each store of a job.
template <class Function>
void for_each_store(const schedule::job& job, Function function) {
  for (const size_t place : job.inputs) {
    if (place != schedule::none) function(place, false);
  }
  for (const size_t place : job.outputs) {
    if (place != schedule::none) function(place, true);
  }
  if (job.workspace != schedule::none) function(job.workspace, true);
}

/// Whether one of two jobs writes what the other touches. Stores are told apart by their places too, if `placed` has
/// those.
inline bool interfere(const schedule::job& a, const schedule::job& b, span<const lease> placed = {}) {
  bool found = a.kernel->runs_alone || b.kernel->runs_alone;
  for_each_store(a, [&](size_t mine, bool i_write) {
    for_each_store(b, [&](size_t theirs, bool they_write) {
      found |=
          (i_write || they_write) && (mine == theirs || (!placed.empty() && placed[mine].overlaps(placed[theirs])));
    });
  });
  return found;
}

/// A job may run at any time between the nearest ones that it interferes with, so its stores are leased for all that
/// time. One that moves enough memory to fill the device would gain nothing.
[[TENON_COLD]] inline void make_room_for_branches(span<const schedule::job> jobs, size_t first, span<lease> leases) {
  constexpr size_t filling_bytes = 32 << 20;
  constexpr size_t reach = 12;
  for (size_t time = first; time < jobs.size(); ++time) {
    size_t bytes = 0;
    for_each_store(jobs[time], [&](size_t place, bool /*is_written*/) { bytes += leases[place].bytes; });
    if (bytes >= filling_bytes) continue;
    size_t earliest = time;
    size_t latest = time;
    while (earliest > first && time - earliest < reach && !interfere(jobs[time], jobs[earliest - 1])) --earliest;
    while (latest + 1 < jobs.size() && latest - time < reach && !interfere(jobs[time], jobs[latest + 1])) ++latest;
    for_each_store(jobs[time], [&](size_t place, bool /*is_written*/) {
      lease& item = leases[place];
      item.first = earliest < item.first ? earliest : item.first;
      item.last = latest > item.last ? latest : item.last;
    });
  }
}

/// A task follows those of the last 32 that it interferes with, and all before them. A check of data keeps its place
/// among the other checks and the effects, which it may stop.
[[TENON_COLD]] inline void order_branches(span<const schedule::job> jobs, span<const schedule::store> stores,
                                          span<const lease> leases, span<task> tasks) {
  constexpr size_t window = 32;
  const vector<std::uint64_t> behind(jobs.size());  // bit d: it follows the job d places before, directly or not
  for (size_t time = 0; time < jobs.size(); ++time) {
    const schedule::job& job = jobs[time];
    task& own = tasks[time];
    own.heeds_faults = job.checks_data;
    for (const size_t place : job.outputs)
      own.heeds_faults |= place != schedule::none && (stores[place].home || stores[place].written);
    own.after = 0;
    for (size_t distance = 1; distance < 2 * window && distance <= time; ++distance) {
      const schedule::job& other = jobs[time - distance];
      const bool faults =
          own.heeds_faults && tasks[time - distance].heeds_faults && (job.checks_data || other.checks_data);
      if ((behind[time] >> distance & 1U) != 0 || (distance < window && !faults && !interfere(job, other, leases)))
        continue;
      own.after |= std::uint64_t{1} << distance;
      behind[time] |= (behind[time - distance] | 1U) << distance;
    }
  }
}

}  // namespace tenon::detail

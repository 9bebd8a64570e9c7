#pragma once

#if __has_include(<sched.h>)
#include <sched.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "../../dsl/core/axes.hpp"
#include "../../dsl/core/error.hpp"

namespace tenon::detail::cpu {

/// The start of a file, or nothing if there is none.
[[gnu::cold, gnu::noinline]] inline std::string head_of(const std::string& path) {
  char bytes[4096] = {};
  if (std::FILE* const file = std::fopen(path.c_str(), "r")) {
    bytes[std::fread(bytes, 1, sizeof bytes - 1, file)] = 0;
    static_cast<void>(std::fclose(file));
  }
  return bytes;
}

/// `cores`, or fewer if Linux's control groups under `root` give this process less time than that, rounded up. A group
/// has "QUOTA PERIOD" in one file, or in version 1 in two, and the limits of the groups above it hold too.
[[gnu::cold]] inline int64_t within_quota(int64_t cores, const char* root) {
  const std::string memberships = head_of(text({root, "/proc/self/cgroup"}));
  for (const char* const controllers : {"0::", "cpu,cpuacct:", ":cpu:"}) {
    const char* const found = std::strstr(memberships.c_str(), controllers);
    if (found == nullptr) continue;
    const char* const group = found + std::strlen(controllers);
    for (size_t length = std::strcspn(group, "\n") + 1; length-- > 0;) {
      if (group[length] != '/' && group[length] != '\n') continue;
      const bool unified = *controllers == '0';
      const std::string folder = text({root, "/sys/fs/cgroup", unified ? "" : "/cpu", std::string(group, length)});
      const std::string limit =
          unified ? head_of(text({folder, "/cpu.max"}))
                  : text({head_of(text({folder, "/cpu.cfs_quota_us"})), head_of(text({folder, "/cpu.cfs_period_us"}))});
      char* rest = nullptr;
      const int64_t quota = std::strtoll(limit.c_str(), &rest, 10);  // "max" and -1 mean that there is none
      const int64_t period = std::strtoll(rest, nullptr, 10);
      if (quota > 0 && period > 0) cores = lesser(cores, divide_up(quota, period));
    }
  }
  return cores;
}

/// The ranks of a job that run on this process's cores, itself included.
inline int core_sharers = 1;

struct core_set {
  int64_t first;
  int64_t count;
};

/// The cores that this process may run on.
[[gnu::cold]] inline core_set allowed_cores() {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    int first = 0;
    while (!CPU_ISSET(first, &allowed)) ++first;
    return {first, CPU_COUNT(&allowed)};
  }
#endif
  return {0, std::thread::hardware_concurrency()};
}

/// Its share of those that it has the time to keep busy.
[[gnu::cold]] inline int core_count() {
  static const int64_t quota = within_quota(INT32_MAX, "");
  return static_cast<int>(greater(lesser(allowed_cores().count, quota) / core_sharers, 1));
}

/// Lets the other thread of this core have it for a moment.
inline void pause_core() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace tenon::detail::cpu

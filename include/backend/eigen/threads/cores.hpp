#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "../../../dsl/core/axes.hpp"
#include "../../../dsl/core/error.hpp"
#include "../../../dsl/core/system.hpp"

namespace tenon::detail::cpu {

/// Empty if there is no such file.
[[TENON_COLD, gnu::noinline]] inline std::string contents_of(const std::string& path) {
  std::string contents;
  if (std::FILE* const file = std::fopen(path.c_str(), "r")) {
    char bytes[4096];
    while (const size_t count = std::fread(bytes, 1, sizeof bytes, file)) contents.append(bytes, count);
    static_cast<void>(std::fclose(file));
  }
  return contents;
}

/// Takes what comes before the first `separator` off `rest`, and the separator too.
[[TENON_COLD, gnu::noinline]] inline std::string_view next_field(std::string_view& rest, char separator) {
  const std::string_view field = rest.substr(0, rest.find(separator));
  rest.remove_prefix(field.size() + (field.size() < rest.size() ? 1 : 0));
  return field;
}

[[TENON_COLD]] inline bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (next_field(controllers, ',') == "cpu") return true;
  }
  return false;
}

/// The next path of a line of mountinfo, where a space is \040.
[[TENON_COLD, gnu::noinline]] inline std::string next_path(std::string_view& line) {
  std::string_view rest = next_field(line, ' ');
  std::string path(next_field(rest, '\\'));
  while (rest.size() >= 3) {
    path += static_cast<char>((rest[0] - '0') * 64 + (rest[1] - '0') * 8 + (rest[2] - '0'));
    rest.remove_prefix(3);
    path += next_field(rest, '\\');
  }
  return path;
}

/// `cores`, or fewer if `group` or one above it under `mount` has less time than that, rounded up. A group has
/// "QUOTA PERIOD" in one file, or in version 1 in two.
[[TENON_COLD, gnu::noinline]] inline int64_t within_group(int64_t cores, std::string mount, std::string_view group) {
  for (;; mount += text({"/", next_field(group, '/')})) {
    const std::string limit =
        text({contents_of(text({mount, "/cpu.max"})), contents_of(text({mount, "/cpu.cfs_quota_us"})),
              contents_of(text({mount, "/cpu.cfs_period_us"}))});
    char* rest = nullptr;
    const int64_t quota = std::strtoll(limit.c_str(), &rest, 10);  // "max" and -1 mean that there is none
    const int64_t period = std::strtoll(rest, nullptr, 10);
    if (quota > 0 && period > 0) cores = lesser(cores, divide_up(quota, period));
    if (group.empty()) return cores;
  }
}

/// Likewise for this process's control groups, with Linux's files under `root`.
[[TENON_COLD]] inline int64_t within_quota(int64_t cores, const char* root) {
  const std::string memberships = contents_of(text({root, "/proc/self/cgroup"}));
  const std::string mounts = contents_of(text({root, "/proc/self/mountinfo"}));
  // NUMBER:CONTROLLERS:GROUP, with no controllers in version 2.
  for (std::string_view groups = memberships; !groups.empty();) {
    std::string_view group = next_field(groups, '\n');
    next_field(group, ':');
    const std::string_view controllers = next_field(group, ':');
    if (!controllers.empty() && !lists_cpu(controllers)) continue;
    if (mounts.empty()) {
      for (const std::string_view usual : {controllers, std::string_view("cpu")}) {
        cores = within_group(cores, text({root, "/sys/fs/cgroup/", usual}), group);
      }
    }
    // NUMBER PARENT DEVICE TOP MOUNT_POINT ... - TYPE SOURCE OPTIONS, where TOP is the group at the mount point.
    for (std::string_view lines = mounts; !lines.empty();) {
      std::string_view line = next_field(lines, '\n');
      if (line.find(controllers.empty() ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
      if (!controllers.empty() && !lists_cpu(line.substr(line.rfind(' ') + 1))) continue;
      for (int skipped = 0; skipped < 3; ++skipped) next_field(line, ' ');
      const std::string top = next_path(line);
      const size_t above = top == "/" ? 0 : top.size();
      if (above > 0 && !text({group, "/"}).starts_with(text({top, "/"}))) continue;
      cores = within_group(cores, text({root, next_path(line)}), group.substr(above));
    }
  }
  return cores;
}

/// The ranks of a job that run on this process's cores, itself included.
TENON_DETAIL_ONE_PER_PROCESS inline int core_sharers = 1;

/// Its share of the cores that it has the time to keep busy.
[[TENON_COLD]] inline int core_count() {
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

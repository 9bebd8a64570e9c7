#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <thread>

namespace tenon::detail {

/// Has these called before a fork, and after it in the parent and in the child. Any may be null.
inline int on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child);
}

/// A kernel that strides through a large block would spend much of its time looking up small pages.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
  if (bytes >= lead + huge_page)
    madvise(static_cast<std::byte*>(data) + lead, (bytes - lead) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

struct core_set {
  std::int64_t first;
  std::int64_t count;
};

/// The cores that this process may run on.
[[gnu::cold]] inline core_set allowed_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    int first = 0;
    while (!CPU_ISSET(first, &allowed)) ++first;
    return {first, CPU_COUNT(&allowed)};
  }
#endif
  return {0, std::thread::hardware_concurrency()};
}

}  // namespace tenon::detail

#pragma once

#include <cstddef>
#include <cstdint>
#include <thread>

// GCC aligns Windows' stack to 16 bytes, and then spills wider vectors there with instructions that want more.
#if defined(__AVX__) && !defined(__clang__) && !defined(TENON_UNALIGNED_MOVES)
#error "With AVX, MinGW's GCC needs -Wa,-muse-unaligned-vector-move -DTENON_UNALIGNED_MOVES"
#endif

namespace tenon::detail {

/// There is no fork.
inline int on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) { return 0; }

/// Large pages take a privilege that programs don't have.
inline void prefer_huge_pages(void* /*data*/, std::size_t /*bytes*/) {}

struct core_set {
  std::int64_t first;
  std::int64_t count;
};

inline core_set allowed_cores() { return {0, std::thread::hardware_concurrency()}; }

}  // namespace tenon::detail

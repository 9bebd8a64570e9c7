#pragma once

#include "threads.hpp"

namespace tenon::detail::gpu {

/// Neighbouring elements that move in one instruction.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) packet {
  T items[Count];
};

template <class T>
inline constexpr int widest_packet = 16 / sizeof(T);

/// A packet as whole words. Held as its elements, a loaded one may take a register for each, and be waited for at once.
template <class T, int Count>
using words = std::conditional_t<sizeof(T) < 4 && sizeof(T) * Count % 4 == 0,
                                 packet<unsigned, (sizeof(T) * Count + 3) / 4>, packet<T, Count>>;

/// Packet number `place`.
template <int Count, class T>
__device__ words<T, Count> load_words(const T* data, int64_t place) {
  return reinterpret_cast<const words<T, Count>*>(data)[place];
}

/// Starts a copy of 4 or 16 bytes to shared memory, or of zeros if they aren't `present`. It is for what is read once,
/// and so would only push other things out of the caches.
template <class Word>
__device__ void start_copy(Word* to, const void* from, bool present) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (sizeof(Word) == 16) {
    asm volatile(
        "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
        "cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, policy; }" ::"r"(address),
        "l"(from), "r"(present ? 16 : 0)
        : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(present ? 4 : 0)
                 : "memory");
  }
#else
  *to = present ? *static_cast<const Word*>(from) : Word{};
#endif
}

/// Ends a group of this thread's copies.
__device__ inline void end_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all its groups but so many of the last.
template <int Left>
__device__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
#endif
}

template <class T, class Words>
__device__ auto items_of(const Words& held) {
  return same_bits<packet<T, sizeof(Words) / sizeof(T)>>(held);
}

template <int Count, class T>
__device__ packet<T, Count> load(const T* data, int64_t place) {
  return items_of<T>(load_words<Count>(data, place));
}

template <int Count, class T>
__device__ void store(T* data, int64_t place, const packet<T, Count>& items) {
  reinterpret_cast<words<T, Count>*>(data)[place] = same_bits<words<T, Count>>(items);
}

template <int Count, class Function>
__device__ void for_lanes(Function function) {
#pragma unroll
  for (int lane = 0; lane < Count; ++lane) function(lane);
}

template <class To, class From, int Count>
__device__ packet<To, Count> converted(const packet<From, Count> from) {
  packet<To, Count> result;
  for (int lane = 0; lane < Count; ++lane) result.items[lane] = static_cast<To>(from.items[lane]);
  return result;
}

template <int Count, class T>
__device__ packet<T, Count> repeated(T item) {
  packet<T, Count> result;
  for (T& lane : result.items) lane = item;
  return result;
}

}  // namespace tenon::detail::gpu

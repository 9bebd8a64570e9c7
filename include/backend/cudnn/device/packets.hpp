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

/// For what is read once, and so would only push other things out of the caches.
__device__ inline uint4 load_once(const void* address) {
  uint4 found;
#if __CUDA_ARCH__ >= 800 && !defined(NO_EVICT)
  asm volatile(
      "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
      "ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4], policy; }"
#else
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
#endif
      : "=r"(found.x), "=r"(found.y), "=r"(found.z), "=r"(found.w)
      : "l"(address));
  return found;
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

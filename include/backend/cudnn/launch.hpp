#pragma once

#include <bit>

#include "device_context.hpp"

namespace tenon::detail::gpu {

inline constexpr int block_threads = 256;

/// Kernels loop over the grid, so no extent is limited by its size.
inline int64_t blocks_for(int64_t items, int64_t each = block_threads) {
  return greater(lesser(divide_up(items, each), 1 << 20), 1);
}

struct launch_shape {
  int64_t blocks;
  int threads = block_threads;
  size_t shared_bytes = 0;
};

/// While one lives, it gets this thread's launches.
class launch_diverter {
 public:
  static inline thread_local launch_diverter* active = nullptr;

  launch_diverter() { active = this; }
  launch_diverter(const launch_diverter&) = delete;
  launch_diverter& operator=(const launch_diverter&) = delete;
  virtual ~launch_diverter() { active = nullptr; }

  virtual void divert(const cudaKernelNodeParams& kernel) = 0;
};

/// A kernel that `overlaps` may start before the one ahead of it has ended.
inline void start(const cudaKernelNodeParams& kernel, cudaStream_t stream, bool overlaps) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t size{kernel.gridDim, kernel.blockDim, kernel.sharedMemBytes,
                                stream,         &early,          overlaps ? 1U : 0U};
  check(cudaLaunchKernelExC(&size, kernel.func, kernel.kernelParams), "cudaLaunchKernelExC");
}

/// Every thread of the kernel must call `await_inputs` before it touches the device's memory.
template <class... Parameters>
void launch(void (*function)(Parameters...), launch_shape size, cudaStream_t stream,
            std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments...};
  const cudaKernelNodeParams kernel{reinterpret_cast<void*>(function),
                                    dim3(static_cast<unsigned>(size.blocks)),
                                    dim3(static_cast<unsigned>(size.threads)),
                                    static_cast<unsigned>(size.shared_bytes),
                                    addresses,
                                    nullptr};
  launch_diverter::active != nullptr ? launch_diverter::active->divert(kernel) : start(kernel, stream, false);
}

/// The architecture whose instructions a kernel was compiled with, as in 90. It may be older than the device's.
template <class Function>
int architecture_of(Function* function) {
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, reinterpret_cast<const void*>(function)), "cudaFuncGetAttributes");
  return compiled.ptxVersion;
}

/// How many blocks of this shape the device runs at once.
template <class Function>
int64_t resident_blocks(Function* function, const launch_shape& size, const device_context& device) {
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, reinterpret_cast<const void*>(function), size.threads,
                                                      size.shared_bytes),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  return each * device.multiprocessors();
}

/// The architecture from which a kernel can wait for those before it, and so may start early.
inline constexpr int first_with_waiting = 90;

/// Waits until the kernels before this one are done, and lets the next one get ready.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Hints that bring memory to the L2 cache. They read nothing, so they may come before `await_inputs`.

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// The whole grid shares a stretch that is a multiple of 16 bytes.
__device__ inline void prefetch_together([[maybe_unused]] const void* start, [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  constexpr unsigned piece = 4096;
  for (unsigned done = (threadIdx.x * gridDim.x + blockIdx.x) * piece; done < bytes;
       done += blockDim.x * gridDim.x * piece) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(static_cast<const char*>(start) + done),
                 "r"(bytes - done < piece ? bytes - done : piece));
  }
#endif
}

__device__ inline int64_t grid_position() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_size() { return int64_t{gridDim.x} * blockDim.x; }

/// Takes the innermost index off a position. 64-bit division is slow, so it is kept for positions that need it.
__device__ inline int64_t peel(int64_t& position, int64_t extent) {
  const int64_t whole = position;
  position = ((position | extent) >> 32) == 0 ? static_cast<unsigned>(position) / static_cast<unsigned>(extent)
                                              : position / extent;
  return whole - position * extent;
}

/// Divides numbers below 2^31 with a multiplication.
struct divisor {
  divisor() = default;
  explicit divisor(int64_t number)
      : value(static_cast<int>(number)),
        shift(static_cast<int>(std::bit_width(static_cast<unsigned>(number - 1)))),
        multiplier(static_cast<unsigned>((((int64_t{1} << shift) - number) << 32) / number + 1)) {}

  /// As the function of this name.
  __device__ int peel(int& position) const {
    const int whole = position;
    position = static_cast<int>((__umulhi(whole, multiplier) + whole) >> shift);
    return whole - position * value;
  }

  int value;
  int shift;
  unsigned multiplier;
};

/// Neighbouring elements that move in one instruction.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) bundle {
  T items[Count];
};

template <class T>
inline constexpr int widest_bundle = 16 / sizeof(T);

/// A bundle as whole words. Held as its elements, a loaded one may take a register for each, and be waited for at once.
template <class T, int Count>
using words = std::conditional_t<sizeof(T) < 4 && sizeof(T) * Count % 4 == 0,
                                 bundle<unsigned, (sizeof(T) * Count + 3) / 4>, bundle<T, Count>>;

/// Bundle number `place`.
template <int Count, class T>
__device__ words<T, Count> load_words(const T* data, int64_t place) {
  return reinterpret_cast<const words<T, Count>*>(data)[place];
}

template <class T, class Words>
__device__ auto items_of(const Words& held) {
  return same_bits<bundle<T, sizeof(Words) / sizeof(T)>>(held);
}

template <int Count, class T>
__device__ bundle<T, Count> load(const T* data, int64_t place) {
  return items_of<T>(load_words<Count>(data, place));
}

template <int Count, class T>
__device__ void store(T* data, int64_t place, const bundle<T, Count>& items) {
  reinterpret_cast<words<T, Count>*>(data)[place] = same_bits<words<T, Count>>(items);
}

template <int Count, class Function>
__device__ void for_lanes(Function function) {
#pragma unroll
  for (int lane = 0; lane < Count; ++lane) function(lane);
}

template <class To, class From, int Count>
__device__ bundle<To, Count> converted(const bundle<From, Count> from) {
  bundle<To, Count> result;
  for (int lane = 0; lane < Count; ++lane) result.items[lane] = static_cast<To>(from.items[lane]);
  return result;
}

template <int Count, class T>
__device__ bundle<T, Count> repeated(T item) {
  bundle<T, Count> result;
  for (T& lane : result.items) lane = item;
  return result;
}

inline constexpr int warp_threads = 32;

/// Combines the numbers of `width` neighbouring lanes, and gives each of them the result.
template <class T, class Combine>
__device__ T across_lanes(T own, int width, Combine combine) {
  for (int distance = width / 2; distance > 0; distance /= 2) own = combine(own, __shfl_xor_sync(~0U, own, distance));
  return own;
}

template <class T>
__device__ T lane_sum(T own, int width) {
  return across_lanes(own, width, [](T a, T b) { return a + b; });
}

/// Gives every thread of a block the sum of their numbers.
__device__ inline double block_sum(double own) {
  __shared__ double warp_totals[warp_threads];
  own = lane_sum(own, warp_threads);
  __syncthreads();
  if (threadIdx.x % warp_threads == 0) warp_totals[threadIdx.x / warp_threads] = own;
  __syncthreads();
  const unsigned warp = threadIdx.x % warp_threads;
  return lane_sum(warp < blockDim.x / warp_threads ? warp_totals[warp] : 0, warp_threads);
}

}  // namespace tenon::detail::gpu

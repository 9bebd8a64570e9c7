#pragma once

#include "../../../dsl/ops/windows/sliding.hpp"

namespace tenon::detail::gpu {

/// Source that defines these numbers. Their names have spaces between them.
[[TENON_COLD, gnu::noinline]] inline std::string constants(std::string_view names,
                                                           std::initializer_list<phrase> numbers) {
  std::string code;
  for (const phrase& number : numbers) {
    const std::string_view name = names.substr(0, names.find(' '));
    code += text({"constexpr int ", name, " = ", number, ";\n"});
    names.remove_prefix(name.size() + (name.size() < names.size() ? 1 : 0));
  }
  return code;
}

/// The size, stride, dilation and padding of a window over three axes: KD, STRD, DD, PD, and likewise with H and W.
[[TENON_COLD]] inline std::string window_constants(const sliding& window) {
  std::string code;
  for (int axis = 0; axis < 3; ++axis) {
    const slide& along = window.along[axis];
    const std::string_view own(&"DHW"[axis], 1);
    code += constants(text({"K", own, " STR", own, " D", own, " P", own}),
                      {along.size, along.stride, along.dilation, along.before});
  }
  return code;
}

/// What the source of every generated kernel starts with.
inline constexpr const char* source_prelude = R"(
typedef float f32; typedef double f64; typedef signed char i8; typedef unsigned char u8; typedef int i32; typedef long long i64;
struct f16 {
  f16() = default;
  __device__ f16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ operator float() const { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
  unsigned short bits;
};
struct bf16 {
  bf16() = default;
  __device__ bf16(float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const unsigned whole = __float_as_uint(x);
    bits = x != x ? 0x7fc0 : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
#endif
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
  unsigned short bits;
};
template <int Bytes> struct word { typedef uint4 type; };
template <> struct word<8> { typedef uint2 type; };
template <> struct word<4> { typedef unsigned type; };
template <> struct word<2> { typedef unsigned short type; };
template <> struct word<1> { typedef u8 type; };
template <class T, int N> union packet {
  typedef typename word<sizeof(T) * N>::type unit;
  static constexpr int units = sizeof(T) * N / sizeof(unit);
  T items[N];
  unit words[units];
};
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
template <int N, class T> __device__ inline void load(T* to, const T* from) {
  packet<T, N> own;
  EACH(i, own.units) own.words[i] = ((const typename packet<T, N>::unit*)from)[i];
  EACH(i, N) to[i] = own.items[i];
}
template <int N, class T> __device__ inline void store(T* to, const T* from) {
  packet<T, N> own;
  EACH(i, N) own.items[i] = from[i];
  EACH(i, own.units) ((typename packet<T, N>::unit*)to)[i] = own.words[i];
}
// A packet on its way from memory. Held as its elements, it would be waited for at once.
template <class T, int N> struct fetched {
  // A hint only brings it to the cache.
  template <bool Hint = false> __device__ void start(const T* from) {
    if (Hint) asm volatile("prefetch.global.L2 [%0];" :: "l"(from));
    else EACH(i, own_type::units) words[i] = ((const typename own_type::unit*)from)[i];
  }
  __device__ void finish(T* to) const {
    own_type own;
    EACH(i, own.units) own.words[i] = words[i];
    EACH(i, N) to[i] = own.items[i];
  }
  typedef packet<T, N> own_type;
  typename own_type::unit words[own_type::units];
};
template <class T> __device__ inline T from_bits(i64 bits) { union { i64 whole; T item; } own = {bits}; return own.item; }
template <class T> __device__ inline T power(T x, T y) { return y == 1 ? x : y == 2 ? x * x : y == 3 ? x * x * x : pow(x, y); }
// These are good to about 1e-5, for results that are rounded to 16 bits. The polynomial is fitted to log2(erfc(a)) / a.
__device__ inline float coarse_exp2(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
__device__ inline float coarse_exp(float x) { return coarse_exp2(x * 1.44269504f); }
__device__ inline float coarse_sigmoid(float x) { x = 1 + coarse_exp2(x * -1.44269504f); asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
__device__ inline float coarse_erfc(float x) {
  const float terms[] = {-1.62805712f, -0.917121252f, -0.152348037f, 0.0338359042f, -0.00519062267f, 0.000479125755f};
  float all = -1.97619031e-05f;
  EACH(i, 6) all = fmaf(all, fabsf(x), terms[5 - i]);
  all = coarse_exp2(all * fabsf(x));
  return x < 0 ? 2 - all : all;
}
struct sum { template <class T> __device__ static T of(T a, T b) { return a + b; } };
struct largest { template <class T> __device__ static T of(T a, T b) { return b <= a || a != a ? a : b; } };
struct smallest { template <class T> __device__ static T of(T a, T b) { return b >= a || a != a ? a : b; } };
// Gives the result to each of Width neighbouring threads.
template <int Width, class How, class T> __device__ inline T together(T own) {
  EACH(i, 5) if (1 << i < Width) own = How::of(own, __shfl_xor_sync(~0u, own, 1 << i));
  if (Width <= 32) return own;
  __shared__ T warps[32];
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = own;
  __syncthreads();
  own = warps[threadIdx.x / Width * (Width / 32) + threadIdx.x % ((Width + 31) / 32)];
  EACH(i, 5) if (32 << i < Width) own = How::of(own, __shfl_xor_sync(~0u, own, 1 << i));
  return own;
}
// Adds up [Parts, Columns]. A block of 1024 threads takes Tile columns.
template <int Parts, int Columns, int Tile, class U, class Put> __device__ void add_parts(const U* from, int block, Put put) {
  __shared__ U totals[1024];
  const int column = block * Tile + threadIdx.x % Tile;
  U own = 0;
  _Pragma("unroll 8") for (int part = threadIdx.x / Tile; column < Columns && part < Parts; part += 1024 / Tile) own += from[part * Columns + column];
  totals[threadIdx.x] = own;
  for (int half = 512; half >= Tile; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) totals[threadIdx.x] += totals[threadIdx.x + half];
  }
  if (threadIdx.x < Tile && column < Columns) put(column, totals[threadIdx.x]);
}
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
)";

}  // namespace tenon::detail::gpu

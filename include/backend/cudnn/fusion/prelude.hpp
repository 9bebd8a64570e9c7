#pragma once

namespace tenon::detail::gpu {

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
template <class T> __device__ inline T from_bits(i64 bits) { union { i64 whole; T item; } own = {bits}; return own.item; }
template <class T> __device__ inline T power(T x, T y) { return y == 1 ? x : y == 2 ? x * x : y == 3 ? x * x * x : pow(x, y); }
// These are good to about 1e-6, for results that are rounded to 16 bits. The polynomial is that of the CPU's vectors.
__device__ inline float coarse_exp(float x) { return __expf(x); }
__device__ inline float coarse_sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
__device__ inline float coarse_erfc(float x) {
  const float terms[] = {0.28208214f, 0.282458037f, 0.242447361f, 0.205492795f, -0.0337246135f, 0.289005101f, -0.497271866f, 0.289665937f};
  float t, power, all = -0.0601549409f;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(t) : "f"(fmaf(fabsf(x), 0.5f, 1)));
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * -1.44269504f * x));
  EACH(i, 8) all = fmaf(all, t, terms[7 - i]);
  all *= power * t;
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

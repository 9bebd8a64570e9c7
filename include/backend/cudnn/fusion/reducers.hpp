#pragma once

namespace tenon::detail::gpu {

/// What a generated reduction keeps for each result. A thread `add`s its cells in rising order, and `settle`s after
/// every few. Then those of several threads are `join`ed. None is larger than four of its cells, or than 16 bytes.
inline constexpr const char* reducers_source = R"(
template <class T> __device__ inline T worst(bool largest) {
  const T top = T(0.5) != 0 ? T(from_bits<f32>(0x7f800000)) : T(sizeof(T) == 4 ? 0x7fffffffLL : 0x7fffffffffffffffLL);
  return largest ? -top - 1 : top;
}
// The sums of a few cells are added in a wider type, so that a long sum doesn't stall.
template <class T, class Wide> struct adding {
  __device__ void add(T x, place) { some += x; }
  __device__ void settle() { all += some; some = 0; }
  __device__ void join(const adding& other) { all += other.all; }
  __device__ Wide result() const { return all; }
  Wide all = 0;
  T some = 0;
};
// The exponent is kept apart, so that no part of a product overflows where the whole doesn't.
template <class T> struct multiplying {
  __device__ void add(T x, place) { int more = 0; fraction = frexp(fraction * x, &more); exponent += more; }
  __device__ void settle() {}
  __device__ void join(const multiplying& other) { int more = 0; fraction = frexp(fraction * other.fraction, &more); exponent += more + other.exponent; }
  __device__ f64 result() const { return ldexp(fraction, int(exponent < -4096 ? -4096 : exponent > 4096 ? 4096 : exponent)); }
  f64 fraction = 1;
  i64 exponent = 0;
};
template <class T> struct multiplying_whole {
  __device__ void add(T x, place) { all *= x; }
  __device__ void settle() {}
  __device__ void join(const multiplying_whole& other) { all *= other.all; }
  __device__ i64 result() const { return all; }
  unsigned long long all = 1;
};
// Welford's method about the first cell, so that it keeps its digits where the mean dwarfs the spread.
template <class T> struct spreading {
  __device__ void add(T x, place) {
    if (count == 0) origin = x;
    const T step = (x - origin) - mean;
    count += 1;
    mean += sizeof(T) == 4 ? T(__fdividef(step, count)) : step / count;
    squares += step * ((x - origin) - mean);
  }
  __device__ void settle() {}
  __device__ void join(const spreading& other) {
    if (count == 0) return void(*this = other);
    if (other.count == 0) return;
    const T step = (other.origin - origin) + (other.mean - mean), share = other.count / (count + other.count);
    mean += step * share;
    squares += other.squares + step * step * (count * share);
    count += other.count;
  }
  __device__ f64 result() const { return squares; }
  T origin = 0, mean = 0, squares = 0, count = 0;
};
template <class T, bool Largest> struct bounding {
  __device__ void add(T x, place) { best = Largest ? largest::of(best, x) : smallest::of(best, x); }
  __device__ void settle() {}
  __device__ void join(const bounding& other) { add(other.best, 0); }
  __device__ T result() const { return best; }
  T best = worst<T>(Largest);
};
// The first of equals wins, and NaN beats any number.
template <class T, bool Largest> struct finding {
  __device__ static bool beats(T a, T b) { return !(Largest ? a <= b : a >= b) && b == b; }
  __device__ void add(T x, place index) { if (at == ~0u || beats(x, best)) best = x, at = index; }
  __device__ void settle() {}
  __device__ void join(const finding& other) { if (other.at < at ? !beats(best, other.best) : beats(other.best, best)) *this = other; }
  __device__ int result() const { return at; }
  T best = worst<T>(Largest);
  unsigned at = ~0u;
};
// Gives the first of Members threads, which are Pitch apart, what they all have.
template <int Threads, int Members, int Pitch, int N, class R> __device__ void join_team(R (&own)[N], int member, uint4* memory) {
  if (Members == 1) return;
  R* const cells = (R*)memory + threadIdx.x;
  __syncthreads();
  EACH(j, N) cells[j * Threads] = own[j];
  EACH(round, 10) {
    const int half = 512 >> round;
    if (half >= Members) continue;
    __syncthreads();
    if (member < half && member + half < Members) EACH(j, N) { own[j].join(cells[j * Threads + half * Pitch]); cells[j * Threads] = own[j]; }
  }
}
)";

}  // namespace tenon::detail::gpu

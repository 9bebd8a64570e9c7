#pragma once

// The CUDA source of channelwise_conv.hpp, which puts before it the constants in capitals and `region`.
namespace tenon::detail::gpu {

inline constexpr const char* channelwise_source = R"(
constexpr int TAPS = KD * KH * KW, TILES = (TW + RUN - 1) / RUN, ITEMS = IMAGES * TD * TH * TILES, WIDE = ACROSS * LANES;
constexpr int SPREAD = (TC + WIDE - 1) / WIDE;
constexpr bool DEPTHWISE = INPUTS == 1 && OUTPUTS == 1;
// The cells under a run start LOWEST from the run's own place in the source.
constexpr int LOWEST = TRANSPOSED ? (PW - (KW - 1) * DW) / STRW : -PW;
constexpr int SPAN = TRANSPOSED ? (RUN - 1 + PW) / STRW - LOWEST + 1 : (RUN - 1) * STRW + (KW - 1) * DW + 1;

struct run {
  __device__ run(int item) : y(item % TH), x(item / TH % TILES * RUN), z(item / TH / TILES % TD), image(item / TH / TILES / TD) {}
  __device__ int first() const { return (((image * TD + z) * TH + y) * TW + x) * TC; }
  __device__ bool has(int pixel) const { return TW % RUN == 0 || x + pixel < TW; }
  int y, x, z, image;
};

// Where a tap meets the source along one axis. It is negative if that falls between two cells.
template <int Stride, int Dilation, int Before> __device__ inline int met(int place, int tap) {
  if (!TRANSPOSED) return place * Stride - Before + tap * Dilation;
  place += Before - tap * Dilation;
  return place % Stride == 0 ? place / Stride : -1;
}

// Calls `use(pixel, tap, lane, cell)` for each product of a run with one row of the window.
template <class Use> __device__ inline void along_row(const element* source, const run& at, int channel, int input, int row, Use use) {
  const int z = met<STRD, DD, PD>(at.z, row / KH), y = met<STRH, DH, PH>(at.y, row % KH);
  const bool is_inside = unsigned(z) < SD && unsigned(y) < SH;
  if (TRANSPOSED && STRD * STRH > 1 && !is_inside) return;
  const int left = (TRANSPOSED ? at.x / STRW : at.x * STRW) + LOWEST;
  source += (i64((at.image * SD + z) * SH + y) * SW + left) * SC + channel / OUTPUTS * INPUTS + input;
  typedef packet<element, DEPTHWISE ? LANES : 1> cell;
  cell cells[SPAN];
  EACH(j, SPAN) cells[j].words[0] = is_inside && unsigned(left + j) < SW ? *(const cell::unit*)(source + j * SC) : cell::unit{};
  EACH(tap, KW) EACH(pixel, RUN) {
    const int shifted = pixel + PW - tap * DW;
    if (TRANSPOSED && shifted % STRW != 0) continue;
    const int j = TRANSPOSED ? shifted / STRW - LOWEST : pixel * STRW + tap * DW;
    EACH(lane, LANES) use(pixel, tap, lane, float(cells[j].items[DEPTHWISE ? lane : 0]));
  }
}

#if CORRELATES
constexpr int ROWS = INPUTS * KD * KH;

// A thread keeps one row of the window. It leaves its part of [ROWS, KW, TC] in the workspace.
KERNEL(ACROSS * SLOTS) fused(const __grid_constant__ addresses memory) {
  await_inputs();
  const int channel = blockIdx.x % SPREAD * WIDE + threadIdx.x % ACROSS * LANES;
  const int own = blockIdx.x / SPREAD * SLOTS + threadIdx.x / ACROSS, row = own % ROWS;
  if (channel >= TC || own >= PARTS * ROWS) return;
  float sums[KW][LANES] = {};
  for (int item = own / ROWS; item < ITEMS; item += PARTS) {
    const run at(item);
    element slopes[RUN][LANES];
    EACH(pixel, RUN) load<LANES>(slopes[pixel], (const element*)memory.at[1] + at.first() + (at.has(pixel) ? pixel * TC : 0) + channel);
    along_row((const element*)memory.at[0], at, channel, row % INPUTS, row / INPUTS, [&](int pixel, int tap, int lane, float cell) {
      if (at.has(pixel)) sums[tap][lane] = fmaf(cell, slopes[pixel][lane], sums[tap][lane]);
    });
  }
  EACH(tap, KW) store<LANES>((float*)memory.at[RESULT + 1] + (own * KW + tap) * TC + channel, sums[tap]);
}

KERNEL(1024) add_sums(const __grid_constant__ addresses memory) {
  await_inputs();
  add_parts<PARTS, ROWS * KW * TC, SUMMED>((const float*)memory.at[RESULT + 1], blockIdx.x, [&](int column, float total) {
    const int row = column / TC / KW, tap = row / INPUTS * KW + column / TC % KW;
    element& weight = ((element*)memory.at[RESULT])[(column % TC * TAPS + (FLIPS ? TAPS - 1 - tap : tap)) * INPUTS + row % INPUTS];
    weight = TERM < 0 ? total : total + float(weight);
  });
}
#else
KERNEL(ACROSS * SLOTS) fused(const __grid_constant__ addresses memory) {
  __shared__ __align__(16) float weights[INPUTS * TAPS][WIDE + 4];
  const int first = blockIdx.x % SPREAD * WIDE, inside = threadIdx.x % ACROSS * LANES, channel = first + inside;
  await_inputs();
  _Pragma("unroll 4") for (int i = threadIdx.x; i < WIDE * TAPS * INPUTS; i += ACROSS * SLOTS) {
    const int own = min(first + i / INPUTS / TAPS, TC - 1), tap = i / INPUTS % TAPS, input = i % INPUTS;
    const int place = TRANSPOSED ? ((own / OUTPUTS * INPUTS + input) * TAPS + tap) * OUTPUTS + own % OUTPUTS : (own * TAPS + tap) * INPUTS + input;
    weights[input * TAPS + (FLIPS ? TAPS - 1 - tap : tap)][i / INPUTS / TAPS] = ((const element*)memory.at[1])[place];
  }
  float shift[LANES], scale[LANES];
  EACH(lane, LANES) {
    const int own = min(channel + lane, TC - 1);
    shift[lane] = FOLDS ? ((const float*)memory.at[2])[own] : SHIFTS ? float(((const element*)memory.at[2])[own]) : 0;
    scale[lane] = FOLDS ? ((const float*)memory.at[2])[TC + own] : 1;
  }
  __syncthreads();
  _Pragma("unroll 1") for (int round = 0; round < ROUNDS; ++round) {
    const int item = (blockIdx.x / SPREAD * ROUNDS + round) * SLOTS + threadIdx.x / ACROSS;
    if (channel >= TC || item >= ITEMS) return;
    const run at(item);
    float sums[RUN][LANES] = {};
    #pragma unroll UNROLLED
    for (int row = 0; row < INPUTS * KD * KH; ++row) {
      float taps[KW][LANES];
      EACH(tap, KW) load<LANES>(taps[tap], &weights[row * KW + tap][inside]);
      along_row((const element*)memory.at[0], at, channel, row / (KD * KH), row % (KD * KH), [&](int pixel, int tap, int lane, float cell) {
        sums[pixel][lane] = fmaf(cell, taps[tap][lane], sums[pixel][lane]);
      });
    }
    element terms[RUN][LANES];
    EACH(pixel, RUN) if (TERM >= 0 && at.has(pixel)) load<LANES>(terms[pixel], (const element*)memory.at[TERM < 0 ? 0 : TERM] + at.first() + pixel * TC + channel);
    region rest;
    EACH(pixel, RUN) rest.inside[pixel] = at.has(pixel), rest.column[pixel] = at.first() + (at.has(pixel) ? pixel * TC : 0) + channel;
    rest.fetch(memory);
    element results[RUN * LANES];
    EACH(pixel, RUN) EACH(lane, LANES) {
      float y = SHIFTS ? fmaf(sums[pixel][lane], scale[lane], shift[lane]) : sums[pixel][lane];
      if (TERM >= 0) y += float(terms[pixel][lane]);
      results[pixel * LANES + lane] = CLAMP > 0 && y <= 0 ? 0 : CLAMP > 1 && y > 6 ? 6 : y;
    }
    rest.finish(memory, results, nullptr);
  }
}
#endif
)";

}  // namespace tenon::detail::gpu

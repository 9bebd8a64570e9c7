#pragma once

// The CUDA source of generated_product.hpp, which puts before it the constants in capitals, the types, `multiply` and
// `region`. Two threads feed a ring of stages in shared memory, one with x and one with the weights. Warpgroups, here
// called teams, take tiles in turn, so that one multiplies while the others do their epilogues. Or else the blocks of a
// cluster split the depth of one tile.
//
// A stage may serve ALONG cells of the window that lie side by side, each of which starts some rows further on. The
// tiles then go over the padded width, and drop what they compute in the padding.
namespace tenon::detail::gpu {

inline constexpr const char* product_source = R"(
constexpr int WARPS = 4, HEIGHT = 64 * SLABS, ACROSS = (COLUMNS + WIDTH - 1) / WIDTH, HALO = (ALONG - 1) * DW, PADDED = TW + HALO;
constexpr int DEPTH = PITCH / sizeof(element), CHUNKS = (CHANNELS + DEPTH - 1) / DEPTH, TAPS = KD * KH * KW, STEPS = TAPS / ALONG * CHUNKS;
constexpr int PHASES = PHD * PHH * PHW;
constexpr int CELL_BYTES = TURNED ? DEPTH * 128 : WIDTH * PITCH, PANEL_BYTES = ALONG * CELL_BYTES, PANELS = TURNED ? (WIDTH + 63) / 64 : 1;
constexpr int PER_ROW = WIDTH / LANES, ROUNDS = PER_ROW / 2 / PACKETS, TOTALS = MOMENTS > 0 ? 2 : SUMS;
constexpr int FULL = BARRIERS, EMPTY = FULL + 8 * STAGES, TURN = EMPTY + 8 * STAGES, GATHERED = TURN + 8 * TEAMS;

struct job { tensor_map x, w; int rows, descends; float term_scale, low, high; };

struct tile {
  __device__ tile(const job& all, int turn) {
    const unsigned count = (all.rows + HEIGHT - 1u) / HEIGHT * PHASES * ACROSS, number = (blockIdx.x + turn * gridDim.x) / SPLIT;
    exists = number < count;
    const unsigned band = (all.descends ? count - 1 - number : number) / ACROSS;
    top = band / PHASES * HEIGHT;
    left = number % ACROSS * WIDTH;
    phase = (band + band / PHASES) % PHASES;  // so that a block gets long and short ones in turn
  }
  // This block's part of the depth.
  __device__ int steps() const { return PHASES == 1 ? STEPS : (first_taps[phase + 1] - first_taps[phase]) * CHUNKS; }
  __device__ int first_step() const { return blockIdx.x % SPLIT * steps() / SPLIT; }
  __device__ int end_step() const { return (blockIdx.x % SPLIT + 1) * steps() / SPLIT; }
  bool exists;
  int top, left, phase;
};

// A place in the depth. Dividing at each step would take longer than the step.
struct cursor {
  __device__ cursor(int step) : channel(step % CHUNKS * DEPTH), tap(step / CHUNKS * ALONG), across(tap % KW * DW), down(tap / KW % KH * DH), deep(tap / KW / KH * DD) {}
  __device__ void advance() {
    if (CHUNKS > 1 && ((channel += DEPTH) < CHANNELS || (TAPS == ALONG && PHASES == 1))) return;
    channel = 0, tap += ALONG;
    if (PHASES > 1) return;
    if (KW > ALONG && (across += DW) < KW * DW) return;
    across = 0;
    if (KH > 1 && ((down += DH) < KH * DH || KD == 1)) return;
    down = 0, deep += DD;
  }
  int channel, tap, across, down, deep;
};

// Calls `fetch(cursor, stage, barrier)`, which `for_tile(tile)` gives, for each step once its stage is free.
template <class ForTile> __device__ inline void feed(const job& all, int bytes, ForTile for_tile) {
  for (int turn = 0, slot = 0, round = 0; tile(all, turn).exists; ++turn) {
    const tile own(all, turn);
    const auto fetch = for_tile(own);
    cursor at(own.first_step() + (PHASES > 1 ? first_taps[own.phase] * CHUNKS : 0));
    _Pragma("unroll 1") for (int left = own.end_step() - own.first_step(); left > 0; --left, at.advance()) {
      if (PHASES > 1) at.deep = taps[at.tap][0], at.down = taps[at.tap][1], at.across = taps[at.tap][2];
      await_phase(EMPTY + 8 * slot, round - 1);
      expect(FULL + 8 * slot, bytes);
      fetch(at, slot * STAGE_BYTES, FULL + 8 * slot);
      if (++slot == STAGES) slot = 0, ++round;
    }
  }
}

__device__ inline void feed_weights(const job& all) {
  if (!CONSTANT) await_inputs();
  feed(all, PANELS * PANEL_BYTES, [&](tile own) {
    return [&all, own](const cursor& at, int stage, int barrier) {
      const int cell = PHASES > 1 ? taps[at.tap][3] : FLIPS ? TAPS - ALONG - at.tap : at.tap;
      EACH(panel, PANELS) fetch_box(stage + X_BYTES + panel * PANEL_BYTES, all.w, barrier, TURNED ? own.left + 64 * panel : at.channel, TURNED ? at.channel : own.left, cell, 0);
    };
  });
}

// A copy goes through the windows' positions by itself, from that of the tile's first row on.
__device__ inline void feed_inputs(const job& all) {
  prefetch_map(all.x);
  await_inputs();
  feed(all, (HEIGHT + HALO) * PITCH, [&](tile own) {
    const unsigned top = own.top;
    const int x = top % PADDED * STRW - PW, y = top / PADDED % TH * STRH - PH, z = top / PADDED / TH % TD * STRD - PD, image = top / PADDED / TH / TD;
    return [=, &all](const cursor& at, int stage, int barrier) {
#define FETCH(rank, rest) asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, " rest \
  :: "r"(shared_at(stage)), "l"(&all.x), "r"(shared_at(barrier)), "r"(at.channel), "r"(x), "r"(y), "r"(z), "r"(image), "h"(short(at.across)), "h"(short(at.down)), "h"(short(at.deep)) : "memory")
      if (RANK == 0) fetch_box(stage, all.x, barrier, at.channel, top, 0, 0);
      if (RANK == 1) FETCH("3d", "{%3, %4, %7}], [%2], {%8};");
      if (RANK == 2) FETCH("4d", "{%3, %4, %5, %7}], [%2], {%8, %9};");
      if (RANK == 3) FETCH("5d", "{%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};");
    };
  });
}

// A team may look at the ring only once the team before it is through, or it would take an older round for its own.
// `done` counts the block's steps before this tile.
__device__ inline void multiply_tile(accumulator (&sums)[SLABS][WIDTH / 2], const tile& at, int turn, unsigned done) {
  constexpr bool reuses = TEAMS > 1 || PHASES > 1 || STEPS > STAGES * SPLIT;
  const bool leads = threadIdx.x % 32 == 0;
  const i64 first_x = matrix<PITCH>(0), first_w = TURNED ? matrix<128>(X_BYTES, PANEL_BYTES) : matrix<PITCH>(X_BYTES);
  if (TEAMS > 1 && turn > 0) await_phase(TURN + 8 * (turn % TEAMS), (turn - 1) / TEAMS);
  const int first = at.first_step(), end = at.end_step();
  int slot = done % STAGES, round = done / STAGES, last = 0;
  _Pragma("unroll 1") for (int step = first; step < end; ++step) {
    const int stage = slot * (STAGE_BYTES / 16);
    await_phase(FULL + 8 * slot, round);
    begin_products();
    EACH(cell, ALONG) EACH(part, PITCH / 32) EACH(slab, SLABS) {
      multiply(sums[slab], moved(first_x, stage + ((64 * slab + cell * DW) * PITCH + 32 * part) / 16),
               moved(first_w, stage + (FLIPS ? ALONG - 1 - cell : cell) * CELL_BYTES / 16 + part * (TURNED ? 128 : 2)), cell + part > 0 || step > first);
    }
    end_products();
    if (reuses) await_products<1>();
    if (reuses && leads && step > first) arrive(EMPTY + 8 * last);
    last = slot;
    if (++slot == STAGES) slot = 0, ++round;
  }
  if (TEAMS > 1 && leads) arrive(TURN + 8 * ((turn + 1) % TEAMS));
  await_products<0>();
  EACH(slab, SLABS) pin(sums[slab]);
  if (TEAMS > 1 && leads) arrive(EMPTY + 8 * last);
}

// Each warp's sums go to one block of the cluster. It says whether that is this one.
__device__ inline bool gather(accumulator (&sums)[WIDTH / 2], int warp) {
  const int rank = blockIdx.x % SPLIT, owner = warp % SPLIT, first = PARTIAL + (warp - owner) * WIDTH * 64 + threadIdx.x % 32 * 16;
  asm volatile("barrier.cluster.wait;" ::: "memory");
  if (rank != owner) {
    unsigned to, barrier;
    asm("mapa.shared::cluster.u32 %0, %2, %4; mapa.shared::cluster.u32 %1, %3, %4;" : "=&r"(to), "=r"(barrier) : "r"(shared_at(first + rank * WIDTH * 64)), "r"(shared_at(GATHERED + 8 * warp)), "r"(owner));
    EACH(i, WIDTH / 8) {
      const unsigned* const four = (const unsigned*)sums + 4 * i;
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" :: "r"(to + 512 * i), "r"(barrier), "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3]) : "memory");
    }
    return false;
  }
  await_phase(GATHERED + 8 * warp, 0);
  EACH(other, SPLIT - 1) EACH(i, WIDTH / 8) {
    accumulator four[4];
    load<4>(four, (const accumulator*)(shared_memory + first + (other + (other >= rank)) * WIDTH * 64 + 512 * i));
    EACH(j, 4) sums[4 * i + j] += four[j];
  }
  return true;
}

// A warp keeps the scales and shifts of its tile's columns in pairs, after its staged rows.
__device__ inline void keep_factors(const addresses& memory, int room, int left) {
  EACH(i, (WIDTH + 31) / 32) {
    const int place = 32 * i + threadIdx.x % 32, column = min(left + place, COLUMNS - 1);
    const float scale = SCALE < 0 ? 1 : ((const float*)memory.at[SCALE < 0 ? 0 : SCALE])[SCALES_FROM + column];
    const float shift = ((const shift_type*)memory.at[SHIFT < 0 ? 0 : SHIFT])[column];
    if (place < WIDTH) ((float2*)(shared_memory + room + 16 * STAGED_PITCH))[place] = {scale, shift};
  }
}

// From the layout of the sums to rows in shared memory.
template <class Staged> __device__ inline void stage(const accumulator (&sums)[WIDTH / 2], int room) {
  const int lane = threadIdx.x % 32;
  EACH(square, WIDTH / 16) {
    float own[8];
    EACH(i, 8) own[i] = sums[8 * square + i];
    if (SHIFT >= 0) EACH(half, 2) {
      const float4 factors = ((const float4*)(shared_memory + room + 16 * STAGED_PITCH))[8 * square + 4 * half + lane % 4];
      EACH(i, 4) own[4 * half + i] = i % 2 == 0 ? fmaf(own[4 * half + i], factors.x, factors.y) : fmaf(own[4 * half + i], factors.z, factors.w);
    }
    if constexpr (sizeof(Staged) == 2) store_square<Staged>(room + lane % 16 * STAGED_PITCH + 32 * square + lane / 16 * 16, own);
    else EACH(i, 4) store<2>((float*)(shared_memory + room + (lane / 4 + i % 2 * 8) * STAGED_PITCH) + 16 * square + i / 2 * 8 + lane % 4 * 2, own + 2 * i);
  }
}

template <class T> __device__ inline float widened(T x) { return x; }
__device__ inline float widened(i8 x) { return __int_as_float(0x4b400000 + x) - 0x1.8p23f; }
template <class T> __device__ inline void narrow(T* to, const float* from) { EACH(j, LANES) to[j] = from[j]; }
__device__ inline void narrow(i8* to, const float* from) {
  packet<i8, 4> own;
  EACH(word, LANES / 4) {
    asm("{ .reg .s32 a, b, c, d; .reg .u32 high; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4;"
        "cvt.pack.sat.s8.s32.b32 high, d, c, 0; cvt.pack.sat.s8.s32.b32 %0, b, a, high; }"
        : "=r"(own.words[0]) : "f"(from[4 * word]), "f"(from[4 * word + 1]), "f"(from[4 * word + 2]), "f"(from[4 * word + 3]));
    EACH(j, 4) to[4 * word + j] = own.items[j];
  }
}

// What a thread adds up over its rows, all in the same columns. Moments are about an origin near the mean.
struct column_sums {
  float sums[TOTALS + 1][LANES] = {};
  float origin[LANES] = {};
  int count = 0;
};

// A thread's packets in one round through a warp's staged rows.
struct round_of_packets {
  template <bool Hint = false> __device__ void fetch(const addresses& memory, const job& all, const tile& at, int warp, unsigned round) {
    EACH(k, PACKETS) {
      const unsigned item = (round % ROUNDS * PACKETS + k) * 32 + threadIdx.x % 32;
      const unsigned row = at.top + 16 * warp + round / ROUNDS * 64 + item / PER_ROW, column = at.left + item % PER_ROW * LANES;
      rest.inside[k] = row < all.rows && (HALO == 0 || row % PADDED < TW) && (COLUMNS % WIDTH == 0 || column < COLUMNS);
      place pixel = row - row / PADDED * HALO;
      if (PHASES > 1) {
        const unsigned phase = at.phase, x = row % TW * PHW + phase % PHW, y = row / TW % TH * PHH + phase / PHW % PHH, z = row / TW / TH % TD * PHD + phase / PHW / PHH;
        rest.inside[k] &= (OUTW % PHW == 0 || x < OUTW) && (OUTH % PHH == 0 || y < OUTH) && (OUTD % PHD == 0 || z < OUTD);
        pixel = ((place(row / TW / TH / TD) * OUTD + z) * OUTH + y) * OUTW + x;
      }
      rest.column[k] = rest.inside[k] ? pixel * COLUMNS + column : 0;
      if (TERM >= 0) terms[k].start<Hint>((const term_type*)memory.at[TERM < 0 ? 0 : TERM] + rest.column[k]);
      if (MOMENTS == 2) normalised[k].start<Hint>((const result*)memory.at[NORMALISED] + rest.column[k]);
      if (GATES >= 0) gates[k].start<Hint>((const u8*)memory.at[GATES < 0 ? 0 : GATES] + rest.column[k] / 8);
    }
    rest.fetch<Hint>(memory);
  }

  __device__ void finish(const addresses& memory, const job& all, int room, int round, column_sums& totals) const {
    result results[PACKETS * LANES];
    EACH(k, PACKETS) {
      const unsigned item = (round * PACKETS + k) * 32 + threadIdx.x % 32;
      const staged* const from = (const staged*)(shared_memory + room + item / PER_ROW * STAGED_PITCH) + item % PER_ROW * LANES;
      result* const y = results + k * LANES;
      if (TERM < 0 && !CLAMPS && sizeof(staged) == sizeof(result)) load<LANES>(y, (const result*)from);
      else end(y, from, all, k);
      if (GATES >= 0) EACH(j, LANES) y[j] = gates[k].words[0] >> j & 1 ? y[j] : result();
      if (MOMENTS > 0 && rest.inside[k]) add_moments(y, k, totals);
    }
    rest.finish(memory, results, totals.sums);
  }

  __device__ void end(result* y, const staged* from, const job& all, int k) const {
    staged products[LANES];
    term_type others[LANES];
    float own[LANES];
    load<LANES>(products, from);
    if (TERM >= 0) terms[k].finish(others);
    EACH(j, LANES) {
      own[j] = TERM < 0 ? float(products[j]) : fmaf(widened(others[j]), all.term_scale, products[j]);
      if (CLAMPS > 0) asm("max.NaN.f32 %0, %0, %1;" : "+f"(own[j]) : "f"(all.low));
      if (CLAMPS > 1) asm("min.NaN.f32 %0, %0, %1;" : "+f"(own[j]) : "f"(all.high));
    }
    narrow(y, own);
  }

  __device__ void add_moments(const result* y, int k, column_sums& totals) const {
    result x[LANES];
    if (MOMENTS == 2) normalised[k].finish(x);
    EACH(j, LANES) {
      const float offset = float(MOMENTS == 2 ? x[j] : y[j]) - totals.origin[j];
      const float factor = MOMENTS == 1 ? offset : float(y[j]);
      totals.sums[0][j] += factor;
      totals.sums[TOTALS / 2][j] = fmaf(factor, offset, totals.sums[TOTALS / 2][j]);
    }
    ++totals.count;
  }

  region rest;
  fetched<term_type, LANES> terms[PACKETS];
  fetched<result, LANES> normalised[PACKETS];
  fetched<u8, 1> gates[PACKETS];
};

// The block leaves its part of each sum. Forward, moments are moved to an origin of 0, which double has the digits for.
__device__ inline void write_totals(const addresses& memory, const column_sums& totals, int room) {
  const int lane = threadIdx.x % 32, part = blockIdx.x / ACROSS, parts = gridDim.x / ACROSS;
  __syncwarp();
  EACH(which, TOTALS) EACH(j, LANES) {
    total own = totals.sums[which][j];
    const total origin = totals.origin[j];
    if (MOMENTS == 1 && totals.count > 0) own += which == 0 ? totals.count * origin : origin * (2 * total(totals.sums[0][j]) + totals.count * origin);
    EACH(i, 5) if (1 << i >= PER_ROW) own += __shfl_xor_sync(~0u, own, 1 << i);
    if (lane < PER_ROW) ((total*)(shared_memory + room))[which * WIDTH + lane * LANES + j] = own;
  }
  asm volatile("bar.sync 1, %0;" :: "n"(TEAMS * WARPS * 32) : "memory");
  for (int item = threadIdx.x; item < TOTALS * WIDTH; item += TEAMS * WARPS * 32) {
    const int which = item / WIDTH, column = blockIdx.x % ACROSS * WIDTH + item % WIDTH;
    total own = 0;
    EACH(warp, TEAMS * WARPS) own += ((const total*)(shared_memory + ROOMS + warp * ROOM_BYTES))[item];
    if (column < COLUMNS) ((total*)memory.at[TOTALLED])[MOMENTS > 0 ? 2 + (column * parts + part) * 2 + which : (which * parts + part) * COLUMNS + column] = own;
  }
  if (MOMENTS > 0 && blockIdx.x == 0 && threadIdx.x == 0) *(int*)memory.at[TOTALLED] = parts;
}

__device__ inline void work(const addresses& memory, const job& all, int team, int warp) {
  constexpr bool fetches_early = SLABS * WIDTH <= 128 || MOMENTS == 0;
  const int room = ROOMS + (team * WARPS + warp) * ROOM_BYTES, lane = threadIdx.x % 32;
  if (!CONSTANT) await_inputs();
  int left = tile(all, team).left;
  if (SHIFT >= 0) keep_factors(memory, room, left);
  if (CONSTANT) await_inputs();
  column_sums totals;
  if (MOMENTS == 2) EACH(j, LANES) totals.origin[j] = ((const double*)memory.at[NORMALISED + 1])[min(left + lane % PER_ROW * LANES + j, COLUMNS - 1)];
  unsigned done = 0;
  _Pragma("unroll 1") for (int turn = team; tile(all, turn).exists; turn += TEAMS) {
    const tile at(all, turn);
    if (TEAMS > 1) EACH(back, TEAMS) done += turn > back ? tile(all, turn - 1 - back).steps() : 0;
    if (SHIFT >= 0 && left != at.left) keep_factors(memory, room, left = at.left);
    accumulator sums[SLABS][WIDTH / 2];
    round_of_packets next;
    // One team's epilogue, a round at a time, would not keep the memory busy.
    if (SLABS > 1) _Pragma("unroll 1") for (int round = fetches_early; round < SLABS * ROUNDS; ++round) next.fetch<true>(memory, all, at, warp, round);
    if (fetches_early) next.fetch(memory, all, at, warp, 0);
    multiply_tile(sums, at, turn, done);
    if (SPLIT > 1 && !gather(sums[0], warp)) return;
    if (!fetches_early) next.fetch(memory, all, at, warp, 0);
    _Pragma("unroll 1") for (int slab = 0; slab < SLABS; ++slab) {
      __syncwarp();
      stage<staged>(sums[0], room);
      EACH(later, SLABS - 1) EACH(i, WIDTH / 2) sums[later][i] = sums[later + 1][i];
      __syncwarp();
      if (MOMENTS == 1 && totals.count == 0) EACH(j, LANES) totals.origin[j] = ((const staged*)(shared_memory + room))[lane % PER_ROW * LANES + j];
      _Pragma("unroll 1") for (int round = 0; round < ROUNDS; ++round) {
        const round_of_packets now = next;
        if (slab * ROUNDS + round + 1 < SLABS * ROUNDS) next.fetch(memory, all, at, warp, slab * ROUNDS + round + 1);
        now.finish(memory, all, room, round, totals);
      }
    }
    if (TEAMS == 1) break;
  }
  if (TOTALS > 0) write_totals(memory, totals, room);
}

KERNEL(THREADS, TEAMS > 1 ? 1 : 2) CLUSTERED fused(const __grid_constant__ addresses memory, const __grid_constant__ job all) {
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x < STAGES) make_barrier(FULL + 8 * threadIdx.x, 2), make_barrier(EMPTY + 8 * threadIdx.x, WARPS);
  if (TEAMS > 1 && threadIdx.x < TEAMS) make_barrier(TURN + 8 * threadIdx.x, WARPS);
  if (SPLIT > 1 && threadIdx.x < WARPS) make_barrier(GATHERED + 8 * threadIdx.x, 1), expect(GATHERED + 8 * threadIdx.x, (SPLIT - 1) * WIDTH * 64);
  if (warp == 0) publish_barriers();
  __syncthreads();
  if (SPLIT > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  // Beside several teams, the feeding threads are in a warpgroup of their own, which gives up its registers to them.
  if (warp >= TEAMS * WARPS) {
    if constexpr (TEAMS > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    if (warp == TEAMS * WARPS && is_elected()) feed_inputs(all);
    if (warp == TEAMS * WARPS + 1 && is_elected()) feed_weights(all);
  } else {
    if constexpr (TEAMS > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(TEAMS == 2 ? 232 : 160));
    work(memory, all, warp / WARPS, warp % WARPS);
  }
}
)";

}  // namespace tenon::detail::gpu

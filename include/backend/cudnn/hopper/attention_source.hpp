#pragma once

// The CUDA source of generated_attention.hpp, which puts before it the constants in capitals and the products. A block
// is one warpgroup. It holds 64 rows of one side, and the other side goes by in tiles of 64, through a ring. In all
// three kernels a tile of scores has the queries as its rows, so they round alike.
namespace tenon::detail::gpu {

inline constexpr const char* attention_source = R"(
typedef unsigned long long u64;
constexpr int PANEL = 64 * 128, DEPTH_BYTES = (DEPTH + 63) / 64 * PANEL, WIDTH_BYTES = (WIDTH + 63) / 64 * PANEL;
constexpr int STAGE_BYTES = DEPTH_BYTES + WIDTH_BYTES, HELD = STAGES * STAGE_BYTES;
constexpr int DEPTH_SUMS = (DEPTH + 15) / 16 * 8, WIDTH_SUMS = (WIDTH + 15) / 16 * 8;
#define INFINITY __int_as_float(0x7f800000)

struct job {
  tensor_map q, k, v, dy, first_result, second_result;
  const element *y_rows, *dy_rows;
  const char* mask;
  const u64* random_key;
  float *statistics, *means, *dbias;
  i64 y_steps[3], dy_steps[3], mask_steps[3], query_count;
  u64 draw, threshold;
  int heads, queries, keys, wanted;
  float scale, gain;
};

// The first query and the first key of a tile of scores.
struct corner {
  __device__ int row(int half) const { return top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half; }
  __device__ i64 offset(const job& all, const i64* steps, int half) const { return sample * steps[0] + head * steps[1] + min(row(half), all.queries - 1) * steps[2]; }
  __device__ i64 number(const job& all, int half) const { return i64(sample * all.heads + head) * all.queries + min(row(half), all.queries - 1); }
  int sample, head, top, left;
};

// Of sum i of a thread: its half of the warp's rows, and its column less 2 * (lane % 4).
__device__ constexpr int half_of(int i) { return i / 2 % 2; }
__device__ constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }

__device__ inline u64 random_at(u64 z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}
constexpr u64 INCREMENT = 0x9e3779b97f4a7c15ull;

// What masks and dropout do to a tile. A mask is fetched one tile ahead.
struct pairs {
  static constexpr int UNIT = SELECTED > 0 ? SELECTED : 16;

  __device__ void fetch_selection(const job& all, const corner& at) {
    EACH(half, 2) EACH(i, 16 / UNIT) {
      const int key = at.left + threadIdx.x % 4 * 16 + i * UNIT;
      selection[half][i].start((const u8*)all.mask + at.offset(all, all.mask_steps, half) + (key < all.keys ? key : 0));
    }
  }

  __device__ void fetch_bias(const job& all, const corner& at) {
    EACH(i, BIASED > 0 ? 32 : 0) if (BIASED == 1 || i % 2 == 0) {
      const int key = at.left + threadIdx.x % 4 * 2 + column_of(i);
      load<BIASED == 2 ? 2 : 1>(bias + i, (const float*)all.mask + at.offset(all, all.mask_steps, half_of(i)) + (key < all.keys ? key : 0));
    }
  }

  // The whole block meets here. It says whether any score counts.
  __device__ bool look(const job& all, const corner& at) {
    if (SELECTED > 0 && SELECTED < 4) fetch_selection(all, at);
    sixteen = 0;
    EACH(half, 2) {
      const int seen = at.row(half) >= all.queries ? 0 : CAUSAL ? min(at.row(half) + 1, all.keys) : all.keys;
      unsigned bits = (1u << min(max(seen - at.left - int(threadIdx.x % 4) * 16, 0), 16)) - 1, chosen = 0;
      packet<u8, 16> own;
      EACH(i, SELECTED > 0 ? 16 / UNIT : 0) selection[half][i].finish(own.items + i * UNIT);
      const uint4 fours = own.words[0];
      const unsigned words[] = {fours.x, fours.y, fours.z, fours.w};
      // A multiplication gathers the lowest bits of four bytes.
      EACH(i, 4) chosen |= (words[i] & 0x01010101u) * 0x10204080u >> 28 << 4 * i;
      sixteen |= (SELECTED > 0 ? bits & chosen : bits) << 16 * half;
    }
    if (SELECTED > 0) return __syncthreads_or(sixteen != 0);
    __syncthreads();
    return true;
  }

  __device__ void scale(float* scores, const job& all) {
    EACH(i, 32) scores[i] = BIASED > 0 ? scores[i] * all.scale + bias[i] : scores[i] * all.scale;
    if (has_next) fetch_bias(all, next);
  }

  // Calls `function(i)` for the scores that don't count.
  template <class Function> __device__ void for_hidden(Function function) const {
    if (__all_sync(~0u, sixteen == ~0u)) return;
    EACH(part, 4) {
      const unsigned bits = __shfl_sync(~0u, sixteen, part, 4) >> threadIdx.x % 4 * 2;
      EACH(i, 8) if ((bits >> 16 * half_of(i) + column_of(i) & 1) == 0) function(8 * part + i);
    }
  }

  // Calls `function(i, gain)` with what dropout multiplies each weight by.
  template <class Function> __device__ void thin(const job& all, const corner& at, Function function) const {
    EACH(half, 2) {
      const u64 first = start + (at.number(all, half) * all.keys + at.left + threadIdx.x % 4 * 2) * INCREMENT;
      EACH(i, 32) if (half_of(i) == half) function(i, !DROPS ? 1 : random_at(first + column_of(i) * INCREMENT) >= all.threshold ? all.gain : 0);
    }
  }

  fetched<u8, UNIT> selection[2][16 / UNIT];
  float bias[32];
  unsigned sixteen;  // for each half, a bit for each of the keys from 16 * (lane % 4) on
  u64 start;
  corner next;
  bool has_next;
};

template <int Features> __device__ inline void fetch_rows(int to, const tensor_map& map, int barrier, int sample, int head, int row) {
  EACH(panel, (Features + 63) / 64) fetch_box(to + panel * PANEL, map, barrier, 64 * panel, row, head, sample);
}

// The barrier of the held rows, and then those of the ring, lie at `barriers`.
__device__ inline void begin(int barriers) {
  if (threadIdx.x <= STAGES) make_barrier(barriers + 8 * threadIdx.x, 1), publish_barriers();
  __syncthreads();
  await_inputs();
}

// Calls `use(corner, stage)` for each tile that counts.
template <bool ByKey, class Corner, class Use> __device__ inline void walk(const job& all, pairs& tile, int barriers, int steps, Corner corner_of, Use use) {
  const auto fetch = [&](int step) {
    const corner at = corner_of(step);
    const int to = step % STAGES * STAGE_BYTES, barrier = barriers + 8 + 8 * (step % STAGES), head = ByKey ? at.head : at.head / GROUP;
    expect(barrier, STAGE_BYTES);
    fetch_rows<DEPTH>(to, ByKey ? all.q : all.k, barrier, at.sample, head, ByKey ? at.top : at.left);
    fetch_rows<WIDTH>(to + DEPTH_BYTES, ByKey ? all.dy : all.v, barrier, at.sample, head, ByKey ? at.top : at.left);
  };
  if (threadIdx.x == 0) _Pragma("unroll 1") for (int step = 0; step < min(STAGES, steps); ++step) fetch(step);
  if (SELECTED >= 4 && steps > 0) tile.fetch_selection(all, corner_of(0));
  if (steps > 0) tile.fetch_bias(all, corner_of(0));
  if (DROPS) tile.start = random_at(*all.random_key + all.draw * INCREMENT);
  await_phase(barriers, 0);
  _Pragma("unroll 1") for (int step = 0; step < steps; ++step) {
    const corner at = corner_of(step);
    tile.has_next = step + 1 < steps;
    tile.next = corner_of(step + 1);
    const bool counts = tile.look(all, at);
    if (threadIdx.x == 0 && step > 0 && step - 1 + STAGES < steps) fetch(step - 1 + STAGES);
    if (SELECTED >= 4 && tile.has_next) tile.fetch_selection(all, tile.next);
    await_phase(barriers + 8 + 8 * (step % STAGES), step / STAGES);
    if (counts) use(at, step % STAGES * STAGE_BYTES);
  }
  __syncthreads();
}

// Starts the products of each row of `a` with each of `b`.
template <int Features> __device__ inline void start_scores(float* sums, int a, int b) {
  EACH(part, (Features + 15) / 16) {
    const int offset = part / 4 * PANEL + part % 4 * 32;
    multiply_rows(sums, matrix<128>(a) + offset / 16, matrix<128>(b) + offset / 16, part > 0);
  }
}

// Adds the rows at `rows`, each times its weight.
template <int Count, class Multiply> __device__ inline void add_rows(float (&sums)[Count], const float* weights, int rows, Multiply multiply) {
  unsigned held[16];
  EACH(i, 16) held[i] = pair_of(element(), weights[2 * i], weights[2 * i + 1]);
  pin(held), pin(sums);
  begin_products();
  EACH(part, 4) multiply(sums, held + 4 * part, matrix<128>(rows, PANEL) + 128 * part, 1);
  end_products();
  await_products<0>();
  pin(sums);
}

template <int Count> __device__ inline void write_panels(int to, const float (&sums)[Count]) {
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 16;
  EACH(square, Count / 8) store_square<element>(to + square / 4 * PANEL + row * 128 + (square % 4 * 2 + threadIdx.x % 32 / 16 ^ row % 8) * 16, sums + 8 * square);
}

// Through the panels at `room`, which nothing reads any more.
template <int Count> __device__ inline void write_rows(int room, const float (&sums)[Count], const tensor_map& map, int sample, int head, int row) {
  write_panels(room, sums);
  publish_shared();
  __syncthreads();
  if (threadIdx.x != 0) return;
  EACH(panel, (Count + 31) / 32) store_box(room + panel * PANEL, map, 64 * panel, row, head, sample);
  await_stores();
}

// Under a causal mask the last queries take longest, and so go first.
__device__ inline corner own_queries(const job& all) {
  const int tiles = (all.queries + 63) / 64, head = blockIdx.x / tiles;
  return {head / all.heads, head % all.heads, int(tiles - 1 - blockIdx.x % tiles) * 64, 0};
}
__device__ inline int steps_over_keys(const job& all, const corner& own) { return ((CAUSAL && !DBIAS ? min(own.top + 64, all.keys) : all.keys) + 63) / 64; }

#if !BACKWARD
KERNEL(128, BLOCKS) attend(const __grid_constant__ job all) {
  constexpr int barriers = HELD + DEPTH_BYTES;
  const corner own = own_queries(all);
  if (threadIdx.x == 32) prefetch_map(all.q), prefetch_map(all.k), prefetch_map(all.v), prefetch_map(all.first_result);
  begin(barriers);
  if (threadIdx.x == 0) expect(barriers, DEPTH_BYTES), fetch_rows<DEPTH>(HELD, all.q, barriers, own.sample, own.head, own.top);
  float sums[WIDTH_SUMS] = {}, peaks[] = {-INFINITY, -INFINITY}, totals[2] = {};
  pairs tile;
  const auto corner_of = [&](int step) { return corner{own.sample, own.head, own.top, 64 * step}; };
  walk<false>(all, tile, barriers, steps_over_keys(all, own), corner_of, [&](const corner& at, int stage) {
    float scores[32], shifts[] = {peaks[0], peaks[1]}, fading[2];
    begin_products();
    start_scores<DEPTH>(scores, HELD, stage);
    end_products();
    await_products<0>();
    pin(scores);
    tile.scale(scores, all);
    tile.for_hidden([&](int i) { scores[i] = -INFINITY; });
    EACH(i, 32) shifts[half_of(i)] = fmaxf(shifts[half_of(i)], scores[i]);
    EACH(half, 2) {
      EACH(i, 2) shifts[half] = fmaxf(shifts[half], __shfl_xor_sync(~0u, shifts[half], 1 << i));
      const float peak = shifts[half];
      if (peak == -INFINITY) shifts[half] = 0;
      totals[half] *= fading[half] = coarse_exp(peaks[half] - shifts[half]);
      peaks[half] = peak;
    }
    EACH(i, WIDTH_SUMS) sums[i] *= fading[half_of(i)];
    EACH(i, 32) totals[half_of(i)] += scores[i] = coarse_exp(scores[i] - shifts[half_of(i)]);
    if (DROPS) tile.thin(all, at, [&](int i, float gain) { scores[i] *= gain; });
    add_rows(sums, scores, stage + DEPTH_BYTES, weigh_rows);
  });
  EACH(half, 2) {
    const float total = together<4, sum>(totals[half]), inverse = total == 0 ? 0 : 1 / total;
    EACH(i, WIDTH_SUMS) if (half_of(i) == half) sums[i] *= inverse;
    if (all.statistics == nullptr || threadIdx.x % 4 != 0 || own.row(half) >= all.queries) continue;
    const float rest = logf(total), whole = total == 0 ? INFINITY : peaks[half] + rest;
    all.statistics[own.number(all, half)] = whole;
    all.statistics[all.query_count + own.number(all, half)] = total == 0 ? 0 : peaks[half] - whole + rest;
  }
  write_rows(0, sums, all.first_result, own.sample, own.head, own.top);
}
#else
// What the scores of a thread's two queries share. The mean is y dy.
struct query_facts {
  __device__ void fetch(const job& all, const corner& at) {
    EACH(half, 2) logarithm[half] = all.statistics[at.number(all, half)], remainder[half] = all.statistics[all.query_count + at.number(all, half)];
  }
  float logarithm[2], remainder[2], mean[2];
};

// Gives the weights after dropout, and the gradients of the scores.
__device__ inline void differentiate(float (&weights)[32], float (&slopes)[32], const job& all, pairs& tile, const corner& at, const query_facts& facts, int queries, int keys) {
  begin_products();
  start_scores<DEPTH>(weights, queries, keys);
  end_products();
  start_scores<WIDTH>(slopes, queries + DEPTH_BYTES, keys + DEPTH_BYTES);
  end_products();
  await_products<0>();
  pin(weights), pin(slopes);
  tile.scale(weights, all);
  tile.thin(all, at, [&](int i, float gain) {
    const float weight = coarse_exp(weights[i] - facts.logarithm[half_of(i)] - facts.remainder[half_of(i)]);
    slopes[i] = weight * (slopes[i] * gain - facts.mean[half_of(i)]);
    weights[i] = weight * gain;
  });
  tile.for_hidden([&](int i) { weights[i] = slopes[i] = 0; });
}

KERNEL(128, BLOCKS) differentiate_queries(const __grid_constant__ job all) {
  constexpr int barriers = HELD + STAGE_BYTES;
  const corner own = own_queries(all);
  begin(barriers);
  if (threadIdx.x == 0) {
    expect(barriers, STAGE_BYTES);
    fetch_rows<DEPTH>(HELD, all.q, barriers, own.sample, own.head, own.top);
    fetch_rows<WIDTH>(HELD + DEPTH_BYTES, all.dy, barriers, own.sample, own.head, own.top);
  }
  query_facts facts;
  facts.fetch(all, own);
  EACH(half, 2) {
    float mean = 0;
    EACH(part, (WIDTH + 31) / 32) {
      const int feature = 32 * part + threadIdx.x % 4 * 8;
      element y[8], dy[8];
      load<8>(y, all.y_rows + own.offset(all, all.y_steps, half) + min(feature, WIDTH - 8));
      load<8>(dy, all.dy_rows + own.offset(all, all.dy_steps, half) + min(feature, WIDTH - 8));
      if (feature < WIDTH) EACH(j, 8) mean = fmaf(y[j], dy[j], mean);
    }
    facts.mean[half] = together<4, sum>(mean);
    if (threadIdx.x % 4 == 0 && own.row(half) < all.queries) all.means[own.number(all, half)] = facts.mean[half];
  }
  float sums[DEPTH_SUMS] = {};
  pairs tile;
  const auto corner_of = [&](int step) { return corner{own.sample, own.head, own.top, 64 * step}; };
  walk<false>(all, tile, barriers, steps_over_keys(all, own), corner_of, [&](const corner& at, int stage) {
    float weights[32], slopes[32];
    differentiate(weights, slopes, all, tile, at, facts, HELD, stage);
    EACH(i, DBIAS ? 32 : 0) if (BIASED == 1 || i % 2 == 0) {
      const int key = at.left + threadIdx.x % 4 * 2 + column_of(i);
      if (key < all.keys && at.row(half_of(i)) < all.queries) store<BIASED == 2 ? 2 : 1>(all.dbias + at.number(all, half_of(i)) * all.keys + key, slopes + i);
    }
    add_rows(sums, slopes, stage, weigh_keys);
  });
  EACH(i, DEPTH_SUMS) sums[i] *= all.scale;
  write_rows(0, sums, all.first_result, own.sample, own.head, own.top);
}

// The weights and the slopes go through shared memory, where a product can read them turned.
KERNEL(128, KEY_BLOCKS) differentiate_keys(const __grid_constant__ job all) {
  constexpr int turned = HELD + STAGE_BYTES, barriers = turned + 2 * PANEL;
  const int tiles = (all.keys + 63) / 64, left = blockIdx.x % tiles * 64, key_heads = all.heads / GROUP;
  const int sample = blockIdx.x / tiles / key_heads, head = blockIdx.x / tiles % key_heads;
  const int first = CAUSAL ? min(left, all.queries) : 0, each = (all.queries - first + 63) / 64;
  begin(barriers);
  if (threadIdx.x == 0) {
    expect(barriers, STAGE_BYTES);
    fetch_rows<DEPTH>(HELD, all.k, barriers, sample, head, left);
    fetch_rows<WIDTH>(HELD + DEPTH_BYTES, all.v, barriers, sample, head, left);
  }
  float dk[DEPTH_SUMS] = {}, dv[WIDTH_SUMS] = {};
  pairs tile;
  const auto corner_of = [&](int step) {
    const int member = GROUP == 1 ? 0 : step / each;
    return corner{sample, head * GROUP + member, first + (step - member * each) * 64, left};
  };
  walk<true>(all, tile, barriers, GROUP * each, corner_of, [&](const corner& at, int stage) {
    float weights[32], slopes[32];
    query_facts facts;
    facts.fetch(all, at);
    EACH(half, 2) facts.mean[half] = all.means[at.number(all, half)];
    differentiate(weights, slopes, all, tile, at, facts, stage, HELD);
    write_panels(turned, slopes);
    write_panels(turned + PANEL, weights);
    publish_shared();
    __syncthreads();
    pin(dk), pin(dv);
    begin_products();
    EACH(part, 4) {
      weigh_queries(dk, matrix<128>(turned, PANEL) + 128 * part, matrix<128>(stage, PANEL) + 128 * part, 1);
      weigh_slopes(dv, matrix<128>(turned + PANEL, PANEL) + 128 * part, matrix<128>(stage + DEPTH_BYTES, PANEL) + 128 * part, 1);
    }
    end_products();
    await_products<0>();
    pin(dk), pin(dv);
  });
  EACH(i, DEPTH_SUMS) dk[i] *= all.scale;
  if (all.wanted & 1) write_rows(0, dk, all.first_result, sample, head, left);
  if (all.wanted & 2) write_rows(DEPTH_BYTES, dv, all.second_result, sample, head, left);
}
#endif
)";

}  // namespace tenon::detail::gpu

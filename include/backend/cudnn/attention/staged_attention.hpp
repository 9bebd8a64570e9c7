#pragma once

#include "score_tile.hpp"

// Attention in 16 bits or TF32 on the tensor cores, with any mask, dropout or cache. It goes as attention_tiles.hpp
// does.
namespace tenon::detail::gpu {

inline constexpr int staging_rows = held_count * staging_threads / warp_threads;  ///< that a block holds

/// Whether there are marks and none is set. One look by the whole block is quicker than one for each of its jobs.
template <class T>
__device__ bool skips_all(const attention_terms<T>& terms) {
  if (terms.marked_heads == nullptr) return false;
  bool is_marked = false;
  for (int64_t head = threadIdx.x; head * terms.group < terms.batch * terms.heads; head += blockDim.x) {
    is_marked |= terms.marked_heads[head];
  }
  return __syncthreads_or(is_marked) == 0;
}

/// The rows of a stage. Four stages fit a block's shared memory, and a gradient has registers for only so many scores.
template <class T, int Features, bool Backward>
inline constexpr int staged_count = static_cast<int>(lesser(8192 / sizeof(T) / Features, Backward ? 32 : 64));

/// That a multiprocessor should hold.
template <class T, int Features, bool Backward>
inline constexpr int staging_blocks = Features > 64                ? 2
                                      : Backward || !ShortFloat<T> ? 3
                                                                   : 4;

/// The queries that a warp holds, on their way through the keys.
template <class T, int Features, int Count>
struct held_queries {
  using stage = staged_rows<T, Features, Count>;

  /// `start` is the block's.
  __device__ held_queries(const attention_terms<T>& all, const query_place& start)
      : terms(all),
        top{start.sample, start.head, start.row + own_warp() * held_count},
        end(terms.dbias != nullptr
                ? terms.keys
                : terms.keys_seen(start.sample, lesser(start.row + staging_rows, terms.queries) - 1)),
        q({terms.q, top, terms.queries, terms.depth}),
        facts{query_facts::of(terms, query(0)), query_facts::of(terms, query(1))} {}

  [[nodiscard]] __device__ query_place query(int half) const {
    return {top.sample, top.head, top.row + held_row(half)};
  }

  /// Calls `use(tile, k, v)` for each stage of which it sees a key. The whole block calls it.
  __device__ void meet_keys(auto use) const {
    __shared__ stage k[2];
    __shared__ stage v[2];
    const int64_t head = top.head / terms.group;
    const auto fetch = [&](int64_t step, int buffer) {
      k[buffer].fetch({terms.k, {top.sample, head, step * Count}, end, terms.depth, Count});
      v[buffer].fetch({terms.v, {top.sample, head, step * Count}, end, terms.width, Count});
    };
    in_stages(divide_up(end, Count), fetch, [&](int64_t step, int buffer) {
      const score_tile<T, Count, false> pairs(terms, facts, static_cast<int>(step) * Count + stage::first_of_run());
      if (terms.dbias != nullptr || !pairs.is_hidden()) use(pairs, k[buffer], v[buffer]);
    });
  }

  const attention_terms<T>& terms;
  query_place top;
  int64_t end;
  held_rows<T, Features> q;
  query_facts facts[2];
};

template <class T, int Features>
__global__ void __launch_bounds__(staging_threads, staging_blocks<T, Features, false>)
    attend_staged(const __grid_constant__ attention_terms<T> terms, tile_grid work) {
  await_inputs();
  if (skips_all(terms)) return;
  for (int64_t job = blockIdx.x; job < work.size(); job += gridDim.x) {
    const query_place start = work.at(work.size() - 1 - job).start;  // under a causal mask the last take longest
    if (terms.skips(start.sample, start.head / terms.group)) continue;
    const held_queries<T, Features, staged_count<T, Features, false>> own(terms, start);
    float peaks[] = {-INFINITY, -INFINITY};
    float totals[2]{};
    warp_sums<Features> sums;
    own.meet_keys([&](const auto& pairs, const auto& k, const auto& v) {
      auto scores = k.times(own.q);
      pairs.mask(scores);
      float shifts[] = {peaks[0], peaks[1]};
      scores.for_each([&](int half, int /*place*/, float score) { shifts[half] = fmax(shifts[half], score); });
      float fading[2];
      for_lanes<2>([&](int half) {
        const float peak = across_lanes(shifts[half], 4, [](float a, float b) { return fmax(a, b); });
        shifts[half] = peak == -INFINITY ? 0 : peak;
        totals[half] *= fading[half] = quick_exp(peaks[half] - shifts[half]);
        peaks[half] = peak;
      });
      sums.for_each([&](int half, int /*place*/, float& sum) { sum *= fading[half]; });
      scores.for_each(
          [&](int half, int /*place*/, float& score) { totals[half] += score = quick_exp(score - shifts[half]); });
      pairs.thin([&](int half, int place, float gain) { scores.at(half, place) *= gain; });
      v.add_to(sums, scores);
    });
    for_lanes<2>([&](int half) {
      const float total = lane_sum(totals[half], 4);
      const query_place query = own.query(half);
      if (query.row >= terms.queries) return;
      sums.write(half, terms.y.at(query.sample, query.head, query.row), terms.width, terms.inverse_of(total));
      if (own_lane() % 4 == 0) terms.note(terms.number_of(query), peaks[half], total);
    });
  }
}

/// As `differentiate_queries`.
template <class T, int Features>
__global__ void __launch_bounds__(staging_threads, staging_blocks<T, Features, true>)
    differentiate_staged_queries(const __grid_constant__ attention_terms<T> terms, tile_grid work, float* means) {
  await_inputs();
  if (skips_all(terms)) return;
  for (int64_t job = blockIdx.x; job < work.size(); job += gridDim.x) {
    const query_place start = work.at(work.size() - 1 - job).start;
    if (terms.skips(start.sample, start.head / terms.group)) continue;
    held_queries<T, Features, staged_count<T, Features, true>> own(terms, start);
    const held_rows<T, Features> dy({terms.dy, own.top, terms.queries, terms.width});
    const head_rows<const T> results{terms.y.data, terms.y.batch_step, terms.y.head_step, terms.y.pitch};
    const held_rows<T, Features> y({results, own.top, terms.queries, terms.width});
    for_lanes<2>([&](int half) { own.facts[half].mean = dy.dot(y, half); });
    warp_sums<Features> sums;
    own.meet_keys([&](const auto& pairs, const auto& k, const auto& v) {
      auto weights = k.times(own.q);
      auto slopes = v.times(dy);
      pairs.differentiate(weights, slopes);
      k.add_to(sums, slopes);
      if (terms.dbias == nullptr) return;
      for_lanes<2>([&](int half) {
        if (own.query(half).row >= terms.queries) return;
        float* const run = terms.dbias + own.facts[half].first + pairs.key_of(half, 0);
        const int64_t count = terms.keys - pairs.key_of(half, 0);
        for_lanes<decltype(slopes)::run / 4>([&](int part) {
          packet<float, 4> four;
          for_lanes<4>([&](int item) { four.items[item] = slopes.at(half, 4 * part + item); });
          if (terms.keys % 4 == 0 && 4 * part < count) return store(run, part, four);
          for_lanes<4>([&](int item) {
            if (4 * part + item < count) run[4 * part + item] = four.items[item];
          });
        });
      });
    });
    for_lanes<2>([&](int half) {
      const query_place query = own.query(half);
      if (query.row >= terms.queries) return;
      sums.write(half, terms.dq.at(query.sample, query.head, query.row), terms.depth, terms.scale);
      if (own_lane() % 4 == 0) means[terms.number_of(query)] = own.facts[half].mean;
    });
  }
}

/// As `differentiate_keys`.
template <class T, int Features>
__global__ void __launch_bounds__(staging_threads, ShortFloat<T> ? staging_blocks<T, Features, true> : 2)
    differentiate_staged_keys(const __grid_constant__ attention_terms<T> terms, tile_grid work, const float* means) {
  constexpr int count = staged_count<T, Features, true>;
  using stage = staged_rows<T, Features, count>;
  __shared__ stage q[2];
  __shared__ stage dy[2];
  // One more after each run puts the runs in different banks.
  __shared__ query_facts facts[2][4][count / 4 + 1];
  await_inputs();
  if (skips_all(terms)) return;
  for (int64_t job = blockIdx.x; job < work.size(); job += gridDim.x) {
    const query_place start = work.at(job).start;
    if (terms.skips(start.sample, start.head)) continue;
    const query_place top{start.sample, start.head, start.row + own_warp() * held_count};
    const held_rows<T, Features> k({terms.k, top, terms.keys, terms.depth});
    const held_rows<T, Features> v({terms.v, top, terms.keys, terms.width});
    const int64_t first = terms.how.is_causal ? lesser(start.row, terms.queries) : 0;
    const int64_t tiles = divide_up(terms.queries - first, count);
    const auto fetch = [&](int64_t step, int buffer) {
      const int64_t tile = peel(step, tiles);
      query_place query{start.sample, start.head * terms.group + step, first + tile * count};
      q[buffer].fetch({terms.q, query, terms.queries, terms.depth});
      dy[buffer].fetch({terms.dy, query, terms.queries, terms.width});
      if (threadIdx.x >= count) return;
      query.row += threadIdx.x;
      query_facts found = query_facts::of(terms, query);
      if (query.row < terms.queries) found.mean = means[terms.number_of(query)];
      facts[buffer][threadIdx.x / (count / 4)][threadIdx.x % (count / 4)] = found;
    };
    warp_sums<Features> dk;
    warp_sums<Features> dv;
    in_stages(terms.group * tiles, fetch, [&](int64_t /*step*/, int buffer) {
      const score_tile<T, count, true> pairs(terms, facts[buffer][own_lane() % 4],
                                             static_cast<int>(top.row) + held_row(0));
      if (pairs.is_hidden()) return;
      auto weights = q[buffer].times(k);
      auto slopes = dy[buffer].times(v);
      pairs.differentiate(weights, slopes);
      q[buffer].add_to(dk, slopes);
      dy[buffer].add_to(dv, weights);
    });
    for_lanes<2>([&](int half) {
      const int64_t key = top.row + held_row(half);
      if (key >= terms.keys) return;
      if (terms.dk.data != nullptr) dk.write(half, terms.dk.at(top.sample, top.head, key), terms.depth, terms.scale);
      if (terms.dv.data != nullptr) dv.write(half, terms.dv.at(top.sample, top.head, key), terms.width, 1);
    });
  }
}

/// The operands' rows are whole packets, of at most 128 features.
template <class T, bool Backward>
class staged_attention final : public launcher {
 public:
  [[nodiscard]] static bool is_compiled() {
    if constexpr (Backward) {
      return architecture_of(differentiate_staged_keys<T, 64>) >= first_with_tensor_cores;
    } else {
      return architecture_of(attend_staged<T, 64>) >= first_with_tensor_cores;
    }
  }

  staged_attention(const attention_terms<T>& terms, device_context& device) : terms_(terms), device_(device) {
    if (Backward) workspace_bytes = static_cast<size_t>(terms.query_count()) * sizeof(float);
  }

  void run(const buffers& data) override { run_marked(data, nullptr); }

  /// Does only the marked heads, which are usually none, so it starts few blocks.
  void run_marked(const buffers& data, const bool* marked_heads) {
    terms_.bind(data);
    terms_.marked_heads = marked_heads;
    const bool narrow = terms_.depth <= 64 && terms_.width <= 64;
    const auto start = [&](auto function, int64_t heads, int64_t rows, auto... more) {
      const tile_grid work{terms_.batch, heads, divide_up(rows, staging_rows), 1, staging_rows};
      const int64_t jobs = marked_heads != nullptr ? lesser(work.size(), 3 * device_.multiprocessors()) : work.size();
      launch(function, {blocks_for(jobs, 1), staging_threads}, device_.stream(), terms_, work, more...);
    };
    if constexpr (Backward) {
      auto* const means = static_cast<float*>(data.workspace);
      start(narrow ? differentiate_staged_queries<T, 64> : differentiate_staged_queries<T, 128>, terms_.heads,
            terms_.queries, means);
      start(narrow ? differentiate_staged_keys<T, 64> : differentiate_staged_keys<T, 128>, terms_.heads / terms_.group,
            terms_.keys, means);
    } else {
      start(narrow ? attend_staged<T, 64> : attend_staged<T, 128>, terms_.heads, terms_.queries);
    }
  }

 private:
  attention_terms<T> terms_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu

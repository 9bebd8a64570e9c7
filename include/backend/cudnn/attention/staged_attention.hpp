#pragma once

#include "staged_rows.hpp"

// Attention in 16 bits on the tensor cores, with any mask, dropout or cache. It goes as attention_tiles.hpp does.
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

/// What the scores of one query share. One past the end sees no key.
struct query_facts {
  template <class T>
  __device__ static query_facts of(const attention_terms<T>& terms, const query_place& query) {
    if (query.row >= terms.queries) return {};
    const int64_t number = terms.number_of(query);
    return {terms.mask_place(query, 0),
            number * terms.keys,
            static_cast<int>(terms.keys_seen(query.row)),
            terms.backward ? terms.statistics[number] : 0,
            terms.backward ? terms.statistics[terms.query_count() + number] : 0,
            0};
  }

  int64_t mask;   ///< where its row of the mask starts
  int64_t first;  ///< the number of its first score
  int seen;
  float logarithm;
  float remainder;
  float mean;  ///< y dy
};

/// A warp's tile of scores. `Place` gives the query's facts and the key of (tile, item).
template <class T, class Place>
struct score_tile {
  /// Scales and masks products. Each kind of mask has its own loop, so that its loads are under way together.
  __device__ void mask(warp_scores& scores) const {
    const auto change = [&](auto function) {
      warp_scores::for_each([&](int tile, int item) {
        const auto [query, key] = place(tile, item);
        float& score = scores.items[tile][item];
        const bool is_seen = key < query.seen;
        const float changed =
            function(rounded_product(score, terms.scale), query.mask + (is_seen ? key * terms.mask[3] : 0));
        score = is_seen ? changed : -INFINITY;
      });
    };
    if (terms.is_biased) {
      change([&](float score, int64_t at) { return score + terms.bias[at]; });
    } else if (terms.is_selected) {
      change([&](float score, int64_t at) { return terms.selection[at] ? score : -INFINITY; });
    } else {
      change([](float score, int64_t /*at*/) { return score; });
    }
  }

  /// What dropout multiplies the weights by.
  [[nodiscard]] __device__ warp_scores gains() const {
    warp_scores found;
    warp_scores::for_each([&](int tile, int item) { found.items[tile][item] = 1; });
    if (!terms.how.drops) return found;
    const std::uint64_t start = terms.how.dropout.start(*terms.random_key);
    warp_scores::for_each([&](int tile, int item) {
      const auto [query, key] = place(tile, item);
      found.items[tile][item] = terms.how.dropout.keeps(start, query.first + key) ? terms.gain : 0;
    });
    return found;
  }

  /// As `differentiate_pair`.
  __device__ void differentiate(warp_scores& weights, warp_scores& slopes) const {
    mask(weights);
    const warp_scores kept = gains();
    warp_scores::for_each([&](int tile, int item) {
      const auto [query, key] = place(tile, item);
      float& weight = weights.items[tile][item];
      float& slope = slopes.items[tile][item];
      weight = key < query.seen ? __expf(weight - query.logarithm - query.remainder) : 0;
      slope = key < query.seen ? weight * (slope * kept.items[tile][item] - query.mean) : 0;
      weight *= kept.items[tile][item];
    });
  }

  const attention_terms<T>& terms;
  Place place;
};

struct scored_pair {
  const query_facts& query;
  int key;
};

/// The queries that a warp holds, on their way through the keys.
template <class T, int Features>
struct held_queries {
  /// `start` is the block's.
  __device__ held_queries(const attention_terms<T>& all, const query_place& start)
      : terms(all),
        top{start.sample, start.head, start.row + own_warp() * held_count},
        end(terms.dbias != nullptr ? terms.keys : terms.keys_seen(lesser(start.row + staging_rows, terms.queries) - 1)),
        q({terms.q, top, terms.queries, terms.depth}),
        facts{query_facts::of(terms, query(0)), query_facts::of(terms, query(1))} {}

  [[nodiscard]] __device__ query_place query(int half) const {
    return {top.sample, top.head, top.row + warp_scores::row_of(half)};
  }

  /// Calls `use(tile, k, v)` for each 32 keys. The whole block calls it.
  __device__ void meet_keys(auto use) const {
    __shared__ staged_rows<T, Features> k[2];
    __shared__ staged_rows<T, Features> v[2];
    const int64_t head = top.head / terms.group;
    const auto fetch = [&](int64_t step, int buffer) {
      k[buffer].fetch({terms.k, {top.sample, head, step * staged_count}, end, terms.depth});
      v[buffer].fetch({terms.v, {top.sample, head, step * staged_count}, end, terms.width});
    };
    in_stages(divide_up(end, staged_count), fetch, [&](int64_t step, int buffer) {
      const auto place = [&](int tile, int item) {
        return scored_pair{facts[item / 2], static_cast<int>(step) * staged_count + warp_scores::column_of(tile, item)};
      };
      use(score_tile<T, decltype(place)>{terms, place}, k[buffer], v[buffer]);
    });
  }

  const attention_terms<T>& terms;
  query_place top;
  int64_t end;
  held_rows<T, Features> q;
  query_facts facts[2];
};

template <class T, int Features>
__global__ void __launch_bounds__(staging_threads, Features == 64 ? 4 : 2)
    attend_staged(const __grid_constant__ attention_terms<T> terms, tile_grid work) {
  await_inputs();
  if (skips_all(terms)) return;
  for (int64_t job = blockIdx.x; job < work.size(); job += gridDim.x) {
    const query_place start = work.at(job).start;
    if (terms.skips(start.sample, start.head / terms.group)) continue;
    const held_queries<T, Features> own(terms, start);
    running_softmax<float> softmax[2];
    warp_sums<Features> sums;
    own.meet_keys([&](const auto& pairs, const auto& k, const auto& v) {
      warp_scores scores = k.times(own.q);
      pairs.mask(scores);
      float highest[2] = {-INFINITY, -INFINITY};
      scores.for_each(
          [&](int tile, int item) { highest[item / 2] = fmax(highest[item / 2], scores.items[tile][item]); });
      float fading[2];
      for_lanes<2>([&](int half) {
        fading[half] =
            softmax[half].rise_to(across_lanes(highest[half], 4, [](float a, float b) { return fmax(a, b); }));
      });
      sums.for_each([&](int tile, int item) { sums.items[tile][item] *= fading[item / 2]; });
      const warp_scores kept = pairs.gains();
      scores.for_each([&](int tile, int item) {
        float& score = scores.items[tile][item];
        score = score == -INFINITY ? 0 : __expf(score - softmax[item / 2].peak);
        softmax[item / 2].total += score;
        score *= kept.items[tile][item];
      });
      v.add_to(sums, scores);
    });
    for_lanes<2>([&](int half) {
      const float total = lane_sum(softmax[half].total, 4);
      const query_place query = own.query(half);
      if (query.row >= terms.queries) return;
      sums.write(half, terms.y.at(query.sample, query.head, query.row), terms.width, terms.inverse_of(total));
      if (own_lane() % 4 == 0) terms.note(terms.number_of(query), softmax[half].peak, total);
    });
  }
}

/// As `differentiate_queries`.
template <class T, int Features>
__global__ void __launch_bounds__(staging_threads, Features == 64 ? 3 : 2)
    differentiate_staged_queries(const __grid_constant__ attention_terms<T> terms, tile_grid work, float* means) {
  await_inputs();
  if (skips_all(terms)) return;
  for (int64_t job = blockIdx.x; job < work.size(); job += gridDim.x) {
    const query_place start = work.at(job).start;
    if (terms.skips(start.sample, start.head / terms.group)) continue;
    held_queries<T, Features> own(terms, start);
    const held_rows<T, Features> dy({terms.dy, own.top, terms.queries, terms.width});
    const head_rows<const T> results{terms.y.data, terms.y.batch_step, terms.y.head_step, terms.y.pitch};
    const held_rows<T, Features> y({results, own.top, terms.queries, terms.width});
    for_lanes<2>([&](int half) { own.facts[half].mean = dy.dot(y, half); });
    warp_sums<Features> sums;
    own.meet_keys([&](const auto& pairs, const auto& k, const auto& v) {
      warp_scores weights = k.times(own.q);
      warp_scores slopes = v.times(dy);
      pairs.differentiate(weights, slopes);
      k.add_to(sums, slopes);
      if (terms.dbias == nullptr) return;
      slopes.for_each([&](int tile, int item) {
        const auto [query, key] = pairs.place(tile, item);
        if (own.query(item / 2).row < terms.queries && key < terms.keys) {
          terms.dbias[query.first + key] = slopes.items[tile][item];
        }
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
__global__ void __launch_bounds__(staging_threads, Features == 64 ? 3 : 2)
    differentiate_staged_keys(const __grid_constant__ attention_terms<T> terms, tile_grid work, const float* means) {
  __shared__ staged_rows<T, Features> q[2];
  __shared__ staged_rows<T, Features> dy[2];
  __shared__ query_facts facts[2][staged_count];
  await_inputs();
  if (skips_all(terms)) return;
  for (int64_t job = blockIdx.x; job < work.size(); job += gridDim.x) {
    const query_place start = work.at(job).start;
    if (terms.skips(start.sample, start.head)) continue;
    const query_place top{start.sample, start.head, start.row + own_warp() * held_count};
    const held_rows<T, Features> k({terms.k, top, terms.keys, terms.depth});
    const held_rows<T, Features> v({terms.v, top, terms.keys, terms.width});
    const int64_t first = terms.how.is_causal ? lesser(start.row, terms.queries) : 0;
    const int64_t tiles = divide_up(terms.queries - first, staged_count);
    const auto fetch = [&](int64_t step, int buffer) {
      const int64_t tile = peel(step, tiles);
      query_place query{start.sample, start.head * terms.group + step, first + tile * staged_count};
      q[buffer].fetch({terms.q, query, terms.queries, terms.depth});
      dy[buffer].fetch({terms.dy, query, terms.queries, terms.width});
      if (threadIdx.x >= staged_count) return;
      query.row += threadIdx.x;
      query_facts found = query_facts::of(terms, query);
      if (query.row < terms.queries) found.mean = means[terms.number_of(query)];
      facts[buffer][threadIdx.x] = found;
    };
    warp_sums<Features> dk;
    warp_sums<Features> dv;
    in_stages(terms.group * tiles, fetch, [&](int64_t /*step*/, int buffer) {
      const auto place = [&](int tile, int item) {
        return scored_pair{facts[buffer][warp_scores::column_of(tile, item)],
                           static_cast<int>(top.row) + warp_scores::row_of(item / 2)};
      };
      warp_scores weights = q[buffer].times(k);
      warp_scores slopes = dy[buffer].times(v);
      score_tile<T, decltype(place)>{terms, place}.differentiate(weights, slopes);
      q[buffer].add_to(dk, slopes);
      dy[buffer].add_to(dv, weights);
    });
    for_lanes<2>([&](int half) {
      const int64_t key = top.row + warp_scores::row_of(half);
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

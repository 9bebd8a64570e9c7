#pragma once

#include "../../portable/attention_terms.hpp"
#include "../device/packets.hpp"

// Attention in any floating type, without tensor cores. A tile is 32 x 32 scores. Each warp has a few of its rows, and
// a lane one of its columns. Of the result a block writes 128 features, which bounds its registers at any width.
namespace tenon::detail::gpu {

inline constexpr int tile_rows = warp_threads / (block_threads / warp_threads);
inline constexpr int lane_features = 4;
inline constexpr int block_features = lane_features * warp_threads;

/// Up to 32 rows of one head.
template <class T>
struct tile_side {
  __device__ tile_side(const head_rows<const T>& rows, const query_place& start, int64_t end, int64_t width,
                       int most = warp_threads)
      : first(rows.at(start.sample, start.head, start.row)),
        pitch(rows.pitch),
        count(static_cast<int>(lesser(end - start.row, most))),
        features(width) {}

  [[nodiscard]] __device__ computed<T> item(int row, int64_t feature) const {
    return row < count && feature < features ? computed<T>(first[row * pitch + feature]) : 0;
  }

  const T* first;
  int64_t pitch;
  int count;
  int64_t features;
};

/// This thread's products of the warp's rows of `own` with its lane's row of `other`. The whole block calls it.
template <class T>
__device__ void tile_products(const tile_side<T>& own, const tile_side<T>& other, computed<T> (&sums)[tile_rows]) {
  __shared__ computed<T> own_part[warp_threads][warp_threads];
  __shared__ computed<T> other_part[warp_threads][warp_threads + 1];
  const int top = own_warp() * tile_rows;
  for (computed<T>& sum : sums) sum = 0;
  for (int64_t start = 0; start < own.features; start += warp_threads) {
    __syncthreads();
    for (int row = top; row < top + tile_rows; ++row) {
      own_part[row][own_lane()] = own.item(row, start + own_lane());
      other_part[row][own_lane()] = other.item(row, start + own_lane());
    }
    __syncthreads();
    for (int feature = 0; feature < warp_threads; ++feature) {
      for (int row = 0; row < tile_rows; ++row)
        sums[row] = fma(own_part[top + row][feature], other_part[own_lane()][feature], sums[row]);
    }
  }
}

/// A warp's rows of a result, from feature `first` on.
template <class T, int Rows>
struct row_sums {
  /// Adds the rows of `other`, each times the weight that its lane holds.
  __device__ void add(const computed<T> (&weights)[Rows], const tile_side<T>& other) {
    constexpr int few = Rows == 1 && sizeof(T) <= 4 ? 16 : 4;
    if (first >= other.features) return;
    for (int start = 0; start < other.count; start += few) {
      // All loads go first, so that they are under way together. Those past an end repeat the last.
      T features[few][lane_features];
      for_lanes<few>([&](int column) {
        const T* const own = other.first + lesser(start + column, other.count - 1) * other.pitch;
        for_lanes<lane_features>(
            [&](int part) { features[column][part] = own[lesser(feature(part), other.features - 1)]; });
      });
      for_lanes<few>([&](int column) {
        for_lanes<Rows>([&](int row) {
          const computed<T> weight = __shfl_sync(~0U, weights[row], start + column);
          for_lanes<lane_features>([&](int part) {
            items[row][part] += start + column < other.count ? weight * computed<T>(features[column][part]) : 0;
          });
        });
      });
    }
  }

  __device__ void write(int row, T* to, int64_t features, computed<T> factor) const {
    for (int part = 0; part < lane_features; ++part) {
      if (feature(part) < features) to[feature(part)] = static_cast<T>(items[row][part] * factor);
    }
  }

  [[nodiscard]] __device__ int64_t feature(int part) const { return first + part * warp_threads + own_lane(); }

  int64_t first;
  computed<T> items[Rows][lane_features]{};
};

// The gradient makes each weight again, as exp(score - logarithm), so every kernel must round a score alike. They all
// add its terms in order, by `fma`, and scale it by this product, which the compiler can't fuse into what follows.
__device__ inline float rounded_product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double rounded_product(double a, double b) { return __dmul_rn(a, b); }

/// Scaled and masked; -inf for a key that the query doesn't see, or where either is past the end.
template <class T>
__device__ computed<T> score_of(const attention_terms<T>& terms, computed<T> product, const query_place& query,
                                int64_t key) {
  return query.row < terms.queries && key < terms.keys_seen(query.sample, query.row)
             ? terms.masked(rounded_product(product, terms.scale), query, key)
             : -static_cast<computed<T>>(INFINITY);
}

/// The softmax of one query over the keys so far. The peak is the warp's, and the total this lane's.
template <class Number>
struct running_softmax {
  /// Returns the factor that brings sums to the new peak.
  __device__ Number rise_to(Number highest) {
    const Number fading = highest > peak ? std::exp(peak - highest) : 1;
    peak = fmax(peak, highest);
    total *= fading;
    return fading;
  }

  /// Gives exp(score - peak), after it has brought `sums` to that peak.
  __device__ Number weigh(Number score, Number (&sums)[lane_features]) {
    const Number fading = rise_to(across_lanes(score, warp_threads, [](Number a, Number b) { return fmax(a, b); }));
    for (Number& sum : sums) sum *= fading;
    const Number weight = score == -static_cast<Number>(INFINITY) ? 0 : std::exp(score - peak);
    total += weight;
    return weight;
  }

  Number peak = -static_cast<Number>(INFINITY);
  Number total = 0;
};

/// What one block does: a head's rows from `start` on, and its features from `feature` on.
struct tile_work {
  query_place start;
  int64_t feature;
};

/// All such work, in one sequence.
struct tile_grid {
  [[nodiscard]] TENON_HOST_DEVICE int64_t size() const { return batch * heads * tiles * groups; }

  [[nodiscard]] __device__ tile_work at(int64_t item) const {
    const int64_t group = peel(item, groups);
    const int64_t tile = peel(item, tiles);
    const int64_t head = peel(item, heads);
    return {{item, head, tile * rows_each}, group * block_features};
  }

  int64_t batch;
  int64_t heads;
  int64_t tiles;
  int64_t groups;
  int64_t rows_each;
};

template <class T>
__global__ void __launch_bounds__(block_threads)
    attend_by_tiles(const __grid_constant__ attention_terms<T> terms, tile_grid work) {
  using number = computed<T>;
  await_inputs();
  for (int64_t item = blockIdx.x; item < work.size(); item += gridDim.x) {
    const auto [start, feature] = work.at(item);
    const tile_side<T> queries(terms.q, start, terms.queries, terms.depth);
    const int64_t end = terms.keys_seen(start.sample, start.row + queries.count - 1);
    const int64_t top = start.row + own_warp() * tile_rows;
    running_softmax<number> softmax[tile_rows];
    row_sums<T, tile_rows> sums{feature};
    for (query_place keys{start.sample, start.head / terms.group, 0}; keys.row < end; keys.row += warp_threads) {
      number weights[tile_rows];
      tile_products<T>(queries, {terms.k, keys, end, terms.depth}, weights);
      for (int row = 0; row < tile_rows; ++row) {
        const query_place query{start.sample, start.head, top + row};
        const int64_t key = keys.row + own_lane();
        weights[row] =
            softmax[row].weigh(score_of(terms, weights[row], query, key), sums.items[row]) * terms.thinned(query, key);
      }
      sums.add(weights, {terms.v, keys, end, terms.width});
    }
    for (int row = 0; row < tile_rows; ++row) {
      const number total = lane_sum(softmax[row].total, warp_threads);
      if (top + row >= terms.queries) continue;
      sums.write(row, terms.y.at(start.sample, start.head, top + row), terms.width, terms.inverse_of(total));
      if (own_lane() > 0 || feature > 0) continue;
      terms.note(terms.number_of({start.sample, start.head, top + row}), softmax[row].peak, total);
    }
  }
}

inline constexpr int query_warps = 16;

/// A block for each query, whose warps share the keys.
template <class T>
__global__ void __launch_bounds__(query_warps* warp_threads)
    attend_singly(const __grid_constant__ attention_terms<T> terms, tile_grid work) {
  using number = computed<T>;
  __shared__ number peaks[query_warps];
  __shared__ number totals[query_warps];
  __shared__ number parts[query_warps][block_features];
  await_inputs();
  for (int64_t item = blockIdx.x; item < work.size(); item += gridDim.x) {
    const auto [query, feature] = work.at(item);
    const T* const q = terms.q.at(query.sample, query.head, query.row);
    const int64_t end = terms.keys_seen(query.sample, query.row);
    running_softmax<number> softmax;
    row_sums<T, 1> sums{feature};
    for (query_place keys{query.sample, query.head / terms.group, own_warp() * warp_threads}; keys.row < end;
         keys.row += query_warps * warp_threads) {
      const tile_side<T> own(terms.k, keys, end, terms.depth);
      number product = 0;
      const T* const k = own.first + lesser(own_lane(), own.count - 1) * own.pitch;
#pragma unroll 16
      for (int64_t place = 0; place < terms.depth; ++place) product = fma(number(q[place]), number(k[place]), product);
      const int64_t key = keys.row + own_lane();
      const number weight[] = {softmax.weigh(score_of(terms, product, query, key), sums.items[0]) *
                               terms.thinned(query, key)};
      sums.add(weight, {terms.v, keys, end, terms.width});
    }
    __syncthreads();
    if (own_lane() == 0) peaks[own_warp()] = softmax.peak;
    __syncthreads();
    number highest = softmax.peak;
    for (const number peak : peaks) highest = fmax(highest, peak);
    const number fading = softmax.rise_to(highest);
    number total = lane_sum(softmax.total, warp_threads);
    if (own_lane() == 0) totals[own_warp()] = total;
    for (int part = 0; part < lane_features; ++part) {
      parts[own_warp()][part * warp_threads + own_lane()] = sums.items[0][part] * fading;
    }
    __syncthreads();
    if (threadIdx.x >= block_features || feature + threadIdx.x >= terms.width) continue;
    number sum = total = 0;
    for (int warp = 0; warp < query_warps; ++warp) total += totals[warp], sum += parts[warp][threadIdx.x];
    terms.y.at(query.sample, query.head, query.row)[feature + threadIdx.x] =
        static_cast<T>(sum * terms.inverse_of(total));
    if (feature + threadIdx.x == 0) terms.note(terms.number_of(query), highest, total);
  }
}

/// From a pair's products q k and dy v: its weight after dropout, and its score's gradient. `mean` is y dy.
template <class T>
__device__ void differentiate_pair(const attention_terms<T>& terms, const query_place& query, int64_t key,
                                   computed<T> mean, computed<T>& weight, computed<T>& slope) {
  if (query.row >= terms.queries || key >= terms.keys_seen(query.sample, query.row)) {
    weight = slope = 0;
    return;
  }
  const computed<T>* const logarithm = terms.statistics + terms.number_of(query);
  weight = std::exp(score_of(terms, weight, query, key) - logarithm[0] - logarithm[terms.query_count()]);
  const computed<T> gain = terms.thinned(query, key);
  slope = weight * (slope * gain - mean);
  weight *= gain;
}

/// dq and the mask's gradient. It leaves each query's sum of y * dy in `means`.
template <class T>
__global__ void __launch_bounds__(block_threads)
    differentiate_queries(const __grid_constant__ attention_terms<T> terms, tile_grid work, computed<T>* means) {
  using number = computed<T>;
  await_inputs();
  for (int64_t item = blockIdx.x; item < work.size(); item += gridDim.x) {
    const auto [start, feature] = work.at(item);
    const tile_side<T> queries(terms.q, start, terms.queries, terms.depth);
    const tile_side<T> dy(terms.dy, start, terms.queries, terms.width);
    const int top = own_warp() * tile_rows;
    number own_means[tile_rows]{};
    for (int row = 0; row < tile_rows && top + row < queries.count; ++row) {
      const T* const y = terms.y.at(start.sample, start.head, start.row + top + row);
      for (int64_t place = own_lane(); place < terms.width; place += warp_threads) {
        own_means[row] += number(y[place]) * dy.item(top + row, place);
      }
      own_means[row] = lane_sum(own_means[row], warp_threads);
      if (feature == 0 && own_lane() == 0) means[terms.number_of(start) + top + row] = own_means[row];
    }
    const int64_t end =
        terms.dbias != nullptr ? terms.keys : terms.keys_seen(start.sample, start.row + queries.count - 1);
    row_sums<T, tile_rows> sums{feature};
    for (query_place keys{start.sample, start.head / terms.group, 0}; keys.row < end; keys.row += warp_threads) {
      number weights[tile_rows];
      number slopes[tile_rows];
      tile_products<T>(queries, {terms.k, keys, end, terms.depth}, weights);
      tile_products<T>(dy, {terms.v, keys, end, terms.width}, slopes);
      for (int row = 0; row < tile_rows; ++row) {
        const query_place query{start.sample, start.head, start.row + top + row};
        const int64_t key = keys.row + own_lane();
        differentiate_pair(terms, query, key, own_means[row], weights[row], slopes[row]);
        if (terms.dbias != nullptr && feature == 0 && top + row < queries.count && key < end) {
          terms.dbias[terms.number_of(query) * terms.keys + key] = slopes[row];
        }
      }
      sums.add(slopes, {terms.k, keys, end, terms.depth});
    }
    for (int row = 0; row < tile_rows && top + row < queries.count; ++row) {
      sums.write(row, terms.dq.at(start.sample, start.head, start.row + top + row), terms.depth, terms.scale);
    }
  }
}

/// dk and dv. Here a tile's rows are keys, so that no two blocks add to one gradient.
template <class T>
__global__ void __launch_bounds__(block_threads)
    differentiate_keys(const __grid_constant__ attention_terms<T> terms, tile_grid work, const computed<T>* means) {
  using number = computed<T>;
  await_inputs();
  for (int64_t item = blockIdx.x; item < work.size(); item += gridDim.x) {
    const auto [start, feature] = work.at(item);
    const tile_side<T> keys(terms.k, start, terms.keys, terms.depth);
    const tile_side<T> values(terms.v, start, terms.keys, terms.width);
    const int top = own_warp() * tile_rows;
    row_sums<T, tile_rows> dk{feature};
    row_sums<T, tile_rows> dv{feature};
    for (int64_t head = start.head * terms.group; head < (start.head + 1) * terms.group; ++head) {
      for (query_place first{start.sample, head, terms.how.is_causal ? start.row : 0}; first.row < terms.queries;
           first.row += warp_threads) {
        const tile_side<T> queries(terms.q, first, terms.queries, terms.depth);
        const tile_side<T> dy(terms.dy, first, terms.queries, terms.width);
        const query_place query{start.sample, head, first.row + own_lane()};
        const number mean = own_lane() < queries.count ? means[terms.number_of(query)] : 0;
        number weights[tile_rows];
        number slopes[tile_rows];
        tile_products(keys, queries, weights);
        tile_products(values, dy, slopes);
        for (int row = 0; row < tile_rows; ++row) {
          differentiate_pair(terms, query, start.row + top + row, mean, weights[row], slopes[row]);
        }
        dk.add(slopes, queries);
        dv.add(weights, dy);
      }
    }
    for (int row = 0; row < tile_rows && top + row < keys.count; ++row) {
      const int64_t key = start.row + top + row;
      if (terms.dk.data != nullptr) dk.write(row, terms.dk.at(start.sample, start.head, key), terms.depth, terms.scale);
      if (terms.dv.data != nullptr) dv.write(row, terms.dv.at(start.sample, start.head, key), terms.width, 1);
    }
  }
}

template <class T, bool Backward>
class attention_tiles final : public launcher {
 public:
  attention_tiles(const attention_terms<T>& terms, device_context& device) : terms_(terms), device_(device) {
    if (Backward) workspace_bytes = static_cast<size_t>(terms.query_count()) * sizeof(computed<T>);
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    if constexpr (Backward) {
      auto* const means = static_cast<computed<T>*>(data.workspace);
      const tile_grid by_queries = grid_of(terms_.heads, terms_.queries, terms_.depth);
      const tile_grid by_keys = grid_of(terms_.heads / terms_.group, terms_.keys, greater(terms_.depth, terms_.width));
      launch(differentiate_queries<T>, {blocks_for(by_queries.size(), 1)}, device_.stream(), terms_, by_queries, means);
      launch(differentiate_keys<T>, {blocks_for(by_keys.size(), 1)}, device_.stream(), terms_, by_keys, means);
    } else {
      const bool singly = terms_.has_few_queries();
      const tile_grid work = grid_of(terms_.heads, terms_.queries, terms_.width, singly ? 1 : warp_threads);
      launch(singly ? attend_singly<T> : attend_by_tiles<T>,
             {blocks_for(work.size(), 1), singly ? query_warps * warp_threads : block_threads}, device_.stream(),
             terms_, work);
    }
  }

 private:
  [[nodiscard]] tile_grid grid_of(int64_t heads, int64_t rows, int64_t features, int64_t each = warp_threads) const {
    return {terms_.batch, heads, divide_up(rows, each), divide_up(features, block_features), each};
  }

  attention_terms<T> terms_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu

#pragma once

#include "../../portable/attention_terms.hpp"
#include "../gemm/panels.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Attention in either direction, by tiles of scores that stay in the cache. A tile is [keys, a panel of queries], so
/// each query has a lane of its own, and keys and values are read where they lie.
///
/// Forward, threads share the panels. Backward they share the keys' heads, so that no two add to one gradient.
template <class T>
class attention_tiles final : public launcher {
  using V = lanes<T>;

 public:
  [[TENON_COLD]] attention_tiles(const attention_terms<T>& terms, const problem& task)
      : terms_(terms),
        queries_(tile_for<T, dynamic>(terms.queries), terms.queries),
        depth_(tile_for<T, dynamic>(terms.depth), terms.depth),
        width_(tile_for<T, dynamic>(terms.width), terms.width),
        threads_(task.options, terms.query_count() * terms.keys * (terms.depth + terms.width) / products_per_work),
        features_(greater(round_up(terms.depth, depth_.width), round_up(terms.width, width_.width))),
        columns_(multiples(features_, 1)),
        places_(multiples(greater(features_, tile_keys), queries_.width)),
        k_rows_(multiples(tile_keys, terms.k.pitch)),
        v_rows_(multiples(tile_keys, terms.v.pitch)),
        dk_rows_(multiples(tile_keys, terms.dk.pitch)),
        dv_rows_(multiples(tile_keys, terms.dv.pitch)) {
    workspace_bytes = static_cast<size_t>(threads_.size() * scratch_size()) * sizeof(T);
    note = queries_.note();
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    const int64_t parts = terms_.backward ? 1 : queries_.count;
    const int64_t heads = terms_.backward ? terms_.heads / terms_.group : terms_.heads;
    threads_.share(terms_.batch * heads * parts, [&](int64_t item, int member) {
      T* const scratch = static_cast<T*>(data.workspace) + member * scratch_size();
      const int64_t sample = item / parts / heads;
      terms_.backward ? differentiate_head(sample, item % heads, scratch)
                      : attend(start({sample, item / parts % heads, item % parts * queries_.width}, scratch));
    });
  }

 private:
  static constexpr int64_t tile_keys = 96;

  /// A panel of queries, and the thread's memory for it. Those that are `turned` are [features, queries].
  struct panel {
    query_place first;
    int64_t count;
    T* scores;
    T* slopes;
    T* turned_q;
    T* turned_sums;
    T* turned_dy;
    T* packed_q;
    T* packed_dy;
  };

  /// A number for each query of a panel.
  using per_query = T[panels<T>::widest];

  [[nodiscard]] int64_t scratch_size() const { return (2 * tile_keys + 5 * features_) * queries_.width; }

  panel start(const query_place& first, T* scratch) const {
    const int64_t tile = tile_keys * queries_.width;
    const int64_t part = features_ * queries_.width;
    T* const rest = scratch + 2 * tile;
    const panel made{first,
                     lesser(queries_.width, terms_.queries - first.row),
                     scratch,
                     scratch + tile,
                     rest,
                     rest + part,
                     rest + 2 * part,
                     rest + 3 * part,
                     rest + 4 * part};
    turn(made, terms_.q, terms_.depth, made.turned_q);
    return made;
  }

  void turn(const panel& own, const head_rows<const T>& rows, int64_t features, T* to) const {
    queries_.pack(own.first.row / queries_.width, rows.at(own.first.sample, own.first.head), features, 1, rows.pitch,
                  to);
  }

  [[nodiscard]] const T* keys_from(const head_rows<const T>& rows, const panel& own, int64_t key) const {
    return rows.at(own.first.sample, own.first.head / terms_.group, key);
  }

  /// tile [keys, queries] = rows [keys, features] times turned [features, queries].
  void multiply(const panel& own, const T* rows, const vector<int64_t>& starts, int64_t keys, int64_t features,
                const T* turned, T* tile, const tile_epilogue<T>& end = {}, span<const T> next = {}) const {
    queries_.kind_for(own.count).multiply(
        {rows, starts.data(), keys, one_segment, features, 1, turned, queries_.width, tile, places_.data(), end, next});
  }

  /// The turned sums gain the transpose of these rows [keys, features] times the tile. The first keys start them.
  void add_for_queries(const panel& own, const head_rows<const T>& rows, int64_t features, int64_t key, int64_t keys,
                       const T* tile, const T* fading = nullptr) const {
    for (int64_t lane = 0; fading != nullptr && key > 0 && lane < own.count; lane += V::width) {
      const V factor = V::load(fading + lane);
      for (T* sum = own.turned_sums + lane; sum < own.turned_sums + features * queries_.width; sum += queries_.width)
        (V::load(sum) * factor).store(sum);
    }
    queries_.kind_for(own.count).multiply({keys_from(rows, own, key),
                                           columns_.data(),
                                           features,
                                           one_segment,
                                           keys,
                                           rows.pitch,
                                           tile,
                                           queries_.width,
                                           own.turned_sums,
                                           places_.data(),
                                           {nullptr, nullptr, {.adds = key > 0}}});
  }

  /// How many keys the panel's last query sees. If none, nothing will start the sums.
  [[nodiscard]] int64_t keys_for(const panel& own) const {
    const int64_t end = terms_.keys_seen(own.first.sample, own.first.row + own.count - 1);
    if (end == 0) std::fill_n(own.turned_sums, features_ * queries_.width, T{0});
    return end;
  }

  /// Writes the turned sums back as rows, each times its factor.
  void write(const panel& own, const head_rows<T>& rows, int64_t features, const per_query& factors) const {
    T* const first = rows.at(own.first.sample, own.first.head, own.first.row);
    transposing<T>(
        features, own.count,
        [&](auto /*part*/, int64_t feature, int64_t query) {
          return V::load(own.turned_sums + feature * queries_.width + query);
        },
        [&](auto part, int64_t query, int64_t feature, V sums) {
          part.store(sums * V(factors[query]), first + query * rows.pitch + feature);
        });
  }

  /// Calls `function(query, key, place in a tile)` for the cells that are there.
  template <class Function>
  void for_cells(const panel& own, int64_t key, int64_t keys, Function function) const {
    for (int64_t query = 0; query < own.count; ++query) {
      const query_place place{own.first.sample, own.first.head, own.first.row + query};
      for (int64_t row = 0; row < keys; ++row) function(place, key + row, row * queries_.width + query);
    }
  }

  /// A tile of scores, scaled and masked.
  void score(const panel& own, int64_t key, int64_t keys) const {
    per_query scales;
    std::fill_n(scales, queries_.width, terms_.scale);
    // A bias with a row for each query is turned straight into the tile, while the next panel's is on its way.
    const bool starts_with_bias = terms_.is_biased && terms_.mask[3] == 1 && terms_.mask[2] > 0;
    span<const T> next;
    if (starts_with_bias) {
      const T* const bias = terms_.bias + terms_.mask_place({own.first.sample, own.first.head, 0}, 0);
      queries_.pack(own.first.row / queries_.width, bias + key, keys, 1, terms_.mask[2], own.scores);
      next = {bias + (own.first.row + own.count) * terms_.mask[2] + key * queries_.width,
              static_cast<size_t>(keys * queries_.width)};
    }
    multiply(own, keys_from(terms_.k, own, key), k_rows_, keys, terms_.depth, own.turned_q, own.scores,
             {nullptr, scales, {.adds = starts_with_bias}}, next);
    if (terms_.is_biased && !starts_with_bias) mask(own, key, keys, terms_.bias);
    if (terms_.is_selected) mask(own, key, keys, reinterpret_cast<const std::uint8_t*>(terms_.selection));
    // Each query sees one key more than the one before it.
    const int64_t unseen = terms_.keys_seen(own.first.sample, own.first.row) - key;
    for (int64_t row = greater(unseen, 0); row < keys; ++row) {
      std::fill_n(own.scores + row * queries_.width, row - unseen + 1, -static_cast<T>(INFINITY));
    }
  }

  /// By a bias, or by bytes of which 0 hides a key.
  template <class Mask>
  [[gnu::flatten]] void mask(const panel& own, int64_t key, int64_t keys, const Mask* cells) const {
    cells += terms_.mask_place(own.first, key);
    const int64_t query_step = terms_.mask[2];
    const int64_t key_step = terms_.mask[3];
    const auto apply = [scores = own.scores, pitch = queries_.width](auto /*part*/, int64_t row, int64_t query,
                                                                     V mask) {
      const V score = V::load(scores + row * pitch + query);
      (std::is_same_v<Mask, T> ? score + mask : (mask == V(0)).select(V(-INFINITY), score))
          .store(scores + row * pitch + query);
    };
    if (query_step == 0) {
      for (int64_t row = 0; row < keys; ++row) {
        for (int64_t query = 0; query < own.count; query += V::width) apply(0, row, query, V(cells[row * key_step]));
      }
      return;
    }
    const auto read = [&](auto part, int64_t query, int64_t row) {
      const Mask* const first = cells + query * query_step + row * key_step;
      if (key_step == 1) return part.load(first);
      T items[V::width]{};
      for (int64_t lane = 0; lane < lesser(V::width, keys - row); ++lane) items[lane] = first[lane * key_step];
      return V::load(items);
    };
    transposing<T>(own.count, keys, read, apply);
  }

  void drop(const panel& own, int64_t key, int64_t keys, T* tile) const {
    if (!terms_.how.drops) return;
    for_cells(own, key, keys, [terms = terms_, tile](const query_place& query, int64_t seen, int64_t cell) {
      tile[cell] *= terms.thinned(query, seen);
    });
  }

  /// Turns a tile's scores into exp(score - peak). `fadings` bring the earlier sums to that new peak.
  [[gnu::flatten]] void exponentiate(const panel& own, int64_t keys, per_query& peaks, per_query& totals,
                                     per_query& fadings) const {
    const int64_t pitch = queries_.width;
    for (int64_t lane = 0; lane < own.count; lane += V::width) {
      T* const first = own.scores + lane;
      V peak = V::load(peaks + lane);
      for (const T* cell = first; cell != first + keys * pitch; cell += pitch) {
        peak = peak.at_least(V::load(cell));
      }
      const V shift = (peak == V(-INFINITY)).select(V(0), peak);
      const V fading = math::exp(V::load(peaks + lane) - shift);
      V total(0);
      for (T* cell = first; cell != first + keys * pitch; cell += pitch) {
        const V weight = math::exp(V::load(cell) - shift);
        weight.store(cell);
        total = total + weight;
      }
      peak.store(peaks + lane);
      V::load(totals + lane).times_plus(fading, total).store(totals + lane);
      fading.store(fadings + lane);
    }
  }

  void attend(const panel& own) const {
    per_query peaks;
    per_query totals{};
    per_query fadings;
    std::fill_n(peaks, queries_.width, -static_cast<T>(INFINITY));
    for (int64_t key = 0, end = keys_for(own); key < end; key += tile_keys) {
      const int64_t keys = lesser(tile_keys, end - key);
      score(own, key, keys);
      exponentiate(own, keys, peaks, totals, fadings);
      drop(own, key, keys, own.scores);
      add_for_queries(own, terms_.v, terms_.width, key, keys, own.scores, fadings);
    }
    for (int64_t query = 0; query < own.count; ++query) {
      terms_.note(terms_.number_of(own.first) + query, peaks[query], totals[query]);
      totals[query] = terms_.inverse_of(totals[query]);
    }
    write(own, terms_.y, terms_.width, totals);
  }

  void differentiate_head(int64_t sample, int64_t key_head, T* scratch) const {
    for (int64_t key = 0; key < terms_.keys; ++key) {
      if (terms_.dk.data != nullptr) std::fill_n(terms_.dk.at(sample, key_head, key), terms_.depth, T{0});
      if (terms_.dv.data != nullptr) std::fill_n(terms_.dv.at(sample, key_head, key), terms_.width, T{0});
    }
    for (int64_t head = key_head * terms_.group; head < (key_head + 1) * terms_.group; ++head) {
      for (int64_t row = 0; row < terms_.queries; row += queries_.width) {
        differentiate(start({sample, head, row}, scratch));
      }
    }
  }

  /// Packs a panel's rows as they are, for `add_for_keys`.
  void pack_rows(const panel& own, const head_rows<const T>& rows, const panels<T>& features, T* to) const {
    for (int64_t part = 0; part < features.count; ++part) {
      features.pack(part, rows.at(own.first.sample, own.first.head, own.first.row), own.count, rows.pitch, 1,
                    to + part * own.count * features.width);
    }
  }

  /// These rows [keys, features] of a gradient gain the tile times the packed rows [queries, features].
  void add_for_keys(const panel& own, const head_rows<T>& rows, const vector<int64_t>& starts,
                    const panels<T>& features, int64_t key, int64_t keys, const T* tile, const T* packed) const {
    for (int64_t part = 0; rows.data != nullptr && part < features.count; ++part) {
      features.multiply({tile,
                         places_.data(),
                         keys,
                         one_segment,
                         own.count,
                         1,
                         packed + part * own.count * features.width,
                         features.width,
                         rows.at(own.first.sample, own.first.head / terms_.group, key) + part * features.width,
                         starts.data(),
                         {nullptr, nullptr, {.adds = true}}},
                        part);
    }
  }

  /// The scores become the weights, and the weights' gradients the scores'. `means` has each query's sum of y * dy.
  [[gnu::flatten]] void weigh(const panel& own, int64_t keys, const per_query (&logarithms)[2],
                              const per_query& means) const {
    for (int64_t lane = 0; lane < own.count; lane += V::width) {
      for (int64_t cell = lane; cell < keys * queries_.width; cell += queries_.width) {
        const V weight =
            math::exp(V::load(own.scores + cell) - V::load(logarithms[0] + lane) - V::load(logarithms[1] + lane));
        weight.store(own.scores + cell);
        (weight * (V::load(own.slopes + cell) - V::load(means + lane))).store(own.slopes + cell);
      }
    }
  }

  void differentiate(const panel& own) const {
    const int64_t number = terms_.number_of(own.first);
    per_query logarithms[2]{};
    per_query means{};
    for (int64_t query = 0; query < own.count; ++query) {
      for (const int part : {0, 1})
        logarithms[part][query] = terms_.statistics[part * terms_.query_count() + number + query];
      means[query] = dot(terms_.y.at(own.first.sample, own.first.head, own.first.row + query),
                         terms_.dy.at(own.first.sample, own.first.head, own.first.row + query), terms_.width);
    }
    turn(own, terms_.dy, terms_.width, own.turned_dy);
    pack_rows(own, terms_.q, depth_, own.packed_q);
    pack_rows(own, terms_.dy, width_, own.packed_dy);
    for (int64_t place = 0; place < depth_.count * depth_.width * own.count; ++place)
      own.packed_q[place] *= terms_.scale;
    if (terms_.dbias != nullptr) std::fill_n(terms_.dbias + number * terms_.keys, own.count * terms_.keys, T{0});

    for (int64_t key = 0, end = keys_for(own); key < end; key += tile_keys) {
      const int64_t keys = lesser(tile_keys, end - key);
      score(own, key, keys);
      multiply(own, keys_from(terms_.v, own, key), v_rows_, keys, terms_.width, own.turned_dy, own.slopes);
      drop(own, key, keys, own.slopes);
      weigh(own, keys, logarithms, means);
      drop(own, key, keys, own.scores);
      add_for_keys(own, terms_.dv, dv_rows_, width_, key, keys, own.scores, own.packed_dy);
      add_for_keys(own, terms_.dk, dk_rows_, depth_, key, keys, own.slopes, own.packed_q);
      add_for_queries(own, terms_.k, terms_.depth, key, keys, own.slopes);
      if (terms_.dbias == nullptr) continue;
      for_cells(own, key, keys, [&](const query_place& query, int64_t seen, int64_t cell) {
        terms_.dbias[terms_.number_of(query) * terms_.keys + seen] = own.slopes[cell];
      });
    }
    std::fill_n(means, own.count, terms_.scale);
    write(own, terms_.dq, terms_.depth, means);
  }

  attention_terms<T> terms_;
  panels<T> queries_;
  panels<T> depth_;
  panels<T> width_;
  team threads_;
  int64_t features_;  ///< room for either kind, in whole panels
  vector<int64_t> columns_;
  vector<int64_t> places_;  ///< of the rows of a tile, or of turned features
  vector<int64_t> k_rows_, v_rows_, dk_rows_, dv_rows_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

#pragma once

#include "attention_tiles.hpp"
#include "softmax.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// Forward, for too few queries to fill a vector. It is split along the keys: an item is a chunk of one head's, which
/// it reads once for all the queries that share them. Each leaves its sums, their peak and their total to be joined.
///
/// Its sums round unlike the tiles', from which the gradient makes the weights again. With huge scores that would show,
/// so a call that keeps statistics for a gradient goes to the tiles.
template <class T>
class attention_rows final : public launcher {
  using V = lanes<T>;

 public:
  [[TENON_COLD]] attention_rows(const attention_terms<T>& terms, const problem& task)
      : terms_(terms),
        threads_(task.options, terms.query_count() * terms.keys * (terms.depth + terms.width) / 2),
        part_size_(terms.width + 2),
        most_chunks_(divide_up(terms.keys, chunk_keys)),
        tiles_(terms, task) {
    workspace_bytes = std::max(static_cast<size_t>(terms.query_count() * most_chunks_ * part_size_) * sizeof(T),
                               tiles_.workspace_bytes);
    note = "split along the keys";
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    if (terms_.statistics != nullptr) return tiles_.run(data);
    T* const parts = static_cast<T*>(data.workspace);
    int64_t chunks = 0;
    for (int64_t sample = 0; sample < terms_.batch; ++sample)
      chunks = greater(chunks, divide_up(terms_.keys_seen(sample, terms_.queries - 1), chunk_keys));
    const int64_t key_heads = terms_.heads / terms_.group;
    threads_.share(terms_.batch * key_heads * chunks, [&](int64_t item, int /*member*/) {
      const int64_t sharing = terms_.group * terms_.queries;
      for (int64_t query = item / chunks * sharing; query < (item / chunks + 1) * sharing; ++query)
        attend(terms_.place_of(query), item % chunks, query % sharing == 0,
               parts + (query * chunks + item % chunks) * part_size_);
    });
    const pieces queries(terms_.query_count(), team::least_work / greater(chunks * part_size_, 1));
    threads_.share(queries.count, [&](int64_t piece, int /*member*/) {
      for (int64_t query = queries.first(piece); query < queries.end(piece); ++query)
        join(terms_.place_of(query), parts + query * chunks * part_size_, chunks);
    });
  }

 private:
  static constexpr int64_t chunk_keys = 64;

  static constexpr int64_t keys_ahead = 16;

  static void fetch(const T* row, int64_t count) {
    for (int64_t place = 0; place < count; place += cache_line / int64_t{sizeof(T)}) __builtin_prefetch(row + place);
  }

  /// The first query to meet a chunk asks for its memory ahead.
  [[gnu::flatten]] void attend(const query_place& query, int64_t chunk, bool is_first, T* part) const {
    const attention_terms<T>& terms = terms_;
    const int64_t first = chunk * chunk_keys;
    const int64_t keys = lesser(terms.keys_seen(query.sample, query.row) - first, chunk_keys);
    const T* const q = terms.q.at(query.sample, query.head, query.row);
    const T* const k = terms.k.at(query.sample, query.head / terms.group, first);
    const T* const v = terms.v.at(query.sample, query.head / terms.group, first);
    T scores[chunk_keys];
    for (int64_t key = 0; is_first && key < lesser(keys, keys_ahead); ++key)
      fetch(k + key * terms.k.pitch, terms.depth);
    for (int64_t key = 0; key < keys; ++key) {
      if (is_first)
        fetch(k + (key + keys_ahead) * terms.k.pitch, terms.depth), fetch(v + key * terms.v.pitch, terms.width);
      scores[key] = dot(q, k + key * terms.k.pitch, terms.depth) * terms.scale;
    }
    bool sees = false;
    for (int64_t key = 0; key < keys; ++key) {
      if (terms.is_masked()) scores[key] = terms.masked(scores[key], query, first + key);
      sees |= scores[key] != -static_cast<T>(INFINITY);
    }
    const exponentials<T> found = sees ? exponentiate(scores, keys, scores) : exponentials<T>{0, 0};
    part[terms.width] = found.peak;
    part[terms.width + 1] = static_cast<T>(found.total);
    if (!sees) return;
    for (int64_t key = 0; terms.how.drops && key < keys; ++key) scores[key] *= terms.thinned(query, first + key);
    int64_t feature = 0;
    for (; feature + 4 * V::width <= terms.width; feature += 4 * V::width)
      add_values(all_lanes<T>{}, v + feature, scores, keys, part + feature, std::make_integer_sequence<int, 4>{});
    for (; feature < terms.width; feature += V::width) {
      add_values(first_lanes<T>(terms.width - feature), v + feature, scores, keys, part + feature,
                 std::make_integer_sequence<int, 1>{});
    }
  }

  template <int... Vector>
  void add_values(auto present, const T* v, const T* weights, int64_t keys, T* to,
                  std::integer_sequence<int, Vector...> /*vectors*/) const {
    V sums[] = {(static_cast<void>(Vector), V(0))...};
    for (const T* const end = weights + keys; weights != end; ++weights, v += terms_.v.pitch)
      ((sums[Vector] = present.load(v + Vector * V::width).times_plus(V(*weights), sums[Vector])), ...);
    (present.store(sums[Vector], to + Vector * V::width), ...);
  }

  /// A chunk of which the query sees no key has a total of 0, and nothing else.
  void join(const query_place& query, T* parts, int64_t chunks) const {
    const int64_t width = terms_.width;
    T* const end = parts + chunks * part_size_;
    T peak = -static_cast<T>(INFINITY);
    for (const T* part = parts; part != end; part += part_size_) {
      if (part[width + 1] != 0 && part[width] > peak) peak = part[width];
    }
    double total = 0;
    for (T* part = parts; part != end; part += part_size_) {
      if (part[width + 1] != 0) total += part[width + 1] * (part[width] = std::exp(part[width] - peak));
    }
    const T inverse = terms_.inverse_of(static_cast<T>(total));
    T* const y = terms_.y.at(query.sample, query.head, query.row);
    by_vectors<T>(width, [&](auto present, int64_t feature) {
      V sum(0);
      for (const T* part = parts; part != end; part += part_size_) {
        if (part[width + 1] != 0) sum = present.load(part + feature).times_plus(V(part[width] * inverse), sum);
      }
      present.store(sum, y + feature);
    });
  }

  attention_terms<T> terms_;
  team threads_;
  int64_t part_size_;
  int64_t most_chunks_;
  attention_tiles<T> tiles_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <Attending Op>
struct kernel<Op, backend::eigen_t> {
  /// A mask whose keys lie apart, as those of a table of relative positions do, is copied once for all that read it.
  [[TENON_COLD]] static void arrange(span<geometry> in, span<geometry> out) {
    attention_arrangement<Op>::arrange(in, out);
    if constexpr (!std::is_void_v<typename Op::mask_type>) {
      if (in[3].strides[3] > 1 && in[3].reach() >= in[3].size()) in[3] = laid_out<row_major>(in[3].extents);
    }
  }

  template <class Q, class... Rest>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    using T = element_t<Q>;
    const attention_terms<T> terms(op, task);
    if (!Op::backward && terms.has_few_queries()) return new cpu::attention_rows<T>(terms, task);
    return new cpu::attention_tiles<T>(terms, task);
  }
};

}  // namespace tenon::detail

#pragma once

#include "attention_tiles.hpp"
#include "softmax.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// Forward, one query at a time, for when there are too few to fill a vector. Each thread has a row of scores.
///
/// Its sums round unlike the tiles', from which the gradient makes the weights again. With huge scores that would show,
/// so a call that keeps statistics for a gradient goes to the tiles.
template <class T>
class attention_rows final : public launcher {
 public:
  [[TENON_COLD]] attention_rows(const attention_terms<T>& terms, const problem& task)
      : terms_(terms),
        threads_(task.options, terms.query_count() * terms.keys * (terms.depth + terms.width) / 2),
        tiles_(terms, task) {
    workspace_bytes = std::max(static_cast<size_t>(threads_.size() * terms.keys) * sizeof(T), tiles_.workspace_bytes);
    note = "one query at a time";
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    if (terms_.statistics != nullptr) return tiles_.run(data);
    threads_.share(terms_.query_count(), [&](int64_t query, int member) {
      attend(terms_.place_of(query), static_cast<T*>(data.workspace) + member * terms_.keys);
    });
  }

 private:
  [[gnu::flatten]] void attend(const query_place& query, T* scores) const {
    const attention_terms<T> terms = terms_;
    const int64_t keys = terms.keys_seen(query.row);
    const int64_t key_head = query.head / terms.group;
    const T* const q = terms.q.at(query.sample, query.head, query.row);
    bool sees = false;
    for (int64_t key = 0; key < keys; ++key) {
      scores[key] =
          terms.masked(dot(q, terms.k.at(query.sample, key_head, key), terms.depth) * terms.scale, query, key);
      sees |= scores[key] != -static_cast<T>(INFINITY);
    }
    const exponentials<T> found = sees ? exponentiate(scores, keys, scores) : exponentials<T>{0, 0};
    const T factor = terms.inverse_of(static_cast<T>(found.total));
    T* const y = terms.y.at(query.sample, query.head, query.row);
    std::fill_n(y, terms.width, T{0});
    for (int64_t key = 0; sees && key < keys; ++key) {
      const T weight = scores[key] * factor * terms.thinned(query, key);
      const T* const v = terms.v.at(query.sample, key_head, key);
      sweep<T>(terms.width, [&]<class V>(V /*zero*/, int64_t feature) {
        store(load<V>(y + feature) + load<V>(v + feature) * V(weight), y + feature);
      });
    }
  }

  attention_terms<T> terms_;
  team threads_;
  attention_tiles<T> tiles_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <Attending Op>
struct kernel<Op, backend::eigen_t> : attention_arrangement<Op> {
  template <class Q, class... Rest>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    using T = element_t<Q>;
    const attention_terms<T> terms(op, task);
    if (!Op::backward && terms.has_few_queries()) return new cpu::attention_rows<T>(terms, task);
    return new cpu::attention_tiles<T>(terms, task);
  }
};

}  // namespace tenon::detail

#pragma once

#include "../../dsl/ops/sequences/attention.hpp"

namespace tenon::detail {

/// [N, heads, length, features], whose features lie side by side.
template <class T>
struct head_rows {
  static head_rows of(const geometry& layout) {
    return {nullptr, layout.strides[0], layout.strides[1], layout.strides[2]};
  }

  [[nodiscard]] TENON_HOST_DEVICE T* at(int64_t sample, int64_t head, int64_t row = 0) const {
    return data + sample * batch_step + head * head_step + row * pitch;
  }

  T* data = nullptr;
  int64_t batch_step = 0;
  int64_t head_step = 0;
  int64_t pitch = 0;
};

/// One query of one head.
struct query_place {
  int64_t sample;
  int64_t head;
  int64_t row;
};

/// An attention step as every backend's kernels see it, in either direction. What the step lacks, or nothing reads, is
/// null.
template <class T>
struct attention_terms {
  using number = computed<T>;

  template <Attending Op>
  attention_terms(const Op& op, const problem& task)
      : attention_terms(op.how, Op::backward, std::is_same_v<typename Op::mask_type, bool>,
                        Floating<typename Op::mask_type>, task) {}

  void bind(const buffers& data) {
    size_t next = 0;
    for (head_rows<const T>* operand : {&q, &k, &v}) operand->data = data.input<T>(next++);
    if (is_selected) selection = data.input<bool>(next++);
    if (is_biased) bias = data.input<number>(next++);
    if (how.drops) random_key = data.input<std::uint64_t>(next++);
    if (how.is_cached) filled = data.input<int64_t>(next++);
    y.data = static_cast<T*>(backward ? data.in[next] : data.out[0]);
    statistics = static_cast<number*>(backward ? data.in[next + 1] : data.out[1]);
    if (!backward) return;
    dy.data = data.input<T>(next + 2);
    dq.data = data.output<T>(0);
    dk.data = data.output<T>(1);
    dv.data = data.output<T>(2);
    if (is_biased) dbias = data.output<number>(3);
  }

  /// Of all heads.
  [[nodiscard]] TENON_HOST_DEVICE int64_t query_count() const { return batch * heads * queries; }
  [[nodiscard]] TENON_HOST_DEVICE int64_t number_of(const query_place& query) const {
    return (query.sample * heads + query.head) * queries + query.row;
  }
  [[nodiscard]] TENON_HOST_DEVICE query_place place_of(int64_t query) const {
    return {query / queries / heads, query / queries % heads, query % queries};
  }

  /// How many of the first keys a query sees, the mask aside. The queries over a cache are its last positions, and the
  /// count of those is negative if they didn't fit.
  [[nodiscard]] TENON_HOST_DEVICE int64_t keys_seen(int64_t sample, int64_t row) const {
    const int64_t present = filled != nullptr ? filled[counts_each_sample ? sample : 0] : keys;
    return greater(how.is_causal ? lesser(row + 1 + (filled != nullptr ? present - queries : 0), present) : present, 0);
  }

  [[nodiscard]] TENON_HOST_DEVICE bool is_masked() const { return is_selected || is_biased; }

  [[nodiscard]] TENON_HOST_DEVICE int64_t mask_place(const query_place& query, int64_t key) const {
    return query.sample * mask[0] + query.head * mask[1] + query.row * mask[2] + key * mask[3];
  }

  /// A scaled score, after the mask.
  [[nodiscard]] TENON_HOST_DEVICE number masked(number score, const query_place& query, int64_t key) const {
    const int64_t place = mask_place(query, key);
    if (is_biased) return score + bias[place];
    return !is_selected || selection[place] ? score : -static_cast<number>(INFINITY);
  }

  /// What dropout multiplies a weight by. It is what `dropout` would do to the row-major weights.
  [[nodiscard]] TENON_HOST_DEVICE number thinned(const query_place& query, int64_t key) const {
    if (!how.drops) return 1;
    return how.dropout.keeps(how.dropout.start(*random_key), number_of(query) * keys + key) ? gain : 0;
  }

  /// Notes a query's largest score, and the sum of exp(score - peak), which is 0 if it sees no key.
  TENON_HOST_DEVICE void note(int64_t query, number peak, number total) const {
    if (statistics == nullptr) return;
    const number rest = std::log(total);
    const number whole = total == 0 ? static_cast<number>(INFINITY) : peak + rest;
    statistics[query] = whole;
    statistics[query_count() + query] = total == 0 ? 0 : (peak - whole) + rest;
  }

  [[nodiscard]] TENON_HOST_DEVICE static number inverse_of(number total) { return total == 0 ? 0 : 1 / total; }

  [[nodiscard]] TENON_HOST_DEVICE bool skips(int64_t sample, int64_t key_head) const {
    return marked_heads != nullptr && !marked_heads[sample * (heads / group) + key_head];
  }

  /// Too few to fill a tile, as in generating one token.
  [[nodiscard]] bool has_few_queries() const { return queries <= 3; }

  attending how;
  bool backward;
  bool is_selected;  ///< by a mask of bool
  bool is_biased;
  bool counts_each_sample;  ///< `filled` does
  int64_t batch;
  int64_t heads;
  int64_t group;  ///< the heads that share one of the keys'
  int64_t queries;
  int64_t keys;
  int64_t depth;  ///< the features of a query or a key
  int64_t width;  ///< those of a value
  number scale;
  number gain;
  axes mask;  ///< its strides
  head_rows<const T> q, k, v, dy;
  head_rows<T> y, dq, dk, dv;
  const bool* selection = nullptr;
  const number* bias = nullptr;
  const std::uint64_t* random_key = nullptr;
  const int64_t* filled = nullptr;
  number* statistics = nullptr;
  number* dbias = nullptr;             ///< row-major, with one for each score
  const bool* marked_heads = nullptr;  ///< [N, key heads]: if it is given, the GPU's staged kernels do only these

 private:
  [[TENON_COLD]] attention_terms(const attending& settings, bool is_backward, bool selects, bool adds,
                                 const problem& task)
      : how(settings),
        backward(is_backward),
        is_selected(selects),
        is_biased(adds),
        counts_each_sample(how.is_cached && task.in[task.in.size() - 1].rank() > 0),
        batch(task.in[0].extents[0]),
        heads(task.in[0].extents[1]),
        group(heads / task.in[1].extents[1]),
        queries(task.in[0].extents[2]),
        keys(task.in[1].extents[2]),
        depth(task.in[0].extents[3]),
        width(task.in[2].extents[3]),
        scale(static_cast<number>(std::isnan(how.scale) ? 1 / std::sqrt(static_cast<double>(depth)) : how.scale)),
        gain(static_cast<number>(how.dropout.gain())),
        mask(is_masked() ? task.in[3].strides : axes{}),
        q(head_rows<const T>::of(task.in[0])),
        k(head_rows<const T>::of(task.in[1])),
        v(head_rows<const T>::of(task.in[2])),
        y(head_rows<T>::of(backward ? task.in[task.in.size() - 3] : task.out[0])) {
    if (!backward) return;
    dy = head_rows<const T>::of(task.in[task.in.size() - 1]);
    dq = head_rows<T>::of(task.out[0]);
    dk = head_rows<T>::of(task.out[1]);
    dv = head_rows<T>::of(task.out[2]);
  }
};

}  // namespace tenon::detail

#pragma once

#include "../../portable/attention_terms.hpp"
#include "graph_engines.hpp"

namespace tenon::detail::gpu::graph {

/// Attention with a causal mask, an added one, or none.
struct attention_problem {
  /// The tensors that are in memory, in the order of their ids. The last three are numbers on the host.
  enum role : size_t { q, k, v, y, statistics, dy, dq, dk, dv, means, dq_sums, bias, scale, one, hidden };

  cudnn::data_type type;
  bool backward;
  bool is_causal;
  float factor;
  std::array<geometry, dv + 1> layouts{};
  geometry bias_layout{};  ///< of rank 0 if there is none
};

inline std::string to_string(const attention_problem& task) {
  std::string all = text({task.is_causal ? "causal " : "", task.backward ? "attention's gradient" : "attention", " of ",
                          detail::name_of(task.type)});
  for (const size_t role : {attention_problem::q, attention_problem::k, attention_problem::v, attention_problem::dy}) {
    const geometry& layout = task.layouts[role];
    if (layout.rank() > 0) all += text({", ", layout.extents, " strides ", layout.strides});
  }
  if (const geometry& bias = task.bias_layout; bias.rank() > 0)
    all += text({", bias ", bias.extents, " strides ", bias.strides});
  return all;
}

/// cuDNN has one kernel for each direction, but is asked for it by the very operations that it stands for. It matches
/// them one by one, so even a multiplication by 1 must be there.
template <class Traits>
class attention_builder {
  using node = object<Traits>;
  using role = attention_problem::role;
  static constexpr cudnn::data_type single = cudnn::data_type::float32;

 public:
  explicit attention_builder(const attention_problem& task)
      : task_(task), subject_(to_string(task)), queries_(task.layouts[role::q].extents) {}

  /// Nothing if cuDNN has no such graph.
  [[nodiscard]] std::optional<node> build(cudnnHandle_t library) {
    task_.backward ? differentiate() : attend();
    return whole_graph(library, operations_, subject_);
  }

 private:
  struct tensor {
    node descriptor;
    geometry layout;
  };

  void attend() {
    const tensor scores = causal(scaled_scores(transposed_input(role::k)));
    const tensor peaks = reduce(reducer::maximum, scores, between(rows_of(1)));
    const tensor powers = map(pointwise_mode::exp, {map(pointwise_mode::subtract, {scores, peaks})});
    const tensor totals = reduce(reducer::add, powers, between(rows_of(1)));
    map(pointwise_mode::add, {peaks, map(pointwise_mode::log, {totals})}, stored(role::statistics, rows_of(1)));
    const tensor weights = map(pointwise_mode::divide, {powers, totals}, between(powers.layout, task_.type));
    multiply(weights, operand(role::v), operand(role::y));
  }

  void differentiate() {
    const tensor dy = operand(role::dy);
    const tensor k = transposed_input(role::k);
    const tensor products =
        map(pointwise_mode::multiply, {dy, operand(role::y)}, between(rows_of(dy.layout.extents[3])));
    const tensor means =
        map(pointwise_mode::multiply, {reduce(reducer::add, products, between(rows_of(1))), number(role::one)},
            stored(role::means, rows_of(1)));
    const tensor shifted = map(pointwise_mode::subtract, {scaled_scores(k), stored(role::statistics, rows_of(1))});
    const tensor weights = map(pointwise_mode::exp, {causal(shifted)});
    sum_over_queries(weights, dy, role::dv);

    const tensor spread =
        map(pointwise_mode::subtract, {multiply(dy, transposed_input(role::v), between(weights.layout)), means});
    const tensor slopes =
        map(pointwise_mode::multiply, {map(pointwise_mode::multiply, {spread, weights}), number(role::scale)});
    sum_over_queries(slopes, operand(role::q), role::dk);
    const tensor sums = multiply(slopes, transpose(k, single), stored(role::dq_sums, rows_of(queries_[3])));
    map(pointwise_mode::identity, {sums}, operand(role::dq));
  }

  tensor scaled_scores(const tensor& k) {
    const tensor products = multiply(operand(role::q), k, between(rows_of(k.layout.extents[3])));
    const tensor scaled = map(pointwise_mode::multiply, {products, number(role::scale)});
    return task_.bias_layout.rank() == 0 ? scaled
                                         : map(pointwise_mode::add, {scaled, stored(role::bias, task_.bias_layout)});
  }

  tensor causal(const tensor& scores) {
    if (!task_.is_causal) return scores;
    const auto places = [&](int64_t axis) {
      return apply(function(pointwise_mode::index, single).set(attribute::pointwise_axis, type::int64, axis), {scores},
                   between(scores.layout, cudnn::data_type::int32));
    };
    const tensor seen = apply(function(pointwise_mode::at_least, cudnn::data_type::boolean), {places(2), places(3)},
                              between(scores.layout, cudnn::data_type::boolean));
    return map(pointwise_mode::select, {scores, number(role::hidden), seen});
  }

  /// The transpose of `scores` times `rows`, summed over the heads of a group.
  void sum_over_queries(const tensor& scores, const tensor& rows, role target) {
    axes extents = task_.layouts[target].extents;
    if (extents[1] == queries_[1]) return void(multiply(transpose(scores, task_.type), rows, operand(target)));
    extents[1] = queries_[1];
    reduce(reducer::add,
           multiply(transpose(scores, task_.type), rows, between(laid_out<row_major>(extents), task_.type)),
           operand(target));
  }

  /// So many numbers for each query.
  [[nodiscard]] geometry rows_of(int64_t count) const {
    return laid_out<row_major>(axes_of(queries_[0], queries_[1], queries_[2], count));
  }

  static geometry turned(geometry layout) {
    std::swap(layout.extents[2], layout.extents[3]);
    std::swap(layout.strides[2], layout.strides[3]);
    return layout;
  }

  /// One descriptor serves all uses of a tensor.
  tensor stored(role which, const geometry& layout, cudnn::data_type element = single) {
    std::optional<tensor>& known = stored_[which];
    if (known) return *known;
    node made = tensor_of<Traits>(static_cast<int64_t>(which) + 1, element, layout, false, subject_);
    if (which >= role::scale) made.set(attribute::tensor_by_value, type::boolean, true);
    return known.emplace(tensor{made.finalize(), layout});
  }

  tensor operand(role which) { return stored(which, task_.layouts[which], task_.type); }
  tensor transposed_input(role which) { return stored(which, turned(task_.layouts[which]), task_.type); }
  tensor number(role which) { return stored(which, laid_out<row_major>(axes_of(1, 1, 1, 1))); }

  tensor between(const geometry& layout, cudnn::data_type element = single) {
    return {tensor_of<Traits>(++last_id_, element, layout, true, subject_).finalize(), layout};
  }

  node& add(kind what) { return operations_.emplace_back(what, subject_); }

  node function(pointwise_mode mode, cudnn::data_type precision) {
    return pointwise_function<Traits>(mode, precision, subject_);
  }

  tensor apply(node what, const std::vector<tensor>& in, const tensor& out) {
    constexpr attribute places[] = {attribute::operation_x, attribute::operation_b, attribute::operation_condition};
    node& operation = add(kind::pointwise_operation).set(attribute::operation_pointwise, what.finalize());
    for (size_t place = 0; place < in.size(); ++place) operation.set(places[place], in[place].descriptor);
    operation.set(attribute::operation_y, out.descriptor).finalize();
    return out;
  }

  tensor map(pointwise_mode mode, const std::vector<tensor>& in, const tensor& out) {
    return apply(function(mode, single), in, out);
  }
  tensor map(pointwise_mode mode, const std::vector<tensor>& in) { return map(mode, in, between(in[0].layout)); }

  tensor multiply(const tensor& a, const tensor& b, const tensor& out) {
    add(kind::product_operation)
        .set(attribute::product,
             node(kind::product, subject_).set(attribute::product_precision, type::data_type, single).finalize())
        .set(attribute::product_a, a.descriptor)
        .set(attribute::product_b, b.descriptor)
        .set(attribute::product_c, out.descriptor)
        .finalize();
    return out;
  }

  tensor reduce(reducer how, const tensor& in, const tensor& out) {
    node reduction(kind::reduction, subject_);
    reduction.set(attribute::reduction_reducer, type::reducer, how)
        .set(attribute::reduction_precision, type::data_type, single);
    add(kind::reduction_operation)
        .set(attribute::reduction, reduction.finalize())
        .set(attribute::reduction_x, in.descriptor)
        .set(attribute::reduction_y, out.descriptor)
        .finalize();
    return out;
  }

  tensor transpose(const tensor& in, cudnn::data_type element) {
    tensor out = between(turned(in.layout), element);
    add(kind::reshape_operation)
        .set(attribute::reshape_x, in.descriptor)
        .set(attribute::reshape_y, out.descriptor)
        .finalize();
    return out;
  }

  attention_problem task_;
  std::string subject_;
  axes queries_;
  std::array<std::optional<tensor>, role::hidden + 1> stored_;
  int64_t last_id_ = role::hidden + 1;
  std::vector<node> operations_;
};

/// The operands are those of the step, and the statistics must be among them. The gradients that the step doesn't want
/// go to the workspace.
template <class Traits = cudnn::header_traits>
candidates attention_candidates(cudnnHandle_t library, const attention_problem& task, const program_options& options,
                                std::map<std::string, std::weak_ptr<void>>& compiled) {
  using role = attention_problem::role;
  const int64_t queries = task.layouts[role::q].extents.product(0, 3);
  std::array<size_t, role::scale> offsets{};
  size_t bytes = 0;
  const auto reserve = [&](role which, int64_t size) {
    offsets[which] = std::exchange(bytes, bytes + static_cast<size_t>(round_up(size, 256)));
  };
  if (task.backward) {
    reserve(role::means, 4 * queries);
    reserve(role::dq_sums, 4 * task.layouts[role::q].size());
    for (const role which : {role::dk, role::dv}) reserve(which, 2 * task.layouts[which].size());
  }
  const auto numbers = std::make_shared<std::array<float, 3>>(std::array{task.factor, 1.0F, -INFINITY});
  const auto find = [offsets, numbers, backward = task.backward, causal = task.is_causal,
                     biased = task.bias_layout.rank() > 0](const buffers& data) {
    operand_addresses found{};
    const auto place = [&](role which, void* wanted) {
      found[which] = wanted != nullptr ? wanted : static_cast<std::byte*>(data.workspace) + offsets[which];
    };
    std::copy_n(data.in, 3, found.begin());
    if (biased) found[role::bias] = data.in[3];
    if (backward) {
      std::copy_n(data.in + (biased ? 4 : 3), 3, found.begin() + role::y);
      for (const role which : {role::dq, role::dk, role::dv}) place(which, data.out[which - role::dq]);
      for (const role which : {role::means, role::dq_sums}) place(which, nullptr);
      found[role::one] = &(*numbers)[1];
    } else {
      std::copy_n(data.out, 2, found.begin() + role::y);
    }
    found[role::scale] = numbers->data();
    if (causal) found[role::hidden] = &(*numbers)[2];
    return found;
  };
  return engines_for<Traits>(library, attention_builder<Traits>(task).build(library),
                             {to_string(task), "fused ", task.type, find, &compiled, bytes}, options,
                             heuristics_mode::a);
}

}  // namespace tenon::detail::gpu::graph

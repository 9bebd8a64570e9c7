#pragma once

#include "../../../dsl/ops/quantized/compact_weights.hpp"
#include "../../../dsl/passes/fold_constants.hpp"
#include "../../../dsl/passes/stored_weights.hpp"
#include "../device/device_context.hpp"
#include "../device/tensor_cores.hpp"

// Which linear layers stream their weights, and how the others read compact ones.
namespace tenon::detail::gpu {

/// Whether a `linear` has at most so many rows, or `more` where the tensor cores take eight at once.
[[TENON_COLD]] inline bool has_few_rows(const node& product, int64_t most, int64_t more, const planning& context) {
  const graph_value& x = *product.inputs[0].operator->();
  const axes& weights = product.inputs[1]->layout.extents;
  const bool has_columns = x.element.is_short() &&
                           static_cast<device_context&>(context.device).installed.capability >= first_with_tensor_cores;
  return !product.is_constant && op::streamed_linear::suits(weights[0], weights[1], 8, x.element.size) &&
         x.layout.size() > 0 && x.layout.size() <= (has_columns ? more : most) * weights[1];
}

/// Makes a `linear` a `streamed_linear`.
[[TENON_COLD]] inline void stream(node& product, const op_type& table, const device_rows& rows, const edge& weights) {
  const op::streamed_linear how{rows};
  const edge bias = product.inputs.size() > 2 ? product.inputs[2] : edge{};
  const edge made = make_node({table, &how}, {product.inputs[0], {}, {}, {}, weights, bias});
  product.op = made.source->op;
  product.inputs = made.source->inputs;
  product.shape_only = made.source->shape_only;
}

/// linear(x, w), embedding(w, indices)  ->  readers of w as it is stored, if that is in fewer bits and the program
/// doesn't write it. For many rows it is widened on each call, unless it has their type. Any other op gets `float`.
[[TENON_COLD]] inline void read_stored_rows(detail::graph& subject, const planning& context) {
  const stored_weights stored(subject);
  if (stored.size() == 0) return;
  const vector<edge> sources(stored.size());
  subject.rewrite([&](node& current) {
    const bool multiplies = current.is("linear");
    if (!multiplies && !current.is("embedding")) return;
    const edge& link = current.inputs[multiplies ? 1 : 0];
    const element_kind element = link->element;
    const size_t place = stored.find(link.source->is("cast") ? link.source->inputs[0] : link);
    if (place == stored.size() || element == kind_of<double> || !element.floating()) return;
    const compact_weights& own = *stored[place].weights;
    const device_rows rows = device_rows::of(own.layout);
    const element_kind kind = is_grouped(rows.format)             ? kind_of<std::uint8_t>
                              : rows.format == weight_format::f16 ? kind_of<float16>
                                                                  : kind_of<bfloat16>;
    if (!own.rows) return;
    if (!sources[place]) {
      sources[place] = subject.add(make_source(kind, own.rows));
      sources[place].source->from.weights = stored[place].parameter;
    }
    if (multiplies && element == kind) return void(current.inputs[1] = sources[place]);
    if (multiplies && (element == kind_of<float> || is_grouped(rows.format)) && has_few_rows(current, 4, 32, context))
      return stream(current, *own.kernels.streamed, rows, sources[place]);
    const op::widened_rows how{rows, !multiplies};
    const edge made = subject.add(
        make_node({*own.kernels.widened, &how}, {sources[place], current.inputs[multiplies ? 0 : 1]}, {&element, 1}),
        (multiplies ? link->layout : current.outputs[0].layout).extents, current.from);
    multiplies ? void(current.inputs[1] = made) : detail::graph::replace(current.outputs[0], made);
  });
  fold_constants(subject, context);
}

/// linear(x, w)  ->  streamed_linear, for a few rows and weights that are constant, as they are or cast
[[TENON_COLD]] inline void stream_few_rows(detail::graph& subject, const planning& context) {
  subject.rewrite([&](node& product) {
    if (!product.is("linear") || product.op.type->companion == nullptr || !has_few_rows(product, 1, 8, context)) return;
    const edge weights = product.inputs[1];
    const edge& source = weights.source->is("cast") ? weights.source->inputs[0] : weights;
    if (!weights.source->is_constant || source.source->op || !source->layout.is_row_major()) return;
    const int64_t depth = weights->layout.extents[1];
    stream(product, *product.op.type->companion, {weight_format::plain, depth, 0, depth * weights->element.size},
           weights);
  });
}

}  // namespace tenon::detail::gpu

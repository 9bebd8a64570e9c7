#pragma once

#include "../../../dsl/ops/norms/row_norm.hpp"
#include "../../../dsl/ops/quantized/streamed.hpp"
#include "../../../dsl/passes/fuse_add.hpp"

// What a streamed linear layer takes into its kernel. Each of these steps would take longer to start than to do.
namespace tenon::detail::gpu {

class streamed_fusion {
  using streamed = op::streamed_linear;

 public:
  [[TENON_COLD]] explicit streamed_fusion(detail::graph& subject) : graph_(subject) {
    bool any = false;
    for (const node_ptr& each : subject.nodes) any |= each->is(streamed::traits.name);
    if (!any) return;
    subject.rewrite([&](node& next) { take_cast(next), take_activation(next), take_gate(next), take_term(next); });
    readers_ = vector<node*>(subject.value_count);
    subject.rewrite([&](node& product) { join(product); });
    subject.rewrite([&](node& product) { take_norm(product); });
  }

 private:
  static streamed settings_of(const node& product) { return product.op.as<streamed>(); }

  [[TENON_COLD]] static void set(node& product, const streamed& how) { product.op = {*product.op.type, &how}; }

  [[TENON_COLD]] static void give(node& product, size_t input, const edge& link) {
    product.inputs[input] = link;
    product.shape_only &= ~(std::uint64_t{1} << input);
  }

  static node* product_at(const edge& link) { return only_use_of(streamed::traits.name, link); }

  /// Whether one kernel can do both.
  [[TENON_COLD]] static bool are_alike(const node& a, const node& b) {
    return a.inputs[streamed::x] == b.inputs[streamed::x] && a.op.type->prepare == b.op.type->prepare &&
           settings_of(a).rows.format == settings_of(b).rows.format;
  }

  [[TENON_COLD]] static void add_layer(node& product, const node& other) {
    product.inputs.push_back(other.inputs[streamed::weights]);
    if (!other.reads(streamed::bias)) product.shape_only |= std::uint64_t{1} << product.inputs.size();
    product.inputs.push_back(other.inputs[streamed::bias]);
  }

  /// A copy of the product, which stands where the consumer does and takes its place.
  [[TENON_COLD]] node& moved_to(const node& product, node& consumer) {
    const edge made{new node(static_cast<const node_data&>(product))};
    made.source->place = consumer.place;
    return absorb(*graph_.add(made).source, consumer);
  }

  /// A formula in 16 bits lies between two casts. The kernel rounds a layer's own result, and after that only its last.
  [[TENON_COLD]] static void take_cast(node& next) {
    node* const product = next.is("cast") ? product_at(next.inputs[0]) : nullptr;
    const element_kind element = next.outputs[0].element;
    if (product == nullptr ||
        !(element == product->inputs[streamed::x]->element || (element == kind_of<float> && product->fused.empty())))
      return;
    absorb(*product, next).fused.pop_back();
    product->outputs[0].element = element;
  }

  /// f(linear(x))
  [[TENON_COLD]] static void take_activation(node& next) {
    static constexpr const char* names[] = {"relu", "relu6", "silu", "gelu", "gelu_tanh"};
    for (size_t place = 0; place < std::size(names); ++place) {
      node* const product = next.is(names[place]) ? product_at(next.inputs[0]) : nullptr;
      if (product == nullptr || !product->fused.empty()) continue;
      streamed how = settings_of(*product);
      how.activation = static_cast<streamed::function>(place + 1);
      set(absorb(*product, next), how);
    }
  }

  /// f(linear(x)) * linear(x)
  [[TENON_COLD]] void take_gate(node& next) {
    if (!next.is("multiply") || next.inputs[0]->layout.extents != next.inputs[1]->layout.extents) return;
    const node* gate = product_at(next.inputs[0]);
    const node* other = product_at(next.inputs[1]);
    if (gate == nullptr || other == nullptr) return;
    if (gate->fused.empty()) std::swap(gate, other);
    streamed how = settings_of(*gate);
    if (!are_alike(*gate, *other) || !other->fused.empty() || how.is_gated || gate->reads(streamed::term)) return;
    how.is_gated = true;
    node& both = moved_to(*gate, next);
    add_layer(both, *other);
    set(both, how);
  }

  /// linear(x) + term
  [[TENON_COLD]] void take_term(node& next) {
    for (size_t side = 2; is_plain_sum(next) && side-- > 0;) {
      const node* const product = product_at(next.inputs[side]);
      if (product == nullptr || product->reads(streamed::term)) continue;
      const element_kind element = product->inputs[streamed::x]->element;
      edge term = next.inputs[1 - side];
      if (term->element != element && term.source->is("cast")) term = edge(term.source->inputs[0]);
      if (term->element == element) return give(moved_to(*product, next), streamed::term, term);
    }
  }

  /// linear(x), linear(x), where the first stands. The weights of the others are constant, and so come before it.
  [[TENON_COLD]] void join(node& product) {
    if (!product.is(streamed::traits.name) || !product.fused.empty()) return;
    node*& first = readers_[product.inputs[streamed::x]->number];
    if (first == nullptr || first->outputs.size() == streamed::most_layers || !are_alike(*first, product) ||
        (product.reads(streamed::bias) && !product.inputs[streamed::bias].source->is_constant)) {
      first = &product;
      return;
    }
    add_layer(*first, product);
    first->outputs.push_back({product.outputs[0].element, product.outputs[0].layout});
    detail::graph::replace(product.outputs[0], {first, first->outputs.size() - 1});
  }

  /// linear(norm(x)), if the rows and the norm's weights fit shared memory
  [[TENON_COLD]] static void take_norm(node& product) {
    if (!product.is(streamed::traits.name)) return;
    const node* const norm = only_use_of("layer_norm, rms_norm", product.inputs[streamed::x]);
    if (norm == nullptr || norm->outputs.size() != 2 || norm->outputs[1].uses > 0 || !norm->fused.empty()) return;
    streamed how = settings_of(product);
    how.norm = norm->is("rms_norm") ? streamed::norm_kind::rms : streamed::norm_kind::layer;
    how.eps = norm->op.as<op::row_norm<true>>().eps;
    const int64_t rows = norm->outputs[0].layout.size() / how.rows.depth;
    bool fits = rows <= streamed::most_normalised && norm->inputs[1]->layout.size() == how.rows.depth &&
                how.staged_bytes(rows, norm->outputs[0].element.size) <= streamed::most_staged_bytes;
    for (size_t input = 1; input < norm->inputs.size(); ++input) fits &= norm->inputs[input].source->is_constant;
    if (!fits) return;
    product.inputs[streamed::x] = norm->inputs[0];
    for (size_t input = 1; input < norm->inputs.size(); ++input)
      give(product, streamed::norm_weight + input - 1, norm->inputs[input]);
    product.fused.push_back(norm->traits().name);
    set(product, how);
  }

  detail::graph& graph_;
  vector<node*> readers_;  ///< of each value: the last product that others may join
};

[[TENON_COLD]] inline void fuse_streamed(detail::graph& subject, const planning& /*context*/) {
  const streamed_fusion done(subject);
}

}  // namespace tenon::detail::gpu

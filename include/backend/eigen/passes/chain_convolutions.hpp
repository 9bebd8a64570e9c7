#pragma once

#include "../../../dsl/graph/fused.hpp"
#include "../../../dsl/graph/graph.hpp"
#include "../../../dsl/graph/typed_op.hpp"
#include "../fusion/chain.hpp"

namespace tenon::detail::cpu {

/// Finds the convolutions around a grouped one or before a pooling, and makes one node of them.
class convolution_chain {
 public:
  /// With its region if it has one, over images, and with one output.
  [[TENON_COLD]] static bool is_convolution(const node& each) {
    const geometry& y = each.outputs[0].layout;
    if (each.is_constant || each.outputs.size() > 1 || y.rank() != 4 || y.size() == 0 ||
        each.inputs.size() > op::chained::most_inputs)
      return false;
    if (each.op.type != &op_table<op::fused, backend::eigen_t>) return each.is("conv");
    const auto& whole = each.op.as<op::fused>();
    return whole.first && std::string_view(whole.first.type->traits.name) == "conv" &&
           whole.first_output.extents == y.extents && whole.first_output.addresses_like(y);
  }

  static bool is_grouped(const node& convolution) {
    return convolution.inputs[1]->layout.extents[1] < convolution.inputs[0]->layout.extents[1];
  }

  /// The convolution whose output only this node reads.
  [[TENON_COLD]] static node* producer_of(const node& reader) {
    const edge& x = reader.inputs[0];
    return x->uses == 1 && x.source->op && is_convolution(*x.source) ? x.source.get() : nullptr;
  }

  /// Replaces the `last`, which is that grouped one or pooling in the `middle`, or its reader, if that pays.
  [[TENON_COLD]] static void fuse(graph& subject, const planning& context, node& middle, node& last) {
    convolution_chain chain(context);
    if (const node* const first = producer_of(middle)) chain.append(*first);
    const bool has_first = !chain.op_.stages.empty();
    if (!chain.append(middle)) return;
    const row_window window = chain.window_;
    if (&last != &middle ? !chain.append(last) : !has_first) return;

    // Threads that share an image both compute the rows under their border, and may not get equal parts.
    const axes& y = middle.outputs[0].layout.extents;
    const int64_t rows = y[0] * y[2];
    const int64_t parts = chain_launcher::parts_for(y[0], chain.op_.threads(context.options).size());
    const int64_t twice = has_first && y[0] % parts != 0 ? greater(window.reach - window.stride, 0) : 0;
    const int64_t longest = divide_up(rows, parts) * window.stride + (parts > 2 ? twice : twice / 2);
    if (2 * longest * parts > 3 * rows * window.stride || y.product() < least_elements) return;

    node& made = *chain.made_;
    made.op = erased<backend::eigen_t>(chain.op_);
    made.from = (has_first ? producer_of(middle) : &middle)->from;
    for (const graph_value& value : last.outputs) made.outputs.push_back({value.element, value.layout});
    for (edge own = subject.add({chain.made_}); own.output < last.outputs.size(); ++own.output)
      graph::replace(last.outputs[own.output], own);
  }

 private:
  /// A smaller value stays in the cache anyway.
  static constexpr int64_t least_elements = 16384;

  explicit convolution_chain(const planning& context) : context_(context) {}

  /// Says whether its kernel can work on some rows alone.
  [[TENON_COLD]] bool append(const node& next) {
    const vector<geometry> in = next.input_layouts();
    const size_t own = in.size() - next.reused_count();
    const op::chained::stage stage{next.op, {in.data(), own}, next.outputs[0].layout, next.epilogue};
    const launcher_ptr kernel = stage.prepare(context_.options, context_.device);
    const auto* const rowwise = dynamic_cast<const blockwise_launcher*>(kernel.get());
    if (rowwise == nullptr || rowwise->over_rows.reach == 0) return false;
    window_ = rowwise->over_rows;

    for (size_t input = 0; input < next.inputs.size(); ++input) {
      const bool is_inner = input == 0 && !op_.stages.empty();
      if (is_inner || !next.reads(input)) made_->shape_only |= std::uint64_t{1} << made_->inputs.size();
      made_->inputs.push_back(is_inner ? made_->inputs[0] : next.inputs[input]);
    }
    if (next.is("conv, max_pool")) made_->fused.push_back(next.traits().name);
    for (const char* name : next.fused) made_->fused.push_back(name);
    op_.stages.push_back(stage);
    return true;
  }

  const planning& context_;
  node_ptr made_ = new node;
  op::chained op_;
  row_window window_;  ///< of the last stage
};

/// conv 1 x 1 (grouped conv (conv(x))), perhaps without the first or the last; max_pool(conv(x))
///   ->  one kernel that goes by rows
[[TENON_COLD]] inline void chain_convolutions(graph& subject, const planning& context) {
  using chain = convolution_chain;
  subject.rewrite([&](node& last) {
    if (!chain::is_convolution(last) || last.inputs[1]->layout.extents.product(2, 4) != 1) return;
    node* const grouped = chain::producer_of(last);
    if (grouped != nullptr && chain::is_grouped(*grouped)) chain::fuse(subject, context, *grouped, last);
  });
  subject.rewrite([&](node& last) {
    const bool pools = last.is("max_pool") && chain::producer_of(last) != nullptr;
    if (pools || (chain::is_convolution(last) && chain::is_grouped(last))) chain::fuse(subject, context, last, last);
  });
}

}  // namespace tenon::detail::cpu

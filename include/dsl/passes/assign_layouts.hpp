#pragma once

#include "../graph/copy.hpp"
#include "../graph/graph.hpp"

namespace tenon::detail {

/// Gives each value the strides that its kernel writes, and each view its place. Where a kernel can't take an input as
/// it lies, or a result is wanted in another order, it puts in a copy, which all such readers share.
class layout_assignment {
 public:
  [[TENON_COLD]] layout_assignment(graph& subject, const planning& context)
      : graph_(subject), alignment_(context.device.alignment) {
    subject.index();
    copies_ = vector<vector<edge>>(subject.value_count);
    is_indifferent_ = vector<size_t>(subject.value_count);
    for (const node_ptr& current : std::exchange(subject.nodes, {})) {
      if (current->op) arrange(*current);
      subject.nodes.push_back(current);
    }
    for (size_t place = 0; place < subject.results.size(); ++place) {
      edge& result = subject.results[place];
      // A result that is an argument is copied too: the caller may have named the same memory for another result.
      const bool is_borrowed = result.base()->argument >= 0 && subject.results.size() > 1;
      result =
          laid_as(result, packed(result->layout.extents, context.orders[place]), is_borrowed || result->offset != 0);
    }
  }

 private:
  [[TENON_COLD]] void arrange(node& current) {
    const op_type& type = *current.op.type;
    vector<geometry> in = current.input_layouts();
    const vector<geometry> out = current.output_layouts();
    const bool takes_any_address = type.traits.is_elementwise || type.traits.is_view || type.list_moves != nullptr ||
                                   current.is("assign, check_indices");
    // The kernels of attention need only whole packets.
    const size_t alignment =
        current.is("attention, attention_gradient, append to kv_cache") && alignment_ > 16 ? 16 : alignment_;
    for (size_t input = 0; !takes_any_address && input < in.size(); ++input) {
      if (current.reads(input) && is_misaligned(current.inputs[input], alignment))
        in[input] = packed(in[input].extents, in[input].order());
    }
    if (type.traits.is_elementwise) {
      follow_operands(current, in, out);
    } else {
      const size_t own = in.size() - current.reused_count();
      type.arrange(current.op.attributes(), {in.data(), own}, out);
      for (size_t input = own; input < in.size(); ++input) in[input] = out[input - own];
    }
    for (size_t input = 0; input < in.size(); ++input) {
      edge& link = current.inputs[input];
      if (current.reads(input)) {
        link = laid_as(link, in[input], !takes_any_address && is_misaligned(link, alignment));
      } else {
        // Later passes may move its node anywhere.
        (link = make_source(link->element))->layout = in[input];
      }
    }
    current.arranged = in;
    for (size_t output = 0; output < out.size(); ++output) {
      graph_value& value = current.outputs[output];
      if (!value.is_mirror) value.layout = value.mirror ? value.mirror->layout : out[output];
      if (type.traits.is_view) value.offset = current.inputs[0]->offset;
    }
    if (!type.traits.is_view || type.list_moves == nullptr) return;
    vector<box_move> parts;
    type.list_moves(current.op.attributes(), in, out, parts);
    for (const box_move& part : parts) {
      graph_value& value = current.outputs[part.output];
      value.layout = part.from.layout;
      value.offset = value.layout.size() > 0 ? value.offset + part.from.offset : 0;
    }
  }

  /// The layout of the first operand that isn't broadcast, and that is not itself made of such operands alone.
  [[TENON_COLD]] void follow_operands(const node& current, span<const geometry> in, span<geometry> out) {
    size_t input = 0;
    while (input < in.size() && (in[input].extents != out[0].extents || in[input].reach() < in[input].size() ||
                                 is_indifferent_[current.inputs[input]->number] != 0))
      ++input;
    if (input < in.size()) out[0] = packed(out[0].extents, in[input].order());
    is_indifferent_[current.outputs[0].number] = input == in.size() ? 1 : 0;
  }

  static bool is_misaligned(const edge& link, size_t alignment) {
    return static_cast<size_t>(link->offset * link->element.size) % alignment != 0;
  }

  [[TENON_COLD]] edge laid_as(const edge& link, const geometry& wanted, bool must_move) {
    if (link->layout.addresses_like(wanted) && !must_move) return link;
    for (const edge& known : copies_[link->number]) {
      if (known->layout.addresses_like(wanted)) return known;
    }
    edge copy = graph_.add(make_node(erased<void>(op::rearrange{}), {link}), wanted.extents, {});
    copy->layout = wanted;
    return copies_[link->number].push_back(copy);
  }

  graph& graph_;
  size_t alignment_;
  vector<vector<edge>> copies_;  ///< of each value
  vector<size_t> is_indifferent_;
};

[[TENON_COLD]] inline void assign_layouts(graph& subject, const planning& context) {
  const layout_assignment done(subject, context);
}

}  // namespace tenon::detail

#pragma once

#include "../../../dsl/graph/graph.hpp"
#include "../../../dsl/ops/algebra/matmul.hpp"
#include "../../../dsl/ops/windows/conv.hpp"
#include "../descriptors/op_descriptors.hpp"
#include "../fusion/fused.hpp"
#include "../hopper/generated_product.hpp"
#include "../tuning/choice.hpp"

namespace tenon::detail::gpu {

/// A convolution or a product that `generated_product` can do. It keeps its name, and the op that it was.
struct generated_layer {
  static constexpr const char* names = "conv, conv_transpose, conv_input_gradient, linear, matmul";

  /// Null if the node isn't one.
  [[TENON_COLD]] static const generated_layer* of(const node& current) {
    return current.op && current.op.type->prepare == &prepare ? &current.op.as<generated_layer>() : nullptr;
  }

  void put_in(node& current) const;

  product_problem what;
  operation library;

 private:
  static constexpr op_type table(const char* name) {
    return {.traits = {.name = name},
            .bytes = sizeof(generated_layer),
            .infer = [](const void*, verdict&, span<const geometry>, span<geometry>) {},
            .prepare = &prepare};
  }

  /// cuBLASLt is a few percent quicker on a large and deep product, which an epilogue makes up for. And on very
  /// many short rows, `tiled_conv` is quicker than tensor copies are.
  [[nodiscard, TENON_COLD]] bool beats_library(const problem& own) const {
    if (what.is_convolution && own.after == nullptr && what.depth() < 32 && what.rows >= 1 << 17 &&
        what.phases.count() == 1)
      return false;
    // It also splits a very deep product over more blocks than a cluster has.
    if (!what.is_convolution && what.rows * what.columns <= 1 << 12 && what.depth() >= 1 << 15) return false;
    const bool has_epilogue = own.after != nullptr || own.epilogue.clamps();
    return what.is_convolution || what.rows <= 64 || what.rows * what.columns * what.depth() <= 5 << 27 ||
           what.depth() * what.element.size <= (has_epilogue ? 8192 : 1024);
  }

  [[TENON_COLD]] static launcher_ptr prepare(const void* op, const problem& own) {
    const auto& layer = *static_cast<const generated_layer*>(op);
    const product_problem& what = layer.what;
    const bool has_sums = what.sums != product_problem::norm_sums::none;
    const auto by_library = [&] {
      return with_region::finished(layer.library.type->prepare(layer.library.attributes(), own.alone()), own);
    };
    candidates list = generated_product::candidates_for(what, own);
    // A region's partial sums are no library's workspace, so they must not make a choice fail.
    const bool may_not_fit =
        own.options.workspace_limit < 1U << 30 && list[0].build()->workspace_bytes > own.options.workspace_limit;
    if (may_not_fit && !has_sums) return by_library();
    if (!is_tuned(own.options) || has_sums)
      return has_sums || layer.beats_library(own) ? list[0].build() : by_library();
    std::string subject = text({"generated ", layer.library.type->traits.name, " of ", name_of(what.element), " ",
                                what.x.extents, " and ", what.w.extents, " over ", what.positions, " in ",
                                what.phases.count(), " phases, ", what.is_turned, what.term, what.shift});
    for (int axis = 0; axis < what.window.rank; ++axis) {
      const slide& along = what.window.along[axis];
      subject += text({", slide ", axes_of(along.size, along.stride, along.dilation, along.before, along.after)});
    }
    for (const char* name : own.step().fused) subject += text({" + ", name});
    std::string library_note;
    const candidate other{"by a library", [&] {
                            launcher_ptr made = by_library();
                            library_note = made->note;
                            return made;
                          }};
    launcher_ptr chosen = choice(own.step(), subject,
                                 {{.list = [&] { return list; }, .most_timed = 4, .needs_trial = false},
                                  {.list = [&] { return candidates{other}; }, .needs_trial = false}})
                              .make();
    if (chosen->note.find(other.name) != std::string::npos) chosen->note = library_note;
    return chosen;
  }
};

[[TENON_COLD]] inline void generated_layer::put_in(node& current) const {
  static constexpr op_type tables[] = {table("conv"), table("conv_transpose"), table("conv_input_gradient"),
                                       table("linear"), table("matmul")};
  for (const op_type& each : tables) {
    if (current.is(each.traits.name)) return void(current.op = operation::of(each, *this));
  }
}

/// Of a product of two matrices. It has no rows if they don't lie as the kernel needs.
[[TENON_COLD]] inline product_problem product_of(const node& current, span<const geometry> in) {
  const product_layout layout = product_layout::of(in, current.is("linear"));
  const auto [a, b] = std::tie(layout.a.strides, layout.b.strides);
  product_problem made{current.outputs[0].element, {axes_of(layout.depth(), layout.rows()), axes_of(a[1], a[0])}};
  made.is_turned = b[0] != 1;
  made.w = made.is_turned ? geometry{axes_of(layout.columns(), layout.depth()), axes_of(b[1], b[0])}
                          : geometry{axes_of(layout.depth(), layout.columns()), b};
  // One row is left to the kernel that streams its weights.
  made.rows = layout.batches == 1 && layout.rows() > 1 ? layout.rows() : 0;
  made.columns = layout.columns();
  return made;
}

/// On Hopper, marks the convolutions and products in 16 bits or TF32 whose kernel can be generated.
[[TENON_COLD]] inline void generate_products(detail::graph& subject, const planning& context) {
  // Tiles go along the rows of the result, and count on finding the weights in the cache.
  constexpr int64_t most_weight_bytes = 24 << 20;
  const cudnn::conv_options& wishes = context.options.conv;
  const auto is_free = [](const auto& wish) { return wish.wanted != decltype(wish.wanted)::pin; };
  if (!generates_for_hopper(context.device, context.options)) return;
  for (const node_ptr& current : subject.nodes) {
    if (!current->is(generated_layer::names) || current->is_constant || current->outputs.size() > 1) continue;
    const graph_value& y = current->outputs[0];
    if (!y.element.is_short() && (y.element != kind_of<float> || !context.options.tf32)) continue;
    const vector<geometry>& in = current->arranged;
    product_problem what;
    if (current->is("linear, matmul")) {
      what = product_of(*current, in);
    } else {
      const convolution how = current->op.as<op::convolving>().settings_for(in[1].extents);
      const bool is_transposed = !current->is("conv");
      if (how.groups > 1 || field_of(how.window, &slide::stride).product() > 512 ||
          !y.layout.addresses_like(laid_out<channels_last>(y.layout.extents)) ||
          !(is_transposed ? is_free(wishes.backward_data) : is_free(wishes.forward)))
        continue;
      what = product_problem::of_conv(y.element, how, is_transposed, in[0].extents, y.layout.extents);
    }
    if (y.layout.size() == 0 || !what.is_possible() ||
        (current->inputs[1]->bytes() > most_weight_bytes && what.rows > 128))
      continue;

    const epilogue& rest = current->epilogue;
    const int inputs = static_cast<int>(current->inputs.size());
    // A term that is added in place is the last input, and so has the address of the output.
    if (rest.adds) what.term = inputs - 1;
    if (inputs > (rest.adds ? 3 : 2) && current->reads(2)) what.shift = 2;
    if (rest.scales) what.scale = 2;
    if (rest.clamps()) what.low = 0;
    if (rest.clamp == activation::relu6) what.high = 6;
    generated_layer{what, current->op}.put_in(*current);
  }
}

}  // namespace tenon::detail::gpu

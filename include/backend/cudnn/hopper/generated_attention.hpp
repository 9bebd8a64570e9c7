#pragma once

#include "../../portable/attention_terms.hpp"
#include "attention_source.hpp"
#include "instructions.hpp"
#include "tensor_map.hpp"

namespace tenon::detail::gpu {

/// Attention in 16 bits on Hopper, with any mask and dropout. Its twin for other GPUs is `staged_attention`. The
/// kernels know the features and what kind of mask there is, but no length.
template <class T>
class generated_attention final : public launcher {
 public:
  /// The operands' rows are whole packets, of at most 128 features.
  [[TENON_COLD]] static bool suits(const attention_terms<T>& terms, const problem& task) {
    bool fits = !terms.how.is_cached && (!terms.is_masked() || terms.mask[3] == 1) && terms.query_count() < 1 << 30 &&
                terms.batch * terms.heads * terms.keys < 1 << 30 && generates_for_hopper(task.device, task.options);
    for (size_t input = 0; input < 3; ++input) fits &= tensor_map::takes(reversed(task.in[input]), kind_of<T>);
    return fits && (!terms.backward || tensor_map::takes(reversed(task.in[task.in.size() - 1]), kind_of<T>));
  }

  [[TENON_COLD]] generated_attention(const attention_terms<T>& terms, const problem& task)
      : generated_attention(terms, task, source_for(terms, task)) {}

  void warm() override { by_queries_.warm(), by_keys_.warm(); }

  void run(const buffers& data) override {
    terms_.bind(data);
    const auto& [how, dy, y] = std::tie(terms_.how, terms_.dy, terms_.y);
    const CUtensorMap q = inputs_[0].at(terms_.q.data);
    const auto result = [&](size_t output) {
      return data.out[output] != nullptr ? results_[output].at(data.out[output]) : q;
    };
    job all{q,
            inputs_[1].at(terms_.k.data),
            inputs_[2].at(terms_.v.data),
            terms_.backward ? inputs_[3].at(dy.data) : q,
            result(0),
            q,
            y.data,
            dy.data,
            terms_.is_biased ? static_cast<const void*>(terms_.bias) : terms_.selection,
            terms_.random_key,
            terms_.statistics,
            data.workspace,
            terms_.dbias,
            {y.batch_step, y.head_step, y.pitch},
            {dy.batch_step, dy.head_step, dy.pitch},
            {terms_.mask[0], terms_.mask[1], terms_.mask[2]},
            terms_.query_count(),
            how.dropout.draw,
            how.dropout.threshold << 11,  // it wraps if all are dropped, but the gain is then 0
            static_cast<int>(terms_.heads),
            static_cast<int>(terms_.queries),
            static_cast<int>(terms_.keys),
            (terms_.dk.data != nullptr ? 1 : 0) | (terms_.dv.data != nullptr ? 2 : 0),
            terms_.scale,
            terms_.gain};
    void* arguments[] = {&all};
    by_queries_(arguments);
    if (all.wanted == 0) return;
    all.first_result = result(1);
    all.second_result = result(2);
    by_keys_(arguments);
  }

 private:
  static constexpr int64_t tile = 64;
  static constexpr int64_t panel_bytes = tile * 128;

  /// As the kernels have it.
  struct job {
    CUtensorMap q, k, v, dy, first_result, second_result;
    const void *y_rows, *dy_rows, *mask, *random_key, *statistics, *means, *dbias;
    int64_t y_steps[3], dy_steps[3], mask_steps[3], query_count;
    std::uint64_t draw, threshold;
    int heads, queries, keys, wanted;
    float scale, gain;
  };

  [[TENON_COLD]] generated_attention(const attention_terms<T>& terms, const problem& task, const std::string& code)
      : terms_(terms),
        by_queries_(code, terms.backward ? "differentiate_queries" : "attend",
                    shape_for(terms.heads, terms.queries, terms.backward ? stage_bytes(terms) : bytes_for(terms.depth)),
                    device_context::of(task)),
        by_keys_(
            code, "differentiate_keys",
            shape_for(terms.backward ? terms.heads / terms.group : 0, terms.keys, stage_bytes(terms) + 2 * panel_bytes),
            device_context::of(task)) {
    const auto map_of = [](const geometry& layout) {
      return tensor_map(reversed(layout), kind_of<T>, axes_of(64, tile));
    };
    for (size_t input = 0; input < 3; ++input) {
      geometry layout = task.in[input];
      // A value that no query reaches may be NaN, and so is read as zero.
      if (terms.how.is_causal) layout.extents[2] = lesser(layout.extents[2], terms.queries);
      inputs_[input] = map_of(layout);
      if (input == 0 || terms.backward) results_[input] = map_of(task.out[input]);
    }
    if (!terms.backward) return;
    inputs_[3] = map_of(task.in[task.in.size() - 1]);
    workspace_bytes = static_cast<size_t>(terms.query_count()) * sizeof(float);
  }

  static geometry reversed(const geometry& layout) {
    const axes &size = layout.extents, &steps = layout.strides;
    return {axes_of(size[3], size[2], size[1], size[0]), axes_of(steps[3], steps[2], steps[1], steps[0])};
  }

  static int64_t bytes_for(int64_t features) { return divide_up(features, 64) * panel_bytes; }
  static int64_t stage_bytes(const attention_terms<T>& terms) {
    return bytes_for(terms.depth) + bytes_for(terms.width);
  }
  static bool is_narrow(const attention_terms<T>& terms) { return stage_bytes(terms) == 2 * panel_bytes; }
  static int64_t stages(const attention_terms<T>& terms) { return is_narrow(terms) && !terms.backward ? 3 : 2; }

  [[nodiscard]] launch_shape shape_for(int64_t heads, int64_t rows, int64_t held_bytes) const {
    return {terms_.batch * heads * divide_up(rows, tile), warpgroup_threads,
            static_cast<size_t>(stages(terms_) * stage_bytes(terms_) + held_bytes + 64)};
  }

  [[TENON_COLD]] static std::string source_for(const attention_terms<T>& terms, const problem& task) {
    // The elements of a mask that one load takes.
    int64_t unit = terms.is_selected ? 16 : 2;
    while (((terms.keys | terms.mask[0] | terms.mask[1] | terms.mask[2]) & (unit - 1)) != 0) unit /= 2;
    const bool has_bias_gradient = terms.backward && terms.is_biased && std::ranges::count(task.unread, 3) == 0;
    const int64_t blocks = !is_narrow(terms) ? 2 : terms.backward || terms.is_biased ? 3 : 4;
    std::string code = text({source_prelude, hopper_prelude, "typedef ", name_of(kind_of<T>),
                             " element;\n#define BACKWARD ", terms.backward, "\n"});
    code += constants("DEPTH WIDTH GROUP CAUSAL SELECTED BIASED DROPS DBIAS STAGES BLOCKS KEY_BLOCKS",
                      {terms.depth, terms.width, terms.group, terms.how.is_causal, terms.is_selected ? unit : 0,
                       terms.is_biased ? unit : 0, terms.how.drops, has_bias_gradient, stages(terms), blocks,
                       terms.is_biased ? 2 : blocks});
    const int64_t depth = round_up(terms.depth, 16);
    const int64_t width = round_up(terms.width, 16);
    code += warpgroup_product{kind_of<T>, tile}.source("multiply_rows");
    code += warpgroup_product{kind_of<T>, terms.backward ? depth : width, true, false, true}.source(
        terms.backward ? "weigh_keys" : "weigh_rows");
    if (terms.backward) {
      code += warpgroup_product{kind_of<T>, depth, true, true}.source("weigh_queries");
      code += warpgroup_product{kind_of<T>, width, true, true}.source("weigh_slopes");
    }
    return code + attention_source;
  }

  attention_terms<T> terms_;
  generated_kernel by_queries_;
  generated_kernel by_keys_;
  tensor_map inputs_[4];  ///< q, k, v and dy
  tensor_map results_[3];
};

}  // namespace tenon::detail::gpu

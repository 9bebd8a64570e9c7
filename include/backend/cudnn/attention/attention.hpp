#pragma once

#include "../graph_api/graph_attention.hpp"
#include "../hopper/generated_attention.hpp"
#include "../legacy/library_call.hpp"
#include "../tuning/choice.hpp"
#include "guarded_attention.hpp"
#include "padded_attention.hpp"

namespace tenon::detail {
namespace gpu {

template <class T>
graph::attention_problem fused_problem(const attention_terms<T>& terms, const problem& task) {
  using role = graph::attention_problem::role;
  graph::attention_problem made{cudnn::data_type_of<T>, terms.backward, terms.how.is_causal,
                                static_cast<float>(terms.scale)};
  std::copy_n(task.in.begin(), 3, made.layouts.begin());
  // cuDNN would multiply the values that no query reaches by zero, which NaN survives.
  if (terms.how.is_causal && !terms.backward) {
    for (const role which : {role::k, role::v}) made.layouts[which].extents[2] = lesser(terms.keys, terms.queries);
  }
  if (terms.is_biased) {
    made.bias_layout = task.in[3];
    for (int axis = 0; axis < 3; ++axis) {
      if (made.bias_layout.strides[axis] != 0 && made.bias_layout.extents[axis] > 1) continue;
      made.bias_layout.extents[axis] = 1;
      made.bias_layout.strides[axis] = round_up(task.in[3].reach(), 8);
    }
  }
  made.layouts[role::y] = terms.backward ? task.in[task.in.size() - 3] : task.out[0];
  if (terms.backward) {
    made.layouts[role::dy] = task.in[task.in.size() - 1];
    std::copy_n(task.out.begin(), 3, made.layouts.begin() + role::dq);
  }
  return made;
}

inline bool has_aligned_rows(const geometry& layout) {
  return layout.strides[0] % 8 == 0 && layout.strides[1] % 8 == 0 && layout.strides[2] % 8 == 0;
}

/// Whether a problem suits the tensor cores, in cuDNN's kernels or Tenon's.
template <class T>
bool suits_tensor_cores(const attention_terms<T>& terms, const graph::attention_problem& described) {
  bool fits = !terms.has_few_queries() && terms.batch > 0 && terms.keys > 1;
  for (const geometry& layout : described.layouts) {
    if (layout.rank() == 0) continue;
    fits &= layout.extents[3] % 8 == 0 && layout.extents[3] <= 128 && layout.extents[2] < 1 << 30 &&
            has_aligned_rows(layout);
  }
  return fits;
}

/// Whether cuDNN's kernels take such a problem, and give what Tenon promises for it.
template <class T>
bool suits_fusion(const attention_terms<T>& terms, const graph::attention_problem& described, const problem& task) {
  bool fits = !terms.is_selected && !terms.how.drops && !terms.how.is_cached && !takes_legacy_path(task.options);
  if (terms.is_biased) {
    const geometry& bias = described.bias_layout;
    const bool has_gradient = terms.backward && std::ranges::count(task.unread, 3) == 0;
    fits &= !terms.how.is_causal && !has_gradient && bias.strides[3] == 1 && has_aligned_rows(bias) &&
            bias.reach() <= largest_legacy_number;
  }
  for (const geometry& layout : described.layouts) {
    if (layout.rank() == 0) continue;
    fits &= layout.reach() <= largest_legacy_number;
    for (int axis = 0; axis < 3; ++axis) fits &= layout.strides[axis] > 0;
  }
  const device_context& device = device_context::of(task);
  fits &= !device.has_fault(fault::fused_attention);
  if (!terms.backward) return fits;
  // A causal mask hides the keys that a tile lacks, unless there are queries beyond them.
  const bool sees_past_keys = !terms.how.is_causal || terms.queries > terms.keys;
  // Its gradient adds with atomics.
  return fits && !task.options.deterministic &&
         !(terms.keys % 128 != 0 && device.has_fault(fault::attention_partial_key_tile)) &&
         !(terms.keys % 128 == 64 && sees_past_keys && device.has_fault(fault::attention_half_key_tile));
}

template <class T, bool Backward, class Traits>
[[TENON_COLD]] candidates fused_candidates(const attention_terms<T>& terms, const graph::attention_problem& described,
                                           device_context& device) {
  return wrapped(
      graph::attention_candidates<Traits>(device.cudnn_handle(), described, device.options, device.shared_plans),
      [&](launcher_ptr fused) { return new guarded_attention<T, Backward>(std::move(fused), terms, device); });
}

/// cuDNN takes about a second to compile a kernel, for each length. So unless the options ask for its engines, a
/// program has it do only its first few problems, and only those that repay the launches of the guard. Which
/// those are depends on what came before, so a deterministic program has it do none.
[[TENON_COLD]] inline bool repays_compiling(const std::string& subject, int64_t scores, device_context& device) {
  constexpr size_t most_problems = 4;
  if (device.options.autotune || device.options.conv.path == cudnn::conv_path::graph) return true;
  if (scores < 1 << 23 || device.is_for_one_call || device.options.deterministic) return false;
  if (device.compiled_attention.size() < most_problems) device.compiled_attention.insert(subject);
  return device.compiled_attention.contains(subject);
}

/// Either direction may be cuDNN's and the other Tenon's, since they keep the same statistics.
template <class T, bool Backward, class Traits = cudnn::header_traits>
[[TENON_COLD]] launcher_ptr plan_attention(const attention_terms<T>& terms, const problem& task) {
  device_context& device = device_context::of(task);
  candidate own{"Tenon's tiles", [&] { return new attention_tiles<T, Backward>(terms, device); }};
  if constexpr (!std::is_same_v<T, double>) {
    const graph::attention_problem described = fused_problem(terms, task);
    const bool is_suited = (ShortFloat<T> || task.options.tf32) && suits_tensor_cores(terms, described);
    const bool is_staged = is_suited && staged_attention<T, Backward>::is_compiled();
    [[maybe_unused]] bool is_own_enough = false;
    if (is_staged)
      own = {"Tenon's tiles on tensor cores", [&] { return new staged_attention<T, Backward>(terms, device); }};
    if constexpr (ShortFloat<T>) {
      if (is_suited && generated_attention<T>::suits(terms, task)) {
        own = {"warpgroup tiles on tensor cores", [&] { return new generated_attention<T>(terms, task); }};
        // cuDNN's are no quicker on these.
        is_own_enough = !is_tuned(task.options) && terms.keys * greater(terms.depth, terms.width) <= 1 << 16;
      }
    }
    if constexpr (ShortFloat<T> && Traits::has(cudnn::feature::fused_attention)) {
      const offer engines{.list = [&] { return fused_candidates<T, Backward, Traits>(terms, described, device); },
                          .most_timed = 3,
                          .is_compiled = true};
      const bool is_forced = task.options.conv.path == cudnn::conv_path::graph;
      if (is_staged && !is_own_enough && suits_fusion(terms, described, task) &&
          repays_compiling(to_string(described), terms.query_count() * terms.keys, device))
        return choice(task, to_string(described), {engines, {[&] { return candidates{own}; }, is_forced}}).make();
    }
  }
  launcher_ptr made = own.build();
  made->note = own.name;
  return made;
}

}  // namespace gpu

template <Attending Op>
struct kernel<Op, backend::cudnn_t> {
  /// If the forward pass took the tensor cores, the layout of dy must not keep the gradient off them: the other kernels
  /// round the scores differently.
  static void arrange(span<geometry> in, span<geometry> out) {
    attention_arrangement<Op>::arrange(in, out);
    // A thread reads its part of a mask along the keys.
    if (!std::is_void_v<typename Op::mask_type> && in[3].strides[3] > 1 && in[3].reach() >= in[3].size())
      in[3] = laid_out<row_major>(in[3].extents);
    geometry& dy = in[in.size() - 1];
    if (Op::backward && dy.extents[3] % 8 == 0 && !gpu::has_aligned_rows(dy)) dy = by_position(dy.extents);
  }

  template <class Q, class... Rest>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    using T = element_t<Q>;
    const attention_terms<T> terms(op, task);
    if constexpr (!std::is_same_v<T, double>) {
      if ((ShortFloat<T> || task.options.tf32) && gpu::padded_attention<T>::suits(terms)) {
        Op scaled = op;
        scaled.how.scale = terms.scale;
        return new gpu::padded_attention<T>(task, Op::backward, [&](const problem& padded) {
          return gpu::plan_attention<T, Op::backward>({scaled, padded}, padded);
        });
      }
    }
    return gpu::plan_attention<T, Op::backward>(terms, task);
  }
};

}  // namespace tenon::detail

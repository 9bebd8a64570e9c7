#pragma once

#include "choice.hpp"
#include "graph_conv.hpp"
#include "legacy_conv.hpp"
#include "tail.hpp"
#include "uneven_padding.hpp"

namespace tenon::detail {
namespace gpu {

/// The same candidates, each inside another launcher.
inline candidates wrapped(candidates list, const std::function<launcher_ptr(launcher_ptr)>& wrap) {
  for (candidate& option : list) {
    option.build = [inner = option.build, wrap]() -> launcher_ptr {
      launcher_ptr built = inner();
      return built ? wrap(built) : built;
    };
  }
  return list;
}

/// Gathers the ways to do one pass of a convolution, on the paths that the version and the options allow.
template <class T, class Traits = cudnn::header_traits>
class conv_planner {
 public:
  conv_planner(const conv_problem& described, bool bias, const problem& task)
      : whole_(described), task_(task), device_(device_context::of(task)) {
    whole_.bias = bias;
    whole_.finish = task.finish;
  }

  [[gnu::cold]] launcher_ptr make() {
    if (whole_.x.extents.product() == 0 || whole_.y.extents.product() == 0) {
      return finished(new empty_product(task_, sizeof(T)));
    }
    const cudnn::conv_path asked = task_.options.conv.path;
    if (asked == cudnn::conv_path::graph) {
      const verdict check = verdict_on(Traits::number, cudnn::feature::graph_api);
      if (check.failed()) fail<device_error>({check.sentence});
      if (is_pinned()) {
        fail<device_error>(
            {"options: a pinned algorithm belongs to the legacy path, but the graph path was asked for"});
      }
    }
    std::vector<offer> offers;
    if (!is_pinned() &&
        (asked == cudnn::conv_path::automatic ? Traits::default_conv_path : asked) == cudnn::conv_path::graph) {
      offers = graph_offers();
    }
    if (asked != cudnn::conv_path::graph) offers.push_back({[this] { return legacy(); }, !offers.empty()});
    return choice(task_, sizeof(T), to_string(whole_), std::move(offers)).make();
  }

 private:
  [[nodiscard]] bool is_pinned() const {
    const auto pins = [](const auto& wish) { return wish.wanted == decltype(wish.wanted)::pin; };
    const cudnn::conv_options& wishes = task_.options.conv;
    return whole_.pass == conv_pass::forward          ? pins(wishes.forward)
           : whole_.pass == conv_pass::input_gradient ? pins(wishes.backward_data)
                                                      : pins(wishes.backward_filter);
  }

  /// Adds the bias and ReLU, if there are any, to a launcher that does neither.
  launcher_ptr finished(launcher_ptr product) {
    if (!whole_.has_tail()) return product;
    const channel_extents shape{whole_.tailed().extents.product(), whole_.tailed().extents[1],
                                whole_.tailed().strides[1]};
    return new with_tail<T>(std::move(product), shape, whole_.bias, whole_.finish == epilogue::relu, device_);
  }

  candidates finished(candidates list) {
    return wrapped(std::move(list), [this](launcher_ptr product) { return finished(std::move(product)); });
  }

  std::vector<offer> graph_offers() {
    std::vector<offer> offers;
    if constexpr (Traits::has(cudnn::feature::graph_api)) {
      const auto engines = [this](const conv_problem& part, graph::heuristics_mode mode) {
        return graph::conv_candidates<Traits>(device_.cudnn_handle(), part, task_.options, mode);
      };
      if (whole_.has_tail() && whole_.pass == conv_pass::forward) {
        offers.push_back({[=, this] { return engines(whole_, graph::heuristics_mode::a); }});
      }
      for (const graph::heuristics_mode mode : {graph::heuristics_mode::a, graph::heuristics_mode::fallback}) {
        offers.push_back({[=, this] { return finished(engines(whole_.without_tail(), mode)); },
                          mode == graph::heuristics_mode::fallback});
      }
    }
    return offers;
  }

  candidates legacy() {
    const conv_problem product = whole_.without_tail();
    candidates list =
        legacy_candidates<Traits>(device_.cudnn_handle(), with_even_padding(product), task_.options, device_.handles);
    if (product.conv.padding_before != product.conv.padding_after) {
      return finished(wrapped(std::move(list), [=, this](launcher_ptr even) {
        return new unevenly_padded(std::move(even), product, device_);
      }));
    }
    list = finished(std::move(list));
    if (whole_.pass != conv_pass::forward || !whole_.bias || whole_.finish != epilogue::none ||
        !Traits::has(cudnn::feature::identity_activation)) {
      return list;
    }
    for (candidate& option : list) {
      if (option.name != "legacy implicit_precomp_gemm") continue;
      option = {"fused " + option.name, [this] {
                  return fused_legacy_bias<Traits>(device_.cudnn_handle(), whole_, task_.options, device_.handles);
                }};
    }
    return list;
  }

  conv_problem whole_;
  const problem& task_;
  device_context& device_;
};

}  // namespace gpu

template <Convolution Op>
struct kernel<Op, backend::cudnn_t> {
  static constexpr epilogue absorbs = takes_tail<Op> ? epilogue::relu : epilogue::add;
  using arranges_by_type = void;
  using takes_short_floats = void;

  /// Tensor cores want channels last. cuDNN has few kernels for `double` in that layout.
  template <class T>
  using layout_for = std::conditional_t<cudnn::header_traits::prefers_channels_last && !std::is_same_v<T, double>,
                                        channels_last, row_major>;

  template <class First, class... Rest>
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<layout_for<element_t<First>>>::arrange(in, out);
  }

  template <class First, class Second, class... Third>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    using T = element_t<First>;
    if constexpr (Op::settings::of(padded_with({}, rank_of<First>, 1)).window.is_dilated()) {
      cudnn::header_traits::require<cudnn::feature::dilation>();
    }
    if constexpr (std::is_same_v<T, bfloat16>) cudnn::header_traits::require<cudnn::feature::bfloat16>();
    constexpr bool bias = takes_tail<Op> && sizeof...(Third) > 0;
    using known = inferred<Op, shape_t<First>, shape_t<Second>, shape_t<Third>...>;
    if constexpr (is_static<shape_t<First>> && is_static<shape_t<Second>> && known::result.product() != dynamic) {
      static constexpr gpu::conv_problem described =
          describe<T>(static_extents<shape_t<First>>, static_extents<shape_t<Second>>, known::result);
      return gpu::conv_planner<T>(described, bias, task).make();
    } else {
      return gpu::conv_planner<T>(describe<T>(task.in[0].extents, task.in[1].extents, task.out[0].extents), bias, task)
          .make();
    }
  }

 private:
  template <class T>
  static constexpr gpu::conv_problem describe(const axes& first, const axes& second, const axes& result) {
    constexpr auto of = &gpu::describe_conv<T, layout_for<T>, typename Op::settings>;
    if (Op::pass == conv_pass::forward) return of(Op::pass, first, second, result);
    return Op::pass == conv_pass::input_gradient ? of(Op::pass, result, second, first)
                                                 : of(Op::pass, first, result, second);
  }
};

}  // namespace tenon::detail

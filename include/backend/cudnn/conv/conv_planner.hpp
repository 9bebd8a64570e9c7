#pragma once

#include "../gemm/small_product.hpp"
#include "../graph_api/graph_conv.hpp"
#include "../legacy/legacy_conv.hpp"
#include "../tuning/choice.hpp"
#include "channelwise_conv.hpp"
#include "conv_as_product.hpp"
#include "folded_conv.hpp"
#include "pixel_blocks.hpp"
#include "uneven_padding.hpp"

namespace tenon::detail::gpu {

/// Tenon's own kernels for a problem.
struct own_kernels {
  candidates list{};
  bool go_first = false;  ///< unless they are timed
};

/// Gathers the ways to do one pass of a convolution, on the paths that the version and the options allow.
template <class T, class Traits = cudnn::header_traits>
class conv_planner {
 public:
  /// Only a pass that the user called has a tail. The others may add to their output.
  conv_planner(const conv_problem& described, bool has_epilogue, bool bias, const problem& task)
      : whole(described),
        rest(bias, has_epilogue ? task.epilogue : epilogue{}, described.tailed().extents[1]),
        task_(task),
        device_(device_context::of(task)),
        library_options_(task.options) {
    if (whole.x.extents.rank == 5 && device_.has_fault(fault::tf32_convolution_3d)) library_options_.tf32 = false;
    whole.bias = rest.shifts;
    whole.term = rest.adds;
    whole.epilogue = has_epilogue ? epilogue{.clamp = task.epilogue.clamp} : task.epilogue;
  }

  /// Whether cuDNN's kernels have not been asked for by name.
  [[nodiscard]] bool is_free() const {
    return task_.options.conv.path == cudnn::conv_path::automatic && !is_pinned() && !is_empty();
  }

  /// Tenon's tiles run on the tensor cores.
  [[nodiscard]] bool may_tile() const { return is_free() && (!std::is_same_v<T, float> || task_.options.tf32); }

  [[TENON_COLD]] launcher_ptr make(const convolution& how, const own_kernels& own) {
    if (is_empty()) return finished(new empty_product(task_, sizeof(T), whole.epilogue.adds));

    const int64_t read =
        is_free() && !std::is_same_v<T, double> ? channelwise_conv::channels_read(whole, how, task_) : 0;
    const candidate by_channel{
        "channel by channel",
        [&] { return new generated_launcher(channelwise_conv(whole, how, rest, task_.alone()), task_); }};
    // It isn't tried first, so that those of a plan are compiled side by side.
    if (read == 1 && (how.groups > 1 || how.window.cells() <= 9) && whole.w.extents[1] == 1) {
      const problem own = epilogue_source(task_, 1).sum_count == 0 ? task_ : task_.alone();
      launcher_ptr made = new generated_launcher(channelwise_conv(whole, how, rest, own), own.step());
      made->ends_in_region = own.after != nullptr;
      if (made->workspace_bytes <= task_.options.workspace_limit) {
        made->note = text({to_string(whole), "; ", by_channel.name});
        return made;
      }
    }
    if (own.list.empty() && is_small_product(how))
      return new small_product<T>(whole.x.extents[0], whole.x.extents[1], rest, false, device_);
    const cudnn::conv_path asked = task_.options.conv.path;
    if (asked == cudnn::conv_path::graph) {
      const verdict check = verdict_on(Traits::number, cudnn::feature::graph_api);
      if (check.failed()) fail<device_error>({check.sentence});
      if (is_pinned()) {
        fail<device_error>(
            {"options: a pinned algorithm belongs to the legacy path, but the graph path was asked for"});
      }
    }
    const bool by_graph = !is_pinned() && (asked == cudnn::conv_path::automatic ? Traits::default_conv_path : asked) ==
                                              cudnn::conv_path::graph;
    std::vector<offer> offers = by_graph ? graph_offers() : std::vector<offer>{};
    if (asked != cudnn::conv_path::graph) offers.push_back({[this] { return legacy(); }, by_graph});
    if (!own.list.empty()) {
      const auto last_resort =
          std::find_if(offers.begin(), offers.end(), [](const offer& each) { return each.last_resort; });
      // They start early and fetch their weights meanwhile, whereas a stopwatch has everyone's in the cache.
      offers.insert(own.go_first ? offers.begin() : last_resort, {.list = [&] { return own.list; }, .credit = 1e-3F});
    }
    // These two are taken only where timing finds them faster.
    const auto behind_libraries =
        std::find_if(offers.begin(), offers.end(), [](const offer& each) { return each.last_resort; });
    if (read > 0 && read < 8 && how.groups > 1) {
      offers.insert(behind_libraries, {[&] { return candidates{by_channel}; }});
    } else if (is_free() && !std::is_same_v<T, double> && is_product(whole, how)) {
      offers.insert(behind_libraries, {[&] { return products(how); }});
    }
    return choice(task_, to_string(whole), std::move(offers)).make();
  }

  conv_problem whole;
  const epilogue_terms<T> rest;

 private:
  [[nodiscard]] bool is_empty() const { return whole.x.extents.product() == 0 || whole.y.extents.product() == 0; }

  /// A few images of one pixel.
  [[nodiscard]] bool is_small_product(const convolution& how) const {
    const axes& x = whole.x.extents;
    bool fits = is_free() && whole.pass == conv_pass::forward && !whole.epilogue.adds && how.groups == 1 &&
                how.window.cells() == 1 && x.product(2, x.rank) == 1;
    for (const slide& along : how.window.along) fits &= along.before == 0 && along.after == 0;
    return fits && small_product<T>::suits(x[0], x[1], whole.y.extents[1]);
  }

  [[nodiscard]] bool is_pinned() const {
    const auto pins = [](const auto& wish) { return wish.wanted == decltype(wish.wanted)::pin; };
    const cudnn::conv_options& wishes = task_.options.conv;
    return whole.pass == conv_pass::forward          ? pins(wishes.forward)
           : whole.pass == conv_pass::input_gradient ? pins(wishes.backward_data)
                                                     : pins(wishes.backward_filter);
  }

  /// Adds the tail, if there is one, to a launcher that does none of it.
  launcher_ptr finished(launcher_ptr product) {
    if (!whole.has_epilogue()) return product;
    return new with_epilogue<T>(std::move(product), rest, whole.tailed().extents.product(), whole.tailed().strides[1],
                                device_);
  }
  candidates finished(candidates list) {
    return wrapped(std::move(list), [this](launcher_ptr product) { return finished(std::move(product)); });
  }

  /// For launchers that do the whole tail but a norm's scale.
  candidates folded(candidates list) {
    if (!rest.folds) return list;
    return wrapped(std::move(list),
                   [this](launcher_ptr biased) { return new with_folded_norm<T>(std::move(biased), whole, task_); });
  }

  std::vector<offer> graph_offers() {
    std::vector<offer> offers;
    if constexpr (Traits::has(cudnn::feature::graph_api)) {
      const auto engines = [this](const conv_problem& part, graph::heuristics_mode mode) {
        std::span<const int64_t> faulty;
        if (device_.has_fault(fault::convolution_engines)) faulty = faulty_convolution_engines;
        return graph::conv_candidates<Traits>(device_.cudnn_handle(), part, library_options_, mode, faulty);
      };
      if (whole.has_epilogue() && whole.pass == conv_pass::forward) {
        offers.push_back({[=, this] { return folded(engines(whole, graph::heuristics_mode::a)); }});
      }
      if constexpr (ShortFloat<T>) {
        if (is_free() && suits_pixel_blocks(whole)) offers.push_back({[=, this] { return blocked(engines); }});
      }
      for (const graph::heuristics_mode mode : {graph::heuristics_mode::a, graph::heuristics_mode::fallback}) {
        offers.push_back({[=, this] { return finished(engines(whole.without_epilogue(), mode)); },
                          mode == graph::heuristics_mode::fallback});
      }
    }
    return offers;
  }

  candidates blocked(const auto& engines) {
    const conv_problem blocks = in_pixel_blocks(whole);
    candidates list = engines(blocks, graph::heuristics_mode::a);
    for (candidate& option : list) option.name = "pixel blocks, " + option.name;
    return wrapped(std::move(list), [=, this](launcher_ptr inner) {
      return new over_pixel_blocks<T>(std::move(inner), whole, blocks, task_);
    });
  }

  candidates products(const convolution& how) {
    if (whole.pass == conv_pass::forward && whole.bias && !whole.term && !whole.epilogue.clamps())
      return folded(product_candidates(whole, how, task_));
    return finished(product_candidates(whole.without_epilogue(), how, task_));
  }

  candidates legacy() {
    const conv_problem product = whole.without_epilogue();
    candidates list = legacy_candidates<Traits>(device_.cudnn_handle(), with_even_padding(product), library_options_,
                                                device_.handles);
    if (product.conv.padding_before != product.conv.padding_after) {
      return finished(wrapped(std::move(list), [=, this](launcher_ptr even) {
        return new unevenly_padded(std::move(even), product, device_);
      }));
    }
    list = finished(std::move(list));
    if (whole.pass != conv_pass::forward || !whole.bias || task_.epilogue != epilogue{} ||
        !Traits::has(cudnn::feature::identity_activation)) {
      return list;
    }
    for (candidate& option : list) {
      if (option.name != "legacy implicit_precomp_gemm") continue;
      option = {"fused " + option.name, [this] {
                  return fused_legacy_bias<Traits>(device_.cudnn_handle(), whole, library_options_, device_.handles);
                }};
    }
    return list;
  }

  const problem& task_;
  device_context& device_;
  program_options library_options_;  ///< without what is faulty in this cuDNN
};

}  // namespace tenon::detail::gpu

#pragma once

#include "../conv/tiled_conv.hpp"
#include "../device/grid.hpp"
#include "../graph_api/graph_conv.hpp"
#include "../hopper/generated_product.hpp"
#include "../tuning/choice.hpp"
#include "int8_sums.hpp"
#include "int8_tiles.hpp"

namespace tenon::detail {
namespace gpu {

/// Copies rows of bytes to longer ones that end in zeros. An item is a word of the copy.
struct lengthened_rows {
  TENON_HOST_DEVICE void operator()(int64_t row, int64_t word, int64_t end) const {
    for (; word < end; ++word) {
      std::uint32_t bytes = 0;
      for (int64_t place = 4 * word; place < lesser(4 * word + 4, length); ++place) {
        bytes |= std::uint32_t{from[row * length + place]} << 8 * (place % 4);
      }
      to[row * divide_up(length, 4) + word] = bytes;
    }
  }

  const std::uint8_t* from;
  std::uint32_t* to;
  int64_t length;
};

/// cuDNN takes channels in fours, so the input and the filter of another launcher are padded in the workspace.
template <class Tag>
class with_channels_in_fours final : public launcher {
 public:
  with_channels_in_fours(launcher_ptr inner, int64_t channels, const problem& task)
      : inner_(std::move(inner)), channels_(channels), inputs_(task.in.size()) {
    workspace_bytes = inner_->workspace_bytes;
    for (size_t input = 0; input < 2; ++input) {
      const int64_t rows = task.in[input].size() / channels;
      copiers_.emplace_back(task, grid_extents{rows, divide_up(channels, 4)});
      starts_[input] = static_cast<size_t>(round_up(static_cast<int64_t>(workspace_bytes), 256));
      workspace_bytes = starts_[input] + static_cast<size_t>(rows * round_up(channels, 4));
    }
  }

  void run(const buffers& data) override {
    void* in[5] = {};
    std::copy_n(data.in, inputs_, in);
    for (size_t input = 0; input < 2; ++input) {
      in[input] = static_cast<std::byte*>(data.workspace) + starts_[input];
      copiers_[input](
          lengthened_rows{data.input<std::uint8_t>(input), static_cast<std::uint32_t*>(in[input]), channels_});
    }
    inner_->run({in, data.out, data.workspace});
  }

 private:
  launcher_ptr inner_;
  int64_t channels_;
  size_t inputs_;
  std::vector<grid<Tag>> copiers_;
  size_t starts_[2]{};
};

/// Gathers the ways to do an `int8_layer`: the tensor cores' tiles, cuDNN's engines, and else the general kernel.
template <class Tag, class Traits = cudnn::header_traits>
class int8_planner {
 public:
  int8_planner(const op::int8_layer& layer, const problem& task)
      : layer_(layer),
        task_(task),
        device_(device_context::of(task)),
        x_(layer.as_image(task.in[0]).extents),
        y_(layer.as_image(task.out[0]).extents),
        window_(layer.how.window.in_three_axes()) {}

  [[TENON_COLD]] launcher_ptr make() {
    const auto general = [this]() -> launcher_ptr {
      const int8_sums body(layer_, task_);
      return make_portable<Tag>(task_, body, {body.places.pixels, body.places.outputs});
    };
    std::vector<offer> offers;
    const candidates generated = warpgroup_tiles();
    if (!generated.empty() && !is_tuned(task_.options)) return generated[0].build();
    if (!generated.empty()) offers.push_back({.list = [&] { return generated; }, .most_timed = 6});
    const candidates own = tiles();
    if (!own.empty()) offers.push_back({[&] { return own; }});
    if constexpr (Traits::has(cudnn::feature::graph_api)) {
      // Each of cuDNN's engines takes seconds to compile, and only on long sums do they beat the tiles.
      const bool waits = !own.empty() && (x_[1] * window_.cells() < 512 || !task_.options.autotune);
      if (suits_cudnn())
        offers.push_back(
            {.list = [this] { return engines(); }, .last_resort = waits, .most_timed = 5, .is_compiled = true});
    }
    if (offers.empty()) {
      launcher_ptr made = general();
      made->note = "general kernel";
      return made;
    }
    offers.push_back({[&] { return candidates{{"general kernel", general}}; }, true});
    return choice(task_, subject(), std::move(offers)).make();
  }

 private:
  using node = graph::object<Traits>;

  [[nodiscard]] bool is_plain() const {
    return !layer_.is_unsigned && layer_.options.zero_point == 0 && layer_.how.groups == 1 && x_.product() > 0;
  }

  [[nodiscard]] candidates tiles() const {
    if (task_.options.conv.path != cudnn::conv_path::automatic || !is_plain()) return {};
    return tiled_candidates<std::int8_t, dynamic, dynamic>(tiled_problem(in_full()), finish_int8(layer_), task_);
  }

  [[nodiscard]] candidates warpgroup_tiles() const {
    if (!generates_for_hopper(device_, task_.options) || !is_plain() || layer_.result == int8_form::sums ||
        y_[1] % 4 != 0)
      return {};
    const bool is_linear = layer_.is_linear;
    product_problem what =
        product_problem::of_conv(kind_of<std::int8_t>, is_linear ? convolution{window_} : layer_.how, false,
                                 is_linear ? x_ : task_.in[0].extents, is_linear ? y_ : task_.out[0].extents);
    what.scale = 2;
    what.shift = 3;
    if (layer_.side != int8_form::none) what.term = 4;
    what.term_scale = static_cast<float>(layer_.options.side_scale);
    what.low = static_cast<float>(layer_.options.low);
    what.high = static_cast<float>(layer_.options.high);
    return what.is_possible() ? generated_product::candidates_for(what, task_) : candidates{};
  }

  /// Its padding is 0, and its sums pass through `float`.
  [[nodiscard]] bool suits_cudnn() const {
    return task_.options.conv.path != cudnn::conv_path::legacy && is_plain() && layer_.result != int8_form::sums &&
           !layer_.how.flip && y_[1] % 4 == 0 && x_[2] == 1 && y_[2] == 1 && window_.along[0].size == 1 &&
           window_.along[0].before == 0;
  }

  static cudnn::tensor_descriptor image(cudnn::data_type type, const axes& extents) {
    return describe_tensor(type, cudnn::tensor_format::nhwc, extents);
  }

  static cudnn::data_type type_of(int8_form form) {
    return form == int8_form::int8   ? cudnn::data_type::int8
           : form == int8_form::sums ? cudnn::data_type::int32
                                     : cudnn::data_type::float32;
  }

  [[nodiscard]] conv_problem in_full() const {
    return {conv_pass::forward,
            image(cudnn::data_type::int8, x_),
            {cudnn::data_type::int8, cudnn::tensor_format::nhwc,
             axes_of(y_[1], x_[1], window_.along[0].size, window_.along[1].size, window_.along[2].size)},
            image(type_of(layer_.result), y_),
            describe_convolution<std::int8_t>({window_, 1, layer_.how.flip})};
  }

  /// As cuDNN's engines take it.
  [[nodiscard]] conv_problem described() const {
    const int64_t channels = round_up(x_[1], 4);
    convolution flat{{2}};
    flat.window.along[0] = window_.along[1];
    flat.window.along[1] = window_.along[2];
    return {conv_pass::forward,
            image(cudnn::data_type::int8, axes_of(x_[0], channels, x_[3], x_[4])),
            {cudnn::data_type::int8, cudnn::tensor_format::nhwc,
             axes_of(y_[1], channels, window_.along[1].size, window_.along[2].size)},
            image(type_of(layer_.result), axes_of(y_[0], y_[1], y_[3], y_[4])),
            describe_convolution<std::int8_t>(flat)};
  }

  [[nodiscard]] std::string subject() const {
    char bounds[64];
    static_cast<void>(
        std::snprintf(bounds, sizeof bounds, ", from %.9g to %.9g", layer_.options.low, layer_.options.high));
    return text({to_string(in_full()), layer_.side == int8_form::none ? "" : ", side ",
                 layer_.side == int8_form::none ? "" : name_of(type_of(layer_.side)), bounds});
  }

  [[nodiscard]] std::optional<node> operations() const {
    using graph::pointwise_mode;
    const conv_problem whole = described();
    const graph::conv_builder<Traits> builder(whole);
    const auto factors = [&](int64_t id, int64_t count) {
      return builder.tensor(id, image(cudnn::data_type::float32, axes_of(1, count, 1, 1)));
    };
    const bool clamps = layer_.options.low > -INFINITY || layer_.options.high < INFINITY;
    int64_t next_id = graph::product_id;
    node result = builder.between(next_id++);
    std::vector<node> all{builder.convolution(result)};
    const auto follow = [&](pointwise_mode mode, const node& operand, const node& next) {
      all.push_back(builder.pointwise(mode, result, operand, next));
      result = next;
    };
    follow(pointwise_mode::multiply, factors(graph::scale_id, y_[1]), builder.between(next_id++));
    if (layer_.side != int8_form::none) {
      const node scaled = builder.between(next_id++);
      all.push_back(builder.pointwise(pointwise_mode::multiply,
                                      builder.tensor(graph::side_id, image(type_of(layer_.side), whole.y.extents)),
                                      factors(graph::side_scale_id, 1), scaled));
      follow(pointwise_mode::add, scaled, builder.between(next_id++));
    }
    const node y = builder.tensor(graph::y_id, whole.y);
    follow(pointwise_mode::add, factors(graph::bias_id, y_[1]), clamps ? builder.between(next_id) : y);
    if (clamps)
      all.push_back(builder.clamp(result, y, std::max<double>(layer_.options.low, std::numeric_limits<float>::lowest()),
                                  layer_.options.high));
    return builder.whole(device_.cudnn_handle(), all);
  }

  [[nodiscard]] candidates engines() const {
    shared<block> side_scale;
    if (layer_.side != int8_form::none) {
      const auto number = static_cast<float>(layer_.options.side_scale);
      side_scale = new block(sizeof number, device_.where);
      copy_bytes(side_scale->data, side_scale->where, &number, host, sizeof number);
    }
    const auto find = [side_scale](const buffers& data) {
      return graph::operand_addresses{data.in[0],
                                      data.in[1],
                                      data.out[0],
                                      data.in[3],
                                      data.in[2],
                                      side_scale ? data.in[4] : nullptr,
                                      side_scale ? side_scale->data : nullptr};
    };
    candidates list = graph::engines_for<Traits>(device_.cudnn_handle(), operations(),
                                                 {subject(), "", cudnn::data_type::int8, find, &device_.shared_plans},
                                                 task_.options, graph::heuristics_mode::a);
    if (x_[1] % 4 == 0) return list;
    return wrapped(std::move(list), [this](launcher_ptr inner) {
      return new with_channels_in_fours<Tag>(std::move(inner), x_[1], task_);
    });
  }

  const op::int8_layer& layer_;
  const problem& task_;
  device_context& device_;
  // As [N, C, D, H, W].
  axes x_;
  axes y_;
  sliding window_;
};

}  // namespace gpu

template <>
struct kernel<op::int8_layer, backend::cudnn_t> {
  /// A template, so that a program without int8 compiles none of this.
  template <class Tag = backend::cudnn_t>
  static launcher_ptr prepare(const op::int8_layer& layer, const problem& task) {
    return gpu::int8_planner<Tag>(layer, task).make();
  }
};

}  // namespace tenon::detail

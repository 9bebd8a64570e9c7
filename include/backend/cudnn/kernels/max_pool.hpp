#pragma once

#include "../../../dsl/ops/windows/max_pool.hpp"
#include "maxima.hpp"

// The legacy path takes these kernels too: cuDNN's maximum of a window that is all -inf is finite, and has no gradient.
namespace tenon::detail {
namespace gpu {

template <class T, class Choice, bool Backward, class Deep, class High, class Wide>
class max_pool final : public launcher {
 public:
  using window = pool_window<Deep, High, Wide>;

  explicit max_pool(const problem& task, const window& how = {})
      : how_(how),
        masked_(task.fuses("relu_gradient")),
        wide_(task.in[0].extents[1] % lanes == 0),
        device_(device_context::of(task)) {
    const axes x = with_three_spatial_axes(Backward ? task.out[0] : task.in[0]).extents;
    const axes y = with_three_spatial_axes(Backward ? task.in[0] : task.out[0]).extents;
    size_ = {x[0], x[1] / (wide_ ? lanes : 1), {x[2], x[3], x[4]}, {y[2], y[3], y[4]}};
    patches_ = {{x[2], patch_axis<High>::count(how.high, x[3]), patch_axis<Wide>::count(how.wide, x[4])}};
    const int64_t pixels =
        Backward ? patches_.counts[0] * patches_.counts[1] * patches_.counts[2] : y.product(2, y.rank);
    blocks_ = blocks_for(size_.images * pixels * size_.channels);
  }

  void run(const buffers& data) override { wide_ ? run_by<lanes>(data) : run_by<1>(data); }

 private:
  static constexpr int lanes = widest_packet<T>;

  template <int Count>
  void run_by(const buffers& data) {
    if constexpr (Backward) {
      launch(gather_maxima<T, Choice, Count, Deep, High, Wide>, {blocks_}, device_.stream(), data.input<T>(0),
             data.input<Choice>(1), masked_ ? data.input<T>(4) : nullptr, data.output<T>(), size_, patches_, how_);
    } else {
      launch(choose_maxima<T, Choice, Count, window>, {blocks_}, device_.stream(), data.input<T>(0), data.output<T>(),
             data.output<Choice>(1), size_, how_);
    }
  }

  window how_;
  bool masked_;
  bool wide_;
  device_context& device_;
  pool_extents size_{};
  patch_extents patches_{};
  int64_t blocks_ = 0;
};

template <class Settings, int Rank, int Axis>
struct slide_of {
  static constexpr slide along = Settings::of(Rank).along[Axis];
  using type = fixed_slide<along.size, along.stride, along.dilation, along.before>;
};

template <class Settings, class X, bool Backward, int Rank = rank_of<X>>
using max_pool_for = max_pool<element_t<X>, typename Settings::template choice<Rank>, Backward,
                              typename slide_of<Settings, Rank, 0>::type, typename slide_of<Settings, Rank, 1>::type,
                              typename slide_of<Settings, Rank, 2>::type>;

}  // namespace gpu

/// The usual square windows have kernels of their own.
template <bool Backward>
struct kernel<op::any_max_pool<Backward>, backend::cudnn_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_max_pool<Backward>& op, const problem& task) {
    using T = element_t<X>;
    using gpu::fixed_slide;
    const sliding window = op.window_for(task.in[0].rank());
    launcher_ptr made;
    if constexpr (!std::is_same_v<T, double>) {
      made = square<T, fixed_slide<2, 2, 1, 0>, fixed_slide<3, 2, 1, 0>, fixed_slide<3, 2, 1, 1>,
                    fixed_slide<3, 1, 1, 1>, fixed_slide<5, 1, 1, 2>>(window, task);
    }
    if (made) return made;
    return has_byte_choices(window) ? any<T, std::uint8_t>(window, task) : any<T, std::int32_t>(window, task);
  }

 private:
  template <class T, class Usual, class... Others>
  static launcher_ptr square(const sliding& window, const problem& task) {
    using flat = gpu::fixed_slide<1, 1, 1, 0>;
    if (gpu::moves_like(flat{}, window.along[0]) && gpu::moves_like(Usual{}, window.along[1]) &&
        gpu::moves_like(Usual{}, window.along[2])) {
      return new gpu::max_pool<T, std::uint8_t, Backward, flat, Usual, Usual>(task);
    }
    launcher_ptr other;
    if constexpr (sizeof...(Others) > 0) other = square<T, Others...>(window, task);
    return other;
  }

  template <class T, class Choice>
  static launcher_ptr any(const sliding& window, const problem& task) {
    return new gpu::max_pool<T, Choice, Backward, slide, slide, slide>(
        task, {window.along[0], window.along[1], window.along[2]});
  }
};

template <class Settings>
struct kernel<op::max_pool<Settings>, backend::cudnn_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::max_pool<Settings>& /*op*/, const problem& task) {
    return new gpu::max_pool_for<Settings, X, false>(task);
  }
};

template <class Settings>
struct kernel<op::max_pool_gradient<Settings>, backend::cudnn_t> : arranged<channels_last> {
  template <class Gradient, class Chosen, class X, class Y>
  static launcher_ptr prepare(const op::max_pool_gradient<Settings>& /*op*/, const problem& task) {
    return new gpu::max_pool_for<Settings, X, true>(task);
  }
};

}  // namespace tenon::detail

#pragma once

#include "../../../dsl/ops/max_pool.hpp"
#include "maxima.hpp"

// The legacy path takes these kernels too: cuDNN's maximum of a window that is all -inf is finite, and has no gradient.
namespace tenon::detail {
namespace gpu {

template <class T, class Choice, bool Backward, class Deep, class High, class Wide>
class max_pool final : public launcher {
 public:
  explicit max_pool(const problem& task)
      : masked_(task.fuses("relu_gradient")),
        wide_(task.in[0].extents[1] % lanes == 0),
        device_(device_context::of(task)) {
    const axes x = with_three_spatial_axes(Backward ? task.out[0] : task.in[0]).extents;
    const axes y = with_three_spatial_axes(Backward ? task.in[0] : task.out[0]).extents;
    size_ = {x[0], x[1] / (wide_ ? lanes : 1), {x[2], x[3], x[4]}, {y[2], y[3], y[4]}};
    patches_ = {{x[2], patch_axis<High>::count(x[3]), patch_axis<Wide>::count(x[4])}};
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
             data.input<Choice>(1), masked_ ? data.input<T>(4) : nullptr, data.output<T>(), size_, patches_);
    } else {
      launch(choose_maxima<T, Choice, Count, Deep, High, Wide>, {blocks_}, device_.stream(), data.input<T>(0),
             data.output<T>(), data.output<Choice>(1), size_);
    }
  }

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

template <class Settings>
struct kernel<op::max_pool<Settings>, backend::cudnn_t> : arranged<channels_last> {
  using takes_short_floats = void;

  template <class X>
  static launcher_ptr prepare(const op::max_pool<Settings>& /*op*/, const problem& task) {
    return new gpu::max_pool_for<Settings, X, false>(task);
  }
};

template <class Settings>
struct kernel<op::max_pool_gradient<Settings>, backend::cudnn_t> : arranged<channels_last> {
  using takes_short_floats = void;

  template <class Gradient, class Chosen, class X, class Y>
  static launcher_ptr prepare(const op::max_pool_gradient<Settings>& /*op*/, const problem& task) {
    return new gpu::max_pool_for<Settings, X, true>(task);
  }
};

}  // namespace tenon::detail

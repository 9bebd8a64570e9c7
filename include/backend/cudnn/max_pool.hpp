#pragma once

#include "../../dsl/ops/max_pool.hpp"
#include "fixed_slide.hpp"
#include "launch.hpp"
#include "legacy_pooling.hpp"

// cuDNN's pooling has no dilation or ceil mode, and its backward pass reads x and y again. These kernels keep the
// number of the chosen cell instead. A thread takes `Count` neighbouring channels of one pixel.
namespace tenon::detail {
namespace gpu {

/// Channels-last extents.
struct pool_extents {
  int64_t images;
  int64_t channels;
  int64_t in[max_spatial_rank];
  int64_t out[max_spatial_rank];
};

struct pixel {
  __device__ pixel(int64_t element, int64_t channels, const int64_t (&extents)[max_spatial_rank]) : image(element) {
    channel = peel(image, channels);
    x = peel(image, extents[2]);
    y = peel(image, extents[1]);
    z = extents[0] == 1 ? 0 : peel(image, extents[0]);
  }

  /// The same image and channel, at another place in a tensor of other extents.
  __device__ int64_t offset(int64_t depth, int64_t row, int64_t column, int64_t channels,
                            const int64_t (&extents)[max_spatial_rank]) const {
    return (((image * extents[0] + depth) * extents[1] + row) * extents[2] + column) * channels + channel;
  }

  int64_t image, channel, z, y, x;
};

template <class T, class Choice, int Count, class Deep, class High, class Wide>
__global__ void choose_maxima(const T* x, T* y, Choice* chosen, pool_extents size) {
  await_inputs();
  constexpr int cells = Deep::size * High::size * Wide::size;
  const int64_t total = size.images * size.out[0] * size.out[1] * size.out[2] * size.channels;
  for (int64_t element = grid_position() * Count; element < total; element += grid_size() * Count) {
    const pixel at(element, size.channels, size.out);
    bundle<computed<T>, Count> best;
    bundle<int, Count> choice;
    for (int lane = 0; lane < Count; ++lane) {
      best.items[lane] = -static_cast<computed<T>>(INFINITY), choice.items[lane] = cells;
    }
#pragma unroll(cells <= 9 ? cells : 1)
    for (int cell = 0; cell < cells; ++cell) {
      const int64_t depth = Deep::cell(at.z, cell / Wide::size / High::size);
      const int64_t row = High::cell(at.y, cell / Wide::size % High::size);
      const int64_t column = Wide::cell(at.x, cell % Wide::size);
      const bool inside =
          depth >= 0 && depth < size.in[0] && row >= 0 && row < size.in[1] && column >= 0 && column < size.in[2];
      // No branch, so that all loads are under way together.
      const auto own = converted<computed<T>>(
          load<Count>(x + (inside ? at.offset(depth, row, column, size.channels, size.in) : 0), 0));
      for (int lane = 0; lane < Count; ++lane) {
        if (inside &&
            (own.items[lane] > best.items[lane] || std::isnan(own.items[lane]) || choice.items[lane] == cells)) {
          best.items[lane] = own.items[lane];
          choice.items[lane] = cell;
        }
      }
    }
    store(y + element, 0, converted<T>(best));
    if (chosen != nullptr) store(chosen + element, 0, converted<Choice>(choice));
  }
}

/// Each input cell gathers from the windows that chose it, so no atomics are needed. `mask` may be null.
template <class T, class Choice, int Count, class Deep, class High, class Wide>
__global__ void gather_maxima(const T* dy, const Choice* chosen, const T* mask, T* dx, pool_extents size) {
  await_inputs();
  const int64_t total = size.images * size.in[0] * size.in[1] * size.in[2] * size.channels;
  for (int64_t element = grid_position() * Count; element < total; element += grid_size() * Count) {
    const pixel at(element, size.channels, size.in);
    bundle<computed<T>, Count> sum{};
    for (int i = Deep::first_tap(at.z); i < Deep::size; i += Deep::tap_step) {
      for (int j = High::first_tap(at.y); j < High::size; j += High::tap_step) {
        for (int k = Wide::first_tap(at.x); k < Wide::size; k += Wide::tap_step) {
          const int64_t depth = Deep::window(at.z, i, size.out[0]);
          const int64_t row = High::window(at.y, j, size.out[1]);
          const int64_t column = Wide::window(at.x, k, size.out[2]);
          if (depth < 0 || row < 0 || column < 0) continue;
          const int64_t place = at.offset(depth, row, column, size.channels, size.out);
          const auto choice = load<Count>(chosen + place, 0);
          const auto share = load<Count>(dy + place, 0);
          const auto gate = load<Count>((mask != nullptr ? mask : dy) + place, 0);
          for (int lane = 0; lane < Count; ++lane) {
            const bool blocked = mask != nullptr && gate.items[lane] <= 0;
            if (choice.items[lane] == (i * High::size + j) * Wide::size + k && !blocked) {
              sum.items[lane] += share.items[lane];
            }
          }
        }
      }
    }
    store(dx + element, 0, converted<T>(sum));
  }
}

template <class T, class Choice, bool Backward, class... Slides>
class max_pool final : public launcher {
 public:
  explicit max_pool(const problem& task)
      : masked_(task.finish == epilogue::relu_gradient),
        threads_(task.out[0].size()),
        device_(device_context::of(task)) {
    const axes x = with_three_spatial_axes(Backward ? task.out[0] : task.in[0]).extents;
    const axes y = with_three_spatial_axes(Backward ? task.in[0] : task.out[0]).extents;
    size_ = {x[0], x[1], {x[2], x[3], x[4]}, {y[2], y[3], y[4]}};
  }

  void run(const buffers& data) override { size_.channels % lanes == 0 ? run_by<lanes>(data) : run_by<1>(data); }

 private:
  static constexpr int lanes = widest_bundle<T>;

  template <int Count>
  void run_by(const buffers& data) {
    const launch_shape grid{blocks_for(threads_ / Count)};
    if constexpr (Backward) {
      launch(gather_maxima<T, Choice, Count, Slides...>, grid, device_.stream(), data.input<T>(0),
             data.input<Choice>(1), masked_ ? data.input<T>(4) : nullptr, data.output<T>(), size_);
    } else {
      launch(choose_maxima<T, Choice, Count, Slides...>, grid, device_.stream(), data.input<T>(0), data.output<T>(),
             data.output<Choice>(1), size_);
    }
  }

  bool masked_;
  int64_t threads_;
  pool_extents size_{};
  device_context& device_;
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

template <class Settings, class X>
bool has_legacy_maximum(const geometry& x, const geometry& y, const program_options& options) {
  verdict unused;
  const bool repeats = cudnn::header_traits::has(cudnn::feature::deterministic_pooling) || !options.deterministic;
  return repeats && has_legacy_pooling<element_t<X>>(Settings::read(unused, x.rank()), x, y, options);
}

template <class Settings, class X, bool Backward>
launcher_ptr plan_max_pool(const problem& task) {
  if (!has_legacy_maximum<Settings, X>((Backward ? task.out : task.in)[0], (Backward ? task.in : task.out)[0],
                                       task.options)) {
    return new max_pool_for<Settings, X, Backward>(task);
  }
  using mode = cudnn::pooling_mode;
  verdict unused;
  return legacy_pooling<element_t<X>>(task.options.deterministic ? mode::maximum_deterministic : mode::maximum,
                                      Settings::read(unused, rank_of<X>), Backward, task);
}

}  // namespace gpu

template <class Settings>
struct kernel<op::max_pool<Settings>, backend::cudnn_t> : arranged<channels_last> {
  using takes_short_floats = void;

  template <class X>
  static launcher_ptr prepare(const op::max_pool<Settings>& /*op*/, const problem& task) {
    return gpu::plan_max_pool<Settings, X, false>(task);
  }
};

template <class Settings>
struct kernel<op::max_pool_gradient<Settings>, backend::cudnn_t> : arranged<channels_last> {
  using takes_short_floats = void;
  using adapts = void;
  static constexpr epilogue absorbs = epilogue::relu_gradient;

  /// cuDNN's gradient reads x and y, and not the cells chosen.
  template <class Gradient, class Chosen, class X, class Y>
  static bool adapt(step_traits& traits, span<const geometry> in, const program_options& options) {
    traits = {.name = traits.name, .shape_only = 0b10};
    return gpu::has_legacy_maximum<Settings, X>(in[2], in[3], options);
  }

  template <class Gradient, class Chosen, class X, class Y>
  static launcher_ptr prepare(const op::max_pool_gradient<Settings>& /*op*/, const problem& task) {
    return gpu::plan_max_pool<Settings, X, true>(task);
  }
};

}  // namespace tenon::detail

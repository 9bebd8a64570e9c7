#pragma once

#include <algorithm>

#include "../../dsl/ops/max_pool.hpp"
#include "lanes.hpp"
#include "thread_pool.hpp"

namespace tenon::detail {
namespace cpu {

/// The windows of a pooling over channels-last data.
class pool_windows {
 public:
  /// A cell of a window that lies inside the input.
  struct cell {
    int64_t offset;  ///< from the start of the image
    int64_t number;
  };

  [[gnu::cold]] pool_windows(const sliding& window, const geometry& x, const geometry& y)
      : in(with_three_spatial_axes(x)), out(with_three_spatial_axes(y)), window_(window) {}

  [[nodiscard]] int64_t cells() const { return window_.cells(); }
  [[nodiscard]] int64_t channels() const { return in.extents[1]; }
  [[nodiscard]] int64_t rows_per_image() const { return out.extents[2] * out.extents[3]; }

  /// Lists the cells of the window at a row, counted through depth and height, and a column. Returns how many.
  [[gnu::noinline]] int64_t list(int64_t depth, int64_t height, int64_t column, cell* found) const {
    const auto& [deep, high, wide] = window_.along;
    cell* next = found;
    for (int64_t i = 0, z = depth * deep.stride - deep.before; i < deep.size; ++i, z += deep.dilation) {
      for (int64_t j = 0, y = height * high.stride - high.before; j < high.size; ++j, y += high.dilation) {
        if (z < 0 || z >= in.extents[2] || y < 0 || y >= in.extents[3]) continue;
        for (int64_t k = 0, x = column * wide.stride - wide.before; k < wide.size; ++k, x += wide.dilation) {
          if (x < 0 || x >= in.extents[4]) continue;
          *next++ = {z * in.strides[2] + y * in.strides[3] + x * in.strides[4], (i * high.size + j) * wide.size + k};
        }
      }
    }
    return next - found;
  }

  /// Calls `function(cells, origin, pixel)` along one row of the output, counted through all images. The cells' offsets
  /// count from `origin` in the image, so that neighbouring windows with no cell in the padding share one list.
  template <class Function>
  void along_row(int64_t row, cell* scratch, Function function) const {
    const slide& wide = window_.along[2];
    const int64_t depth = row % rows_per_image() / out.extents[3];
    const int64_t height = row % out.extents[3];
    size_t count = 0;
    bool was_whole = false;
    for (int64_t column = 0, origin = 0; column < out.extents[4]; ++column, origin += wide.stride * in.strides[4]) {
      const int64_t start = column * wide.stride - wide.before;
      const bool whole = start >= 0 && start + wide.reach() <= in.extents[4];
      if (!whole || !was_whole) {
        count = static_cast<size_t>(list(depth, height, column, scratch));
        origin = 0;
      }
      was_whole = whole;
      function(span<const cell>(scratch, count), origin, (row * out.extents[4] + column) * channels());
    }
  }

  /// Each thread's list starts on a cache line of its own.
  [[nodiscard]] size_t scratch_bytes(int members) const {
    return static_cast<size_t>(round_up(cells(), 8) * members) * sizeof(cell);
  }
  [[nodiscard]] cell* scratch(const buffers& data, int member) const {
    return static_cast<cell*>(data.workspace) + round_up(cells(), 8) * member;
  }

  geometry in;
  geometry out;

 private:
  sliding window_;
};

inline namespace TENON_DETAIL_SIMD {

/// Cell numbers travel in the same vectors as the values. A `float` holds them exactly up to 2^24, the largest window.
template <class T, class Choice>
class max_pool final : public launcher {
 public:
  [[gnu::cold]] max_pool(const sliding& window, const problem& task)
      : windows_(window, task.in[0], task.out[0]),
        threads_(task.options, task.out[0].size() * window.cells()),
        rows_(task.out[0].extents[0] * windows_.rows_per_image(),
              team::least_work / (windows_.out.extents[4] * windows_.channels())) {
    workspace_bytes = windows_.scratch_bytes(threads_.size());
  }

  void run(const buffers& data) override {
    threads_.share(rows_.count, [&](int64_t piece, int member) {
      for (int64_t row = rows_.first(piece); row < rows_.end(piece); ++row) {
        const T* image = data.input<T>(0) + row / windows_.rows_per_image() * windows_.in.strides[0];
        windows_.along_row(row, windows_.scratch(data, member), [&](auto cells, int64_t origin, int64_t pixel) {
          choose(image + origin, cells, data.output<T>() + pixel,
                 data.out[1] == nullptr ? nullptr : data.output<Choice>(1) + pixel);
        });
      }
    });
  }

 private:
  [[gnu::flatten]] void choose(const T* image, span<const pool_windows::cell> cells, T* y, Choice* chosen) const {
    using exact = computed<T>;
    const auto first = static_cast<exact>(cells.empty() ? windows_.cells() : cells[0].number);
    sweep<exact>(windows_.channels(), [&]<class V>(V /*zero*/, int64_t channel) {
      V best(-std::numeric_limits<exact>::infinity());
      V choice(first);
      for (const auto& [offset, number] : cells) {
        const V x = load<V>(image + offset + channel);
        const auto higher = best < x;
        const auto ordinary = x == x;  // NOLINT(misc-redundant-expression): false for NaN
        best = math::select(ordinary, math::select(higher, x, best), x);
        choice = math::select(ordinary, math::select(higher, V(static_cast<exact>(number)), choice),
                              V(static_cast<exact>(number)));
      }
      store(best, y + channel);
      if (chosen == nullptr) return;
      exact numbers[width_of<V>];
      store(choice, numbers);
      for (int64_t lane = 0; lane < width_of<V>; ++lane) {
        chosen[channel + lane] = static_cast<Choice>(static_cast<std::int32_t>(numbers[lane]));
      }
    });
  }

  pool_windows windows_;
  team threads_;
  pieces rows_;
};

/// Windows may overlap, so one thread takes a whole image.
template <class T, class Choice>
class max_pool_gradient final : public launcher {
 public:
  [[gnu::cold]] max_pool_gradient(const sliding& window, const problem& task)
      : windows_(window, task.out[0], task.in[0]),
        threads_(task.options, task.out[0].size()),
        masked_(task.finish == epilogue::relu_gradient) {
    workspace_bytes = windows_.scratch_bytes(threads_.size());
  }

  void run(const buffers& data) override {
    threads_.share(windows_.in.extents[0], [&](int64_t number, int member) {
      T* image = data.output<T>() + number * windows_.in.strides[0];
      std::fill_n(image, windows_.in.strides[0], T{0});
      for (int64_t row = number * windows_.rows_per_image(); row < (number + 1) * windows_.rows_per_image(); ++row) {
        windows_.along_row(row, windows_.scratch(data, member), [&](auto cells, int64_t origin, int64_t pixel) {
          scatter(data.input<T>(0) + pixel, data.input<Choice>(1) + pixel, masked_ ? data.input<T>(4) + pixel : nullptr,
                  cells, image + origin);
        });
      }
    });
  }

 private:
  [[gnu::flatten]] void scatter(const T* dy, const Choice* chosen, const T* mask, span<const pool_windows::cell> cells,
                                T* image) const {
    sweep<T>(windows_.channels(), [&]<class V>(V zero, int64_t channel) {
      T numbers[width_of<V>];
      for (int64_t lane = 0; lane < width_of<V>; ++lane) {
        numbers[lane] = static_cast<T>(std::int32_t{chosen[channel + lane]});
      }
      const V choice = load<V>(numbers);
      V share = load<V>(dy + channel);
      if (mask != nullptr) share = math::select(load<V>(mask + channel) <= zero, zero, share);
      for (const auto& [offset, number] : cells) {
        T* dx = image + offset + channel;
        store(load<V>(dx) + math::select(choice == V(static_cast<T>(number)), share, zero), dx);
      }
    });
  }

  pool_windows windows_;
  team threads_;
  bool masked_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <class Settings>
struct kernel<op::max_pool<Settings>, backend::eigen_t> : arranged<channels_last> {
  using takes_short_floats = void;

  template <class X>
  static launcher_ptr prepare(const op::max_pool<Settings>& /*op*/, const problem& task) {
    constexpr sliding window = Settings::of(rank_of<X>);
    return new cpu::max_pool<element_t<X>, typename Settings::template choice<rank_of<X>>>(window, task);
  }
};

template <class Settings>
struct kernel<op::max_pool_gradient<Settings>, backend::eigen_t> : arranged<channels_last> {
  static constexpr epilogue_set absorbs{epilogue::relu_gradient};

  template <class Gradient, class Chosen, class X, class Y>
  static launcher_ptr prepare(const op::max_pool_gradient<Settings>& /*op*/, const problem& task) {
    constexpr sliding window = Settings::of(rank_of<X>);
    return new cpu::max_pool_gradient<element_t<X>, element_t<Chosen>>(window, task);
  }
};

}  // namespace tenon::detail

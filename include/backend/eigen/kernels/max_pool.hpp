#pragma once

#include <algorithm>

#include "../../../dsl/ops/windows/max_pool.hpp"
#include "../fusion/block_epilogue.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {

/// The windows of a pooling over channels-last data.
class pool_windows {
 public:
  /// A cell of a window that lies inside the input.
  struct cell {
    int64_t offset;  ///< from the start of the image
    float number;
  };

  [[TENON_COLD]] pool_windows(const sliding& window, const geometry& x, const geometry& y)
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
          *next++ = {z * in.strides[2] + y * in.strides[3] + x * in.strides[4],
                     static_cast<float>((i * high.size + j) * wide.size + k)};
        }
      }
    }
    return next - found;
  }

  /// Calls `function(cells, first, count)` along one row of the output, counted through all images. Neighbouring
  /// windows with no cell in the padding share one list, which is that of the first of them.
  template <class Function>
  void along_row(int64_t row, cell* scratch, Function function) const {
    const slide& wide = window_.along[2];
    const int64_t depth = row % rows_per_image() / out.extents[3];
    const int64_t height = row % out.extents[3];
    for (int64_t column = 0, count = 0; column < out.extents[4]; column += count) {
      const int64_t start = column * wide.stride - wide.before;
      const int64_t room = in.extents[4] - start - wide.reach();
      count =
          start < 0 || room < 0 ? 1 : lesser(lesser(room / wide.stride + 1, out.extents[4] - column), most_pixels());
      function(span<const cell>(scratch, static_cast<size_t>(list(depth, height, column, scratch))),
               (row * out.extents[4] + column) * channels(), count);
    }
  }

  [[nodiscard]] int64_t most_pixels() const { return divide_up(2048, channels()); }
  /// From one window to the next along a row.
  [[nodiscard]] int64_t step() const { return window_.along[2].stride * in.strides[4]; }

  /// Whether each cell of the input is in exactly one window.
  [[nodiscard]] bool tile_the_input() const {
    bool tiles = true;
    for (int axis = 0; axis < max_spatial_rank; ++axis) {
      const slide& along = window_.along[axis];
      tiles &= along.stride == along.size && along.dilation == 1 &&
               out.extents[axis + 2] * along.size - along.before >= in.extents[axis + 2];
    }
    return tiles;
  }

  /// Each thread has a list, and after it the choices of `most_pixels` as numbers of up to eight bytes.
  [[nodiscard]] size_t scratch_bytes(int members) const {
    return static_cast<size_t>(scratch_cells() * members) * sizeof(cell);
  }
  [[nodiscard]] cell* scratch(const buffers& data, int member) const {
    return static_cast<cell*>(data.workspace) + scratch_cells() * member;
  }
  template <class Number>
  [[nodiscard]] Number* choices(const buffers& data, int member) const {
    return reinterpret_cast<Number*>(scratch(data, member) + round_up(cells(), 8));
  }

  geometry in;
  geometry out;

 private:
  [[nodiscard]] int64_t scratch_cells() const {
    return round_up(cells(), 8) + round_up(most_pixels() * channels(), 16) / 2;
  }

  sliding window_;
};

inline namespace TENON_DETAIL_SIMD {

/// Between cell numbers and floating ones, in runs of a fixed length, which compilers vectorise.
template <class From, class To>
[[gnu::noinline]] void convert_choices(const From* __restrict from, To* __restrict to, int64_t count) {
  constexpr int64_t run = 32;
  for (; count >= run; count -= run, from += run, to += run) {
    for (int64_t place = 0; place < run; ++place) to[place] = static_cast<To>(static_cast<std::int32_t>(from[place]));
  }
  for (; count > 0; --count) *to++ = static_cast<To>(static_cast<std::int32_t>(*from++));
}

/// Cell numbers travel in the same vectors as the values. A `float` holds them exactly up to 2^24, the largest window.
template <class T, class Choice>
class max_pool final : public blockwise_launcher {
 public:
  [[TENON_COLD]] max_pool(const sliding& window, const problem& task)
      : windows_(window, task.in[0], task.out[0]),
        threads_(task.options, task.out[0].size() * window.cells()),
        rows_(task.out[0].extents[0] * windows_.rows_per_image(),
              team::least_work / (windows_.out.extents[4] * windows_.channels())) {
    workspace_bytes = windows_.scratch_bytes(threads_.size());
    over_rows = {window.along[1].reach(), window.along[1].stride, window.along[1].before};
  }

  void run(const buffers& data) override {
    threads_.share(rows_.count, [&](int64_t piece, int member) {
      pool(data, {rows_.first(piece), rows_.end(piece)}, member);
    });
  }

  void run_rows(const buffers& data, int64_t image, interval rows) const override {
    const int64_t top = image * windows_.rows_per_image();
    pool(data, {top + rows.first, top + rows.end}, 0);
  }

 private:
  using exact = computed<T>;
  using V = lanes<exact>;

  /// Rows are counted through all images.
  [[gnu::noinline]] void pool(const buffers& data, interval rows, int member) const {
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const T* image = data.input<T>(0) + row / windows_.rows_per_image() * windows_.in.strides[0];
      windows_.along_row(row, windows_.scratch(data, member), [&](auto cells, int64_t pixel, int64_t count) {
        auto* const numbers = windows_.choices<exact>(data, member);
        choose(image, cells, count, data.output<T>() + pixel, data.out[1] != nullptr ? numbers : nullptr);
        if (data.out[1] != nullptr)
          convert_choices(numbers, data.output<Choice>(1) + pixel, count * windows_.channels());
      });
    }
  }

  [[gnu::flatten, gnu::noinline]] void choose(const T* image, span<const pool_windows::cell> cells, int64_t count, T* y,
                                              exact* numbers) const {
    const auto first = cells.empty() ? static_cast<exact>(windows_.cells()) : exact{cells[0].number};
    const int64_t channels = windows_.channels();
    const int64_t step = windows_.step();
    for (int64_t pixel = 0; pixel < count * channels; pixel += channels, image += step) {
      by_vectors<exact>(channels, [&](auto part, int64_t channel) {
        const V lowest(-std::numeric_limits<exact>::infinity());
        V best = lowest;
        // Their sum shows whether there may be NaN.
        V sum(0);
        for (const auto& [offset, number] : cells) {
          const V x = part.load(image + offset + channel);
          best = best.at_least(x);
          sum = sum + x;
        }
        V choice(first);
        if (sum.is_nan().any()) {
          // NaN takes the place of anything, as in PyTorch.
          best = lowest;
          for (const auto& [offset, number] : cells) {
            const V x = part.load(image + offset + channel);
            const V wins = x.is_nan().either(best < x);
            best = wins.select(x, best);
            choice = wins.select(V(number), choice);
          }
        } else {
          for (size_t place = numbers != nullptr ? cells.size() : 0; place-- > 0;)
            choice = (part.load(image + cells[place].offset + channel) == best).select(V(cells[place].number), choice);
        }
        part.store(best, y + pixel + channel);
        if (numbers != nullptr) part.store(choice, numbers + pixel + channel);
      });
    }
  }

  pool_windows windows_;
  team threads_;
  pieces rows_;
};

/// Windows may overlap, so one thread takes a whole image.
template <class T, class Choice>
class max_pool_gradient final : public launcher {
 public:
  [[TENON_COLD]] max_pool_gradient(const sliding& window, const problem& task)
      : windows_(window, task.out[0], task.in[0]),
        threads_(task.options, task.out[0].size()),
        masked_(task.fuses("relu_gradient")),
        adds_(!windows_.tile_the_input()) {
    workspace_bytes = windows_.scratch_bytes(threads_.size());
  }

  void run(const buffers& data) override {
    threads_.share(windows_.in.extents[0], [&](int64_t number, int member) {
      T* image = data.output<T>() + number * windows_.in.strides[0];
      if (adds_) std::fill_n(image, windows_.in.strides[0], T{0});
      for (int64_t row = number * windows_.rows_per_image(); row < (number + 1) * windows_.rows_per_image(); ++row) {
        windows_.along_row(row, windows_.scratch(data, member), [&](auto cells, int64_t pixel, int64_t count) {
          T* const numbers = windows_.choices<T>(data, member);
          convert_choices(data.input<Choice>(1) + pixel, numbers, count * windows_.channels());
          scatter(data.input<T>(0) + pixel, numbers, masked_ ? data.input<T>(4) + pixel : nullptr, cells, count, image);
        });
      }
    });
  }

 private:
  [[gnu::flatten, gnu::noinline]] void scatter(const T* dy, const T* numbers, const T* mask,
                                               span<const pool_windows::cell> cells, int64_t count, T* image) const {
    const int64_t channels = windows_.channels();
    const int64_t step = windows_.step();
    const bool adds = adds_;
    for (int64_t pixel = 0; pixel < count * channels; pixel += channels, image += step) {
      by_vectors<T>(channels, [&](auto part, int64_t channel) {
        using V = lanes<T>;
        const V choice = part.load(numbers + pixel + channel);
        V share = part.load(dy + pixel + channel);
        if (mask != nullptr) share = share.unless(part.load(mask + pixel + channel) <= V(0));
        for (const auto& [offset, number] : cells) {
          T* const dx = image + offset + channel;
          const V own = (choice == V(number)).select(share, V(0));
          part.store(adds ? part.load(dx) + own : own, dx);
        }
      });
    }
  }

  pool_windows windows_;
  team threads_;
  bool masked_;
  bool adds_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <bool Backward>
struct kernel<op::any_max_pool<Backward>, backend::eigen_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_max_pool<Backward>& op, const problem& task) {
    const sliding window = op.window_for(task.in[0].rank());
    return has_byte_choices(window) ? with_choices<element_t<X>, std::uint8_t>(window, task)
                                    : with_choices<element_t<X>, std::int32_t>(window, task);
  }

 private:
  template <class T, class Choice>
  static launcher_ptr with_choices(const sliding& window, const problem& task) {
    return new std::conditional_t<Backward, cpu::max_pool_gradient<T, Choice>, cpu::max_pool<T, Choice>>(window, task);
  }
};

template <class Settings>
struct kernel<op::max_pool<Settings>, backend::eigen_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::max_pool<Settings>& /*op*/, const problem& task) {
    constexpr sliding window = Settings::of(rank_of<X>);
    return new cpu::max_pool<element_t<X>, typename Settings::template choice<rank_of<X>>>(window, task);
  }
};

template <class Settings>
struct kernel<op::max_pool_gradient<Settings>, backend::eigen_t> : arranged<channels_last> {
  template <class Gradient, class Chosen, class X, class Y>
  static launcher_ptr prepare(const op::max_pool_gradient<Settings>& /*op*/, const problem& task) {
    constexpr sliding window = Settings::of(rank_of<X>);
    return new cpu::max_pool_gradient<element_t<X>, element_t<Chosen>>(window, task);
  }
};

}  // namespace tenon::detail

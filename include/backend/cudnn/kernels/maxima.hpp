#pragma once

#include "../conv/fixed_slide.hpp"
#include "../device/short_pairs.hpp"

// cuDNN's pooling has no dilation or ceil mode, and its backward pass reads x and y again. These kernels keep the
// number of the chosen cell instead. A thread takes `Count` neighbouring channels.
namespace tenon::detail::gpu {

/// Channels-last extents. The channels are counted in packets.
struct pool_extents {
  int64_t images;
  int64_t channels;
  int64_t in[max_spatial_rank];
  int64_t out[max_spatial_rank];
};

struct pixel {
  __device__ pixel(int64_t place, int64_t channels, const int64_t (&extents)[max_spatial_rank]) : image(place) {
    channel = peel(image, channels);
    x = peel(image, extents[2]);
    y = peel(image, extents[1]);
    z = extents[0] == 1 ? 0 : peel(image, extents[0]);
  }

  int64_t image, channel, z, y, x;
};

/// The cells about a corner, which may itself lie outside the data, in one image and packet of channels.
class neighbourhood {
 public:
  __device__ neighbourhood(const pixel& corner, int64_t channels, const int64_t (&extents)[max_spatial_rank])
      : corner_(corner),
        extents_(extents),
        channels_(channels),
        start_((((corner.image * extents[0] + corner.z) * extents[1] + corner.y) * extents[2] + corner.x) * channels +
               corner.channel) {}

  __device__ bool has(int64_t deeper, int64_t lower, int64_t further) const {
    const auto within = [](int64_t place, int64_t extent) {
      return static_cast<std::uint64_t>(place) < static_cast<std::uint64_t>(extent);
    };
    return within(corner_.z + deeper, extents_[0]) & within(corner_.y + lower, extents_[1]) &
           within(corner_.x + further, extents_[2]);
  }
  __device__ int64_t place(int64_t deeper, int64_t lower, int64_t further) const {
    return start_ + ((deeper * extents_[1] + lower) * extents_[2] + further) * channels_;
  }

 private:
  pixel corner_;
  const int64_t (&extents_)[max_spatial_rank];
  int64_t channels_;
  int64_t start_;
};

/// Windows up to this size are unrolled, so that all their loads are under way together.
inline constexpr int small_window = 9;

/// Each axis is a `fixed_slide`, or all are a `slide`.
template <class Deep, class High, class Wide>
struct pool_window {
  static constexpr bool is_fixed = std::is_empty_v<Wide>;

  [[nodiscard]] TENON_HOST_DEVICE constexpr int cells() const {
    return static_cast<int>(deep.size * high.size * wide.size);
  }

  Deep deep;
  High high;
  Wide wide;
};

/// `visit(cell, function)` calls the function with a cell's place if that is inside the data.
template <int Unrolled, class T, class Choice, int Count, class Visit>
__device__ __forceinline__ void choose_one_by_one(const T* x, T* y, Choice* chosen, int64_t target, int cells,
                                                  Visit visit) {
  auto best = repeated<Count>(-static_cast<computed<T>>(INFINITY));
  auto choice = repeated<Count>(cells);
#pragma unroll(Unrolled)
  for (int cell = 0; cell < cells; ++cell) {
    int64_t place = -1;
    visit(cell, [&](int64_t found) { place = found; });
    const auto own = converted<computed<T>>(load<Count>(x, place < 0 ? 0 : place));
#pragma unroll
    for (int lane = 0; lane < Count; ++lane) {
      if (place >= 0 &&
          (own.items[lane] > best.items[lane] || std::isnan(own.items[lane]) || choice.items[lane] == cells)) {
        best.items[lane] = own.items[lane];
        choice.items[lane] = cell;
      }
    }
  }
  store(y, target, converted<T>(best));
  if (chosen != nullptr) store(chosen, target, converted<Choice>(choice));
}

/// The same on eight 16-bit channels: it finds the maxima, and then the first cell that has each, or the last NaN.
template <int Cells, class T, class Visit>
__device__ void choose_in_pairs(const T* x, T* y, std::uint8_t* chosen, int64_t target, Visit visit) {
  using pairs = words<T, 8>;
  const pairs lowest = repeated<4>(pair_of<T>(-INFINITY));
  pairs own[Cells];
  pairs best = lowest;
#pragma unroll
  for (int cell = 0; cell < Cells; ++cell) {
    own[cell] = lowest;
    visit(cell, [&](int64_t place) { own[cell] = load_words<8>(x, place); });
  }
#pragma unroll
  for (int item = 0; item < 4 * Cells; ++item)
    best.items[item % 4] = pair_extreme<T, true>(best.items[item % 4], own[item / 4].items[item % 4]);
  store(y, target, items_of<T>(best));
  if (chosen == nullptr) return;

  pairs choice = repeated<4>(Cells * 0x10001U);
  const auto take = [&](int cell, int word, unsigned mask) {
    choice.items[word] = (choice.items[word] & ~mask) | (cell * 0x10001U & mask);
  };
  unsigned ordered = ~0U;
#pragma unroll
  for (int cell = Cells - 1; cell >= 0; --cell) {
    visit(cell, [&](int64_t /*place*/) {
#pragma unroll
      for (int word = 0; word < 4; ++word) take(cell, word, pair_equal<T>(own[cell].items[word], best.items[word]));
    });
  }
  for (const unsigned word : best.items) ordered &= pair_equal<T>(word, word);
  if (ordered != ~0U) {
#pragma unroll
    for (int item = 0; item < 4 * Cells; ++item)
      take(item / 4, item % 4, ~pair_equal<T>(own[item / 4].items[item % 4], own[item / 4].items[item % 4]));
  }
  reinterpret_cast<uint2*>(chosen)[target] = {__byte_perm(choice.items[0], choice.items[1], 0x6420),
                                              __byte_perm(choice.items[2], choice.items[3], 0x6420)};
}

template <class T, class Choice, int Count, class Window>
__global__ void choose_maxima(const T* x, T* y, Choice* chosen, const __grid_constant__ pool_extents size,
                              const Window how) {
  await_inputs();
  constexpr int known = Window{}.cells();
  constexpr bool is_small = Window::is_fixed && known <= small_window;
  const int64_t total = size.images * size.out[0] * size.out[1] * size.out[2] * size.channels;
  // From the end, which the kernel before left in the cache, to the start, where the next one will begin.
  for (int64_t target = total - 1 - grid_position(); target >= 0; target -= grid_size()) {
    pixel at(target, size.channels, size.out);
    at.z = at.z * how.deep.stride - how.deep.before;
    at.y = at.y * how.high.stride - how.high.before;
    at.x = at.x * how.wide.stride - how.wide.before;
    const neighbourhood window(at, size.channels, size.in);
    const auto visit = [&](int cell, auto function) {
      const auto rows = static_cast<int>(how.high.size), columns = static_cast<int>(how.wide.size);
      const int64_t deeper = cell / columns / rows * how.deep.dilation;
      const int64_t lower = cell / columns % rows * how.high.dilation;
      const int64_t further = cell % columns * how.wide.dilation;
      if (window.has(deeper, lower, further)) function(window.place(deeper, lower, further));
    };
    if constexpr (ShortFloat<T> && Count == 8 && is_small) {
      choose_in_pairs<known>(x, y, chosen, target, visit);
    } else {
      choose_one_by_one<is_small ? known : 1, T, Choice, Count>(x, y, chosen, target, how.cells(), visit);
    }
  }
}

/// One axis of the gradient. A thread takes a patch of cells that lie under the same windows: two if the stride is
/// fixed at 2, and else one. Patches are counted from the start of the padding.
template <class Slide, bool MayPair = true>
struct patch_axis {
  static constexpr int cells = MayPair && Slide{}.stride == 2 ? 2 : 1;

  /// Between the windows that may touch it.
  TENON_HOST_DEVICE static constexpr int64_t step(Slide along) { return along.stride == 1 ? +along.dilation : 1; }
  TENON_HOST_DEVICE static constexpr int64_t windows(Slide along) {
    return (along.size - 1) * along.dilation / (along.stride * step(along)) + 1;
  }
  static int64_t count([[maybe_unused]] Slide along, int64_t extent) {
    return cells == 2 ? divide_up(extent + along.before % 2, 2) : extent;
  }

  __device__ patch_axis(Slide own, int64_t number)
      : along(own),
        first(cells == 2 ? 2 * number - along.before % 2 : number),
        last_window(cells == 2 ? number + along.before / 2 : (number + along.before) / along.stride),
        phase(cells == 2 ? 0 : (number + along.before) % along.stride) {}

  /// The tap that the window `back` steps before the last has on a cell of the patch, or -1.
  __device__ int tap(int64_t back, int cell) const {
    const int64_t inside = phase + back * step(along) * along.stride + cell;
    return inside % along.dilation == 0 && along.size > inside / along.dilation
               ? static_cast<int>(inside / along.dilation)
               : -1;
  }

  Slide along;
  int64_t first;
  int64_t last_window;
  int64_t phase;
};

struct patch_extents {
  int64_t counts[max_spatial_rank];
};

/// Each input cell gathers from the windows that chose it, so no atomics are needed. `mask` may be null.
template <class T, class Choice, int Count, class Deep, class High, class Wide>
__global__ void gather_maxima(const T* dy, const Choice* chosen, const T* mask, T* dx,
                              const __grid_constant__ pool_extents size, const __grid_constant__ patch_extents patches,
                              const pool_window<Deep, High, Wide> how) {
  await_inputs();
  using deep = patch_axis<Deep, false>;
  using high = patch_axis<High>;
  using wide = patch_axis<Wide>;
  constexpr int64_t known = deep::windows({}) * high::windows({}) * wide::windows({});
  const int64_t rows = high::windows(how.high), columns = wide::windows(how.wide);
  const int64_t windows = deep::windows(how.deep) * rows * columns;
  const int64_t total = size.images * patches.counts[0] * patches.counts[1] * patches.counts[2] * size.channels;
  for (int64_t patch = grid_position(); patch < total; patch += grid_size()) {
    pixel at(patch, size.channels, patches.counts);
    const deep z(how.deep, at.z);
    const high y(how.high, at.y);
    const wide x(how.wide, at.x);
    at.z = z.last_window, at.y = y.last_window, at.x = x.last_window;
    const neighbourhood over(at, size.channels, size.out);
    packet<computed<T>, Count> sums[high::cells][wide::cells]{};
#pragma unroll(known <= small_window ? known : 1)
    for (int64_t window = 0; window < windows; ++window) {
      const int64_t i = window / columns / rows, j = window / columns % rows, k = window % columns;
      const int64_t back[] = {-i * deep::step(how.deep), -j * high::step(how.high), -k * wide::step(how.wide)};
      const bool present = over.has(back[0], back[1], back[2]) && z.tap(i, 0) >= 0;
      const int64_t place = present ? over.place(back[0], back[1], back[2]) : 0;
      const auto choice = load<Count>(chosen, place);
      auto share = converted<computed<T>>(load<Count>(dy, place));
      const auto gate = load<Count>(mask != nullptr ? mask : dy, place);
#pragma unroll
      for (int lane = 0; lane < Count; ++lane) {
        if (!present || (mask != nullptr && gate.items[lane] <= 0)) share.items[lane] = 0;
#pragma unroll
        for (int cell = 0; cell < high::cells * wide::cells; ++cell) {
          const int lower = y.tap(j, cell / wide::cells), further = x.tap(k, cell % wide::cells);
          if (lower >= 0 && further >= 0 &&
              choice.items[lane] == (z.tap(i, 0) * how.high.size + lower) * how.wide.size + further) {
            sums[cell / wide::cells][cell % wide::cells].items[lane] += share.items[lane];
          }
        }
      }
    }
    at.z = z.first, at.y = y.first, at.x = x.first;
    const neighbourhood own(at, size.channels, size.in);
#pragma unroll
    for (int cell = 0; cell < high::cells * wide::cells; ++cell) {
      const int lower = cell / wide::cells, further = cell % wide::cells;
      if (own.has(0, lower, further)) store(dx, own.place(0, lower, further), converted<T>(sums[lower][further]));
    }
  }
}

}  // namespace tenon::detail::gpu

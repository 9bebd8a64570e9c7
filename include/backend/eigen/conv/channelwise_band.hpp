#pragma once

#include "conv_bands.hpp"

// Convolution in groups so narrow that a vector holds whole ones: depthwise, or a few channels in and as many out.
// Each lane is a channel of the output. The input is read where it lies, and one load serves several taps.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Whether a filter with these extents, which may be dynamic, can have such groups.
template <class T>
constexpr bool suits_channelwise(const convolution& how, const axes& w) {
  if (how.groups == 1 || w[1] == dynamic) return how.groups > 1;
  return (w[0] == dynamic || w[0] == how.groups * w[1]) &&
         (w[1] == 1 || (can_shuffle<T> && w[1] > 0 && lanes<T>::width % w[1] == 0));
}

/// One band, for some vectors of channels.
template <class T>
struct channelwise_job {
  const conv_bands& bands;
  conv_bands::band band;
  interval vectors;
  int64_t inputs;  ///< of a group
  const T* x;
  T* y;  ///< or its gradient
  /// From the first of the `vectors` on, each is [taps, inputs, lanes]. Their gradient has one more row, for the bias.
  T* weights;
  int64_t weight_pitch;
  span<const T> next[2];  ///< what the next band will meet of x and y
  tile_epilogue<T> end{};
};

/// How a lane finds the inputs of its group: it is the only one, they lie in its half of the vector, or they fill that.
enum class grouping { single, shuffled, broadcast };

template <class T>
constexpr grouping grouping_of(int64_t inputs) {
  return inputs == 1 || !can_shuffle<T> ? grouping::single
         : inputs < lanes<T>::width     ? grouping::shuffled
                                        : grouping::broadcast;
}

/// Forward, or `ToWeights` adding to their gradient. It takes a few pixels of a row at a time, whose windows start
/// `Stride` loads apart.
template <class T, bool ToWeights, int Stride, grouping Groups>
class channelwise_band {
  using V = lanes<T>;
  static constexpr int pixels = 8;
  static constexpr bool shuffles = Groups == grouping::shuffled;
  /// The most taps that the registers hold.
  static constexpr int widest = has_32_registers && !shuffles ? 5 : 3;
  /// The vectors whose input, under some rows of those pixels, stays in L1.
  static constexpr int64_t together = 8;
  static constexpr bool has_masks = sizeof(V) == 64;

 public:
  [[gnu::flatten]] static void run(const channelwise_job<T>& job) {
    const channelwise_band own(job);
    const conv_bands::band& band = job.band;
    const int64_t turns = divide_up(band.columns, pixels) * band.rows * (job.vectors.end - job.vectors.first);
    stream streams[] = {{job.next[0], turns}, {job.next[1], turns}};
    for (int64_t first = job.vectors.first; first < job.vectors.end; first += together) {
      for (int64_t column = 0; column < band.columns; column += pixels) {
        for (int64_t row = 0; row < band.rows; ++row)
          own.do_pixels(row, column, {first, lesser(first + together, job.vectors.end)}, streams, all<pixels>);
      }
    }
  }

 private:
  template <int Count>
  static constexpr std::make_integer_sequence<int, Count> all{};

  /// Asks for memory in so many turns.
  struct stream {
    stream(span<const T> all, int64_t turns)
        : at(reinterpret_cast<const char*>(all.data())),
          lines(divide_up(static_cast<int64_t>(all.size() * sizeof(T)), turns * cache_line)) {}

    void advance() {
      for (const char* const end = at + lines * cache_line; at != end; at += cache_line) __builtin_prefetch(at, 0, 2);
    }

    const char* at;
    int64_t lines;
  };

  /// The cells of one row of the input that some taps of the pixels read.
  struct cells {
    /// They are read in turn.
    [[nodiscard]] V next(int place) {
      asm("" : "+r"(address), "+r"(plain));  // or compilers spend the registers on an address and a flag for each
      const auto* const cell = reinterpret_cast<const T*>(address);  // NOLINT(performance-no-int-to-ptr)
      V own(0);
      if ((plain & 1U << place) != 0) [[likely]] {
        own = Groups == grouping::broadcast ? V(*cell) : has_masks ? channels.load(cell) : V::load(cell);
      } else if (Groups != grouping::broadcast && !has_masks && (inside & 1U << place) != 0) {
        own = channels.load(cell);
      }
      address += step;
      if constexpr (shuffles) return V(shuffled(own.bits, *sources), std::in_place);
      return own;
    }

    std::uintptr_t address;  ///< in the padding it lies outside the tensor
    std::uintptr_t step;
    unsigned inside;  ///< a bit for each that isn't padding
    unsigned plain;   ///< and for each of those that one instruction loads
    first_lanes<T> channels;
    const signed_words* sources;
  };

  explicit channelwise_band(const channelwise_job<T>& job)
      : job_(job),
        wide_(job.bands.window.along[2]),
        step_(wide_.stride / Stride),
        most_taps_(wide_.stride == Stride * wide_.dilation ? widest : 1),
        planes_(met(0, job.band.plane)) {
    if constexpr (shuffles) {
      for (int input = 0; input < job.inputs; ++input) {
        for (int lane = 0; lane < V::width; ++lane)
          sources_[input][lane] = (lane & -static_cast<int>(job.inputs)) + input;
      }
    }
  }

  /// The taps along an axis that meet the input under a pixel.
  [[nodiscard]] interval met(int axis, int64_t pixel) const {
    const slide& along = job_.bands.window.along[axis];
    const int64_t start = pixel * along.stride - along.before;
    interval taps{0, along.size};
    while (taps.first < taps.end && start + taps.first * along.dilation < 0) ++taps.first;
    while (taps.first < taps.end && start + (taps.end - 1) * along.dilation >= job_.bands.in.extents[axis + 2])
      --taps.end;
    return taps;
  }

  /// A bit for each cell from this column on that isn't padding.
  [[nodiscard]] std::uint64_t inside_from(int64_t column) const {
    const auto before = [&](int64_t cells_away) {
      return (std::uint64_t{1} << greater(lesser(step_ == 1 ? cells_away : divide_up(cells_away, step_), 63), 0)) - 1;
    };
    return before(job_.bands.in.extents[4] - column) & ~before(-column);
  }

  /// What is the same for all vectors is worked out first, since a vector has only some dozens of products.
  template <int... Pixel>
  void do_pixels(int64_t row, int64_t column, interval vectors, stream (&ahead)[2],
                 std::integer_sequence<int, Pixel...> each) const {
    const conv_bands& bands = job_.bands;
    const slide& deep = bands.window.along[0];
    const slide& high = bands.window.along[1];
    const int64_t count = lesser(pixels, job_.band.columns - column);
    const interval rows = met(1, job_.band.first_row + row);
    const int64_t planes = rows.first < rows.end ? planes_.end - planes_.first : 0;
    const int64_t left = (job_.band.first_column + column) * wide_.stride - wide_.before;
    const auto bytes = [&](int axis, int64_t cells_away) {
      return static_cast<std::uintptr_t>(cells_away * bands.in.strides[axis]) * sizeof(T);
    };
    const std::uintptr_t corner =
        reinterpret_cast<std::uintptr_t>(job_.x) + bytes(0, job_.band.image) +
        bytes(2, job_.band.plane * deep.stride - deep.before + planes_.first * deep.dilation) +
        bytes(3, (job_.band.first_row + row) * high.stride - high.before + rows.first * high.dilation) + bytes(4, left);
    const std::uintptr_t steps[] = {bytes(2, deep.dilation), bytes(3, high.dilation), bytes(4, wide_.dilation),
                                    bytes(4, step_)};
    const int64_t y_step = bands.out.strides[4];
    T* const y = job_.y + bands.output_offset(job_.band) + row * bands.out.strides[3] + column * y_step;
    const int64_t inputs = Groups == grouping::single ? 1 : job_.inputs;
    const int64_t tap_pitch = inputs * V::width;
    const int64_t row_pitch = wide_.size * tap_pitch;
    const int64_t plane_pitch = high.size * row_pitch;
    const int64_t skipped = planes_.first * plane_pitch + rows.first * row_pitch;
    const std::uint64_t first_inside = inside_from(left);
    const int64_t shifting_taps = most_taps_ > 1 ? 32 : 1;  // whose cells are among those
    T* weights = job_.weights + (vectors.first - job_.vectors.first) * job_.weight_pitch;

    for (int64_t channel = vectors.first * V::width; channel < vectors.end * V::width;
         channel += V::width, weights += job_.weight_pitch) {
      const first_lanes<T> channels(bands.channels - channel);
      const bool is_whole = channel + V::width <= bands.channels;
      ahead[0].advance(), ahead[1].advance();
      V own[] = {ToWeights && Pixel < count ? channels.load(y + channel + Pixel * y_step) : V(0)...};
      for (int64_t tap = 0, taps = 0; tap < wide_.size; tap += taps) {
        const auto inside =
            static_cast<unsigned>(tap < shifting_taps ? first_inside >> tap : inside_from(left + tap * wide_.dilation));
        const auto through_rows = [&](auto some) {
          std::uintptr_t top = corner + channel * sizeof(T) + tap * steps[2];
          T* first = weights + skipped + tap * tap_pitch;
          for (int64_t plane = 0; plane < planes; ++plane, top += steps[0], first += plane_pitch) {
            std::uintptr_t start = top;
            T* w = first;
            for (int64_t rest = rows.end - rows.first; rest > 0; --rest, start += steps[1], w += row_pitch) {
              for (int64_t input = 0; input < inputs; ++input) {
                const cells from{
                    start + (Groups == grouping::broadcast ? static_cast<std::uintptr_t>(input) * sizeof(T) : 0),
                    steps[3],
                    inside,
                    has_masks || is_whole ? inside : 0,
                    channels,
                    sources_ + (shuffles ? input : 0)};
                slide_over(from, w + input * V::width, tap_pitch, own, count, some, each);
              }
            }
          }
        };
        taps = lesser(most_taps_, wide_.size - tap);
        if (taps == 4) taps = 2;
        taps == 1                  ? through_rows(all<1>)
        : taps == 2                ? through_rows(all<2>)
        : taps == 3 || widest == 3 ? through_rows(all<3>)
                                   : through_rows(all<widest>);
      }
      if constexpr (ToWeights) {
        T* const bias = weights + job_.weight_pitch - V::width;
        (V::load(bias) + (own[Pixel] + ...)).store(bias);
      } else {
        // The first pixel is written last, so it can stand in for those that are missing.
        V backwards[] = {own[pixels - 1 - Pixel]...};
        T* const to[] = {y + channel + (pixels - 1 - Pixel < count ? pixels - 1 - Pixel : 0) * y_step...};
        const tile_epilogue<T> end = job_.end.from(channel);
        !has_masks&& is_whole ? end.template store<1, false>(backwards, to, each)
                              : end.template store<1>(backwards, to, each);
      }
    }
  }

  /// own[pixel] gains from[pixel * Stride + tap] * w[tap], or else w[tap] gains that cell times own[pixel].
  template <int... Tap, int... Pixel>
  static void slide_over(cells from, T* w, int64_t tap_pitch, V* own, int64_t count,
                         std::integer_sequence<int, Tap...> /*taps*/, std::integer_sequence<int, Pixel...> /*each*/) {
    constexpr int taps = sizeof...(Tap);
    V weights[] = {ToWeights ? V(0) : V::load(w + Tap * tap_pitch)...};
    V window[] = {(static_cast<void>(Tap), V(0))...};
    const auto next = [&](int pixel) {
      if (Stride > taps && pixel > 0) from.address += from.step;
      ((window[Tap] =
            pixel > 0 && Tap + Stride < taps ? window[(Tap + Stride) % taps] : from.next(pixel * Stride + Tap)),
       ...);
      if constexpr (ToWeights) {
        ((weights[Tap] = window[Tap].times_plus(own[pixel], weights[Tap])), ...);
      } else {
        ((own[pixel] = window[Tap].times_plus(weights[Tap], own[pixel])), ...);
      }
      return !ToWeights || pixel + 1 < count;
    };
    static_cast<void>((next(Pixel) && ...));
    if constexpr (ToWeights) ((V::load(w + Tap * tap_pitch) + weights[Tap]).store(w + Tap * tap_pitch), ...);
  }

  const channelwise_job<T>& job_;
  slide wide_;
  int64_t step_;  ///< from one load to the next, in cells
  int64_t most_taps_;
  interval planes_;
  signed_words
      sources_[shuffles ? V::width : 1]{};  ///< for each input of a group: the lane that each output finds it in
};

template <class T>
using channelwise_kernel = void (*)(const channelwise_job<T>&);

/// Only those that the template's arguments leave open are compiled.
template <class T, bool ToWeights, int64_t Inputs, bool MayStride>
channelwise_kernel<T> channelwise_kernel_for([[maybe_unused]] int64_t inputs, [[maybe_unused]] const slide& wide) {
  if constexpr (Inputs == dynamic) {
    constexpr int64_t width = lanes<T>::width;
    if (inputs == 1) return channelwise_kernel_for<T, ToWeights, 1, MayStride>(inputs, wide);
    if (inputs < width) return channelwise_kernel_for<T, ToWeights, 2, MayStride>(inputs, wide);
    return channelwise_kernel_for<T, ToWeights, width, MayStride>(inputs, wide);
  } else {
    constexpr grouping groups = grouping_of<T>(Inputs);
    if constexpr (MayStride) {
      if (wide.stride == 2 * wide.dilation) return &channelwise_band<T, ToWeights, 2, groups>::run;
    }
    return &channelwise_band<T, ToWeights, 1, groups>::run;
  }
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

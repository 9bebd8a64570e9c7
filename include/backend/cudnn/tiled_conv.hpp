#pragma once

#include "candidate.hpp"
#include "conv_problem.hpp"
#include "grid.hpp"
#include "short_pairs.hpp"
#include "tail.hpp"
#include "warp_tiles.hpp"

namespace tenon::detail::gpu {

/// Ends a tile of floating sums with a step's tail.
template <class T>
struct finish_with_tail {
  template <int Count>
  struct channels {
    __device__ words<T, Count> fetch(int place) const {
      return term != nullptr ? load_words<Count>(term + place, 0) : words<T, Count>{};
    }
    __device__ void write(int place, bundle<float, Count> sums, const words<T, Count>& fetched) const {
      for_lanes<Count>([&](int lane) { sums.items[lane] = sums.items[lane] * scale.items[lane] + shift.items[lane]; });
      if (term != nullptr) for_lanes<Count>([&](int lane) { sums.items[lane] += items_of<T>(fetched).items[lane]; });
      auto own = same_bits<words<T, Count>>(converted<T>(sums));
#pragma unroll
      for (auto& word : own.items) {
        if constexpr (ShortFloat<T>) {
          word = pair_extreme<T, false>(pair_extreme<T, true>(word, pair_of<T>(range.low)), pair_of<T>(range.high));
        } else {
          word = range.clamp(word);
        }
      }
      store(y + place, 0, items_of<T>(own));
    }

    bundle<float, Count> shift;
    bundle<float, Count> scale;
    bounds range;
    const T* term;
    T* y;
  };

  void bind(const buffers& data) {
    rest.bind(data);
    y = data.output<T>();
    if (in_place) rest.term = y;
  }

  __device__ void expect(int place) const {
    if (rest.term != nullptr) prefetch(rest.term + place);
  }

  template <int Count>
  __device__ channels<Count> for_channels(int first) const {
    return {rest.template shifts_from<Count>(first), rest.template scales_from<Count>(first), rest.range, rest.term, y};
  }

  tail<T> rest;
  bool in_place;  ///< it adds to what the output holds
  T* y = nullptr;
};

/// A forward convolution, or an input gradient with a stride of 1 seen as one, as `convolve_tiles` needs it described.
class tiled_problem {
 public:
  explicit tiled_problem(const conv_problem& task) : task_(task), forward_(task.pass == conv_pass::forward) {}

  [[nodiscard]] const cudnn::tensor_descriptor& source() const { return forward_ ? task_.x : task_.y; }
  [[nodiscard]] int64_t inputs() const { return source().extents[1]; }
  [[nodiscard]] int64_t outputs() const { return task_.tailed().extents[1]; }
  [[nodiscard]] int64_t pixels() const { return task_.tailed().extents.product() / outputs(); }
  [[nodiscard]] int64_t cells() const { return task_.w.extents.product(2, task_.w.extents.rank); }
  [[nodiscard]] int64_t depth() const { return inputs() * cells(); }
  [[nodiscard]] bool is_gathered() const { return inputs() * size_of(task_.x.type) % 16 != 0; }

  [[nodiscard]] bool is_possible() const {
    constexpr int64_t largest = int64_t{1} << 30;
    const cudnn::convolution_descriptor& conv = task_.conv;
    int64_t taps = max_spatial_rank - conv.stride.rank;
    double padded = static_cast<double>(source().extents[0] * inputs());
    for (int axis = 0; axis < conv.stride.rank; ++axis) {
      taps += task_.w.extents[axis + 2];
      padded *= static_cast<double>(task_.x.extents[axis + 2] + conv.padding_before[axis] + conv.padding_after[axis]);
      if (conv.stride[axis] * inputs() > largest || conv.dilation[axis] > largest) return false;
    }
    return task_.pass != conv_pass::weight_gradient && (forward_ || conv.stride.product() == 1) && conv.groups == 1 &&
           task_.x.format == cudnn::tensor_format::nhwc && outputs() % 8 == 0 && taps < 32 &&
           depth() * (is_gathered() ? 16 : size_of(task_.x.type)) <= 16 * most_listed && padded < largest &&
           (pixels() + 8 * tile_pixels) * outputs() < largest && (depth() + 128) * (outputs() + 64) < largest / 4;
  }

  template <class T, bool Gathered>
  [[nodiscard]] pack_tiles<T, Gathered> describe(int stack, int sharing) const {
    using terms = step_terms<T, Gathered>;
    const auto narrow = [](int64_t number) { return static_cast<int>(number); };
    tile_geometry size{};
    for (int axis = 0, bit = 0; axis < max_spatial_rank; bit += size.along[axis++].size.value) {
      const int own = axis - (max_spatial_rank - task_.conv.stride.rank);
      size.along[axis] = {divisor(1), divisor(1), 1, 1, 1, 0, 0, bit};
      if (own < 0) continue;
      const int64_t taps = task_.w.extents[own + 2];
      const int64_t dilation = task_.conv.dilation[own];
      const int64_t before = task_.conv.padding_before[own];
      size.along[axis] = {divisor(task_.tailed().extents[own + 2]),
                          divisor(taps),
                          narrow(source().extents[own + 2]),
                          narrow(task_.conv.stride[own]),
                          narrow(dilation),
                          narrow(forward_ ? before : (taps - 1) * dilation - before),
                          narrow(source().strides[own + 2]),
                          bit};
    }
    size.image_pitch = narrow(source().strides[0]);
    size.inputs = divisor(inputs());
    size.outputs = narrow(outputs());
    size.pixels = narrow(pixels());
    size.row_length = narrow(inputs()) * size.along[2].size.value;
    if (Gathered) pair_terms(size);
    size.row_terms = divisor(size.inputs.value * size.along[2].size.value);
    size.depth = size.along[0].size.value * size.along[1].size.value * size.row_terms.value;
    size.steps = narrow(round_up(divide_up(size.depth, 4 * terms::run), terms::at_once));
    const int columns = narrow(divide_up(outputs(), 16 * stack));
    const int64_t column_bytes = int64_t{size.steps} * 64 * 16 * stack;
    size.beside = static_cast<int>(greater(4 / sharing, 1));
    while (size.beside > 1 && (columns % size.beside != 0 || size.beside * column_bytes > knob("CACHED", 64) * 1024))
      size.beside /= 2;
    size.column_groups = divisor(columns / size.beside);
    size.sharing = sharing;
    size.weight_bytes = static_cast<unsigned>(columns * column_bytes);

    const int channels = narrow(task_.w.extents[1]);
    const int filter = narrow(cells()) * channels;
    const bool reversed = task_.conv.flip_kernel == forward_;
    return {size,
            stack,
            narrow(inputs()),
            reversed ? filter - channels : 0,
            reversed ? -channels : channels,
            forward_ ? 1 : filter,
            forward_ ? filter : 1};
  }

 private:
  static constexpr int most_listed = 1536;  ///< in the table of terms, beside the sums in shared memory

  static void pair_terms(tile_geometry& size) {
    tile_geometry::axis& last = size.along[2];
    const int channels = size.inputs.value;
    const int start = last.before * channels & 1;
    const int pairs = (start + size.row_length + 1) / 2;
    if (last.dilation != 1 || (last.stride * channels | last.extent * channels) % 2 != 0 ||
        last.first_bit + pairs >= 32 || size.along[0].size.value * size.along[1].size.value * 2 * pairs > most_listed ||
        !knob("PAIR", 1)) {
      return;
    }
    last = {last.positions,
            divisor(pairs),
            last.extent * channels / 2,
            last.stride * channels / 2,
            1,
            (last.before * channels + start) / 2,
            2,
            last.first_bit};
    size.is_paired = true;
    size.row_start = start;
    size.inputs = divisor(2);
  }

  conv_problem task_;
  bool forward_;
};

template <class T, bool Gathered, class Finish>
class tiled_conv final : public launcher {
 public:
  using function = void (*)(tile_geometry, const T*, const uint4*, Finish);

  tiled_conv(function chosen, const pack_tiles<T, Gathered>& packing_body, const Finish& finish, const problem& task)
      : function_(chosen),
        packer_(packing_body),
        finish_(finish),
        device_(device_context::of(task)),
        each_weight_(task, {1, static_cast<int64_t>(packer_.size.weight_bytes / sizeof(T))}) {
    const tile_geometry& size = packer_.size;
    const int warps = static_cast<int>(greater(size.sharing, 4));
    shape_ = {0, warps * warp_threads,
              static_cast<size_t>(size.steps) * step_terms<T, Gathered>::listed * sizeof(tapped)};
    const int64_t bands = divide_up(size.pixels, warps / size.sharing / size.beside * tile_pixels);
    const int64_t at_once = greater(resident_blocks(function_, shape_, device_) / size.column_groups.value, 1);
    shape_.blocks = size.column_groups.value * divide_up(bands, divide_up(bands, at_once));
    packed_input = 1;
    packed_bytes = size.weight_bytes;
  }

  void pack(const buffers& data) override {
    packer_.w = data.input<T>(0);
    packer_.packed = data.output<T>();
    each_weight_(packer_);
  }

  void run(const buffers& data) override {
    finish_.bind(data);
    launch(function_, shape_, device_.stream(), packer_.size, data.input<T>(0), data.input<uint4>(1), finish_);
  }

 private:
  function function_;
  pack_tiles<T, Gathered> packer_;
  Finish finish_;
  device_context& device_;
  grid<backend::cudnn_t> each_weight_;
  launch_shape shape_{};
};

/// The likeliest first. A wide tile reads less, but a small problem needs narrow ones, and several warps on each, to
/// fill the device.
template <class T, bool Gathered, class Finish>
[[gnu::cold]] candidates tiled_candidates(const tiled_problem& described, const Finish& finish, const problem& task) {
  const auto narrow = convolve_tiles<T, 2, Gathered, Finish>;
  if (architecture_of(narrow) < first_with_tensor_cores) return {};
  const int64_t filling_warps = 8 * device_context::of(task).multiprocessors();
  const tile_geometry size = described.describe<T, Gathered>(2, 1).size;
  const int most = static_cast<int>(lesser(size.steps / step_terms<T, Gathered>::at_once, most_sharing_warps));
  const int64_t tiles = divide_up(size.pixels, tile_pixels) * divide_up(size.outputs, 32);
  candidates list;
  const auto add = [&](auto function, int stack, int sharing, bool likelier) {
    const pack_tiles<T, Gathered> packer = described.describe<T, Gathered>(stack, sharing);
    list.insert(likelier ? list.begin() : list.end(),
                {text({"tiles of ", 16 * stack, " channels and ", sharing, sharing > 1 ? " warps" : " warp"}),
                 [=, &task] { return new tiled_conv<T, Gathered, Finish>(function, packer, finish, task); }});
  };
  for (int sharing = 1; sharing <= most; sharing *= 2) add(narrow, 2, sharing, tiles * sharing <= 2 * filling_warps);
  // A `float` problem that is large enough for wide ones is cuDNN's.
  if constexpr (sizeof(T) < sizeof(float)) {
    if (size.outputs > 32) add(convolve_tiles<T, 4, Gathered, Finish>, 4, 1, tiles > 2 * filling_warps);
  }
  return list;
}

}  // namespace tenon::detail::gpu

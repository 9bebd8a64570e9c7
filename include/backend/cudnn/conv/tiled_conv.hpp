#pragma once

#include "../device/grid.hpp"
#include "../device/short_pairs.hpp"
#include "../tuning/candidate.hpp"
#include "conv_problem.hpp"
#include "epilogue.hpp"
#include "warp_tiles.hpp"

namespace tenon::detail::gpu {

/// Ends a tile of floating sums with a step's tail.
template <class T>
struct store_with_epilogue {
  template <int Count>
  struct channels {
    __device__ words<T, Count> fetch(int place) const {
      return term != nullptr ? load_words<Count>(term + place, 0) : words<T, Count>{};
    }
    __device__ void write(int place, packet<float, Count> sums, const words<T, Count>& fetched) const {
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

    packet<float, Count> shift;
    packet<float, Count> scale;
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

  epilogue_terms<T> rest;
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
  [[nodiscard]] tile_loads loads() const {
    if (inputs() * size_of(task_.x.type) % 16 == 0) return tile_loads::runs;
    const int last = task_.conv.stride.rank - 1;
    const int64_t size = task_.w.extents[last + 2];
    const int64_t pairs = inputs() * size / 2 + 1;
    const bool aligned = task_.conv.dilation[last] == 1 && task_.conv.stride[last] * inputs() % 2 == 0 &&
                         source().extents[last + 2] * inputs() % 2 == 0;
    return aligned && taps() - size + pairs < 32 && cells() / size * 2 * pairs <= most_listed ? tile_loads::pairs
                                                                                              : tile_loads::elements;
  }

  [[nodiscard]] bool is_possible() const {
    constexpr int64_t largest = int64_t{1} << 30;
    const cudnn::convolution_descriptor& conv = task_.conv;

    double padded = static_cast<double>(source().extents[0] * inputs());
    for (int axis = 0; axis < conv.stride.rank; ++axis) {
      padded *= static_cast<double>(task_.x.extents[axis + 2] + conv.padding_before[axis] + conv.padding_after[axis]);
      if (conv.stride[axis] * inputs() > largest || conv.dilation[axis] > largest) return false;
    }
    return task_.pass != conv_pass::weight_gradient && (forward_ || conv.stride.product() == 1) && conv.groups == 1 &&
           task_.x.format == cudnn::tensor_format::nhwc && outputs() % 8 == 0 && taps() < 32 &&
           depth() * (loads() == tile_loads::runs ? size_of(task_.x.type) : 16) <= 16 * most_listed &&
           padded < largest && (pixels() + 8 * tile_pixels) * outputs() < largest &&
           (depth() + 128) * (outputs() + 64) < largest / 4;
  }

  template <class T, tile_loads Loads>
  [[nodiscard]] pack_tiles<T, Loads> describe(int stack, int sharing) const {
    using terms = step_terms<T, Loads>;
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
    if (Loads == tile_loads::pairs) pair_terms(size);
    size.row_terms = divisor(size.inputs.value * size.along[2].size.value);
    size.depth = size.along[0].size.value * size.along[1].size.value * size.row_terms.value;
    const int64_t steps = divide_up(size.depth, 4 * terms::run);
    size.steps = narrow(Loads == tile_loads::pairs ? steps : round_up(steps, terms::at_once));
    size.listed = narrow(round_up(steps, terms::at_once)) * terms::listed;
    size.column_tiles = divisor(divide_up(outputs(), 16 * stack));
    size.tiles = narrow(divide_up(pixels(), tile_pixels)) * size.column_tiles.value;
    size.sharing = sharing;
    size.weight_bytes = static_cast<unsigned>(size.column_tiles.value * 16 * stack * size.steps * 64);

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

  /// The window's sizes along all three axes, added up.
  [[nodiscard]] int64_t taps() const {
    int64_t count = max_spatial_rank - task_.conv.stride.rank;
    for (int axis = 2; axis < task_.w.extents.rank; ++axis) count += task_.w.extents[axis];
    return count;
  }

  static void pair_terms(tile_geometry& size) {
    tile_geometry::axis& last = size.along[2];
    const int channels = size.inputs.value;
    const int start = last.before * channels & 1;
    const int pairs = (start + size.row_length + 1) / 2;
    last = {last.positions,
            divisor(pairs),
            last.extent * channels / 2,
            last.stride * channels / 2,
            1,
            (last.before * channels + start) / 2,
            2,
            last.first_bit};

    size.row_start = start;
    size.inputs = divisor(2);
  }

  conv_problem task_;
  bool forward_;
};

template <class T, tile_loads Loads, class Finish>
class tiled_conv final : public launcher {
 public:
  using function = void (*)(tile_geometry, const T*, const uint4*, Finish);

  tiled_conv(function chosen, const pack_tiles<T, Loads>& packing_body, const Finish& finish, const problem& task)
      : function_(chosen),
        packer_(packing_body),
        finish_(finish),
        device_(device_context::of(task)),
        each_weight_(task, {1, static_cast<int64_t>(packer_.size.weight_bytes / sizeof(T))}) {
    const tile_geometry& size = packer_.size;
    const int warps = static_cast<int>(greater(size.sharing, 4));
    shape_ = {0, warps * warp_threads, static_cast<size_t>(size.listed) * sizeof(tapped)};
    shape_.blocks = lesser(divide_up(size.tiles, warps / size.sharing), resident_blocks(function_, shape_, device_));
    packed_input = 1;
    packed_bytes = size.weight_bytes;
    signature = text({"tiles",
                      axes_of(static_cast<int>(Loads), size.steps, size.outputs, size.depth, size.row_terms.value,
                              size.row_start, size.row_length),
                      axes_of(packer_.stack, packer_.inputs, packer_.first_tap, packer_.tap_pitch, packer_.input_pitch,
                              packer_.output_pitch)});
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
  pack_tiles<T, Loads> packer_;
  Finish finish_;
  device_context& device_;
  grid<backend::cudnn_t> each_weight_;
  launch_shape shape_{};
};

/// The likeliest first. A wide tile reads less, but a small problem needs narrow ones, and several warps on each, to
/// fill the device.
template <class T, tile_loads Loads, class Finish>
[[TENON_COLD]] candidates tiles_loading(const tiled_problem& described, const Finish& finish, const problem& task) {
  const auto narrow = convolve_tiles<T, 2, Loads, Finish>;
  if (architecture_of(narrow) < first_with_tensor_cores) return {};
  const int64_t filling_warps = 8 * device_context::of(task).multiprocessors();
  const tile_geometry size = described.describe<T, Loads>(2, 1).size;
  const int most = static_cast<int>(lesser(divide_up(size.steps, step_terms<T, Loads>::at_once), most_sharing_warps));
  const int64_t tiles = size.tiles;
  candidates list;
  const auto add = [&](auto function, int stack, int sharing, bool likelier) {
    const pack_tiles<T, Loads> packer = described.describe<T, Loads>(stack, sharing);
    list.insert(likelier ? list.begin() : list.end(),
                {text({"tiles of ", 16 * stack, " channels and ", sharing, sharing > 1 ? " warps" : " warp"}),
                 [=, &task] { return new tiled_conv<T, Loads, Finish>(function, packer, finish, task); }});
  };
  for (int sharing = 1; sharing <= most; sharing *= 2) add(narrow, 2, sharing, tiles * sharing <= 2 * filling_warps);
  // A `float` problem that is large enough for wide ones is cuDNN's.
  if constexpr (sizeof(T) < sizeof(float)) {
    if (size.outputs > 32) add(convolve_tiles<T, 4, Loads, Finish>, 4, 1, tiles > 2 * filling_warps);
  }
  return list;
}

/// `Inputs` and `Stride`, along the last axis, say which loads need compiling. Either may be `dynamic`.
template <class T, int64_t Inputs, int64_t Stride, class Finish>
[[TENON_COLD]] candidates tiled_candidates(const tiled_problem& described, const Finish& finish, const problem& task) {
  constexpr bool in_runs = Inputs != dynamic && Inputs % widest_packet<T> == 0;
  if (!described.is_possible()) return {};
  const tile_loads loads = described.loads();
  if constexpr (Inputs == dynamic || in_runs) {
    if (loads == tile_loads::runs) return tiles_loading<T, tile_loads::runs>(described, finish, task);
  }
  if constexpr (!in_runs && sizeof(T) < sizeof(float)) {
    if constexpr (Inputs == dynamic || Stride == dynamic || Inputs * Stride % 2 == 0) {
      if (loads == tile_loads::pairs) return tiles_loading<T, tile_loads::pairs>(described, finish, task);
    }
    return tiles_loading<T, tile_loads::elements>(described, finish, task);
  } else {
    return {};
  }
}

}  // namespace tenon::detail::gpu

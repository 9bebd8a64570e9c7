#pragma once

#include "../../portable/int8.hpp"
#include "../conv/conv_bands.hpp"
#include "../threads/grid.hpp"
#include "int8_tile.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {
inline namespace TENON_DETAIL_DOT {

/// The direct convolution on bytes. Each band is copied, with its padding, to the type `Input` that the processor
/// multiplies, which may shift its numbers by 128. The sums start from minus what the zero point then adds.
template <class Dot>
class int8_conv final : public launcher {
  using Input = typename Dot::input;
  using Weight = typename Dot::weight;
  using tile = int8_tile<Dot>;

 public:
  [[TENON_COLD]] int8_conv(const op::int8_layer& layer, const problem& task)
      : groups_(layer.how.groups),
        flips_filter_(layer.how.flip),
        flip_(layer.is_unsigned == std::is_same_v<Input, std::int8_t> ? 0x80 : 0),
        zero_(static_cast<Input>(static_cast<std::uint8_t>(layer.options.zero_point ^ flip_))),
        columns_(task.in[1].extents[0] / groups_),
        tile_(tile::template for_columns<tile::most_vectors>(columns_)),
        panels_(divide_up(columns_, tile_.width)),
        tail_(layer),
        threads_(task.options,
                 task.out[0].size() * (1 + task.in[1].size() / task.in[1].extents[0] / products_per_work / 2)),
        bands_(cut(layer, task)),
        blocks_(panels_, threads_.size() == 1 ? panels_ : panels_ * bands_.count() * groups_ / threads_.many_parts()),
        gathered_(threads_.size()) {
    const conv_bands::spacing& spacing = bands_.spacings[1];
    const slide& wide = bands_.window.along[2];
    const int64_t joined = wide.dilation == 1 ? wide.size : 1;
    for (int64_t tap = 0; tap < bands_.window.cells(); tap += joined)
      segments_.push_back(bands_.distance(spacing, tap));
    terms_ = joined * bands_.channels;
    panel_size_ = (1 + static_cast<int64_t>(segments_.size()) * divide_up(terms_, Dot::terms)) * tile_.width;
    pixels_ = bands_.pixels(bands_.step(spacing, 1), bands_.step(spacing, 2));
    places_ = bands_.pixels(bands_.out.strides[3], bands_.out.strides[4]);
    pixels_.push_back(0);  // for a last tile that lacks a row
    want_parts(threads_.size(), static_cast<size_t>(bands_.buffer_size()) * sizeof(Input));
    packed_input = 1;
    packed_bytes = static_cast<size_t>(groups_ * panels_ * panel_size_) * sizeof(std::int32_t);
    note = text({Dot::name, ", tiles of ", tile_.rows, " x ", tile_.width});
    signature = text(
        {note, axes_of(groups_, terms_, panel_size_, layer.how.flip, layer.is_unsigned, layer.options.zero_point)});
  }

  /// A segment is filled up to whole words with weights of 0.
  void pack(const buffers& data) override {
    const int64_t cells = bands_.window.cells();
    const int64_t channels = bands_.channels;
    threads_.share(groups_ * panels_, [&](int64_t item, int /*member*/) {
      std::int32_t* const panel = data.output<std::int32_t>() + item * panel_size_;
      std::memset(panel, 0, static_cast<size_t>(panel_size_) * sizeof(std::int32_t));
      const int64_t first = item % panels_ * tile_.width;
      for (int64_t column = 0; column < lesser(tile_.width, columns_ - first); ++column) {
        const std::int8_t* const filter =
            data.input<std::int8_t>(0) + (item / panels_ * columns_ + first + column) * cells * channels;
        int64_t total = 0;
        for (int64_t cell = 0; cell < cells; ++cell) {
          const std::int8_t* from = filter + (flips_filter_ ? cells - 1 - cell : cell) * channels;
          const int64_t start =
              channels == 0 ? 0 : cell * channels / terms_ * round_up(terms_, Dot::terms) + cell * channels % terms_;
          for (int64_t term = start; term < start + channels; ++term, total += *from++) {
            const Weight weight = *from;  // NOLINT(bugprone-signed-char-misuse): a number
            std::memcpy(
                reinterpret_cast<Weight*>(panel + (1 + term / Dot::terms) * tile_.width + column) + term % Dot::terms,
                &weight, sizeof weight);
          }
        }
        panel[column] = static_cast<std::int32_t>(-total * zero_);
      }
    });
  }

  void run(const buffers& data) override {
    gathered_.forget();
    threads_.share(bands_.count() * groups_ * blocks_.count, [&](int64_t item, int member) {
      const int64_t number = item / blocks_.count;
      const conv_bands::band band = bands_[number / groups_];
      Input* const buffer = part_of<Input>(data, member);
      if (gathered_.lacks(member, number)) gather(band, number % groups_, data.input<std::uint8_t>(0), buffer);
      for (int64_t panel = blocks_.first(item % blocks_.count); panel < blocks_.end(item % blocks_.count); ++panel) {
        multiply(data, band, buffer, number % groups_, panel);
      }
    });
  }

 private:
  [[nodiscard]] conv_bands cut(const op::int8_layer& layer, const problem& task) const {
    const geometry x = layer.as_image(task.in[0]);
    const int64_t channels = x.extents[1] / groups_;
    const int64_t share = divide_up(task.out[0].size() / (groups_ * columns_), 2 * int64_t{threads_.size()});
    return {layer.how.window.in_three_axes(),
            groups_,
            x,
            layer.as_image(task.out[0]),
            conv_bands::pixels_for(greater(channels, 1) * int64_t{sizeof(Input)}, share),
            greater(channels, 1)};
  }

  /// In runs of a fixed length, which compilers vectorise.
  [[gnu::noinline]] static void restate(const std::uint8_t* __restrict from, Input* __restrict to, int64_t count,
                                        std::uint8_t flip) {
    constexpr int64_t run = 32;
    for (; count >= run; count -= run, from += run, to += run) {
      for (int64_t place = 0; place < run; ++place) to[place] = static_cast<Input>(from[place] ^ flip);
    }
    for (; count > 0; --count) *to++ = static_cast<Input>(*from++ ^ flip);
  }

  void gather(const conv_bands::band& band, int64_t group, const std::uint8_t* x, Input* buffer) const {
    bands_.gather_with(
        band, group, [&](int64_t to, int64_t from, int64_t count) { restate(x + from, buffer + to, count, flip_); },
        [&](int64_t to, int64_t count) { std::fill_n(buffer + to, count, zero_); });
  }

  void multiply(const buffers& data, const conv_bands::band& band, const Input* in, int64_t group,
                int64_t panel) const {
    const int64_t pixels = band.rows * band.columns;
    const int64_t column = panel * tile_.width;
    const int64_t start = bands_.output_offset(band);
    const std::int32_t* const weights = data.input<std::int32_t>(1) + (group * panels_ + panel) * panel_size_;
    // The next panel is asked for while this one is multiplied.
    const int64_t step = lesser(divide_up(tile_.width * 4, divide_up(pixels, tile_.rows)), cache_line);
    int8_strip<Dot> job{in,
                        segments_,
                        divide_up(terms_, Dot::terms),
                        weights,
                        {reinterpret_cast<const char*>(weights + panel_size_), step}};
    alignas(cache_line) std::int32_t sums[word_lanes * tile::most_vectors * most_tile_rows];
    for (int64_t row = 0, count = 0; row < pixels; row += count) {
      count = pixels - row >= tile_.rows ? tile_.rows : lesser(pixels - row, tile::few_rows);
      (count == tile_.rows ? tile_.many : tile_.few)(job, pixels_.data() + row, sums);
      tail_.write(data, sums, tile_.width, start, places_.data() + row, count, group * columns_ + column,
                  lesser(tile_.width, columns_ - column));
    }
  }

  int64_t groups_;
  bool flips_filter_;
  std::uint8_t flip_;
  Input zero_;
  int64_t columns_;  ///< of one group
  tile tile_;
  int64_t panels_;
  int8_tail tail_;
  team threads_;
  conv_bands bands_;
  pieces blocks_;  ///< of panels
  held_bands gathered_;
  vector<int64_t> segments_;
  vector<int64_t> pixels_;
  vector<int64_t> places_;
  int64_t terms_ = 0;  ///< in a segment
  int64_t panel_size_ = 0;
};

/// `rescaling` from `float` to int8.
struct quantizing {
  void bind(const buffers& data) { x = data.input<float>(0), y = data.output<std::int8_t>(); }

  void operator()(int64_t /*outer*/, int64_t place, int64_t end) const {
    for (; place < end; place += word_lanes) {
      const int64_t count = lesser(end - place, word_lanes);
      store_lanes(narrowed(without_nan(clamped(load_lanes<floats>(x + place, count) * factor, -128, 127))), y + place,
                  count);
    }
  }

  float factor;
  const float* x = nullptr;
  std::int8_t* y = nullptr;
};

}  // namespace TENON_DETAIL_DOT
}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

// The functions are templates so that a program without int8 compiles none of this.

template <>
struct kernel<op::int8_layer, backend::eigen_t> {
  template <class Any = cpu::byte_dot, class NeverNegative = cpu::seven_bit_dot>
  static launcher_ptr prepare(const op::int8_layer& layer, const problem& task) {
    if (layer.is_never_negative) return new cpu::int8_conv<NeverNegative>(layer, task);
    return new cpu::int8_conv<Any>(layer, task);
  }
};

template <>
struct kernel<op::rescale, backend::eigen_t> {
  template <class Tag = backend::eigen_t>
  static launcher_ptr prepare(const op::rescale& op, const problem& task) {
    const grid_extents size{1, task.out[0].size()};
    if (op.from.size == sizeof(float) && !op.to.floating())
      return make_portable<Tag>(task, cpu::quantizing{op.factor}, size);
    return make_portable<Tag>(task, rescaling{op}, size);
  }
};

}  // namespace tenon::detail

#pragma once

#include "winograd_squares.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// At each point, a tile is a few input channels by a panel of output channels, summed over a block of squares.
///
/// If the totals are small, the blocks are cut into slices, each with totals of its own. Otherwise the threads share
/// each block. The totals end in one more row, for the sums of dy that are the bias gradient.
class winograd_weight_gradient final : public launcher {
 public:
  [[TENON_COLD]] winograd_weight_gradient(const convolution& how, const problem& task, const tile_kind<float>& kind,
                                          const winograd_form& form)
      : window_(how.window.in_three_axes()),
        squares_(form, window_, with_three_spatial_axes(task.in[0]), with_three_spatial_axes(task.in[1])),
        filter_(task.out[0], how),
        adds_(task.epilogue.adds),
        sums_(task.fuses("bias_gradient")),
        points_(form.points()),
        inputs_(squares_.inputs()),
        panels_(kind, task.out[0].extents[0]),
        threads_(task.options, task.in[1].size() * (1 + inputs_ / 4)),
        columns_(panels_.count * kind.width),
        total_pitch_(odd_lines(inputs_ * columns_, sizeof(float))),
        totals_size_(points_ * total_pitch_ + round_up(columns_, 16)),
        is_sliced_(inputs_ * columns_ <= small_totals),
        blocks_(squares_.count(), is_sliced_ ? 32 : 128),
        slices_(!is_sliced_                  ? 1
                : task.options.deterministic ? deterministic_parts
                                             : threads_.size()),
        input_row_(row_pitch(inputs_, sizeof(float))),
        input_pitch_(odd_lines(blocks_.length * input_row_, sizeof(float))),
        slope_row_(row_pitch(columns_, sizeof(float))),
        slope_pitch_(odd_lines(blocks_.length * slope_row_, sizeof(float))),
        scratch_size_(points_ * (input_pitch_ + slope_pitch_) + slope_pitch_),
        rows_(multiples(inputs_, 1)),
        places_(multiples(inputs_, kind.width)) {
    want_parts(static_cast<int>(is_sliced_ ? greater(slices_, threads_.size()) : 1),
               static_cast<size_t>(totals_size_ + scratch_size_) * sizeof(float));
    note = text({squares_.note(), panels_.note()});
  }

  void run(const buffers& data) override {
    for (int64_t start = 0; start < blocks_.count; start += slices_ * most_passes) {
      const int64_t count = lesser(blocks_.count - start, slices_ * most_passes);
      const int64_t slices = lesser(slices_, count);
      threads_.share(slices, [&](int64_t slice, int member) {
        const int64_t first = count * slice / slices;
        for (int64_t block = first; block < count * (slice + 1) / slices; ++block) {
          add_block(data, is_sliced_ ? team{} : threads_, start + block, block > first,
                    part_of<float>(data, member) + totals_size_, part_of<float>(data, slice));
        }
      });
      threads_.share(panels_.count * divide_up(inputs_, depth), [&](int64_t item, int /*member*/) {
        write(data, item / divide_up(inputs_, depth), item % divide_up(inputs_, depth) * depth, slices,
              {blocks_.first(start), blocks_.end(start + count - 1)}, start > 0 || adds_);
      });
      for (int64_t column = 0; sums_ && column < panels_.columns; ++column) {
        float sum = 0;
        for (int64_t slice = 0; slice < slices; ++slice)
          sum += part_of<float>(data, slice)[points_ * total_pitch_ + column];
        data.output<float>(1)[column] = start > 0 ? data.output<float>(1)[column] + sum : sum;
      }
    }
  }

 private:
  static constexpr int64_t deterministic_parts = 16;
  /// Totals of this size at each point fit in L2 beside a short block.
  static constexpr int64_t small_totals = 4096;
  /// One running total would stall in a long sum. After this many blocks it moves to the result, and starts anew.
  static constexpr int64_t most_passes = 64;
  /// The input channels that are transformed back together.
  static constexpr int64_t depth = 16;

  struct square_range {
    int64_t first;
    int64_t end;
  };
  using tap_block = float[9][depth * panels<float>::widest];

  /// The next point's operands are asked for while this one's are multiplied: each in half of the panels.
  [[nodiscard]] span<const float> next_share(const float* inputs, const float* slopes, int64_t panel) const {
    const int64_t half = divide_up(panels_.count, 2);
    const int64_t size = (panel < half ? input_pitch_ : slope_pitch_) / half;
    return {(panel < half ? inputs : slopes) + panel % half * size, static_cast<size_t>(size)};
  }

  [[gnu::noinline]] void add_block(const buffers& data, const team& threads, int64_t block, bool adds, float* inputs,
                                   float* totals) const {
    const int64_t count = blocks_.size(block);
    const bool sums = sums_;
    float* const slopes = inputs + points_ * input_pitch_;
    threads.share(count, [&](int64_t row, int /*member*/) {
      const int64_t square = blocks_.first(block) + row;
      squares_.transform_input(data.input<float>(0), square, inputs + row * input_row_, input_pitch_);
      const float* cells[winograd_form::most_points];
      squares_.list_outputs(square, data.input<float>(1), squares_.zeros(), cells);
      float* const to = slopes + row * slope_row_;
      squares_.form.other(cells, to, slope_pitch_, panels_.columns, nullptr);
      // Whatever lay in the columns that only fill the last panel might be slow to multiply.
      for (int64_t point = 0; panels_.columns < columns_ && point < points_; ++point) {
        std::memset(to + point * slope_pitch_ + panels_.columns, 0,
                    static_cast<size_t>(columns_ - panels_.columns) * sizeof(float));
      }
      for (int64_t column = 0; sums && column < panels_.columns; column += V::width) {
        V sum(0);
        for (int64_t cell = 0; cell < squares_.form.outputs * squares_.form.outputs; ++cell) {
          sum = sum + V::load(cells[cell] + column);
        }
        sum.store(to + points_ * slope_pitch_ + column);
      }
    });
    threads.share(points_ * panels_.count, [&](int64_t item, int /*member*/) {
      const int64_t point = item / panels_.count;
      const int64_t panel = item % panels_.count;
      if (is_sliced_ && panel == 0) {
        squares_.fetch(true, data.input<float>(0), inputs_, blocks_.end(block), count, point, points_);
        squares_.fetch(false, data.input<float>(1), panels_.columns, blocks_.end(block), count, point, points_);
      }
      panels_.multiply({inputs + point * input_pitch_,
                        rows_.data(),
                        inputs_,
                        one_segment,
                        count,
                        input_row_,
                        slopes + point * slope_pitch_ + panel * panels_.width,
                        slope_row_,
                        totals + point * total_pitch_ + panel * inputs_ * panels_.width,
                        places_.data(),
                        {.how = {.adds = adds}},
                        next_share(inputs + (point + 1) * input_pitch_, slopes + (point + 1) * slope_pitch_, panel)});
    });
    if (sums)
      sum_rows(slopes + points_ * slope_pitch_, count, slope_row_, panels_.columns, adds,
               totals + points_ * total_pitch_);
  }

  /// Adds up the slices of a few input channels of one panel, and transforms them to the filter's gradient.
  void write(const buffers& data, int64_t panel, int64_t first, int64_t slices, square_range squares, bool adds) const {
    const int64_t count = lesser(depth, inputs_ - first);
    const int64_t width = panels_.width;
    float* const totals = static_cast<float*>(data.workspace) + (panel * inputs_ + first) * width;
    for (int64_t point = 0; slices > 1 && point < points_; ++point) {
      float* const own = totals + point * total_pitch_;
      sum_rows(own, slices, static_cast<int64_t>(part_pitch / sizeof(float)), count * width, false, own);
    }
    tap_block taps;
    float* cells[9];
    for (int64_t tap = 0; tap < 9; ++tap) cells[tap] = taps[filter_.offset(window_, 0, tap)];
    squares_.form.result(totals, total_pitch_, cells, count * width, {});
    for (int64_t column = 0; column < panels_.columns_in(panel); column += V::width) {
      repair(data.input<float>(0) + first, data.input<float>(1) + panel * width + column, squares, count, column,
             totals, taps);
    }
    panels_.unpack_taps(panel, taps[0], depth * panels<float>::widest, count, 9, data.output<float>() + first * 9,
                        filter_.output, adds);
  }

  /// Does by the direct method those of `count` input channels, and of a vector of output channels, whose gradients are
  /// in doubt. By chance a hundredth of the taps are small; an outlier or a channel that is nearly all zeros makes it
  /// many.
  [[gnu::noinline]] void repair(const float* x, const float* dy, square_range squares, int64_t count, int64_t column,
                                const float* totals, tap_block& taps) const {
    const int64_t width = panels_.width;
    gradient_doubt doubts[depth];
    V small(0);
    V sum(0);
    for (int64_t input = 0; input < count; ++input) {
      const int64_t place = input * width + column;
      doubts[input] = {squares_.form, totals + place, total_pitch_, &taps[0][place], depth * panels<float>::widest};
      small = small + doubts[input].small;
      sum = sum + doubts[input].sum;
    }
    const bool is_finite = !sum.not_finite().any();
    constexpr std::make_integer_sequence<int, 9> nine_taps{};
    V exact[9];
    float items[V::width];
    const V repaired = V(count) <= small;
    for (int64_t lane = 0; repaired.any() && lane < V::width; ++lane) {
      small.store(items);
      if (items[lane] < static_cast<float>(count)) continue;
      for (int64_t first = 0; first < count; first += V::width) {
        squares_.correlate<true>(x + first, dy + lane, is_finite, squares.first, squares.end, exact, nine_taps);
        for (int64_t tap = 0; tap < 9; ++tap) {
          exact[tap].store(items);
          float* const to = taps[filter_.offset(window_, 0, tap)] + first * width + column + lane;
          for (int64_t input = 0; input < V::width; ++input) to[input * width] = items[input];
        }
      }
    }
    for (int64_t input = 0; input < count; ++input) {
      const V doubt = doubts[input].lost.times_plus(V(V::width), doubts[input].small);
      if (doubt.unless(repaired).sum() < V::width) continue;
      squares_.correlate<false>(x + input, dy, is_finite, squares.first, squares.end, exact, nine_taps);
      for (int64_t tap = 0; tap < 9; ++tap)
        exact[tap].store(taps[filter_.offset(window_, 0, tap)] + input * width + column);
    }
  }

  using V = lanes<float>;

  sliding window_;
  winograd_squares squares_;
  filter_view filter_;
  bool adds_;
  bool sums_;
  int64_t points_;
  int64_t inputs_;
  panels<float> panels_;
  team threads_;
  int64_t columns_;  ///< in whole panels
  // A pitch is from one point to the next, and a row from one square to the next.
  int64_t total_pitch_;
  int64_t totals_size_;
  bool is_sliced_;
  pieces blocks_;
  int64_t slices_;
  int64_t input_row_;
  int64_t input_pitch_;
  int64_t slope_row_;
  int64_t slope_pitch_;
  int64_t scratch_size_;
  vector<int64_t> rows_;
  vector<int64_t> places_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

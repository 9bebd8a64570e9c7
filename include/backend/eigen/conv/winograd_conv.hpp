#pragma once

#include "conv_direct.hpp"
#include "winograd_squares.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Forward or towards the input. At each point, a tile is a few squares by a panel of channels.
///
/// A thread takes a block of squares through all three stages, one slab of output channels at a time, within its cache.
/// If there are too few squares for that, a few threads each transform them all and take some of the slabs, which costs
/// less than reading each other's caches. Many threads share each stage of one block.
///
/// The direct method takes the squares that the guard turns down, and all of them if it turns the filter down. So the
/// packed weights start with those of that method, and a gain for each input channel.
class winograd_conv final : public launcher {
 public:
  [[TENON_COLD]] winograd_conv(const convolution& how, bool backward, bool has_bias, const problem& task,
                               const tile_kind<float>& kind, const winograd_form& form)
      : winograd_conv(correlations_of(how, backward, task)[0], has_bias, task, kind, form) {
    direct_ = new direct_conv<float>(how, backward, has_bias, task, kind);
    const size_t for_direct = direct_->workspace_bytes / static_cast<size_t>(workspace_parts) + 1;
    if (for_direct > part_pitch) want_parts(workspace_parts, for_direct);
  }

  /// To [panel, tap, input, column] for the direct method, and then to [slab, point, panel, input, column].
  void pack(const buffers& data) override {
    const int64_t parts = divide_up(inputs_, depth);
    threads_.share(panels_.count * parts, [&](int64_t item, int /*member*/) {
      const int64_t panel = item / parts;
      const int64_t first = item % parts * depth;
      const int64_t count = lesser(depth, inputs_ - first);
      const int64_t width = panels_.width;
      float taps[9][depth * panels<float>::widest];
      const float* cells[9];
      gather_taps(data.input<float>(0), panel, first, count, taps);
      for (int64_t tap = 0; tap < 9; ++tap) {
        cells[tap] = taps[tap];
        const int64_t row = (first / channels_ * 9 + tap) * channels_ + first % channels_;
        std::memcpy(data.output<float>() + (panel * 9 * inputs_ + row) * width, taps[tap],
                    static_cast<size_t>(count * width) * sizeof(float));
      }
      surveys_.data()[item] =
          filter_survey::of(cells, count, width, panels_.columns_in(panel), std::make_integer_sequence<int, 9>{});
      float* const slab =
          data.output<float>() + direct_size_ + round_up(inputs_, 16) + panel / slabs_.length * points_ * weight_pitch_;
      squares_.form.other(cells, slab + (panel % slabs_.length * inputs_ + first) * width, weight_pitch_, count * width,
                          nullptr);
    });
    write_gains(data.output<float>() + direct_size_);
  }

  void run(const buffers& data) override {
    if (data.input<float>(1)[direct_size_] < 0) return direct_->run(data);
    if (shares_stages_) return run_block(data, threads_, 0, {0, slabs_.count}, 0);
    threads_.share(blocks_.count * slab_parts_, [&](int64_t item, int member) {
      const int64_t part = item % slab_parts_;
      run_block(data, {}, item / slab_parts_,
                {slabs_.count * part / slab_parts_, slabs_.count * (part + 1) / slab_parts_}, member);
    });
  }

 private:
  static constexpr int64_t slab_columns = 32;
  static constexpr int64_t least_squares = 24;
  static constexpr int64_t few_threads = 4;
  static constexpr int64_t depth = filter_survey::most_inputs;  ///< the input channels that are packed together

  [[TENON_COLD]] winograd_conv(const correlation& whole, bool has_bias, const problem& task,
                               const tile_kind<float>& kind, const winograd_form& form)
      : squares_(form, whole.window, with_three_spatial_axes(task.in[0]), whole.out),
        window_(whole.window),
        filter_(whole.filter),
        has_bias_(has_bias),
        epilogue_(task.epilogue),
        points_(form.points()),
        inputs_(squares_.inputs()),
        channels_(task.in[0].extents[1]),
        panels_(kind, whole.out.extents[1]),
        slabs_(panels_.count, slab_columns / kind.width),
        threads_(task.options, whole.out.size() * (1 + inputs_ / 4)) {
    const int64_t count = squares_.count();
    const int64_t members = threads_.size();
    // Enough squares to repay fetching the weights, and no more than L2 holds if that is enough.
    const int64_t most = inputs_ <= 64 ? least_squares : 2 * least_squares;
    const bool has_few = members > 1 && count < members * least_squares;
    if (has_few && members <= few_threads && slabs_.count % members == 0) slab_parts_ = members;
    shares_stages_ = has_few && slab_parts_ == 1;
    blocks_ = pieces(count, has_few ? count : divide_up(count, round_up(divide_up(count, most), members)), 2);
    const int64_t columns = slabs_.length * kind.width;
    rows_ = multiples(blocks_.length, row_pitch(inputs_, sizeof(float)));
    places_ = multiples(blocks_.length, columns);
    input_pitch_ = odd_lines(blocks_.length * row_pitch(inputs_, sizeof(float)), sizeof(float));
    product_pitch_ = odd_lines(blocks_.length * columns, sizeof(float));
    weight_pitch_ = odd_lines(inputs_ * columns, sizeof(float));
    const int64_t scratch =
        points_ * (input_pitch_ + product_pitch_ * (shares_stages_ ? slabs_.count : 1)) + round_up(blocks_.length, 16);
    want_parts(shares_stages_ ? 1 : threads_.size(), static_cast<size_t>(scratch) * sizeof(float));
    packed_input = 1;
    direct_size_ = panels_.count * 9 * inputs_ * kind.width;
    packed_bytes = static_cast<size_t>(direct_size_ + round_up(inputs_, 16) + slabs_.count * points_ * weight_pitch_) *
                   sizeof(float);
    surveys_ = vector<filter_survey>(static_cast<size_t>(panels_.count * divide_up(inputs_, depth)));
    for (int64_t tap = 0; tap < window_.cells(); ++tap)
      taps_.push_back(cell_at(tap % 9 / 3, tap % 3) + tap / 9 * channels_);
    note = text({squares_.note(), panels_.note()});
    signature = text({note, axes_of(inputs_, panels_.columns), filter_.spelled(window_)});
  }

  /// How much each input channel weighs in the outputs, up to 1. The first is negative if the filter doesn't suit.
  void write_gains(float* gains) const {
    const int64_t parts = divide_up(inputs_, depth);
    int64_t zeros = 0;
    bool is_even = true;
    float largest = 0;
    for (int64_t item = 0; item < panels_.count * parts; ++item) {
      const filter_survey& part = surveys_.data()[item];
      zeros += part.zero_count;
      is_even &= part.is_even;
      for (int64_t first = item % parts * depth, input = first; input < lesser(first + depth, inputs_); ++input) {
        const float size = part.input_sizes[input - first];
        gains[input] = item < parts || gains[input] < size ? size : gains[input];
        largest = largest < size ? size : largest;
      }
    }
    // The least gain keeps the guard's limit on magnitudes below overflow.
    for (int64_t input = 0; input < inputs_; ++input) gains[input] = std::fmax(gains[input] / largest, 0x1p-20F);
    if (!is_even || zeros > filter_survey::most_zeros(9 * inputs_ * panels_.columns)) gains[0] = -1;
  }

  /// [tap, input, column] for `count` inputs of a panel.
  void gather_taps(const float* w, int64_t panel, int64_t first, int64_t count,
                   float (&taps)[9][depth * panels<float>::widest]) const {
    const auto offset = [&](int64_t tap) { return filter_.offset(window_, 0, first / channels_ * 9 + tap); };
    w += first % channels_ * filter_.input;
    const int64_t lowest = lesser(offset(0), offset(8));
    float* targets[9];
    const bool are_neighbours = greater(offset(0), offset(8)) - lowest == 8 && filter_.tap[1] * filter_.tap[2] == 3;
    for (int64_t tap = 0; tap < 9; ++tap) {
      are_neighbours ? void(targets[offset(tap) - lowest] = taps[tap])
                     : panels_.pack(panel, w + offset(tap), count, filter_.input, filter_.output, taps[tap]);
    }
    if (are_neighbours) panels_.pack_taps(panel, w + lowest, count, filter_.input, filter_.output, {targets, 9});
  }

  /// Where a square that was copied has a cell.
  [[nodiscard]] int64_t cell_at(int64_t row, int64_t column) const {
    return (row * (squares_.form.outputs + 2) + column) * input_pitch_;
  }

  [[nodiscard]] int64_t columns_in(int64_t slab) const {
    return lesser(slabs_.length * panels_.width, panels_.columns - slabs_.first(slab) * panels_.width);
  }

  [[gnu::noinline]] void run_block(const buffers& data, const team& threads, int64_t block, interval slabs,
                                   int member) const {
    const int64_t first = blocks_.first(block);
    const int64_t count = blocks_.size(block);
    float* const is_transformed = part_of<float>(data, member);
    float* const inputs = is_transformed + round_up(blocks_.length, 16);
    float* const products = inputs + points_ * input_pitch_;
    threads.share(count, [&](int64_t square, int /*member*/) {
      is_transformed[square] = squares_.transform_or_copy(data.input<float>(0), data.input<float>(1) + direct_size_,
                                                          first + square, inputs + rows_.data()[square], input_pitch_)
                                   ? 1
                                   : 0;
    });
    const int64_t together = shares_stages_ ? slabs_.count : 1;
    for (int64_t start = slabs.first; start < slabs.end; start += together) {
      threads.share(together * points_, [&](int64_t item, int /*member*/) {
        if (!shares_stages_) {
          const int64_t column = slabs_.first(start) * panels_.width;
          squares_.fetch(false, data.output<float>() + column, columns_in(start), first, count, item, points_);
          squares_.fetch(true, data.input<float>(0), inputs_, first + count, count, start * points_ + item,
                         slabs_.count * points_);
        }
        const float* weights =
            data.input<float>(1) + direct_size_ + round_up(inputs_, 16) + (start * points_ + item) * weight_pitch_;
        for (int64_t panel = 0; panel < slabs_.size(start + item / points_); ++panel) {
          const float* const own = std::exchange(weights, weights + inputs_ * panels_.width);
          panels_.multiply({inputs + item % points_ * input_pitch_,
                            rows_.data(),
                            count,
                            one_segment,
                            inputs_,
                            1,
                            own,
                            panels_.width,
                            products + item * product_pitch_ + panel * panels_.width,
                            places_.data(),
                            {},
                            {weights, static_cast<size_t>(inputs_ * panels_.width)}});
        }
      });
      threads.share(together * count, [&](int64_t item, int /*member*/) {
        if (is_transformed[item % count] == 0) {
          return write_directly(data, first + item % count, start + item / count, inputs + rows_.data()[item % count]);
        }
        write(data, first + item % count, start + item / count,
              products + item / count * points_ * product_pitch_ + places_.data()[item % count]);
      });
    }
  }

  void write(const buffers& data, int64_t square, int64_t slab, const float* products) const {
    const int64_t column = slabs_.first(slab) * panels_.width;
    float unwanted[greater(slab_columns, panels<float>::widest)] = {};
    float* cells[winograd_form::most_points];
    squares_.list_outputs(square, data.output<float>() + column, unwanted, const_cast<const float**>(cells));
    squares_.form.result(products, product_pitch_, cells, columns_in(slab),
                         tile_epilogue<float>::of(data, has_bias_, epilogue_, panels_.columns).from(column));
  }

  [[gnu::noinline]] void write_directly(const buffers& data, int64_t square, int64_t slab, const float* copied) const {
    const int64_t side = squares_.form.outputs;
    const float* cells[winograd_form::most_points];
    squares_.list_outputs(square, data.output<float>(), nullptr, cells);
    int64_t rows[winograd_form::most_points];
    int64_t places[winograd_form::most_points];
    int64_t count = 0;
    for (int64_t cell = 0; cell < side * side; ++cell) {
      if (cells[cell] == nullptr) continue;
      rows[count] = cell_at(cell / side, cell % side);
      places[count++] = cells[cell] - data.output<float>();
    }
    for (int64_t panel = slabs_.first(slab); panel < slabs_.end(slab); ++panel) {
      const int64_t column = panel * panels_.width;
      panels_.multiply({copied, rows, count, taps_, channels_, 1, data.input<float>(1) + column * 9 * inputs_,
                        panels_.width, data.output<float>() + column, places,
                        tile_epilogue<float>::of(data, has_bias_, epilogue_, panels_.columns).from(column)},
                       panel);
    }
  }

  winograd_squares squares_;
  sliding window_;
  filter_view filter_;
  bool has_bias_;
  epilogue epilogue_;
  int64_t points_;
  int64_t inputs_;
  int64_t channels_;  ///< those of one plane
  panels<float> panels_;
  pieces slabs_;  ///< of panels
  team threads_;
  bool shares_stages_ = false;
  int64_t slab_parts_ = 1;
  pieces blocks_;
  vector<int64_t> rows_;
  vector<int64_t> places_;
  // From one point to the next.
  int64_t input_pitch_ = 0;
  int64_t product_pitch_ = 0;
  int64_t weight_pitch_ = 0;
  int64_t direct_size_ = 0;  ///< of that method's weights
  vector<int64_t> taps_;     ///< from the first cell of a window in a square that was copied
  vector<filter_survey> surveys_;
  launcher_ptr direct_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

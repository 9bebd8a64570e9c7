#pragma once

#include "conv_bands.hpp"
#include "tile.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// A tile is a few (tap, input channel) pairs by a panel of output channels, summed over the pixels of a band. The
/// bands are cut into slices, each with totals of its own, which are added at the end. A panel's totals end in one more
/// row, for the sums of dy that are the bias gradient.
template <class T>
class conv_weight_gradient final : public launcher {
 public:
  [[gnu::cold]] conv_weight_gradient(const convolution& how, const problem& task)
      : bands_(how.window.in_three_axes(), how.groups, with_three_spatial_axes(task.in[0]),
               with_three_spatial_axes(task.in[1]), sizeof(T)),
        filter_(task.out[0], how),
        panels_(task.out[0].extents[0] / how.groups),
        threads_(task.options, task.in[1].size() * (1 + bands_.depth() / products_per_work)),
        panel_size_((bands_.depth() + 1) * panels_.width),
        slice_size_(how.groups * panels_.count * panel_size_),
        adds_(task.finish == epilogue::add),
        sums_(task.finish == epilogue::channel_sums) {
    const int64_t wanted = task.options.deterministic ? deterministic_parts
                           : threads_.size() == 1     ? 1
                                                      : 4 * int64_t{threads_.size()};
    // A large filter is shared out by panels before slices, or its totals would outweigh the data.
    panel_blocks_ =
        pieces(panels_.count, slice_size_ > large_filter ? divide_up(panels_.count, wanted) : panels_.count);
    slices_ = pieces(bands_.count(), divide_up(bands_.count(), divide_up(wanted, how.groups * panel_blocks_.count)));
    for (int64_t row = 0; row < bands_.most_rows(); ++row) row_starts_.push_back(row * bands_.row_step());
    stretches_ = pieces(bands_.out.extents[4], conv_bands::band_pixels);
    scratch_size_ = bands_.buffer_size() + bands_.most_rows() * stretches_.length * panels_.width;
    settles_ = slices_.length * stretches_.count > most_passes;
    workspace_bytes = static_cast<size_t>(scratch_size_ * threads_.size() + slice_size_ * slices_.count) * sizeof(T);
    if (settles_) workspace_bytes += static_cast<size_t>(slice_size_ * slices_.count) * sizeof(double);
    note = text({"direct, tiles of ", panels_.rows, " x ", panels_.width, ", ", slices_.count, " slices"});
  }

  void run(const buffers& data) override {
    T* totals = static_cast<T*>(data.workspace) + scratch_size_ * threads_.size();
    const int64_t blocks = panel_blocks_.count;
    threads_.share(slices_.count * bands_.groups * blocks, [&](int64_t item, int member) {
      add_slice(data, item / blocks / bands_.groups, item / blocks % bands_.groups, item % blocks,
                static_cast<T*>(data.workspace) + member * scratch_size_, totals);
    });
    threads_.share(bands_.groups * panels_.count,
                   [&](int64_t item, int /*member*/) { unpack_panel(totals, item, data); });
  }

 private:
  static constexpr int64_t deterministic_parts = 16;
  static constexpr int64_t large_filter = 65536;

  /// One running total would stall in a long sum. After this many tiles, each of about a band's pixels, it moves to a
  /// double.
  static constexpr int64_t most_passes = 64;

  void add_slice(const buffers& data, int64_t slice, int64_t group, int64_t block, T* buffer, T* all_totals) const {
    const int64_t start = slice * slice_size_ + (group * panels_.count + panel_blocks_.first(block)) * panel_size_;
    T* totals = all_totals + start;
    double* settled = settles_ ? reinterpret_cast<double*>(all_totals + slices_.count * slice_size_) + start : nullptr;
    T* packed = buffer + bands_.buffer_size();
    const int64_t passes = slices_.size(slice) * stretches_.count;
    for (int64_t pass = 0; pass < passes; ++pass) {
      const conv_bands::band band = bands_[slices_.first(slice) + pass / stretches_.count];
      const int64_t column = stretches_.first(pass % stretches_.count);
      const int64_t length = stretches_.size(pass % stretches_.count);
      if (column == 0) bands_.gather(band, group, data.in[0], buffer);
      const T* dy =
          data.input<T>(1) + bands_.output_offset(band) + column * bands_.out.strides[4] + group * panels_.columns;
      for (int64_t panel = 0; panel < panel_blocks_.size(block); ++panel) {
        panels_.pack(panel_blocks_.first(block) + panel, dy, band.rows * length, bands_.out.strides[4], 1, packed);
        multiply(buffer + column * bands_.column_step(), packed, band.rows, length, pass % most_passes > 0,
                 totals + panel * panel_size_);
      }
      if (settled == nullptr || ((pass + 1) % most_passes > 0 && pass + 1 < passes)) continue;
      for (int64_t place = 0; place < panel_blocks_.size(block) * panel_size_; ++place) {
        settled[place] = (pass < most_passes ? 0 : settled[place]) + totals[place];
        totals[place] = static_cast<T>(settled[place]);
      }
    }
  }

  void multiply(const T* buffer, const T* packed, int64_t rows, int64_t length, bool adds, T* totals) const {
    tile<T> job{{},      {},
                0,       {row_starts_.data(), static_cast<size_t>(rows)},
                length,  bands_.column_step(),
                packed,  panels_.width,
                nullptr, adds,
                false};
    for (const int64_t tap : bands_.taps) {
      for (int64_t channel = 0; channel < bands_.channels; ++channel, totals += panels_.width) {
        job.rows[job.row_count] = buffer + tap + channel;
        job.out[job.row_count] = totals;
        if (++job.row_count < panels_.rows) continue;
        panels_.multiply(job);
        job.row_count = 0;
      }
    }
    if (job.row_count > 0) panels_.multiply(job);
    if (sums_) sum_rows(job.panel, rows * job.length, panels_.width, adds, totals);
  }

  /// totals = the sum of `count` rows of a panel's width, plus what it holds if `adds`.
  [[gnu::noinline]] void sum_rows(const T* first, int64_t count, int64_t pitch, bool adds, T* totals) const {
    using V = lanes<T>;
    for (int64_t column = 0; column < panels_.width; column += V::width) {
      V even(0);
      V odd(0);
      for (int64_t row = 0; row < count; row += 2) {
        even = even + V::load(first + row * pitch + column);
        if (row + 1 < count) odd = odd + V::load(first + (row + 1) * pitch + column);
      }
      (adds ? even + odd + V::load(totals + column) : even + odd).store(totals + column);
    }
  }

  /// Adds up the slices of one panel of one group, and writes them in the filter's layout.
  void unpack_panel(const T* totals, int64_t item, const buffers& data) const {
    T* dw = data.output<T>();
    T row[most_tile_vectors * lanes<T>::width];
    const int64_t panel = item % panels_.count;
    totals += item * panel_size_;
    for (int64_t tap = 0; tap < bands_.window.cells(); ++tap) {
      T* to = dw + filter_.offset(bands_.window, item / panels_.count, tap) + panel * panels_.width * filter_.output;
      for (int64_t channel = 0; channel < bands_.channels; ++channel, totals += panels_.width) {
        sum_rows(totals, slices_.count, slice_size_, false, row);
        for (int64_t column = 0; column < panels_.columns_in(panel); ++column) {
          T& weight = to[channel * filter_.input + column * filter_.output];
          weight = adds_ ? weight + row[column] : row[column];
        }
      }
    }
    if (!sums_) return;
    sum_rows(totals, slices_.count, slice_size_, false, row);
    std::memcpy(data.output<T>(1) + item / panels_.count * panels_.columns + panel * panels_.width, row,
                static_cast<size_t>(panels_.columns_in(panel)) * sizeof(T));
  }

  conv_bands bands_;
  filter_view filter_;
  panels<T> panels_;
  team threads_;
  int64_t panel_size_;
  int64_t slice_size_;
  bool adds_;
  bool sums_;
  int64_t scratch_size_ = 0;
  pieces panel_blocks_;
  pieces slices_;
  pieces stretches_;  ///< of a row; several only if a band is one row
  bool settles_ = false;
  vector<int64_t> row_starts_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

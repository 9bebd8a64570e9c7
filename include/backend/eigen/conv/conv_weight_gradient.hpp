#pragma once

#include "channelwise_band.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// A tile is a few (tap, input channel) pairs by a panel of output channels, summed over the pixels of a band. The
/// bands are cut into slices, each with totals of its own, which are added at the end. A panel's totals end in one more
/// row, for the sums of dy that are the bias gradient. Given a kernel for narrow groups, it takes that in place of
/// tiles, and all groups are the columns of one.
template <class T>
class conv_weight_gradient final : public launcher {
 public:
  [[TENON_COLD]] conv_weight_gradient(const convolution& how, const problem& task, const tile_kind<T>& kind,
                                      channelwise_kernel<T> by_channel = nullptr)
      : by_channel_(by_channel),
        groups_(by_channel != nullptr ? 1 : how.groups),
        inputs_(task.out[0].extents[1]),
        depth_(how.window.cells() * inputs_),
        bands_(how.window.in_three_axes(), groups_, with_three_spatial_axes(task.in[0]),
               with_three_spatial_axes(task.in[1]), conv_bands::most_pixels,
               pixel_pitch(task.in[0].extents[1] / groups_, how.window.in_three_axes().along[2].stride)),
        filter_(task.out[0], how),
        panels_(kind, task.out[0].extents[0] / groups_),
        threads_(task.options, task.in[1].size() * (1 + depth_ / products_per_work)),
        panel_size_((depth_ + 1) * panels_.width),
        slice_size_(groups_ * panels_.count * panel_size_),
        adds_(task.epilogue.adds),
        sums_(task.fuses("bias_gradient")),
        places_(multiples(depth_, panels_.width)) {
    const int64_t wanted = task.options.deterministic ? deterministic_parts
                           : threads_.size() == 1     ? 1
                                                      : (slice_size_ > large_filter ? 1 : 4) * int64_t{threads_.size()};
    // A large filter is shared out by panels before slices, or its totals would outweigh the data.
    panel_blocks_ =
        pieces(panels_.count, slice_size_ > large_filter ? divide_up(panels_.count, wanted) : panels_.count);
    const int64_t plane = bands_.out.extents[3] * bands_.out.extents[4];
    const bool are_planes = by_channel == nullptr && plane > 0 && bands_.most_rows() * bands_.most_columns() == plane;
    passes_ = pieces(bands_.count(), are_planes ? conv_bands::most_pixels / plane : 1);
    slices_ = pieces(passes_.count, divide_up(passes_.count, divide_up(wanted, groups_ * panel_blocks_.count)));
    for (int copied = 0; copied < 2; ++copied) {
      const conv_bands::spacing& spacing = bands_.spacings[copied];
      for (int64_t row = 0; row < passes_.length * bands_.most_rows(); ++row) {
        row_starts_[copied].push_back(row / bands_.most_rows() * bands_.buffer_size() +
                                      row % bands_.most_rows() * bands_.step(spacing, 1));
      }
      for (int64_t row = 0; row < depth_; ++row)
        terms_[copied].push_back(bands_.distance(spacing, row / inputs_) + row % inputs_);
    }
    scratch_size_ = by_channel != nullptr
                        ? round_up(panel_blocks_.length * panel_size_, 16)
                        : passes_.length * (bands_.buffer_size() +
                                            round_up(bands_.most_rows() * bands_.most_columns() * panels_.width, 16));
    settles_ = slices_.length > most_passes;
    workspace_bytes =
        static_cast<size_t>(scratch_size_ * threads_.size() + slice_size_ * greater(slices_.count, 1)) * sizeof(T);
    if (settles_) workspace_bytes += static_cast<size_t>(slice_size_ * slices_.count + 1) * sizeof(double);
    note = text({by_channel != nullptr ? "channel by channel" : text({"direct, ", panels_.note()}), ", ", slices_.count,
                 " slices"});
  }

  void run(const buffers& data) override {
    T* totals = static_cast<T*>(data.workspace) + scratch_size_ * threads_.size();
    const int64_t blocks = panel_blocks_.count;
    threads_.share(slices_.count * groups_ * blocks, [&](int64_t item, int member) {
      add_slice(data, item / blocks / groups_, item / blocks % groups_, item % blocks,
                static_cast<T*>(data.workspace) + member * scratch_size_, totals);
    });
    if (unpacks_at_once()) return;
    threads_.share(groups_ * panels_.count,
                   [&](int64_t item, int /*member*/) { unpack_panel(totals + item * panel_size_, item, data); });
  }

 private:
  static constexpr int64_t deterministic_parts = 16;
  static constexpr int64_t large_filter = 65536;

  /// One running total would stall in a long sum. After this many passes it moves to a double.
  static constexpr int64_t most_passes = 64;

  /// A tile goes from pixel to pixel, and a large power of two between them would leave it a few sets of the cache.
  static int64_t pixel_pitch(int64_t channels, int64_t stride) {
    return channels * stride * int64_t{sizeof(T)} % 512 == 0 ? odd_lines(channels, sizeof(T)) : 0;
  }

  /// What the next band reads is asked for while this one is multiplied: x during the last panel, if there are several,
  /// and dy during the others.
  static span<const T> share_of(int64_t panel, int64_t count, span<const T> x, span<const T> dy) {
    if (count == 1) return x.size() > dy.size() ? x : dy;
    const size_t size = dy.size() / static_cast<size_t>(count - 1);
    return panel + 1 == count ? x : span<const T>(dy.data() + static_cast<size_t>(panel) * size, size);
  }

  /// Whether a panel is unpacked as soon as its last pass is done, while it is in the cache.
  [[nodiscard]] bool unpacks_at_once() const { return slices_.count == 1 && !settles_ && by_channel_ == nullptr; }

  void add_slice(const buffers& data, int64_t slice, int64_t group, int64_t block, T* buffer, T* all_totals) const {
    const int64_t start = slice * slice_size_ + (group * panels_.count + panel_blocks_.first(block)) * panel_size_;
    T* totals = all_totals + start;
    double* settled =
        settles_ ? reinterpret_cast<double*>(all_totals + round_up(slices_.count * slice_size_, 2)) + start : nullptr;
    for (int64_t pass = 0; pass < slices_.size(slice); ++pass) {
      const bool adds = pass % most_passes > 0;
      by_channel_ != nullptr ? add_by_channel(data, slices_.first(slice) + pass, block, adds, buffer, totals)
                             : add_by_tiles(data, slices_.first(slice) + pass, group, block, adds, buffer, totals);
      if (settled == nullptr || ((pass + 1) % most_passes > 0 && pass + 1 < slices_.size(slice))) continue;
      for (int64_t place = 0; place < panel_blocks_.size(block) * panel_size_; ++place) {
        settled[place] = (pass < most_passes ? 0 : settled[place]) + totals[place];
        totals[place] = static_cast<T>(settled[place]);
      }
    }
  }

  /// A band is summed by itself, as in a tile.
  void add_by_channel(const buffers& data, int64_t band, int64_t block, bool adds, T* buffer, T* totals) const {
    const int64_t size = panel_blocks_.size(block) * panel_size_;
    T* const sums = adds ? buffer : totals;
    std::memset(sums, 0, static_cast<size_t>(size) * sizeof(T));
    by_channel_({bands_,
                 bands_[band],
                 {panel_blocks_.first(block), panel_blocks_.end(block)},
                 inputs_,
                 data.input<T>(0),
                 static_cast<T*>(data.in[1]),
                 sums,
                 panel_size_,
                 {bands_.new_input(data.input<T>(0), band + 1), bands_.output_of(data.input<T>(1), band + 1)}});
    if (adds) sum_rows(sums, 1, 0, size, true, totals);
  }

  void add_by_tiles(const buffers& data, int64_t pass, int64_t group, int64_t block, bool adds, T* buffer,
                    T* totals) const {
    const int64_t first_panel = panel_blocks_.first(block);
    T* const packed = buffer + passes_.length * bands_.buffer_size();
    conv_bands::band band = bands_[passes_.first(pass)];
    const int64_t offset = passes_.size(pass) > 1 ? -1 : bands_.input_offset(band, group);
    const int copied = offset < 0 ? 1 : 0;
    for (int64_t each = 0; offset < 0 && each < passes_.size(pass); ++each)
      bands_.gather(bands_[passes_.first(pass) + each], group, data.input<T>(0), buffer + each * bands_.buffer_size());
    band.rows *= passes_.size(pass);
    const T* const x = offset < 0 ? buffer : data.input<T>(0) + offset;
    const T* const dy = data.input<T>(1) + bands_.output_offset(band) + group * panels_.columns;
    const int64_t pixels = band.rows * band.columns;
    const int64_t pitch = bands_.out.strides[4];
    const span<const T> next_x = bands_.new_input(data.input<T>(0), passes_.end(pass));
    for (int64_t panel = first_panel; panel < panel_blocks_.end(block); ++panel) {
      T* const own = totals + (unpacks_at_once() && passes_.count == 1 ? 0 : panel - first_panel) * panel_size_;
      // Narrow rows of dy are near enough to each other as they are.
      const bool packs = pitch > 4 * panels_.width || panels_.columns_in(panel) < panels_.width;
      if (packs) panels_.pack(panel, dy, pixels, pitch, 1, packed);
      const T* const slopes = packs ? packed : dy + panel * panels_.width;
      // Tiles leave out the columns that only fill a panel, and the slices are added up whole.
      if (!adds && panels_.columns_in(panel) < panels_.width)
        std::memset(own, 0, static_cast<size_t>(panel_size_) * sizeof(T));
      panels_.multiply({x,
                        terms_[copied].data(),
                        depth_,
                        {row_starts_[copied].data(), static_cast<size_t>(band.rows)},
                        band.columns,
                        bands_.step(bands_.spacings[copied], 2),
                        slopes,
                        packs ? panels_.width : pitch,
                        own,
                        places_.data(),
                        {.how = {.adds = adds}},
                        share_of(panel - first_panel, panel_blocks_.size(block), next_x,
                                 {dy + pixels * pitch, static_cast<size_t>(pixels * pitch)})},
                       panel);
      if (sums_)
        sum_rows(slopes, pixels, packs ? panels_.width : pitch, panels_.width, adds, own + depth_ * panels_.width);
      if (unpacks_at_once() && pass + 1 == passes_.count) unpack_panel(own, group * panels_.count + panel, data);
    }
  }

  /// Adds up the slices of one panel of one group, and writes them in the filter's layout.
  void unpack_panel(T* totals, int64_t item, const buffers& data) const {
    const int64_t panel = item % panels_.count;
    const int64_t width = panels_.width;
    const int64_t cells = bands_.window.cells();
    if (slices_.count != 1)
      sum_rows(totals, slices_.count, slice_size_, (sums_ ? depth_ + 1 : depth_) * width, false, totals);
    // A flipped filter's first tap is its last in memory.
    const int64_t tap_pitch = filter_.start > 0 ? -inputs_ * width : inputs_ * width;
    panels_.unpack_taps(panel, totals - filter_.start * tap_pitch, tap_pitch, inputs_, cells,
                        data.output<T>() + item / panels_.count * filter_.group, filter_.output, adds_);
    if (!sums_) return;
    std::memcpy(data.output<T>(1) + item / panels_.count * panels_.columns + panel * width, totals + depth_ * width,
                panels_.bytes_in(panel));
  }

  channelwise_kernel<T> by_channel_;
  int64_t groups_;
  int64_t inputs_;  ///< the channels that each output reads
  int64_t depth_;
  conv_bands bands_;
  filter_view filter_;
  panels<T> panels_;
  team threads_;
  int64_t panel_size_;
  int64_t slice_size_;
  bool adds_;
  bool sums_;
  vector<int64_t> places_;
  // For each of the bands' spacings.
  vector<int64_t> row_starts_[2];
  vector<int64_t> terms_[2];
  int64_t scratch_size_ = 0;
  pieces panel_blocks_;
  pieces passes_;  ///< of bands: a tile goes through several if they are small planes
  pieces slices_;  ///< of passes
  bool settles_ = false;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

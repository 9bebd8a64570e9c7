#pragma once

#include "../fusion/block_epilogue.hpp"
#include "../gemm/dot_tile.hpp"
#include "conv_bands.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Direct channels-last convolution, forward or towards the input: a tile is a few pixels by a panel of channels.
template <class T, class Out = T>
class direct_conv final : public blockwise_launcher {
 public:
  using dot_kernel = void (*)(const strip<T, Out>&);

  /// `by_dots` may be null.
  [[TENON_COLD]] direct_conv(const convolution& how, bool backward, bool has_bias, const problem& task,
                             const tile_kind<T, Out>& kind, dot_kernel by_dots = nullptr)
      : has_bias_(has_bias),
        epilogue_(task.epilogue),
        groups_(how.groups),
        inputs_(task.in[0].extents[1] / how.groups),
        panels_(kind, task.out[0].extents[1] / groups_),
        threads_(task.options,
                 task.out[0].size() * (1 + task.in[1].size() / task.out[0].extents[1] / products_per_work)),
        gathered_(threads_.size()),
        cells_(task.in[1].is_row_major() ? how.window.cells() : 0),
        targets_(static_cast<size_t>(cells_ * threads_.size())),
        bias_(in_pairs && has_bias && !epilogue_.scales ? static_cast<size_t>(panels_.columns) : 0) {
    const vector<correlation> parts = correlations_of(how, backward, task);
    if (dot_tile<T>::suits(panels_.columns, inputs_,
                           parts.empty() ? 0 : inputs_ * how.window.cells() / static_cast<int64_t>(parts.size())))
      by_dots_ = by_dots;
    note = text({"direct, ", by_dots_ != nullptr ? "dot products" : panels_.note()});
    signature = text({note, axes_of(groups_, inputs_, panels_.columns)});
    // AMX adds in another order, and takes only long bands.
    const int64_t cuts_for = in_pairs && task.options.deterministic ? 4 : threads_.size();
    for (const correlation& part : parts) add_phase(part, task.in[0], cuts_for);
    members = threads_.size();
    if (!backward && !in_pairs) over_rows = phases_[0].bands.over_rows();
    packed_input = 1;
    want_parts(threads_.size(), static_cast<size_t>(buffer_size_) * sizeof(T));
  }

  void pack(const buffers& data) override {
    threads_.share(phases_.empty() ? 0 : groups_ * panels_.count, [&](int64_t item, int member) {
      const T* const group = data.input<T>(0) + item / panels_.count * phases_[0].filter.group;
      const span<T*> targets(targets_.data() + member * cells_, static_cast<size_t>(cells_));
      for (T*& each : targets) each = nullptr;
      for (const phase& part : phases_) {
        T* to = data.output<T>() + part.packed_start + item * part.panel_size;
        for (int64_t tap = 0; tap < part.bands.window.cells(); ++tap, to += inputs_ * panels_.width) {
          const int64_t offset = part.filter.offset(part.bands.window, 0, tap);
          if (cells_ > 1) {
            targets.data()[offset] = to;
          } else {
            panels_.pack(item % panels_.count, group + offset, inputs_, part.filter.input, part.filter.output, to);
          }
        }
      }
      if (cells_ > 1)
        panels_.pack_taps(item % panels_.count, group, inputs_, phases_[0].filter.input, phases_[0].filter.output,
                          targets);
      for (const phase& part : phases_) {
        if (by_dots_ != nullptr)
          dot_tile<T>::turn(data.output<T>() + part.packed_start + item * part.panel_size, part.panel_size);
      }
    });
  }

  void run(const buffers& data) override {
    if constexpr (in_pairs) {
      for (size_t place = 0; place < bias_.size(); ++place) bias_[place] = static_cast<T>(data.input<Out>(2)[place]);
    }
    for (const phase& part : phases_) {
      gathered_.forget();
      threads_.share(part.bands.count() * groups_ * part.panel_blocks.count, [&](int64_t item, int member) {
        const int64_t number = item / part.panel_blocks.count;
        const int64_t block = item % part.panel_blocks.count;
        multiply(data, part, part.bands[number / groups_], number % groups_,
                 {part.panel_blocks.first(block), part.panel_blocks.end(block)}, number, member);
      });
    }
  }

  void run_rows(const buffers& data, int64_t image, interval rows) const override {
    phases_[0].bands.cover(image, rows, [&](const conv_bands::band& band) {
      for (int64_t group = 0; group < groups_; ++group)
        multiply(data, phases_[0], band, group, {0, panels_.count}, unnumbered, 0);
    });
  }

 private:
  static constexpr bool in_pairs = !std::is_same_v<T, Out>;
  static constexpr int64_t unnumbered = -1;

  /// How tiles find the input of a band.
  struct reading {
    vector<int64_t> pixels;
    vector<int64_t> segments{};
    int64_t length = 0;
    int64_t step = 1;
  };

  struct phase {
    conv_bands bands;
    filter_view filter;
    int64_t out_start;
    int64_t packed_start;
    int64_t panel_size;
    vector<reading> readings{};  ///< for each of the bands' spacings
    vector<int64_t> places{};
    pieces panel_blocks{};
  };

  [[TENON_COLD]] void add_phase(const correlation& part, const geometry& x, int64_t threads) {
    const slide& wide = part.window.along[2];
    const int64_t channels = x.extents[1] / groups_;
    const int64_t share = divide_up(part.out.size() / panels_.columns, 2 * threads);
    const int64_t all = part.out.size() / panels_.columns;
    int64_t pixels =
        conv_bands::pixels_for(channels * wide.stride * part.window.along[1].stride * int64_t{sizeof(T)}, share);
    // A few panels that don't go evenly among the threads are cut by pixels too.
    if (all <= pixels && all >= 40 && panels_.count < 4 * threads && panels_.count % threads != 0)
      pixels = divide_up(all, 2);
    phase& added = phases_.push_back(phase{{part.window, groups_, with_three_spatial_axes(x), part.out, pixels, 0},
                                           part.filter,
                                           part.out_start,
                                           static_cast<int64_t>(packed_bytes / sizeof(T)),
                                           part.window.cells() * inputs_ * panels_.width});
    const conv_bands& bands = added.bands;
    for (const conv_bands::spacing& spacing : bands.spacings) {
      reading& way = added.readings.push_back({bands.pixels(bands.step(spacing, 1), bands.step(spacing, 2))});
      // The taps along a row are one segment if they have one channel each, or if their channels follow each other.
      const int64_t tap_step = spacing.tap[2];
      const int64_t joined = inputs_ == 1 || tap_step == inputs_ ? wide.size : 1;
      for (int64_t tap = 0; tap < part.window.cells(); tap += joined)
        way.segments.push_back(bands.distance(spacing, tap));
      way.length = joined * inputs_;
      if (inputs_ == 1) way.step = tap_step;
    }
    added.places = bands.pixels(bands.out.strides[3], bands.out.strides[4]);
    added.panel_blocks =
        pieces(panels_.count,
               threads_.size() == 1 ? panels_.count : panels_.count * bands.count() * groups_ / threads_.many_parts());
    packed_bytes += static_cast<size_t>(groups_ * panels_.count * added.panel_size) * sizeof(T);
    signature += part.filter.spelled(part.window);
    buffer_size_ = greater(buffer_size_, bands.buffer_size());
  }

  /// `number` counts the groups of each band.
  void multiply(const buffers& data, const phase& part, const conv_bands::band& band, int64_t group, interval own,
                int64_t number, int member) const {
    const int64_t offset = part.bands.input_offset(band, group);
    T* const buffer = part_of<T>(data, member);
    if (offset < 0 && (number == unnumbered || gathered_.lacks(member, number))) {
      part.bands.gather(band, group, data.input<T>(0), buffer);
    }
    const reading& way = part.readings[offset < 0 ? 1 : 0];
    const T* const in = offset < 0 ? buffer : data.input<T>(0) + offset;
    Out* const out = data.output<Out>() + part.out_start + part.bands.output_offset(band);
    tile_epilogue<T> end = tile_epilogue<T>::of(data, has_bias_, epilogue_, groups_ * panels_.columns);
    if (in_pairs && !bias_.empty()) end.shift = bias_.data();
    span<const int64_t> segments = way.segments;
    int64_t skipped = 0;  // weights of a panel
    if (const int64_t planes = part.bands.window.along[0].size; planes > 1) {
      const interval met = part.bands.planes_met(band);
      const int64_t each = static_cast<int64_t>(segments.size()) / planes;
      segments = {segments.data() + met.first * each, static_cast<size_t>((met.end - met.first) * each)};
      skipped = met.first * (part.panel_size / planes);
    }
    for (int64_t panel = own.first; panel < own.end; ++panel) {
      const int64_t channel = group * panels_.columns + panel * panels_.width;
      const T* const weights = data.input<T>(1) + part.packed_start + (group * panels_.count + panel) * part.panel_size;
      strip<T, Out> job{in,
                        way.pixels.data(),
                        band.rows * band.columns,
                        segments,
                        way.length,
                        way.step,
                        weights + skipped,
                        panels_.width,
                        out + channel,
                        part.places.data(),
                        end.from(channel),
                        panel + 1 < panels_.count || part.bands.count() == 1 || number == unnumbered
                            ? span<const T>(weights + part.panel_size + skipped,
                                            segments.size() * static_cast<size_t>(way.length * panels_.width))
                            : part.bands.new_input(data.input<T>(0), number + 1)};
      job.end.columns = panels_.columns_in(panel);
      by_dots_ != nullptr ? by_dots_(job) : panels_.multiply(job, panel);
    }
    if (after == nullptr) return;
    const interval columns{group * panels_.columns + own.first * panels_.width,
                           group * panels_.columns + lesser(own.end * panels_.width, panels_.columns)};
    part.bands.hand_to(*after, data, band, columns, member);
  }

  bool has_bias_;
  epilogue epilogue_;
  int64_t groups_;
  int64_t inputs_;  ///< the channels that each output reads
  panels<T, Out> panels_;
  dot_kernel by_dots_ = nullptr;
  team threads_;
  held_bands gathered_;
  int64_t cells_;       ///< of the window, if the filter has them side by side, and else 0
  vector<T*> targets_;  ///< for each thread: where it packs each of those
  vector<T> bias_;      ///< widened, if it comes as `Out`
  vector<phase> phases_;
  int64_t buffer_size_ = 0;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

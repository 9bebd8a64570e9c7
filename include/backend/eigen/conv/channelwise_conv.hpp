#pragma once

#include <bit>

#include "channelwise_band.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Narrow groups, forward or towards the input.
template <class T>
class channelwise_conv final : public blockwise_launcher {
  using V = lanes<T>;

 public:
  [[TENON_COLD]] channelwise_conv(const convolution& how, bool backward, bool has_bias, const problem& task,
                                  channelwise_kernel<T> kernel)
      : kernel_(kernel),
        has_bias_(has_bias),
        epilogue_(task.epilogue),
        channels_(task.out[0].extents[1]),
        inputs_(channels_ / how.groups),
        vectors_(divide_up(channels_, V::width)),
        threads_(task.options, task.out[0].size() * (1 + task.in[1].size() / channels_ / products_per_work)) {
    note = "channel by channel";
    signature = text({note, axes_of(V::width, channels_, inputs_)});
    for (const correlation& part : correlations_of(how, backward, task)) {
      const int64_t pixels = conv_bands::pixels_for(channels_ * int64_t{sizeof(T)},
                                                    divide_up(part.out.size() / channels_, threads_.size()));
      const conv_bands bands(part.window, 1, with_three_spatial_axes(task.in[0]), part.out, pixels, 0);
      const int64_t pitch = part.window.cells() * inputs_ * V::width;
      const int64_t each = threads_.size() == 1 ? vectors_ : vectors_ * bands.count() / (2 * int64_t{threads_.size()});
      phases_.push_back({bands, part.filter, part.out_start, static_cast<int64_t>(packed_bytes / sizeof(T)), pitch,
                         pieces(vectors_, each)});
      packed_bytes += static_cast<size_t>(vectors_ * pitch) * sizeof(T);
      signature += part.filter.spelled(part.window);
    }
    members = threads_.size();
    if (!backward) over_rows = phases_[0].bands.over_rows();
    packed_input = 1;
  }

  void pack(const buffers& data) override {
    for (const phase& part : phases_) {
      threads_.share(part.bands.window.cells(), [&](int64_t tap, int /*member*/) {
        const T* const from = data.input<T>(0) + part.filter.offset(part.bands.window, 0, tap);
        for (int64_t input = 0; input < inputs_; ++input)
          pack_row(part, from + input * part.filter.input,
                   data.output<T>() + part.packed_start + (tap * inputs_ + input) * V::width);
      });
    }
  }

  void run(const buffers& data) override {
    for (const phase& part : phases_) {
      threads_.share(part.bands.count() * part.blocks.count, [&](int64_t item, int member) {
        const int64_t block = item % part.blocks.count;
        channelwise_job<T> job = job_for(data, part, part.bands[item / part.blocks.count],
                                         {part.blocks.first(block), part.blocks.end(block)});
        if (part.blocks.count == 1) job.next[0] = part.bands.new_input(job.x, item + 1);
        if (part.blocks.count == 1 && phases_.size() == 1) job.next[1] = part.bands.output_of(job.y, item + 1);
        finish(data, job, member);
      });
    }
  }

  void run_rows(const buffers& data, int64_t image, interval rows) const override {
    phases_[0].bands.cover(image, rows, [&](const conv_bands::band& band) {
      finish(data, job_for(data, phases_[0], band, {0, vectors_}), 0);
    });
  }

 private:
  struct phase {
    conv_bands bands;
    filter_view filter;
    int64_t out_start;
    int64_t packed_start;
    int64_t pitch;  ///< from one vector's weights to the next's
    pieces blocks;  ///< of vectors
  };

  [[nodiscard]] channelwise_job<T> job_for(const buffers& data, const phase& part, const conv_bands::band& band,
                                           interval vectors) const {
    T* const weights = static_cast<T*>(data.in[1]) + part.packed_start + vectors.first * part.pitch;
    const auto end = tile_epilogue<T>::of(data, has_bias_, epilogue_, channels_);
    T* const y = data.output<T>() + part.out_start;
    return {part.bands, band, vectors, inputs_, data.input<T>(0), y, weights, part.pitch, {}, end};
  }

  void finish(const buffers& data, const channelwise_job<T>& job, int member) const {
    kernel_(job);
    if (after == nullptr) return;
    job.bands.hand_to(*after, data, job.band,
                      {job.vectors.first * V::width, lesser(job.vectors.end * V::width, channels_)}, member);
  }

  /// One weight of each channel, and zeros after the last.
  void pack_row(const phase& part, const T* from, T* to) const {
    const int shift = std::countr_zero(static_cast<std::uint64_t>(inputs_));
    const filter_view filter = part.filter;
    for (int64_t first = 0; first < channels_; first += V::width, to += part.pitch) {
      V(0).store(to);
      for (int64_t channel = first; channel < lesser(first + V::width, channels_); ++channel)
        to[channel - first] = from[(channel >> shift) * filter.group + (channel & (inputs_ - 1)) * filter.output];
    }
  }

  channelwise_kernel<T> kernel_;
  bool has_bias_;
  epilogue epilogue_;
  int64_t channels_;
  int64_t inputs_;  ///< of a group
  int64_t vectors_;
  team threads_;
  vector<phase> phases_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

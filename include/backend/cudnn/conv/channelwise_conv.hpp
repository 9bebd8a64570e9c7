#pragma once

#include "../fusion/epilogue_source.hpp"
#include "../fusion/generated.hpp"
#include "channelwise_source.hpp"
#include "conv_problem.hpp"
#include "epilogue.hpp"

// Convolutions in which each filter reads one channel, or a few. They have nothing for the tensor cores. A thread takes
// a run of pixels along a row, whose windows overlap, in some neighbouring channels. The kernel is generated for its
// extents, so any window is unrolled.
namespace tenon::detail::gpu {

/// The source is what a pass reads through the window, and the target what the window moves over.
class channelwise_conv : public generated_source {
 public:
  template <class T>
  [[TENON_COLD]] channelwise_conv(const conv_problem& pass, const convolution& how, const epilogue_terms<T>& rest,
                                  const problem& task)
      : generated_source(task.step()),
        window_(how.window.in_three_axes()),
        correlates_(pass.pass == conv_pass::weight_gradient),
        is_transposed_(pass.pass == conv_pass::input_gradient),
        source_(with_three_spatial_axes(task.in[0]).extents),
        target_(with_three_spatial_axes(correlates_ ? task.in[1] : task.out[0]).extents),
        inputs_(source_[1] / how.groups),
        outputs_(target_[1] / how.groups) {
    choose_shape(device_context::of(task).multiprocessors(), epilogue_source(task, 4).lanes());
    const auto result = static_cast<int64_t>(task.step().in.size());
    const int64_t term = rest.adds ? static_cast<int64_t>(task.in.size()) - 1 : pass.epilogue.adds ? result : -1;
    code += text({"typedef ", name_of(kind_of<T>), " element;\n#define CORRELATES ", correlates_, "\n"});
    code += epilogue_source(task, lanes_).source(run_) + window_constants(window_);
    code += constants("RESULT TERM FOLDS SHIFTS CLAMP",
                      {result, term, rest.folds, rest.shifts, static_cast<int>(pass.epilogue.clamp)});
    code += constants("TRANSPOSED FLIPS INPUTS OUTPUTS", {is_transposed_, how.flip, inputs_, outputs_});
    code += constants("IMAGES SC SD SH SW", {source_[0], source_[1], source_[2], source_[3], source_[4]});
    code += constants("TC TD TH TW", {target_[1], target_[2], target_[3], target_[4]});
    code += constants("RUN ACROSS SLOTS ROUNDS PARTS SUMMED UNROLLED",
                      {run_, across_, shape.threads / across_, rounds_, parts_, summed_,
                       rows() * window_.along[2].size * run_ <= 100 ? rows() : 1});
    code += channelwise_source;
  }

  /// How many channels each output of this pass reads, or 0 if the kernels can't do it.
  [[TENON_COLD]] static int64_t channels_read(const conv_problem& pass, const convolution& how, const problem& task) {
    constexpr int64_t largest = 1 << 30;
    const sliding window = how.window.in_three_axes();
    const slide& wide = window.along[2];
    const int64_t inputs = task.in[0].extents[1] / how.groups;
    bool fits = pass.x.extents.product() < largest && pass.y.extents.product() < largest &&
                pass.w.extents.product() < 1 << 24 && pass.x.format == cudnn::tensor_format::nhwc &&
                inputs * window.cells() <= most_weights / 8 && wide.size <= 64 && wide.reach() <= 160 &&
                wide.stride <= 8;
    for (const slide& along : window.along)
      fits &= along.before + along.after + along.stride + along.dilation < 1 << 12;
    return fits && can_generate(task.device) ? inputs : 0;
  }

 private:
  /// That shared memory holds.
  static constexpr int64_t most_weights = 11264;

  [[nodiscard]] int64_t rows() const { return inputs_ * window_.along[0].size * window_.along[1].size; }
  [[nodiscard]] int64_t items() const { return target_[0] * target_[2] * target_[3] * divide_up(target_[4], run_); }

  [[TENON_COLD]] void choose_shape(int64_t multiprocessors, int64_t most_lanes) {
    const slide& wide = window_.along[2];
    // A small problem is spread over more threads.
    const bool is_small = target_.product() < 4096 * multiprocessors && !correlates_;
    lanes_ = wide.size > 9 || (is_small && wide.size > 3) ? lesser(2, most_lanes) : most_lanes;
    while ((inputs_ * outputs_ == 1 ? target_[1] : outputs_) % lanes_ != 0) lanes_ /= 2;
    run_ = divide_up(target_[4], divide_up(target_[4], is_small ? 2 : wide.stride > 1 && !is_transposed_ ? 4 : 8));
    if (is_transposed_) run_ = round_up(run_, wide.stride);

    const int64_t packets = target_[1] / lanes_;
    const int64_t room = (most_weights / (rows() * wide.size) - 4) / lanes_;
    const int64_t spread = divide_up(packets, lesser(room, (is_small ? 32 : 64) / lanes_));
    across_ = divide_up(packets, spread);
    const int64_t slots = (is_small ? 128 : 256) / across_;
    shape.threads = static_cast<int>(across_ * slots);
    if (!correlates_) {
      rounds_ = greater(lesser(divide_up(items(), slots) * spread / (8 * multiprocessors), 4), 1);
      shape.blocks = divide_up(items(), slots * rounds_) * spread;
      return;
    }
    const int64_t weights = rows() * wide.size * target_[1];
    parts_ = greater(lesser(2 * multiprocessors / spread * slots / rows(), items() / 2), 1);
    shape.blocks = divide_up(parts_ * rows(), slots) * spread;
    summed_ = parts_ < 32 ? 256 : weights < 2048 ? 8 : 32;
    summing_blocks = divide_up(weights, summed_);
    workspace_bytes = static_cast<size_t>(parts_ * weights) * sizeof(float);
  }

  sliding window_;
  bool correlates_;
  bool is_transposed_;
  axes source_;
  axes target_;
  int64_t inputs_;   ///< the channels of a group, in the source
  int64_t outputs_;  ///< and in the target
  int64_t lanes_ = 1;
  int64_t run_ = 1;
  int64_t across_ = 1;  ///< threads of a block that lie along the channels
  int64_t rounds_ = 1;
  int64_t parts_ = 1;
  int64_t summed_ = 1;  ///< weights that a block of the second kernel adds up
};

}  // namespace tenon::detail::gpu

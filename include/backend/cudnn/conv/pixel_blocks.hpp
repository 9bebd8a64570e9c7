#pragma once

#include "../../../dsl/runtime/arena.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"
#include "conv_problem.hpp"

// Tensor cores take channels in runs of 16 bytes. Where a convolution has others, its weight gradient is taken over a
// copy of x whose cells are blocks of stride x stride pixels, with zeros up to a whole run. That convolution has a
// stride of 1 and no padding. Its window may have taps that the real one lacks, and their gradients are dropped.
namespace tenon::detail::gpu {

inline bool suits_pixel_blocks(const conv_problem& task) {
  constexpr int64_t most_in_block = 1024;
  const cudnn::convolution_descriptor& conv = task.conv;
  return task.pass == conv_pass::weight_gradient && task.epilogue == epilogue{} && task.x.extents.rank == 4 &&
         task.x.format == cudnn::tensor_format::nhwc && task.x.extents[1] * size_of(task.x.type) % 16 != 0 &&
         conv.groups == 1 && !conv.flip_kernel && conv.dilation.product() == 1 && conv.stride[0] <= task.w.extents[2] &&
         conv.stride[1] <= task.w.extents[3] && task.x.extents[1] * conv.stride.product() <= most_in_block;
}

inline conv_problem in_pixel_blocks(conv_problem task) {
  axes& w = task.w.extents;
  w = axes_of(w[0], round_up(w[1] * task.conv.stride.product(), 16 / size_of(task.x.type)),
              divide_up(w[2], task.conv.stride[0]), divide_up(w[3], task.conv.stride[1]));
  const axes& y = task.y.extents;
  task.x = describe_tensor(task.x.type, task.x.format, axes_of(y[0], w[1], y[2] + w[2] - 1, y[3] + w[3] - 1));
  task.conv.stride = axes_of(1, 1);
  task.conv.padding_before = task.conv.padding_after = axes_of(0, 0);
  return task;
}

/// Extents are [channels, rows, columns].
struct block_geometry {
  int64_t plain[3];
  int64_t blocked[3];
  int stride[2];
};

/// An item is a run of one block.
template <class T>
struct gather_blocks {
  static constexpr int lanes = widest_packet<T>;

  __device__ void operator()(int64_t block, int64_t run, int64_t /*end*/) const {
    int64_t image = block;
    const int64_t left = peel(image, size.blocked[2]) * size.stride[1] - before[1];
    const int64_t top = peel(image, size.blocked[1]) * size.stride[0] - before[0];
    // A row of a block is one stretch of a row of x.
    const int stretch = size.stride[1] * static_cast<int>(size.plain[0]);
    const int64_t width = size.plain[2] * size.plain[0];
    int down = static_cast<int>(run) * lanes / stretch;
    int along = static_cast<int>(run) * lanes % stretch;
    packet<T, lanes> found{};
#pragma unroll
    for (T& item : found.items) {
      const int64_t row = top + down;
      const int64_t place = left * size.plain[0] + along;
      if (down < size.stride[0] && row >= 0 && row < size.plain[1] && place >= 0 && place < width) {
        item = x[(image * size.plain[1] + row) * width + place];
      }
      if (++along == stretch) along = 0, ++down;
    }
    store(blocks, block * (size.blocked[0] / lanes) + run, found);
  }

  block_geometry size;
  int64_t before[2];
  const T* x = nullptr;
  T* blocks = nullptr;
};

/// An item is a channel of one tap of the real window.
template <class T>
struct scatter_taps {
  __device__ void operator()(int64_t tap, int64_t channel, int64_t /*end*/) const {
    int64_t filter = tap;
    int64_t column = peel(filter, size.plain[2]);
    int64_t row = peel(filter, size.plain[1]);
    const int64_t inside = peel(row, size.stride[0]) * size.stride[1] + peel(column, size.stride[1]);
    dw[tap * size.plain[0] + channel] =
        blocks[((filter * size.blocked[1] + row) * size.blocked[2] + column) * size.blocked[0] +
               inside * size.plain[0] + channel];
  }

  block_geometry size;
  const T* blocks = nullptr;
  T* dw = nullptr;
};

/// Runs a launcher for `in_pixel_blocks(plain)`, with both copies in the workspace.
template <class T>
class over_pixel_blocks final : public launcher {
 public:
  over_pixel_blocks(launcher_ptr inner, const conv_problem& plain, const conv_problem& blocked, const problem& task)
      : inner_(std::move(inner)),
        gather_{between(plain, plain.x.extents, blocked.x.extents),
                {plain.conv.padding_before[0], plain.conv.padding_before[1]}},
        scatter_{between(plain, plain.w.extents, blocked.w.extents)},
        each_run_(task, {blocked.x.extents.product() / blocked.x.extents[1], blocked.x.extents[1] / widest_packet<T>}),
        each_weight_(task, {plain.w.extents.product() / plain.w.extents[1], plain.w.extents[1]}),
        x_size_(round_up(blocked.x.extents.product(), arena_alignment)),
        w_size_(round_up(blocked.w.extents.product(), arena_alignment)) {
    workspace_bytes = static_cast<size_t>(x_size_ + w_size_) * sizeof(T) + inner_->workspace_bytes;
  }

  void run(const buffers& data) override {
    gather_.x = data.input<T>(0);
    gather_.blocks = static_cast<T*>(data.workspace);
    T* const dw = gather_.blocks + x_size_;
    each_run_(gather_);
    void* const in[] = {gather_.blocks, data.in[1]};
    void* const out[] = {dw};
    inner_->run({in, out, dw + w_size_});
    scatter_.blocks = dw;
    scatter_.dw = data.output<T>();
    each_weight_(scatter_);
  }

 private:
  static block_geometry between(const conv_problem& task, const axes& plain, const axes& blocked) {
    return {{plain[1], plain[2], plain[3]},
            {blocked[1], blocked[2], blocked[3]},
            {static_cast<int>(task.conv.stride[0]), static_cast<int>(task.conv.stride[1])}};
  }

  launcher_ptr inner_;
  gather_blocks<T> gather_;
  scatter_taps<T> scatter_;
  grid<backend::cudnn_t> each_run_;
  grid<backend::cudnn_t> each_weight_;
  int64_t x_size_;
  int64_t w_size_;
};

}  // namespace tenon::detail::gpu

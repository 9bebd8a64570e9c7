#pragma once

#include "../../../dsl/runtime/arena.hpp"
#include "../device/grid.hpp"
#include "conv_problem.hpp"
#include "epilogue.hpp"

namespace tenon::detail::gpu {

/// Multiplies each weight by the scale of its output channel, and rounds the shifts to a bias.
template <class T>
struct scale_filter {
  __device__ void operator()(int64_t filter, int64_t place, int64_t /*end*/) const {
    const int64_t element = filter * length + place;
    scaled[element] = static_cast<T>(w[element] * rest.template scales_from<1>(filter).items[0]);
    if (element < rest.channels) bias[element] = static_cast<T>(rest.template shifts_from<1>(element).items[0]);
  }

  epilogue_terms<T> rest;
  int64_t length;
  const T* w = nullptr;
  T* scaled = nullptr;
  T* bias = nullptr;
};

/// cuDNN's precompiled engines have a bias but no scale, so a norm goes into a copy of the weights.
template <class T>
class with_folded_norm final : public launcher {
 public:
  with_folded_norm(launcher_ptr biased, const conv_problem& described, const problem& task)
      : biased_(std::move(biased)),
        adds_(described.term),
        bias_start_(round_up(task.in[1].size(), arena_alignment)),
        folding_{{false, {.scales = true}, task.out[0].extents[1]}, task.in[1].extents.product(1, task.in[1].rank())},
        each_weight_(task, {task.in[1].extents[0], folding_.length}) {
    workspace_bytes = biased_->workspace_bytes;
    packed_input = 1;
    packs_next_too = true;
    signature = "folded norm";
    packed_bytes = static_cast<size_t>(bias_start_ + folding_.rest.channels) * sizeof(T);
  }

  void pack(const buffers& data) override {
    folding_.w = data.input<T>(0);
    folding_.rest.factors = data.in[1];
    folding_.scaled = data.output<T>();
    folding_.bias = folding_.scaled + bias_start_;
    each_weight_(folding_);
  }

  void run(const buffers& data) override {
    void* const in[] = {data.in[0], data.in[1], static_cast<T*>(data.in[1]) + bias_start_,
                        adds_ ? data.in[3] : nullptr};
    biased_->run({in, data.out, data.workspace});
  }

 private:
  launcher_ptr biased_;
  bool adds_;
  int64_t bias_start_;
  scale_filter<T> folding_;
  grid<backend::cudnn_t> each_weight_;
};

}  // namespace tenon::detail::gpu

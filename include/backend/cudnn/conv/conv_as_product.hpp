#pragma once

#include "../gemm/product_launcher.hpp"

// A convolution whose windows don't overlap is a matrix product: of the data itself if the window is one cell, and else
// of a copy that has each window as a row.
namespace tenon::detail::gpu {

inline bool is_pointwise(const convolution& how) {
  return how.window.cells() == 1 && field_of(how.window, &slide::stride).product() == 1;
}

inline bool is_product(const conv_problem& task, const convolution& how) {
  bool fits = how.groups == 1 && !how.flip && task.x.format == cudnn::tensor_format::nhwc &&
              (task.pass != conv_pass::input_gradient || is_pointwise(how)) && task.y.extents[1] > 1 &&
              task.y.extents.product() > task.y.extents[1];
  for (const slide& along : how.window.along)
    fits &= along.before == 0 && along.after == 0 && along.size <= along.stride;
  return fits;
}

class conv_as_product final : public launcher {
 public:
  /// `unfolding` may be null.
  conv_as_product(launcher_ptr product, launcher_ptr unfolding, size_t unfolded_bytes, const conv_problem& task)
      : product_(std::move(product)), unfolding_(std::move(unfolding)), task_(task) {
    workspace_bytes = static_cast<size_t>(round_up(static_cast<int64_t>(product_->workspace_bytes), arena_alignment));
    start_ = std::exchange(workspace_bytes, workspace_bytes + unfolded_bytes);
  }

  void run(const buffers& data) override {
    void* in[] = {data.in[0], data.in[1], task_.bias ? data.in[2] : nullptr};
    if (unfolding_) unfolding_->run({data.in, &(in[0] = static_cast<std::byte*>(data.workspace) + start_), nullptr});
    if (task_.pass == conv_pass::weight_gradient) std::swap(in[0], in[1]);
    product_->run({in, data.out, data.workspace});
  }

 private:
  launcher_ptr product_;
  launcher_ptr unfolding_;
  conv_problem task_;
  size_t start_;  ///< of the copy, in the workspace
};

/// Of the epilogue they do the bias, and the sum with what the output holds.
[[TENON_COLD]] inline candidates product_candidates(const conv_problem& pass, const convolution& how,
                                                    const problem& task) {
  const int64_t outputs = pass.y.extents[1];
  const int64_t pixels = pass.y.extents.product() / outputs;
  const int64_t depth = pass.w.extents.product() / outputs;
  const auto matrix = [](int64_t rows, int64_t columns, bool turned = false) {
    return geometry{axes_of(rows, columns), turned ? axes_of(1, rows) : axes_of(columns, 1)};
  };
  const product_layout layouts[] = {{matrix(pixels, depth), matrix(depth, outputs, true)},
                                    {matrix(pixels, outputs), matrix(outputs, depth)},
                                    {matrix(outputs, pixels, true), matrix(pixels, depth)}};
  launcher_ptr unfolding;
  const int size = size_of(pass.x.type);
  if (!is_pointwise(how)) {
    geometry windows{axes_of(pass.y.extents[0]), axes_of(pass.x.strides[0])};
    for (const bool is_inside : {false, true}) {
      for (int axis = 0; axis < how.window.rank; ++axis) {
        const slide& along = how.window.along[axis];
        windows.extents.push_back(is_inside ? along.size : pass.y.extents[axis + 2]);
        windows.strides.push_back((is_inside ? along.dilation : along.stride) * pass.x.strides[axis + 2]);
      }
    }
    windows.extents.push_back(pass.x.extents[1]);
    windows.strides.push_back(1);
    unfolding = task.device.copier(windows, laid_out<row_major>(windows.extents), size, false);
  }
  const auto on = std::make_shared<const product_descriptors>(
      layouts[static_cast<int>(pass.pass)], pass.x.type, pass.bias, false,
      problem{task.in, task.out, {.adds = pass.epilogue.adds}, task.options, task.device});
  return wrapped(product_candidates(on, device_context::of(task)), [=](launcher_ptr product) {
    return new conv_as_product(std::move(product), unfolding,
                               unfolding ? static_cast<size_t>(pixels * depth * size) : 0, pass);
  });
}

}  // namespace tenon::detail::gpu

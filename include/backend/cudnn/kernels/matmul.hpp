#pragma once

#include "../../../dsl/ops/smooth_activation.hpp"
#include "../conv/conv_problem.hpp"
#include "../conv/epilogue.hpp"
#include "../device/grid.hpp"
#include "../tuning/choice.hpp"
#include "product_algorithms.hpp"
#include "row_product.hpp"

namespace tenon::detail {
namespace gpu {

class matmul final : public launcher {
 public:
  matmul(std::shared_ptr<const product_descriptors> on, const cublasLtMatmulHeuristicResult_t& found,
         device_context& device)
      : on_(std::move(on)), algorithm_(found.algo), library_(device.cublas_handle()), device_(device) {
    workspace_bytes = found.workspaceSize;
  }

  void run(const buffers& data) override {
    if (on_->has_bias) on_->set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, data.in[2]);
    if (on_->keeps_sums) on_->set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, data.out[1]);
    check(cublasLtMatmul(library_, on_->operation.get(), scalar_for(on_->type, true), data.in[1], on_->b.get(),
                         data.in[0], on_->a.get(), scalar_for(on_->type, on_->adds), data.out[0], on_->c.get(),
                         data.out[0], on_->c.get(), &algorithm_, data.workspace, workspace_bytes, device_.stream()),
          "cublasLtMatmul", on_->subject);
  }

 private:
  std::shared_ptr<const product_descriptors> on_;
  cublasLtMatmulAlgo_t algorithm_;
  cublasLtHandle_t library_;
  device_context& device_;
};

[[TENON_COLD]] inline candidates product_candidates(const std::shared_ptr<const product_descriptors>& on,
                                                    device_context& device) {
  candidates result;
  for (const named_algorithm& entry : product_algorithms(*on, device).list()) {
    result.push_back({entry.name, [on, found = entry.found, &device] { return new matmul(on, found, device); }});
  }
  return result;
}

template <class T>
[[TENON_COLD]] launcher_ptr plan_product(const product_layout& layout, bool bias, const problem& task) {
  if (row_product<T>::suits(layout)) return new row_product<T>(layout, bias, task);
  device_context& device = device_context::of(task);
  const bool fuses =
      bias && layout.depth() > 0 && !std::is_same_v<T, double> && layout.columns() > 1 && layout.rows() > 1;
  launcher_ptr product;
  if (layout.depth() == 0) {
    product = new empty_product(task, sizeof(T), task.epilogue.adds);
  } else {
    const auto on = std::make_shared<const product_descriptors>(layout, cudnn::data_type_of<T>, fuses, false, task);
    product = choice(task, on->subject, {{[&] { return product_candidates(on, device); }}}).make();
  }
  if (bias == fuses) return product;
  return new with_epilogue<T>(std::move(product), {true, epilogue{}, layout.columns()}, task.out[0].size(), 1, device);
}

/// An item is one packet.
template <class T>
struct gelu_of_sums {
  __device__ void operator()(int64_t /*outer*/, int64_t place, int64_t /*end*/) const {
    auto own = load<widest_packet<T>>(sums, place);
    for (T& item : own.items) item = T(functor::gelu_tanh{}(float(item)));
    store(out, place, own);
  }

  const T* sums;
  T* out;
};

/// A product that writes to the last output, and then a GELU from there to the first.
template <class T>
class with_gelu final : public launcher {
 public:
  with_gelu(launcher_ptr product, const problem& task)
      : product_(std::move(product)),
        last_(task.out.size() - 1),
        grid_(task, {1, task.out[0].size() / widest_packet<T>}) {
    workspace_bytes = product_->workspace_bytes;
  }

  void run(const buffers& data) override {
    product_->run({data.in, data.out + last_, data.workspace});
    grid_(gelu_of_sums<T>{data.output<T>(last_), data.output<T>()});
  }

 private:
  launcher_ptr product_;
  size_t last_;
  grid<backend::cudnn_t> grid_;
};

/// cuBLASLt's GELU, or one more pass where it has none or timing finds that faster.
template <class T>
[[TENON_COLD]] launcher_ptr plan_product_with_gelu(const product_layout& layout, const problem& task) {
  device_context& device = device_context::of(task);
  const auto fused = std::make_shared<const product_descriptors>(layout, cudnn::data_type_of<T>, true, true, task);
  const auto apart = [&] {
    candidates list = product_candidates(
        std::make_shared<const product_descriptors>(layout, cudnn::data_type_of<T>, true, false, task), device);
    for (candidate& option : list) option.name += ", GELU apart";
    return wrapped(std::move(list), [&](launcher_ptr product) { return new with_gelu<T>(std::move(product), task); });
  };
  return choice(task, fused->subject, {{[&] { return product_candidates(fused, device); }}, {apart}}).make();
}

}  // namespace gpu

template <Product Op>
struct kernel<Op, backend::cudnn_t> {
  static void arrange(span<geometry> in, span<geometry> out) {
    product_layout::arrange(in, out);
    const product_layout matrices = product_layout::of<Op>(in);
    if (!gpu::blas_matrix::of(matrices.a)) in[0] = laid_out<row_major>(in[0].extents);
    if (!gpu::blas_matrix::of(matrices.b)) in[1] = laid_out<row_major>(in[1].extents);
  }

  template <class A, class B, class... Bias>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    if constexpr (ShortFloat<element_t<A>> && sizeof...(Bias) > 0) {
      if (task.fuses("gelu_tanh")) {
        return gpu::plan_product_with_gelu<element_t<A>>(product_layout::of<Op>(task.in), task);
      }
    }
    return gpu::plan_product<element_t<A>>(product_layout::of<Op>(task.in), sizeof...(Bias) > 0, task);
  }
};

}  // namespace tenon::detail

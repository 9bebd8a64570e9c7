#pragma once

#include "../../../dsl/runtime/arena.hpp"
#include "../conv/conv_problem.hpp"
#include "../tuning/candidate.hpp"
#include "product_algorithms.hpp"

namespace tenon::detail::gpu {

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
    if (on_->is_scaled) {
      on_->set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, data.in[on_->has_bias ? 3 : 2]);
      on_->set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, data.in[on_->has_bias ? 4 : 3]);
    }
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

}  // namespace tenon::detail::gpu

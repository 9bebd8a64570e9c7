#pragma once

#include "../../../dsl/ops/algebra/matmul.hpp"
#include "../device/device_context.hpp"

namespace tenon::detail::gpu {

/// A matrix as BLAS sees it, whose columns are our rows unless it is `turned`.
struct blas_matrix {
  bool turned;
  int64_t leading;

  /// Nothing if BLAS can't address it.
  static constexpr std::optional<blas_matrix> of(const geometry& matrix) {
    for (const int inner : {1, 0}) {
      const int64_t run = greater(matrix.extents[inner], 1);
      const int64_t leading = matrix.extents[1 - inner] > 1 ? matrix.strides[1 - inner] : run;
      if ((run == 1 || matrix.strides[inner] == 1) && leading >= run) return blas_matrix{inner == 0, leading};
    }
    return std::nullopt;
  }
};

/// The types of two operands in 8 bits. Their scales follow the step's other inputs.
struct fp8_operands {
  cudaDataType_t a;
  cudaDataType_t b;
};

/// cuBLASLt is column-major, so it computes the transpose: c' = b' a'. Its bias then runs along our columns.
class product_descriptors {
 public:
  /// With `gelu` it does the task's, and needs a bias.
  product_descriptors(const product_layout& layout, cudnn::data_type element, bool bias, bool gelu, const problem& task,
                      const fp8_operands* narrow = nullptr)
      : type(element),
        adds(task.epilogue.adds),
        has_bias(bias),
        is_scaled(narrow != nullptr),
        keeps_sums(gelu && task.out.size() > 1),
        subject(text(
            {"product", bias ? " + bias" : "", adds ? " + add" : "", gelu ? " + gelu_tanh" : "",
             keeps_sums ? " and its input" : "", " of ", name_of(type), " ", layout.a.extents, " strides ",
             layout.a.strides, " and ", layout.b.extents, " strides ", layout.b.strides,
             layout.batches > 1
                 ? text({", batches and their strides ", axes_of(layout.batches, layout.a_step, layout.b_step)})
                 : "",
             is_scaled ? text({", in fp8 of types ", static_cast<int>(narrow->a), " and ", static_cast<int>(narrow->b)})
                       : ""})),
        has_distant_rows(
            greater(greater(blas_matrix::of(layout.a)->leading, blas_matrix::of(layout.b)->leading), layout.columns()) *
                size_of(type) >
            largest_legacy_number),
        batches_(layout.batches) {
    const bool is_double = type == cudnn::data_type::float64;
    if (batches_ > largest_legacy_number) {
      fail<shape_error>({"matmul: the GPU takes fewer than 2^31 matrices in a batch"});
    }
    compute = is_double                                                ? CUBLAS_COMPUTE_64F
              : task.options.tf32 && type == cudnn::data_type::float32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                       : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t made = nullptr;
    check(cublasLtMatmulDescCreate(&made, compute, scalar_type()), "cublasLtMatmulDescCreate", subject);
    operation.reset(made);
    set(CUBLASLT_MATMUL_DESC_TRANSA, blas_matrix::of(layout.b)->turned ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, blas_matrix::of(layout.a)->turned ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (bias) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, keeps_sums ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS
                                         : gelu     ? CUBLASLT_EPILOGUE_GELU_BIAS
                                                    : CUBLASLT_EPILOGUE_BIAS);
    }
    if (keeps_sums) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, layout.columns());
    a = describe(layout.a, layout.a_step, is_scaled ? narrow->a : element_type());
    b = describe(layout.b, layout.b_step, is_scaled ? narrow->b : element_type());
    c = describe(laid_out<row_major>(axes_of(layout.rows(), layout.columns())), layout.rows() * layout.columns(),
                 element_type());
    // The tensor cores keep fewer digits of an 8-bit sum, so a long one is moved to `float` now and then.
    if (is_scaled) set<std::int8_t>(CUBLASLT_MATMUL_DESC_FAST_ACCUM, layout.depth() <= 4096 ? 1 : 0);
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T item) const {
    check(cublasLtMatmulDescSetAttribute(operation.get(), name, &item, sizeof item), "cublasLtMatmulDescSetAttribute",
          subject);
  }

  [[nodiscard]] cudaDataType_t scalar_type() const {
    return type == cudnn::data_type::float64 ? CUDA_R_64F : CUDA_R_32F;
  }
  [[nodiscard]] cudaDataType_t element_type() const {
    return type == cudnn::data_type::float16    ? CUDA_R_16F
           : type == cudnn::data_type::bfloat16 ? CUDA_R_16BF
                                                : scalar_type();
  }

  using matrix = owned<cublasLtMatrixLayout_t, &cublasLtMatrixLayoutDestroy>;

  cudnn::data_type type;
  bool adds;
  bool has_bias;
  bool is_scaled;
  bool keeps_sums;  ///< those before the GELU, in output 1
  std::string subject;
  bool has_distant_rows;  ///< the bytes from one row to the next don't fit 31 bits
  cublasComputeType_t compute{};
  owned<cublasLtMatmulDesc_t, &cublasLtMatmulDescDestroy> operation;
  matrix a, b, c;

 private:
  [[nodiscard]] matrix describe(const geometry& layout, int64_t step, cudaDataType_t element) const {
    const auto [turned, leading] = *blas_matrix::of(layout);
    cublasLtMatrixLayout_t made = nullptr;
    check(cublasLtMatrixLayoutCreate(&made, element, static_cast<std::uint64_t>(layout.extents[turned ? 0 : 1]),
                                     static_cast<std::uint64_t>(layout.extents[turned ? 1 : 0]), leading),
          "cublasLtMatrixLayoutCreate", subject);
    matrix result(made);
    const auto attach = [&](cublasLtMatrixLayoutAttribute_t name, auto item) {
      check(cublasLtMatrixLayoutSetAttribute(made, name, &item, sizeof item), "cublasLtMatrixLayoutSetAttribute",
            subject);
    };
    attach(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batches_));
    if (batches_ > 1) attach(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step);
    return result;
  }

  int64_t batches_;
};

}  // namespace tenon::detail::gpu

#pragma once

#include "../../dsl/ops/matmul.hpp"
#include "../../dsl/ops/smooth_activation.hpp"
#include "choice.hpp"
#include "conv_problem.hpp"
#include "grid.hpp"
#include "row_product.hpp"
#include "tail.hpp"

namespace tenon::detail {
namespace gpu {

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

/// cuBLASLt is column-major, so it computes the transpose: c' = b' a'. Its bias then runs along our columns.
class product_descriptors {
 public:
  /// With `gelu` it does the task's, and needs a bias.
  product_descriptors(const product_layout& layout, cudnn::data_type element, bool bias, bool gelu, const problem& task)
      : type(element),
        adds(task.finish == epilogue::add),
        has_bias(bias),
        keeps_sums(gelu && task.out.size() > 1),
        subject(text({"product", bias ? " + bias" : "", adds ? " + add" : "", gelu ? " + gelu_tanh" : "",
                      keeps_sums ? " and its input" : "", " of ", name_of(type), " ", layout.a.extents, " strides ",
                      layout.a.strides, " and ", layout.b.extents, " strides ", layout.b.strides,
                      layout.batches > 1 ? text({", batches and their strides ",
                                                 axes_of(layout.batches, layout.a_step, layout.b_step)})
                                         : ""})),
        batches_(layout.batches) {
    const bool is_double = type == cudnn::data_type::float64;
    if (batches_ > largest_legacy_number) {
      fail<shape_error>({"matmul: the GPU takes fewer than 2^31 matrices in a batch"});
    }
    const cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F
                                        : task.options.tf32 && type == cudnn::data_type::float32
                                            ? CUBLAS_COMPUTE_32F_FAST_TF32
                                            : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t made = nullptr;
    check(cublasLtMatmulDescCreate(&made, compute, is_double ? CUDA_R_64F : CUDA_R_32F), "cublasLtMatmulDescCreate",
          subject);
    operation.reset(made);
    set(CUBLASLT_MATMUL_DESC_TRANSA, blas_matrix::of(layout.b)->turned ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, blas_matrix::of(layout.a)->turned ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (bias) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, keeps_sums ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS
                                         : gelu     ? CUBLASLT_EPILOGUE_GELU_BIAS
                                                    : CUBLASLT_EPILOGUE_BIAS);
    }
    if (keeps_sums) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, layout.columns());
    a = describe(layout.a, layout.a_step);
    b = describe(layout.b, layout.b_step);
    c = describe(laid_out<row_major>(axes_of(layout.rows(), layout.columns())), layout.rows() * layout.columns());
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T item) const {
    check(cublasLtMatmulDescSetAttribute(operation.get(), name, &item, sizeof item), "cublasLtMatmulDescSetAttribute",
          subject);
  }

  using matrix = owned<cublasLtMatrixLayout_t, &cublasLtMatrixLayoutDestroy>;

  cudnn::data_type type;
  bool adds;
  bool has_bias;
  bool keeps_sums;  ///< those before the GELU, in output 1
  std::string subject;
  owned<cublasLtMatmulDesc_t, &cublasLtMatmulDescDestroy> operation;
  matrix a, b, c;

 private:
  [[nodiscard]] matrix describe(const geometry& layout, int64_t step) const {
    const cudaDataType_t element = type == cudnn::data_type::float64   ? CUDA_R_64F
                                   : type == cudnn::data_type::float32 ? CUDA_R_32F
                                   : type == cudnn::data_type::float16 ? CUDA_R_16F
                                                                       : CUDA_R_16BF;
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

[[gnu::cold]] inline candidates product_candidates(const std::shared_ptr<const product_descriptors>& on,
                                                   device_context& device) {
  constexpr std::uint64_t useful_workspace = 32 << 20;
  const std::uint64_t limit = std::min(device.options.workspace_limit, useful_workspace);
  cublasLtMatmulPreference_t made = nullptr;
  check(cublasLtMatmulPreferenceCreate(&made), "cublasLtMatmulPreferenceCreate");
  const owned<cublasLtMatmulPreference_t, &cublasLtMatmulPreferenceDestroy> preference(made);
  check(cublasLtMatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &limit, sizeof limit),
        "cublasLtMatmulPreferenceSetAttribute");

  // A sum that is split must not be joined in 16 bits.
  const std::uint32_t joining =
      size_of(on->type) == 2 ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_MASK;
  check(
      cublasLtMatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &joining, sizeof joining),
      "cublasLtMatmulPreferenceSetAttribute");
  std::array<cublasLtMatmulHeuristicResult_t, 8> found{};
  int count = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(device.cublas_handle(), on->operation.get(), on->b.get(), on->a.get(), on->c.get(),
                                     on->c.get(), made, found.size(), found.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check(status, "cublasLtMatmulAlgoGetHeuristic", on->subject);
  candidates result;
  for (const cublasLtMatmulHeuristicResult_t& entry : std::span(found).first(static_cast<size_t>(count))) {
    result.push_back(
        {text({"cuBLASLt suggestion ", result.size()}), [=, &device] { return new matmul(on, entry, device); }});
  }
  return result;
}

/// cuBLASLt's own ReLU has no option to pass NaN on, so it is not used.
template <class T>
[[gnu::cold]] launcher_ptr plan_product(const product_layout& layout, bool bias, const problem& task) {
  if (row_product<T>::suits(layout)) return new row_product<T>(layout, bias, task);
  device_context& device = device_context::of(task);
  const bool fuses =
      bias && layout.depth() > 0 && !std::is_same_v<T, double> && layout.columns() > 1 && layout.rows() > 1;
  launcher_ptr product;
  if (layout.depth() == 0) {
    product = new empty_product(task, sizeof(T), task.finish == epilogue::add);
  } else {
    const auto on = std::make_shared<const product_descriptors>(layout, cudnn::data_type_of<T>, fuses, false, task);
    product = choice(task, on->subject, {{[&] { return product_candidates(on, device); }}}).make();
  }
  if (bias == fuses) return product;
  return new with_tail<T>(std::move(product), {true, epilogue::none, layout.columns()}, task.out[0].size(), 1, device);
}

/// An item is one bundle.
template <class T>
struct gelu_of_sums {
  __device__ void operator()(int64_t /*outer*/, int64_t place, int64_t /*end*/) const {
    auto own = load<widest_bundle<T>>(sums, place);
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
        grid_(task, {1, task.out[0].size() / widest_bundle<T>}) {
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
[[gnu::cold]] launcher_ptr plan_product_with_gelu(const product_layout& layout, const problem& task) {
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
  using takes_short_floats = void;
  static constexpr epilogue absorbs = epilogue::add;

  static void arrange(span<geometry> in, span<geometry> out) {
    product_layout::arrange(in, out);
    const product_layout matrices = product_layout::of<Op>(in);
    if (!gpu::blas_matrix::of(matrices.a)) in[0] = laid_out<row_major>(in[0].extents);
    if (!gpu::blas_matrix::of(matrices.b)) in[1] = laid_out<row_major>(in[1].extents);
  }

  /// cuBLASLt has only GELU's approximation, whose tanh is too coarse for more than 16 bits.
  using adapts = void;
  template <class A, class B, class... Bias>
  static bool adapt(step_traits& traits, span<const geometry> in, const program_options& /*options*/) {
    if (!ShortFloat<element_t<A>> || sizeof...(Bias) == 0 || in[1].size() == 0 || in[1].extents[0] % 8 != 0 ||
        in[0].size() <= in[1].extents[1]) {
      return false;
    }
    traits.absorbs = traits.absorbs | epilogue::gelu_tanh;
    return true;
  }

  template <class A, class B, class... Bias>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    if constexpr (ShortFloat<element_t<A>> && sizeof...(Bias) > 0) {
      if (task.finish == epilogue::gelu_tanh) {
        return gpu::plan_product_with_gelu<element_t<A>>(product_layout::of<Op>(task.in), task);
      }
    }
    return gpu::plan_product<element_t<A>>(product_layout::of<Op>(task.in), sizeof...(Bias) > 0, task);
  }
};

}  // namespace tenon::detail

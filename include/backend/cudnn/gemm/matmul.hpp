#pragma once

#include "../../../dsl/ops/elementwise/smooth_activation.hpp"
#include "../conv/epilogue.hpp"
#include "../device/grid.hpp"
#include "../graph_api/graph_conv.hpp"
#include "../legacy/library_call.hpp"
#include "../streaming/streamed_product.hpp"
#include "../tuning/choice.hpp"
#include "padded_product.hpp"
#include "small_product.hpp"
#include "tiny_products.hpp"

namespace tenon::detail {
namespace gpu {

/// A linear layer as a convolution over one column of pixels, for cuDNN's engines that do its whole epilogue.
template <class T, class Traits = cudnn::header_traits>
[[TENON_COLD]] candidates clamping_engines(const product_layout& layout, bool bias, const problem& task) {
  device_context& device = device_context::of(task);
  if constexpr (ShortFloat<T> && Traits::has(cudnn::feature::graph_api)) {
    if (layout.a.is_row_major() && task.in[1].is_row_major() && layout.depth() % 8 == 0 && layout.columns() % 8 == 0 &&
        layout.rows() * greater(layout.depth(), layout.columns()) < 1 << 30 && !takes_legacy_path(task.options) &&
        !device.has_fault(fault::convolution_engines)) {
      conv_problem pass = describe_conv<T, channels_last>(
          conv_pass::forward, {{2}}, axes_of(1, layout.depth(), layout.rows(), 1),
          axes_of(layout.columns(), layout.depth(), 1, 1), axes_of(1, layout.columns(), layout.rows(), 1));
      pass.bias = bias;
      pass.epilogue = task.epilogue;
      return graph::conv_candidates<Traits>(device.cudnn_handle(), pass, task.options, graph::heuristics_mode::a, {});
    }
  }
  return {};
}

/// A product of one row whose weights no pass has known to be constant and in rows. Its output holds any term.
template <class T>
class row_product final : public streamed_product<T, T> {
 public:
  static bool suits(const product_layout& layout) {
    return layout.rows() == 1 && layout.batches == 1 && layout.a.strides[1] == 1 && layout.b.strides[0] == 1 &&
           layout.b.strides[1] > 0 && layout.b.strides[1] % widest_packet<T> == 0 &&
           op::streamed_linear::suits(layout.columns(), layout.depth(), widest_packet<T>, sizeof(T));
  }

  [[TENON_COLD]] row_product(const product_layout& layout, typename streamed_product<T, T>::layer only, bool has_bias,
                             const problem& task)
      : streamed_product<T, T>({{weight_format::plain, layout.depth(), 0, layout.b.strides[1] * int64_t{sizeof(T)}}}, 1,
                               {&only, 1}, false, device_context::of(task)),
        has_bias_(has_bias),
        adds_(task.epilogue.adds) {}

  void run(const buffers& data) override {
    void* const in[] = {data.in[0], adds_ ? data.out[0] : nullptr,   nullptr, nullptr,
                        data.in[1], has_bias_ ? data.in[2] : nullptr};
    streamed_product<T, T>::run({in, data.out, nullptr});
  }

 private:
  bool has_bias_;
  bool adds_;
};

template <class T>
[[TENON_COLD]] launcher_ptr plan_product(const product_layout& layout, bool bias, const problem& task) {
  device_context& device = device_context::of(task);
  bool is_one_row = false;
  if constexpr (!std::is_same_v<T, double>) is_one_row = row_product<T>::suits(layout);
  const bool fuses =
      bias &&
      (is_one_row || (layout.depth() > 0 && !std::is_same_v<T, double> && layout.columns() > 1 && layout.rows() > 1));
  const auto finished = [&](launcher_ptr product) -> launcher_ptr {
    if (bias == fuses && !task.epilogue.clamps()) return product;
    return new with_epilogue<T>(std::move(product), {bias != fuses, {.clamp = task.epilogue.clamp}, layout.columns()},
                                task.out[0].size(), 1, device);
  };
  if constexpr (!std::is_same_v<T, double>) {
    if (is_one_row) return finished(new row_product<T>(layout, {layout.columns()}, bias, task));
  }
  if (layout.batches == 1 && layout.depth() % widest_packet<T> != 0 && layout.a.is_row_major() &&
      layout.b.strides == axes_of(1, layout.depth()) &&
      small_product<T>::suits(layout.rows(), layout.depth(), layout.columns()))
    return new small_product<T>(layout.rows(), layout.depth(), {bias, task.epilogue, layout.columns()}, true, device);
  if (layout.depth() == 0) return finished(new empty_product(task, sizeof(T), task.epilogue.adds));
  const auto on = std::make_shared<const product_descriptors>(layout, cudnn::data_type_of<T>, fuses, false, task);
  std::vector<offer> offers{{[&] { return wrapped(product_candidates(on, device), finished); }}};
  if (!bias && tiny_products<T>::suits(layout)) {
    const candidate own{"tiny products", [&] { return finished(new tiny_products<T>(layout, task)); }};
    offers.insert(offers.begin(), {[own] { return candidates{own}; }});
  }
  if constexpr (!std::is_same_v<T, double>) {
    if (padded_product<T>::suits(layout, task))
      offers.push_back({[&] { return wrapped(padded_product<T>::candidates_for(layout, fuses, task), finished); }});
  }
  if (!task.epilogue.clamps()) return choice(task, on->subject, std::move(offers)).make();
  offers.push_back({[&] { return clamping_engines<T>(layout, bias, task); }});
  return choice(task, text({on->subject, ", then ", task.fused[0]}), std::move(offers)).make();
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
    const product_layout matrices = product_layout::of(in, Op::transposes);
    if (!gpu::blas_matrix::of(matrices.a)) in[0] = laid_out<row_major>(in[0].extents);
    if (!gpu::blas_matrix::of(matrices.b)) in[1] = laid_out<row_major>(in[1].extents);
  }

  template <class A, class B, class... Bias>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    if constexpr (ShortFloat<element_t<A>> && sizeof...(Bias) > 0) {
      if (task.fuses("gelu_tanh")) {
        return gpu::plan_product_with_gelu<element_t<A>>(product_layout::of(task.in, Op::transposes), task);
      }
    }
    return gpu::plan_product<element_t<A>>(product_layout::of(task.in, Op::transposes), sizeof...(Bias) > 0, task);
  }
};

}  // namespace tenon::detail

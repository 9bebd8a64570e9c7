#pragma once

#include "../device/grid.hpp"
#include "../device/packets.hpp"
#include "product_launcher.hpp"

namespace tenon::detail::gpu {

/// Copies rows into longer ones, or more of them, and fills the rest with zeros. An item is one packet.
template <class T>
struct pad_rows {
  __device__ void operator()(int64_t row, int64_t place, int64_t /*end*/) const {
    constexpr int lanes = widest_packet<T>;
    packet<T, lanes> own{};
    for_lanes<lanes>([&](int lane) {
      if (row < rows && place * lanes + lane < columns) own.items[lane] = from[row * pitch + place * lanes + lane];
    });
    store(to, row * packets + place, own);
  }

  int64_t rows;
  int64_t columns;
  int64_t pitch;
  int64_t packets;  ///< in a padded row
  const T* from = nullptr;
  T* to = nullptr;
};

/// cuBLASLt's fast kernels want rows of whole packets. This gives them such copies of the matrices that have others.
template <class T>
class padded_product final : public launcher {
 public:
  static bool suits(const product_layout& layout, const problem& task) {
    const product_layout padded = pad(layout);
    return layout.batches == 1 && !task.epilogue.adds && layout.rows() * layout.depth() * layout.columns() >= 1 << 24 &&
           (padded.a != layout.a || padded.b != layout.b);
  }

  [[TENON_COLD]] static candidates candidates_for(const product_layout& layout, bool bias, const problem& task) {
    candidates list = product_candidates(
        std::make_shared<const product_descriptors>(pad(layout), cudnn::data_type_of<T>, bias, false, task),
        device_context::of(task));
    for (candidate& option : list) option.name += ", padded";
    return wrapped(std::move(list), [layout, bias, &task](launcher_ptr product) {
      return new padded_product(std::move(product), layout, bias, task);
    });
  }

  void run(const buffers& data) override {
    auto* const room = static_cast<std::byte*>(data.workspace);
    void* in[] = {data.in[0], data.in[1], has_bias_ ? data.in[2] : nullptr};
    for (padding& each : paddings_) {
      each.body.from = data.input<T>(each.input);
      in[each.input] = each.body.to = reinterpret_cast<T*>(room + each.start);
      each.items(each.body);
    }
    void* const result = trimming_ ? room + result_start_ : data.out[0];
    product_->run({in, &result, room});
    if (trimming_) trimming_->run({&result, data.out, nullptr});
  }

 private:
  struct padding {
    size_t input;
    size_t start;  ///< in the workspace
    pad_rows<T> body;
    grid<backend::cudnn_t> items;
  };

  [[TENON_COLD]] padded_product(launcher_ptr product, const product_layout& layout, bool bias, const problem& task)
      : product_(std::move(product)), has_bias_(bias) {
    reserve(static_cast<int64_t>(product_->workspace_bytes / sizeof(T)) + 1);
    const product_layout padded = pad(layout);
    const auto row_of = [](int64_t count) { return laid_out<row_major>(axes_of(1, count)); };
    add_padding(0, layout.a, padded.a, task);
    add_padding(1, layout.b, padded.b, task);
    if (bias) add_padding(2, row_of(layout.columns()), row_of(padded.columns()), task);
    if (padded.rows() == layout.rows() && padded.columns() == layout.columns()) return;
    const geometry result = laid_out<row_major>(axes_of(layout.rows(), layout.columns()));
    result_start_ = reserve(padded.rows() * padded.columns());
    trimming_ = task.device.copier({result.extents, axes_of(padded.columns(), 1)}, result, sizeof(T), false);
  }

  static bool is_turned(const geometry& matrix) { return blas_matrix::of(matrix)->turned; }

  static product_layout pad(const product_layout& layout) {
    const auto whole = [](int64_t count, bool is_along_rows) {
      return round_up(count, is_along_rows ? widest_packet<T> : 1);
    };
    const int64_t depth = whole(layout.depth(), !is_turned(layout.a) || is_turned(layout.b));
    const auto sized = [](const geometry& matrix, const axes& extents) {
      if (extents == matrix.extents && blas_matrix::of(matrix)->leading % widest_packet<T> == 0) return matrix;
      return packed(extents, is_turned(matrix) ? axes_of(1, 0) : axes_of(0, 1));
    };
    return {sized(layout.a, axes_of(whole(layout.rows(), is_turned(layout.a)), depth)),
            sized(layout.b, axes_of(depth, whole(layout.columns(), true)))};
  }

  size_t reserve(int64_t elements) {
    const auto bytes = static_cast<size_t>(round_up(elements * int64_t{sizeof(T)}, arena_alignment));
    return std::exchange(workspace_bytes, workspace_bytes + bytes);
  }

  void add_padding(size_t input, const geometry& given, const geometry& padded, const problem& task) {
    if (given == padded) return;
    const auto [turned, leading] = *blas_matrix::of(given);
    const int along = turned ? 0 : 1;
    const pad_rows<T> body{given.extents[1 - along], given.extents[along], leading,
                           padded.extents[along] / widest_packet<T>};
    paddings_.push_back({input, reserve(padded.size()), body, {task, {padded.extents[1 - along], body.packets}}});
  }

  launcher_ptr product_;
  bool has_bias_;
  std::vector<padding> paddings_;
  launcher_ptr trimming_;
  size_t result_start_ = 0;
};

}  // namespace tenon::detail::gpu

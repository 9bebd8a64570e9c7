#pragma once

#include "../../../dsl/ops/quantized/compact_weights.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/thread_pool.hpp"
#include "byte_products.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {
inline namespace TENON_DETAIL_DOT {

struct rounded_group {
  std::int8_t bytes[compact_layout::group];
  float scale;         ///< NaN if an input wasn't finite
  std::int32_t start;  ///< of a sum of `byte_products`
};
static_assert(sizeof(rounded_group) == 4 * op::rounded_rows::group_words);

class row_rounding final : public launcher {
  using V = lanes<float>;
  static constexpr int64_t group = compact_layout::group;

 public:
  [[TENON_COLD]] row_rounding(weight_format format, const problem& task)
      : depth_(task.in[0].extents[task.in[0].rank() - 1]),
        has_nibbles_(format == weight_format::grouped4),
        threads_(task.options, task.in[0].size()),
        rows_(task.in[0].size() / depth_, team::least_work / 2 / depth_) {}

  void run(const buffers& data) override {
    threads_.share(rows_.count, [&](int64_t part, int /*member*/) {
      rounded_group* to = data.output<rounded_group>() + rows_.first(part) * divide_up(depth_, group);
      for (int64_t row = rows_.first(part); row < rows_.end(part); ++row) {
        const float* x = data.input<float>(0) + row * depth_;
        for (int64_t left = depth_; left >= group; left -= group, x += group) round(x, *to++);
        if (depth_ % group == 0) continue;
        float last[group]{};
        std::copy_n(x, depth_ % group, last);
        round(last, *to++);
      }
    });
  }

 private:
  [[gnu::flatten]] void round(const float* x, rounded_group& to) const {
    V peaks(0);
    V sums(0);  // NaN if one isn't finite
    for (int64_t place = 0; place < group; place += V::width) {
      peaks = peaks.at_least(V::load(x + place).size());
      sums = V::load(x + place).times_plus(V(0), sums);
    }
    const float peak = peaks.largest();
    const V inverse(peak > 0x1p-120F ? 127 / peak : 0);
    float whole[group];
    for (int64_t place = 0; place < group; place += V::width) {
      const V own = (V::load(x + place).times_plus(inverse, V(0x1.8p23))).unfused() - V(0x1.8p23);
      own.store(whole + place);
      sums = sums + own;
    }
    const float total = sums.sum();
    to.scale = std::isnan(total) ? total : peak / 127;
    to.start = std::isnan(total) ? 0 : -byte_products::raised * static_cast<std::int32_t>(total);
    for (int64_t place = 0; place < group; place += word_lanes)
      store_lanes(narrowed(load_lanes<floats>(whole + place)), to.bytes + place);
    if (has_nibbles_) unzip(to.bytes);
  }

  /// Of each eight, the even ones come first: those meet the lower halves of a word's bytes.
  static void unzip(std::int8_t* bytes) {
    using eights [[gnu::vector_size(group)]] = std::uint64_t;
    eights all;
    std::memcpy(&all, bytes, group);
    const eights bytes_swapped = (all ^ all >> 8U) & 0x0000ff000000ff00U;
    all ^= bytes_swapped | bytes_swapped << 8U;
    const eights pairs_swapped = (all ^ all >> 16U) & 0x00000000ffff0000U;
    all ^= pairs_swapped | pairs_swapped << 16U;
    std::memcpy(bytes, &all, group);
  }

  int64_t depth_;
  bool has_nibbles_;
  team threads_;
  pieces rows_;
};

}  // namespace TENON_DETAIL_DOT
}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <std::same_as<op::rounded_rows> Op>
struct kernel<Op, backend::eigen_t> {
  static launcher_ptr prepare(const Op& op, const problem& task) { return new cpu::row_rounding(op.format, task); }
};

}  // namespace tenon::detail

#pragma once

#include "../../dsl/ops/dropout.hpp"
#include "../../dsl/ops/random.hpp"
#include "grid.hpp"

namespace tenon::detail {

struct draw_mask {
  void bind(const buffers& data) {
    key = data.input<std::uint64_t>(0);
    kept = data.output<bool>();
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    const thinning own = how;
    const std::uint64_t start = own.start(*key);
    bool* const mask = kept;
    for (; first < end; ++first) mask[first] = own.keeps(start, first);
  }

  thinning how;
  const std::uint64_t* key = nullptr;
  bool* kept = nullptr;
};

template <bool ByChannel, class Tag>
struct kernel<op::keep_mask<ByChannel>, Tag> {
  static void arrange(span<geometry> in, span<geometry> out) { out[0] = packed(out[0].extents, in[1].order()); }

  template <class... Operands>
  static launcher_ptr prepare(const op::keep_mask<ByChannel>& op, const problem& task) {
    return make_portable<Tag>(task, draw_mask{op.how}, {1, task.out[0].size(), 4});
  }
};

struct draw_numbers {
  void bind(const buffers& data) {
    key = data.input<std::uint64_t>(0);
    out = data.out[0];
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    const std::uint64_t start = random_stream::at(*key, how.draw);
    for (; first < end; ++first) {
      std::uint64_t bits = random_stream::at(start, static_cast<std::uint64_t>(first));
      if (how.kind == distribution::whole) {
        while (bits < (0 - how.count) % how.count) bits = random_stream::at(bits, 1);
        const auto number = static_cast<int64_t>(static_cast<std::uint64_t>(how.low) + bits % how.count);
        with_type(element,
                  [&](auto zero) { static_cast<decltype(zero)*>(out)[first] = static_cast<decltype(zero)>(number); });
      } else if (element.size == 8) {
        static_cast<double*>(out)[first] = number_from<double>(bits >> 11, random_stream::at(bits, 1) >> 11, 0x1p-53);
      } else {
        // A uniform number has as many digits as its type holds, so that rounding can't give 1.
        const int spare = how.kind == distribution::normal || element.size == 4 ? 0
                          : element.type == element_kind::f16                   ? 13
                                                                                : 16;
        const auto number = number_from<float>(bits >> (40 + spare) << spare, bits & 0xffffff, 0x1p-24F);
        with_type(element,
                  [&](auto zero) { static_cast<decltype(zero)*>(out)[first] = static_cast<decltype(zero)>(number); });
      }
    }
  }

  /// A normal one is Box and Muller's.
  template <class T>
  [[nodiscard]] TENON_HOST_DEVICE T number_from(std::uint64_t first, std::uint64_t second, T unit) const {
    const T uniform = static_cast<T>(first) * unit;
    if (how.kind == distribution::uniform) return uniform;
    return std::sqrt(-2 * std::log(1 - uniform)) *
           std::cos(static_cast<T>(2 * std::numbers::pi) * static_cast<T>(second) * unit);
  }

  distribution how;
  element_kind element;
  const std::uint64_t* key = nullptr;
  void* out = nullptr;
};

template <class T, class Tag>
struct kernel<op::draw<T>, Tag> : kernel<op::keep_mask<false>, Tag> {
  template <class... Operands>
  static launcher_ptr prepare(const distribution& how, const problem& task) {
    return make_portable<Tag>(task, draw_numbers{how, task.elements[2]}, {1, task.out[0].size(), 32});
  }
};

}  // namespace tenon::detail

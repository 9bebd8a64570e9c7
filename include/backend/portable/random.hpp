#pragma once

#include "../../dsl/ops/random/dropout.hpp"
#include "../../dsl/ops/random/random.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// An item is a run of elements, which is one store on a device and a few vectors on the host.
struct draw_mask {
  struct alignas(16) run {
    bool items[16];
  };

  void bind(const buffers& data) {
    key = data.input<std::uint64_t>(0);
    kept = data.output<bool>();
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    const thinning own = how;
    const std::uint64_t start = own.start(*key);
    for (int64_t place = 16 * first; place < 16 * end; place += 16) {
      run made;
      for (int lane = 0; lane < 16; ++lane) made.items[lane] = own.keeps(start, place + lane);
      if (place + 16 <= count && reinterpret_cast<std::uintptr_t>(kept) % alignof(run) == 0) {
        *reinterpret_cast<run*>(kept + place) = made;
      } else {
        for (int64_t rest = place; rest < lesser(place + 16, count); ++rest) kept[rest] = own.keeps(start, rest);
      }
    }
  }

  thinning how;
  int64_t count;
  const std::uint64_t* key = nullptr;
  bool* kept = nullptr;
};

template <bool ByChannel, class Tag>
struct kernel<op::keep_mask<ByChannel>, Tag> {
  static void arrange(span<geometry> in, span<geometry> out) { out[0] = packed(out[0].extents, in[1].order()); }

  template <class... Operands>
  static launcher_ptr prepare(const op::keep_mask<ByChannel>& op, const problem& task) {
    return make_portable<Tag>(task, draw_mask{op.how, task.out[0].size()}, {1, divide_up(task.out[0].size(), 16), 32});
  }
};

/// Of 24. A uniform number has as many digits as its type holds, so that rounding can't give 1.
TENON_HOST_DEVICE inline int spare_bits(const distribution& how, element_kind element) {
  return how.kind == distribution::normal || element.size == 4 ? 0 : element.type == element_kind::f16 ? 13 : 16;
}

/// An item is two elements, and on a device every pair that is a multiple of `items` further on.
struct draw_numbers {
  void bind(const buffers& data) {
    key = data.input<std::uint64_t>(0);
    out = data.out[0];
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    const std::uint64_t start = random_stream::at(*key, how.draw);
    for (int64_t place = 2 * first; place < (items > 0 ? count : 2 * end); place += 2 * greater(items, 1)) {
      const std::uint64_t a = random_stream::at(start, static_cast<std::uint64_t>(place));
      if (how.kind == distribution::whole) {
        put(place, whole_from(a), whole_from(random_stream::at(start, static_cast<std::uint64_t>(place) + 1)));
      } else if (element.size == 8) {
        put_from<double>(place, a >> 11, random_stream::at(a, 1) >> 11, 0x1p-53);
      } else {
        const int spare = spare_bits(how, element);
        put_from<float>(place, static_cast<int>(a >> (40 + spare) << spare),
                        static_cast<int>((a & 0xffffff) >> spare << spare), 0x1p-24F);
      }
    }
  }

  [[nodiscard]] TENON_HOST_DEVICE int64_t whole_from(std::uint64_t bits) const {
    while (bits < surplus) bits = random_stream::at(bits, 1);
    return static_cast<int64_t>(static_cast<std::uint64_t>(how.low) + bits % how.count);
  }

  /// Normal ones are Box and Muller's.
  template <class T, class Bits>
  TENON_HOST_DEVICE void put_from(int64_t place, Bits first, Bits second, T unit) const {
    const T a = static_cast<T>(first) * unit;
    const T b = static_cast<T>(second) * unit;
    if (how.kind == distribution::uniform) return put(place, a, b);
    const T radius = std::sqrt(-2 * std::log(1 - a));
    const T angle = static_cast<T>(2 * std::numbers::pi) * (b - T{0.5});
    put(place, radius * std::cos(angle), radius * std::sin(angle));
  }

  template <class Number>
  TENON_HOST_DEVICE void put(int64_t place, Number a, Number b) const {
    with_type(element, [&](auto zero) {
      using T = decltype(zero);
      static_cast<T*>(out)[place] = static_cast<T>(a);
      if (place + 1 < count) static_cast<T*>(out)[place + 1] = static_cast<T>(b);
    });
  }

  distribution how;
  element_kind element;
  int64_t count;
  int64_t items = 0;
  std::uint64_t surplus = how.kind == distribution::whole ? (0 - how.count) % how.count : 0;
  const std::uint64_t* key = nullptr;
  void* out = nullptr;
};

template <class Tag>
struct drawing_kernel : kernel<op::keep_mask<false>, Tag> {
  template <class... Operands>
  static launcher_ptr prepare(const distribution& how, const problem& task) {
    const int64_t pairs = divide_up(task.out[0].size(), 2);
    const int64_t items = grid<Tag>::is_device ? lesser(pairs, 4 * grid<Tag>::filling_items) : 0;
    return make_portable<Tag>(task, draw_numbers{how, task.elements[2], task.out[0].size(), items},
                              {1, items > 0 ? items : pairs, 32});
  }
};

template <class T, class Tag>
struct kernel<op::draw<T>, Tag> : drawing_kernel<Tag> {};

}  // namespace tenon::detail

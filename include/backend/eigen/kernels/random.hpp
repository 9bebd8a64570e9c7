#pragma once

#include "../../portable/random.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The numbers of `draw_numbers`, up to rounding. An item is a run of pairs.
struct draw_floats {
  using V = lanes<float>;
  static constexpr int64_t run = 64;

  void bind(const buffers& data) {
    key = data.input<std::uint64_t>(0);
    out = data.out[0];
  }

  [[gnu::flatten]] void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    const std::uint64_t start = random_stream::at(*key, how.draw);
    const int digits = 0xffffff >> spare_bits(how, element) << spare_bits(how, element);
    for (int64_t place = 2 * run * first; place < 2 * run * end; place += 2 * run) {
      float a[run];
      float b[run];
      for (int64_t pair = 0; pair < run; ++pair) {
        const std::uint64_t bits = random_stream::at(start, static_cast<std::uint64_t>(place + 2 * pair));
        a[pair] = static_cast<float>(static_cast<int>(bits >> 40) & digits) * 0x1p-24F;
        b[pair] = static_cast<float>(static_cast<int>(bits & 0xffffff) & digits) * 0x1p-24F;
      }
      for (int64_t pair = 0; how.kind == distribution::normal && pair < run; pair += V::width) {
        const V radius = (V(-2) * (V(1) - V::load(a + pair)).log()).sqrt();
        const V angle = V(2 * std::numbers::pi) * (V::load(b + pair) - V(0.5));
        (radius * angle.cos()).store(a + pair);
        (radius * angle.sin()).store(b + pair);
      }
      float pairs[2 * run];
      for (int64_t pair = 0; pair < run; ++pair) pairs[2 * pair] = a[pair], pairs[2 * pair + 1] = b[pair];
      const int64_t wanted = lesser(2 * run, count - place);
      const auto narrow_to = [&](auto* to) {
        by_vectors<float>(wanted, [&](auto part, int64_t at) { part.store(V::load(pairs + at), to + place + at); });
      };
      if (element.size == sizeof(float)) {
        std::memcpy(static_cast<float*>(out) + place, pairs, static_cast<size_t>(wanted) * sizeof(float));
      } else {
        element.type == element_kind::f16 ? narrow_to(static_cast<float16*>(out))
                                          : narrow_to(static_cast<bfloat16*>(out));
      }
    }
  }

  distribution how;
  element_kind element;
  int64_t count;
  const std::uint64_t* key = nullptr;
  void* out = nullptr;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <class T>
struct kernel<op::draw<T>, backend::eigen_t> : drawing_kernel<backend::eigen_t> {
  template <class... Operands>
  static launcher_ptr prepare(const distribution& how, const problem& task) {
    if (how.kind == distribution::whole || task.elements[2] == kind_of<double>)
      return drawing_kernel::prepare<>(how, task);
    const int64_t count = task.out[0].size();
    return make_portable<backend::eigen_t>(task, cpu::draw_floats{how, task.elements[2], count},
                                           {1, divide_up(count, 2 * cpu::draw_floats::run), 512});
  }
};

}  // namespace tenon::detail

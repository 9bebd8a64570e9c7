#pragma once

#include "../../dsl/ops/rotary.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// In double, since a float loses the angle at a late position.
template <class Number, class Position>
struct list_angles {
  void bind(const buffers& data) {
    places = data.input<Position>(0);
    out = data.output<Number>();
  }

  TENON_HOST_DEVICE void operator()(int64_t row, int64_t pair, int64_t end) const {
    for (; pair < end; ++pair) {
      const double angle =
          static_cast<double>(places[row]) * std::pow(theta, -static_cast<double>(pair) / static_cast<double>(pairs));
      out[2 * (row * pairs + pair)] = static_cast<Number>(std::cos(angle));
      out[2 * (row * pairs + pair) + 1] = static_cast<Number>(std::sin(angle));
    }
  }

  double theta;
  int64_t pairs;
  const Position* places = nullptr;
  Number* out = nullptr;
};

/// x and y have one layout, without gaps and with the features innermost.
template <class T>
struct turn_pairs {
  using number = computed<T>;

  void bind(const buffers& data) {
    x = data.input<T>(0);
    angles = data.input<number>(1);
    y = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t row, int64_t pair, int64_t end) const {
    const number* const own = angles + row / rows_a_position % length * 2 * pairs;
    for (; pair < end; ++pair) {
      const int64_t first = 2 * row * pairs + (how.interleaved ? 2 * pair : pair);
      const int64_t second = first + (how.interleaved ? 1 : pairs);
      const number sine = how.turns_back ? -own[2 * pair + 1] : own[2 * pair + 1];
      const number a = x[first];
      const number b = x[second];
      y[first] = static_cast<T>(a * own[2 * pair] - b * sine);
      y[second] = static_cast<T>(b * own[2 * pair] + a * sine);
    }
  }

  op::rotary how;
  int64_t pairs;
  int64_t length;
  int64_t rows_a_position;  ///< that lie side by side
  const T* x = nullptr;
  const number* angles = nullptr;
  T* y = nullptr;
};

template <class Number, class Tag>
struct kernel<op::rotary_angles<Number>, Tag> {
  template <class Positions>
  static launcher_ptr prepare(const op::rotary_angles<Number>& op, const problem& task) {
    const axes& size = task.out[0].extents;
    return make_portable<Tag>(task, list_angles<Number, element_t<Positions>>{op.theta, size[1]},
                              {size[0], size[1], 64});
  }
};

template <class Tag>
struct kernel<op::rotary, Tag> {
  [[TENON_COLD]] static void arrange(span<geometry> in, span<geometry> out) {
    const int last = in[0].rank() - 1;
    const axes order = in[0].order();
    out[0] = in[0] = packed(in[0].extents, order[last] == last ? order : row_major::order(last + 1));
  }

  template <class X>
  static launcher_ptr prepare(const op::rotary& op, const problem& task) {
    const geometry& x = task.in[0];
    const int64_t features = x.extents[x.rank() - 1];
    const turn_pairs<element_t<X>> body{op, features / 2, x.extents[x.rank() - 2], x.strides[x.rank() - 2] / features};
    return make_portable<Tag>(task, body, {x.size() / features, features / 2, 4});
  }
};

}  // namespace tenon::detail

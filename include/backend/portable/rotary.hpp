#pragma once

#include <numbers>

#include "../../dsl/ops/sequences/rotary.hpp"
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
      const double angle = static_cast<double>(places[row]) *
                           scaled(std::pow(theta, -static_cast<double>(pair) / static_cast<double>(pairs)));
      out[2 * (row * pairs + pair)] = static_cast<Number>(std::cos(angle));
      out[2 * (row * pairs + pair) + 1] = static_cast<Number>(std::sin(angle));
    }
  }

  [[nodiscard]] TENON_HOST_DEVICE double scaled(double frequency) const {
    const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
    if (scaling.factor == 1 || turns >= scaling.high_freq_factor) return frequency;
    const double kept = (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
    return frequency * (kept <= 0 ? 1 / scaling.factor : kept + (1 - kept) / scaling.factor);
  }

  double theta;
  rotary_scaling scaling;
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
    turn(x + 2 * row * pairs, y + 2 * row * pairs, angles_of(row), pair, end);
  }

  [[nodiscard]] TENON_HOST_DEVICE const number* angles_of(int64_t row) const {
    return angles + (row / rows_a_sample % samples * length + row / rows_a_position % length) * 2 * pairs;
  }

  /// Some pairs of one row, perhaps in place.
  template <class Item>
  TENON_HOST_DEVICE void turn(const Item* from, Item* to, const number* own, int64_t pair, int64_t end) const {
    for (; pair < end; ++pair) {
      const int64_t first = how.interleaved ? 2 * pair : pair;
      const int64_t second = first + (how.interleaved ? 1 : pairs);
      const number sine = how.turns_back ? -own[2 * pair + 1] : own[2 * pair + 1];
      const number a = from[first];
      const number b = from[second];
      to[first] = static_cast<Item>(a * own[2 * pair] - b * sine);
      to[second] = static_cast<Item>(b * own[2 * pair] + a * sine);
    }
  }

  op::rotary how;
  int64_t pairs;
  int64_t length;
  int64_t rows_a_position;  ///< that lie side by side
  int64_t samples;          ///< that have angles of their own
  int64_t rows_a_sample;
  const T* x = nullptr;
  const number* angles = nullptr;
  T* y = nullptr;
};

template <class Number, class Tag>
struct kernel<op::rotary_angles<Number>, Tag> {
  template <class Positions>
  static launcher_ptr prepare(const op::rotary_angles<Number>& op, const problem& task) {
    const axes& size = task.out[0].extents;
    return make_portable<Tag>(task, list_angles<Number, element_t<Positions>>{op.theta, op.scaling, size[2]},
                              {size[0] * size[1], size[2], 64});
  }
};

template <class Tag>
struct rotary_kernel {
  [[TENON_COLD]] static void arrange(span<geometry> in, span<geometry> out) {
    const int last = in[0].rank() - 1;
    const axes order = in[0].order();
    out[0] = in[0] = packed(in[0].extents, order[last] == last ? order : row_major::order(last + 1));
  }

  template <class T>
  static turn_pairs<T> body_for(const op::rotary& op, const problem& task) {
    const geometry& x = task.in[0];
    const int64_t features = x.extents[x.rank() - 1];
    return {op,
            features / 2,
            x.extents[x.rank() - 2],
            x.strides[x.rank() - 2] / features,
            task.in[1].extents[0],
            greater(x.strides[0] / features, 1)};
  }

  template <class X>
  static launcher_ptr prepare(const op::rotary& op, const problem& task) {
    const auto body = body_for<element_t<X>>(op, task);
    return make_portable<Tag>(task, body, {task.in[0].size() / (2 * body.pairs), body.pairs, 4});
  }
};

template <class Tag>
struct kernel<op::rotary, Tag> : rotary_kernel<Tag> {};

}  // namespace tenon::detail

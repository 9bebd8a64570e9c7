#pragma once

#include "../gemm/epilogue.hpp"

// Winograd's minimal filtering, F(m x m, 3 x 3), after Lavin and Gray. A square of m x m outputs is
//
//     A' [(G g G') . (B' d B)] A
//
// for a filter g and the (m + 2) x (m + 2) inputs d under it, where . multiplies point by point. Summed over channels,
// each point is a matrix product. The filter's gradient is G' [(A dy A') . (B' d B)] G.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// The five matrices along one axis.
template <int Outputs>
struct winograd_rules;

/// At the points 0, 1, -1 and infinity.
template <>
struct winograd_rules<2> {
  using V = lanes<float>;
  /// The most by which `filter_gradient` multiplies each point.
  static constexpr float gains[] = {1, 0.5, 0.5, 1};

  static void input(const V* d, V* v) {
    v[0] = d[0] - d[2], v[1] = d[2] + d[1], v[2] = d[2] - d[1], v[3] = d[3] - d[1];
  }
  static void output(const V* m, V* y) { y[0] = m[0] + m[1] + m[2], y[1] = m[1] - m[2] + m[3]; }
  static void output_gradient(const V* y, V* m) { m[0] = y[0], m[1] = y[0] + y[1], m[2] = y[0] - y[1], m[3] = y[1]; }

  static void filter(const V* g, V* u) {
    u[0] = g[0], u[1] = (g[0] + g[2] + g[1]) * V(0.5), u[2] = (g[0] + g[2] - g[1]) * V(0.5), u[3] = g[2];
  }
  static void filter_gradient(const V* u, V* g) {
    const V even = (u[1] + u[2]) * V(0.5);
    g[0] = u[0] + even, g[1] = (u[1] - u[2]) * V(0.5), g[2] = even + u[3];
  }
};

/// At the points 0, a, -a, b, -b and infinity. These lose fewer digits than the usual 1 and 2.
template <>
struct winograd_rules<4> {
  using V = lanes<float>;
  static constexpr double a = 0.625;
  static constexpr double b = 1.5;
  // One over the product of a point's distances from the others.
  static constexpr double at_0 = 1 / (a * a * b * b);
  static constexpr double at_a = 1 / (2 * a * a * (a * a - b * b));
  static constexpr double at_b = 1 / (2 * b * b * (b * b - a * a));
  static constexpr float gains[] = {at_0, -at_a, -at_a, b* b* at_b, b* b* at_b, 1};

  static V add(V term, double factor, V x) { return x.times_plus(V(factor), term); }
  /// even + factor * odd, and even - factor * odd.
  static void both(V even, double factor, V odd, V* to) {
    to[0] = add(even, factor, odd), to[1] = add(even, -factor, odd);
  }

  static void input(const V* d, V* v) {
    v[0] = add(add(d[4], -a * a - b * b, d[2]), a * a * b * b, d[0]);
    both(add(d[4], -b * b, d[2]), a, add(d[3], -b * b, d[1]), v + 1);
    both(add(d[4], -a * a, d[2]), b, add(d[3], -a * a, d[1]), v + 3);
    v[5] = add(add(d[5], -a * a - b * b, d[3]), a * a * b * b, d[1]);
  }
  static void output(const V* m, V* y) {
    const V even[] = {m[1] + m[2], m[3] + m[4]};
    const V odd[] = {m[1] - m[2], m[3] - m[4]};
    y[0] = m[0] + even[0] + even[1];
    y[1] = add(odd[0] * V(a), b, odd[1]);
    y[2] = add(even[0] * V(a * a), b * b, even[1]);
    y[3] = add(add(m[5], a * a * a, odd[0]), b * b * b, odd[1]);
  }
  static void output_gradient(const V* y, V* m) {
    m[0] = y[0];
    both(add(y[0], a * a, y[2]), a, add(y[1], a * a, y[3]), m + 1);
    both(add(y[0], b * b, y[2]), b, add(y[1], b * b, y[3]), m + 3);
    m[5] = y[3];
  }
  static void filter(const V* g, V* u) {
    u[0] = g[0] * V(at_0);
    both(add(g[0], a * a, g[2]) * V(at_a), a * at_a, g[1], u + 1);
    both(add(g[0], b * b, g[2]) * V(at_b), b * at_b, g[1], u + 3);
    u[5] = g[2];
  }
  static void filter_gradient(const V* u, V* g) {
    const V even[] = {(u[1] + u[2]) * V(at_a), (u[3] + u[4]) * V(at_b)};
    g[0] = add(even[0] + even[1], at_0, u[0]);
    g[1] = add((u[1] - u[2]) * V(a * at_a), b * at_b, u[3] - u[4]);
    g[2] = add(add(u[5], a * a, even[0]), b * b, even[1]);
  }
};

/// Transforms `count` channels of a square of cells, each at an address of its own, to points that are `pitch` apart.
/// If it `Measures`, it gives the largest magnitude of a cell's channel times its gain, or infinity if one is not
/// finite.
template <auto Rule, bool Measures, int... Cell, int... Point>
[[gnu::flatten]] float spread_with(const float* const* cells, float* points, int64_t pitch, int64_t count,
                                   const float* gains, std::integer_sequence<int, Cell...> /*cells*/,
                                   std::integer_sequence<int, Point...> /*points*/) {
  using V = lanes<float>;
  constexpr int side = sizeof...(Cell);
  V largest(0);
  V sum(0);
  for (int64_t channel = 0; channel < count; channel += V::width) {
    V half[sizeof...(Point)][side];
    V made[sizeof...(Point)];
    for (int column = 0; column < side; ++column) {
      const V given[] = {V::load(cells[Cell * side + column] + channel)...};
      Rule(given, made);
      ((half[Point][column] = made[Point]), ...);
      if constexpr (Measures) {
        V own(0);
        ((own = Cell == 0 ? given[0].size() : own.at_least(given[Cell].size())), ...);
        largest = largest.at_least(own * V::load(gains + channel));
        sum = sum + (made[0] + made[1] + made[side - 1]);  // between them, these three have every cell
      }
    }
    float* to = points + channel;
    for (const auto& row : half) {
      Rule(row, made);
      ((made[Point].store(to), to += pitch), ...);
    }
  }
  return Measures ? sum.not_finite().select(V(INFINITY), largest).largest() : 0;
}

/// The other way.
template <auto Rule, int... Cell, int... Point>
[[gnu::flatten]] void collect_with(const float* points, int64_t pitch, float* const* cells, int64_t count,
                                   const tile_epilogue<float>& end, std::integer_sequence<int, Cell...> row_cells,
                                   std::integer_sequence<int, Point...> /*points*/) {
  using V = lanes<float>;
  constexpr int side = sizeof...(Point);
  for (int64_t channel = 0; channel < count; channel += V::width) {
    V half[sizeof...(Cell)][side];
    V made[sizeof...(Cell)];
    for (int column = 0; column < side; ++column) {
      const V given[] = {V::load(points + (Point * side + column) * pitch + channel)...};
      Rule(given, made);
      ((half[Cell][column] = made[Cell]), ...);
    }
    const tile_epilogue<float> own = end.from(channel);
    float* const* row_of = cells;
    for (const auto& row : half) {
      Rule(row, made);
      float* const to[] = {row_of[Cell] + channel...};
      own.store<1, false>(made, to, row_cells);
      row_of += sizeof...(Cell);
    }
  }
}

template <auto Rule, int Cells, int Points, bool Measures = false>
float spread(const float* const* cells, float* points, int64_t pitch, int64_t count, const float* gains) {
  return spread_with<Rule, Measures>(cells, points, pitch, count, gains, std::make_integer_sequence<int, Cells>{},
                                     std::make_integer_sequence<int, Points>{});
}

template <auto Rule, int Cells, int Points>
void collect(const float* points, int64_t pitch, float* const* cells, int64_t count, const tile_epilogue<float>& end) {
  collect_with<Rule>(points, pitch, cells, count, end, std::make_integer_sequence<int, Cells>{},
                     std::make_integer_sequence<int, Points>{});
}

/// What one pass needs of one size: the transforms of its two operands and of its result.
struct winograd_form {
  using spreader = float (*)(const float* const*, float*, int64_t, int64_t, const float*);
  static constexpr int most_points = 36;

  template <int Outputs, bool WeightGradient>
  static constexpr winograd_form of() {
    using rules = winograd_rules<Outputs>;
    constexpr int side = Outputs + 2;
    if constexpr (WeightGradient) {
      return {Outputs, rules::gains, &spread<rules::input, side, side>, &spread<rules::output_gradient, Outputs, side>,
              &collect<rules::filter_gradient, 3, side>};
    } else {
      return {Outputs, rules::gains, &spread<rules::input, side, side, true>, &spread<rules::filter, 3, side>,
              &collect<rules::output, Outputs, side>};
    }
  }

  [[nodiscard]] int64_t points() const { return (outputs + 2) * (outputs + 2); }

  int64_t outputs;
  const float* gains;
  spreader input;
  spreader other;
  void (*result)(const float*, int64_t, float* const*, int64_t, const tile_epilogue<float>&);
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

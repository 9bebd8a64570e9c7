#pragma once

#include "../../../dsl/ops/quantized/int8.hpp"
#include "../simd/integer_lanes.hpp"
#include "tile.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {
inline namespace TENON_DETAIL_DOT {

/// As a `strip`, on bytes. A panel starts with a row of what its sums start from, and then has a row for each word.
template <class Dot>
struct int8_strip {
  const typename Dot::input* in;
  span<const int64_t> segments;
  int64_t length;  ///< of a segment, in words
  const std::int32_t* panel;
  fetcher ahead;
};

/// Writes the sums of one tile, row by row.
template <class Dot, int Vectors, int... Cell>
[[gnu::flatten]] void sum_bytes(int8_strip<Dot>& job, const int64_t* rows, std::int32_t* to) {
  constexpr int64_t width = Vectors * word_lanes;
  const char* fetch = job.ahead.at;
  const int64_t fetch_step = job.ahead.step;
  const int64_t row[] = {rows[Cell / Vectors]...};
  words sums[] = {load_lanes<words>(job.panel + Cell % Vectors * word_lanes)...};
  const std::int32_t* panel = job.panel + width;
  const auto spread = [](const typename Dot::input* from) {
    std::int32_t word = 0;
    std::memcpy(&word, from, sizeof word);
    return word + words{};
  };
  for (const int64_t segment : job.segments) {
    const typename Dot::input* in = job.in + segment;
    for (const std::int32_t* const last = panel + job.length * width; panel != last; panel += width, in += Dot::terms) {
      asm("" : "+r"(in));  // or compilers spend the registers on an address for each row
      __builtin_prefetch(fetch += fetch_step, 0, 2);
      const words weights[] = {load_lanes<words>(panel + Cell % Vectors * word_lanes)...};
      ((sums[Cell] = Dot::add(sums[Cell], spread(in + row[Cell]), weights[Cell])), ...);
    }
  }
  (store_lanes(sums[Cell], to + Cell * word_lanes), ...);
  job.ahead.at = fetch;
}

template <class Dot>
struct int8_tile {
  using kernel = void (*)(int8_strip<Dot>&, const int64_t* rows, std::int32_t* to);
  static constexpr int few_rows = 2;
  static constexpr bool has_32_registers = word_lanes == 16 || EIGEN_ARCH_ARM64;
  static constexpr int most_vectors = has_32_registers ? 4 : 2;

  template <int Vectors, int... Cell>
  static constexpr kernel kernel_of(std::integer_sequence<int, Cell...> /*cells*/) {
    return &sum_bytes<Dot, Vectors, Cell...>;
  }

  /// The sums fill most of the registers that the weights, an input and a product leave.
  template <int Vectors, int Rows = lesser((has_32_registers                                   ? 24
                                            : std::is_same_v<Dot, byte_dot> && Dot::terms == 4 ? 12
                                                                                               : 10) /
                                               Vectors,
                                           most_tile_rows)>
  static constexpr int8_tile of() {
    return {Rows, Vectors * word_lanes, kernel_of<Vectors>(std::make_integer_sequence<int, Rows * Vectors>{}),
            kernel_of<Vectors>(std::make_integer_sequence<int, few_rows * Vectors>{})};
  }

  template <int Most>
  static int8_tile for_columns(int64_t columns) {
    if constexpr (Most > 1) {
      // A narrower tile must save a tenth of the work.
      if (10 * round_up(columns, Most * word_lanes) > 11 * round_up(columns, Most / 2 * word_lanes))
        return for_columns<Most / 2>(columns);
    }
    return of<Most>();
  }

  int64_t rows;
  int64_t width;
  kernel many;
  kernel few;
};

/// What the sums of an `int8_layer` go through on their way to memory.
class int8_tail {
 public:
  [[TENON_COLD]] explicit int8_tail(const op::int8_layer& layer)
      : side_(layer.side),
        result_(layer.result),
        side_scale_(static_cast<float>(layer.options.side_scale)),
        low_(bound(layer.options.low)),
        high_(bound(layer.options.high)) {}

  /// Writes `count` channels from `channel` on, for `rows` pixels that lie at `start + places[row]`.
  void write(const buffers& data, const std::int32_t* sums, int64_t pitch, int64_t start, const int64_t* places,
             int64_t rows, int64_t channel, int64_t count) const {
    for (; count >= word_lanes; count -= word_lanes, channel += word_lanes, sums += word_lanes) {
      write_vector<true>(data, sums, pitch, start + channel, places, rows, channel, word_lanes);
    }
    if (count > 0) write_vector<false>(data, sums, pitch, start + channel, places, rows, channel, count);
  }

 private:
  [[nodiscard]] float bound(double given) const {
    return static_cast<float>(result_ == int8_form::int8 ? std::fmin(std::fmax(given, -128), 127) : given);
  }

  template <bool Whole>
  void write_vector(const buffers& data, const std::int32_t* sums, int64_t pitch, int64_t start, const int64_t* places,
                    int64_t rows, int64_t channel, int64_t count) const {
    if (Whole) count = word_lanes;
    void* const out = data.out[0];
    for (int64_t row = 0; result_ == int8_form::sums && row < rows; ++row) {
      store_lanes(load_lanes<words>(sums + row * pitch), static_cast<std::int32_t*>(out) + start + places[row], count);
    }
    if (result_ == int8_form::sums) return;
    const int8_tail own = *this;  // writing bytes could change anything else
    const void* const side = side_ != int8_form::none ? data.in[4] : nullptr;
    const auto scale = load_lanes<floats>(data.input<float>(2) + channel, count);
    const auto bias = load_lanes<floats>(data.input<float>(3) + channel, count);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t place = start + places[row];
      floats y = __builtin_convertvector(load_lanes<words>(sums + row * pitch), floats) * scale + bias;
      if (own.side_ == int8_form::int8) {
        y += widened(load_lanes<signed_bytes>(static_cast<const std::int8_t*>(side) + place, count)) * own.side_scale_;
      } else if (own.side_ == int8_form::float32) {
        y += load_lanes<floats>(static_cast<const float*>(side) + place, count) * own.side_scale_;
      }
      y = clamped(y, own.low_, own.high_);
      own.result_ == int8_form::int8
          ? store_lanes(narrowed(without_nan(y)), static_cast<std::int8_t*>(out) + place, count)
          : store_lanes(y, static_cast<float*>(out) + place, count);
    }
  }

  int8_form side_;
  int8_form result_;
  float side_scale_;
  float low_;
  float high_;
};

}  // namespace TENON_DETAIL_DOT
}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

#pragma once

#include "../../../dsl/ops/reductions/reduce.hpp"
#include "../fusion/compiled_bodies.hpp"
#include "../simd/lanes.hpp"
#include "../threads/thread_pool.hpp"

// The largest or the smallest element of each line, or its place. NaN wins, and else the first of equals.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

template <bool Largest, class T>
computed<T> extreme_of_run(const T* x, int64_t count) {
  using number = computed<T>;
  number best = x[0];
  int64_t place = 1;
  if constexpr (Floating<T>) {
    using V = lanes<number>;
    if (count >= 2 * V::width) {
      const auto signed_as = [](auto item) { return Largest ? item : -item; };
      V peaks[] = {V(signed_as(best)), V(signed_as(best))};
      V misses(0);  // a mask of NaN
      for (place = 0; place + 2 * V::width <= count; place += 2 * V::width) {
        const V items[] = {V::load(x + place), V::load(x + place + V::width)};
        for (const int half : {0, 1}) peaks[half] = peaks[half].at_least(signed_as(items[half]));
        misses = misses.either(items[0].is_nan().either(items[1].is_nan()));
      }
      if (misses.any()) return std::numeric_limits<number>::quiet_NaN();
      best = signed_as(peaks[0].at_least(peaks[1]).largest());
    }
  }
  // Without a branch on the data, which could not be foreseen.
  bool has_nan = false;
  for (; place < count; ++place) {
    const number own = x[place];
    has_nan |= own != own;  // NOLINT(misc-redundant-expression)
    best = (Largest ? own > best : own < best) ? own : best;
  }
  return has_nan ? std::numeric_limits<number>::quiet_NaN() : best;
}

template <class T, reducer Kind>
class search final : public launcher {
  using number = computed<T>;
  static constexpr bool largest = seeks_largest(Kind);

 public:
  [[TENON_COLD]] search(const reduction_extents& size, const program_options& options)
      : size_(size),
        threads_(options, size.outer * size.length * size.inner),
        columns_(size.inner, most_columns, 16),
        lines_(size.outer * columns_.count, team::least_work / size.length / greater(columns_.length, 1)) {}

  void run(const buffers& data) override {
    threads_.share(lines_.count, [&](int64_t piece, int /*member*/) {
      for (int64_t line = lines_.first(piece); line < lines_.end(piece); ++line) {
        size_.inner == 1 ? along_row(data, line) : down_columns(data, line / columns_.count, line % columns_.count);
      }
    });
  }

 private:
  static constexpr int64_t most_columns = 256;
  /// Places are counted in the elements' own vectors, from the start of a stretch that is this long.
  static constexpr int64_t stretch = Floating<T> ? 1 << 20 : 1;

  void along_row(const buffers& data, int64_t row) const {
    const T* const x = data.input<T>(0) + row * size_.length;
    const number best = extreme_of_run<largest>(x, size_.length);
    if constexpr (gives_index(Kind)) {
      int64_t place = 0;
      if constexpr (Floating<T>) {
        using V = lanes<number>;
        for (; place + V::width <= size_.length; place += V::width) {
          if (const V own = V::load(x + place); (own == V(best)).either(own.is_nan()).any()) break;
        }
      }
      while (math::beats<largest, number>(best, x[place])) ++place;
      data.output<std::int32_t>()[row] = static_cast<std::int32_t>(place);
    } else {
      data.output<T>()[row] = static_cast<T>(best);
    }
  }

  [[gnu::flatten]] void down_columns(const buffers& data, int64_t outer, int64_t piece) const {
    const auto [unused, length, inner] = size_;
    const T* const x = data.input<T>(0) + outer * length * inner + columns_.first(piece);
    const int64_t width = columns_.size(piece);
    number best[most_columns];
    number steps[most_columns];  // into the stretch, counted from 1, if that has a better one
    std::int32_t places[most_columns];
    sweep<number>(width, [&]<class V>(V zero, int64_t column) {
      store(load<V>(x + column), best + column), store(zero, steps + column);
    });
    std::fill_n(places, width, 0);
    for (int64_t first = 1; first < length; first += stretch) {
      for (int64_t row = first; row < lesser(first + stretch, length); ++row) {
        sweep<number>(width, [&, own_row = x + row * size_.inner]<class V>(V /*zero*/, int64_t column) {
          const V own = load<V>(own_row + column);
          const V held = load<V>(best + column);
          const auto pick = [&](V challenger, V holder) {
            return math::select(largest ? own <= held : held <= own, holder,
                                math::unless_nan(held, challenger, holder));
          };
          if constexpr (gives_index(Kind)) store(pick(V(row - first + 1), load<V>(steps + column)), steps + column);
          store(pick(own, held), best + column);
        });
      }
      for (int64_t column = 0; gives_index(Kind) && column < width; ++column) {
        const auto step = static_cast<int64_t>(std::exchange(steps[column], number{}));
        places[column] = step > 0 ? static_cast<std::int32_t>(first - 1 + step) : places[column];
      }
    }
    const int64_t start = outer * inner + columns_.first(piece);
    if constexpr (gives_index(Kind)) {
      std::copy_n(places, width, data.output<std::int32_t>() + start);
    } else {
      sweep<number>(width, [&, out = data.output<T>() + start]<class V>(V /*zero*/, int64_t column) {
        store(load<V>(best + column), out + column);
      });
    }
  }

  reduction_extents size_;
  team threads_;
  pieces columns_;
  pieces lines_;
};

/// For fused regions.
template <class T, bool Largest>
struct extremes_of_blocks {
  static void along_rows(const void* x, int64_t rows, int64_t columns, int64_t /*divisor*/, void* out) {
    for (int64_t row = 0; row < rows; ++row)
      static_cast<T*>(out)[row] =
          static_cast<T>(extreme_of_run<Largest>(static_cast<const T*>(x) + row * columns, columns));
  }

  static constexpr reduction_body table{&along_rows};
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

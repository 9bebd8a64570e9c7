#pragma once

#include "../../portable/resample_table.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// For each row of the result it first combines whole rows of the input, and then goes along that one. A row
/// in 16 bits is widened on the way in, and narrowed on the way out.
template <class Element>
class resample final : public launcher {
  using T = std::conditional_t<ShortFloat<Element>, float, Element>;

 public:
  [[TENON_COLD]] resample(resample_table table, const problem& task)
      : table_(std::move(table)),
        threads_(task.options, task.in[0].size() + task.out[0].size()),
        rows_(table_.outer * table_.extents[0] * table_.extents[1],
              team::least_work / 2 / (table_.extents[2] * table_.inner * (1 + table_.in_size / table_.out_size))),
        cells_(table_.extents[2],
               rows_.count >= threads_.size() ? table_.extents[2] : table_.extents[2] / threads_.size()),
        pitch_(round_up(table_.pitch[1] + (ShortFloat<Element> ? table_.extents[2] * table_.inner : 0), 64)) {
    workspace_bytes = static_cast<size_t>(pitch_ * threads_.size()) * sizeof(T);
    for (int64_t cell = 0; cell < table_.extents[2]; ++cell) list_taps(cell);
  }

  void run(const buffers& data) override {
    threads_.share(rows_.count * cells_.count, [&](int64_t item, int member) {
      const auto [deep, high, wide] = table_.extents;
      T* const spare = static_cast<T*>(data.workspace) + member * pitch_;
      const int64_t first = cells_.first(item % cells_.count);
      const int64_t end = cells_.end(item % cells_.count);
      const int64_t start = rows_.first(item / cells_.count);
      int64_t row = start;
      const Element* image = data.input<Element>(0) + row / high / deep * table_.in_size;
      int64_t plane = row / high % deep;
      for (int64_t line = row % high, last = rows_.end(item / cells_.count); row < last; ++row, ++line) {
        if (line == high) line = 0, ++plane;
        if (plane == deep) plane = 0, image += table_.in_size;
        Element* const y = data.output<Element>() + row * wide * table_.inner;
        if (line > 0 && row > start && repeats(line)) {
          std::memcpy(y + first * table_.inner, y + (first - wide) * table_.inner,
                      static_cast<size_t>((end - first) * table_.inner) * sizeof(Element));
          continue;
        }
        const T* const x = combined(image, runs_of(0, plane), runs_of(1, line), spare);
        if constexpr (ShortFloat<Element>) {
          T* const whole = spare + table_.pitch[1];
          along_row(x, first, end, whole);
          by_vectors<T>((end - first) * table_.inner, [&, skipped = first * table_.inner](auto part, int64_t at) {
            part.store(part.load(whole + skipped + at), y + skipped + at);
          });
        } else {
          along_row(x, first, end, y);
        }
      }
    });
  }

 private:
  static constexpr int most_taps = 4;

  struct tap {
    int64_t offset;
    T weight;
  };

  /// Cells that have as many taps each. Those with none go by their runs.
  struct stretch {
    int64_t first;
    int64_t end;
    int64_t taps;
    size_t first_tap;
    bool is_copy;  ///< of as many neighbouring cells
  };

  [[nodiscard]] span<const cell_run> runs_of(int axis, int64_t place) const {
    const int64_t* start = table_.starts.data() + table_.first_start[axis] + place;
    return {table_.runs.data() + start[0], static_cast<size_t>(start[1] - start[0])};
  }

  /// Whether a row is the one before it again.
  [[nodiscard]] bool repeats(int64_t line) const {
    const span<const cell_run> own = runs_of(1, line);
    const span<const cell_run> before = runs_of(1, line - 1);
    return own.size() == 1 && before.size() == 1 && own[0].first == before[0].first &&
           own[0].count == before[0].count && own[0].weight == before[0].weight;
  }

  [[TENON_COLD]] void list_taps(int64_t cell) {
    int64_t count = 0;
    for (const cell_run& run : runs_of(2, cell)) count += run.count;
    const size_t first = taps_.size();
    for (const cell_run& run : runs_of(2, cell)) {
      for (int64_t place = run.first; count <= most_taps && place < run.first + run.count; ++place)
        taps_.push_back({place * table_.inner, static_cast<T>(run.weight)});
    }
    const auto taps = static_cast<int64_t>(taps_.size() - first);
    const bool is_plain = taps == 1 && taps_.back().weight == T{1};
    if (!stretches_.empty() && stretches_.back().taps == taps) {
      stretch& last = stretches_.back();
      const bool goes_on = is_plain && taps_.back().offset == taps_[first - 1].offset + table_.inner;
      // A long copy ends where the cells stop following each other, and starts where they begin to.
      const bool turns = last.is_copy ? !goes_on && last.end - last.first >= 8 : goes_on && copies_from(cell);
      if (!turns) return last.is_copy &= goes_on, void(++last.end);
    }
    stretches_.push_back({cell, cell + 1, taps, first, is_plain});
  }

  [[nodiscard]] bool copies_from(int64_t cell) const {
    bool copies = cell + 8 <= table_.extents[2];
    for (int64_t next = 1; copies && next < 8; ++next) {
      const span<const cell_run> runs = runs_of(2, cell + next);
      copies = runs.size() == 1 && runs[0].count == 1 && runs[0].first == runs_of(2, cell)[0].first + next;
    }
    return copies;
  }

  /// The weighted sum of some runs of the items that `item(place)` gives.
  template <class V>
  static V total(span<const cell_run> runs, const auto& item) {
    V all(0);
    for (const cell_run& run : runs) {
      V some(0);
      for (int64_t place = run.first; place < run.first + run.count; ++place) some = static_cast<V>(some + item(place));
      if constexpr (std::is_floating_point_v<T>) some = some * V(run.weight);
      all = static_cast<V>(all + some);
    }
    return all;
  }

  [[gnu::flatten]] const T* combined(const Element* x, span<const cell_run> planes, span<const cell_run> rows,
                                     T* spare) const {
    const auto is_one = [](span<const cell_run> runs) {
      return runs.size() == 1 && runs[0].count == 1 && runs[0].weight == 1;
    };
    const int64_t plane_pitch = table_.pitch[0];
    const int64_t row_pitch = table_.pitch[1];
    if (is_one(planes) && is_one(rows)) {
      const Element* const only = x + planes[0].first * plane_pitch + rows[0].first * row_pitch;
      if constexpr (ShortFloat<Element>) {
        by_vectors<T>(row_pitch, [&](auto part, int64_t at) { part.store(part.load(only + at), spare + at); });
        return spare;
      } else {
        return only;
      }
    }
    const auto combine = [&](const auto& item) {
      using V = decltype(item(x));
      const auto in_plane = [&](int64_t plane) {
        return total<V>(rows, [&](int64_t row) { return item(x + plane * plane_pitch + row * row_pitch); });
      };
      return is_one(planes) ? in_plane(planes[0].first) : total<V>(planes, in_plane);
    };
    if constexpr (Floating<T>) {
      by_vectors<T>(row_pitch, [&](auto part, int64_t at) {
        part.store(combine([&](const Element* row) { return part.load(row + at); }), spare + at);
      });
    } else {
      for (int64_t at = 0; at < row_pitch; ++at) spare[at] = combine([&](const Element* row) { return row[at]; });
    }
    return spare;
  }

  void along_row(const T* x, int64_t first, int64_t end, T* y) const {
    const int64_t inner = table_.inner;
    for (const stretch& part : stretches_) {
      const int64_t from = greater(first, part.first);
      const int64_t count = lesser(end, part.end) - from;
      if (count <= 0) continue;
      const tap* const taps = taps_.data() + part.first_tap + (from - part.first) * part.taps;
      if (part.is_copy) {
        std::memcpy(y + from * inner, x + taps->offset, static_cast<size_t>(count * inner) * sizeof(T));
      } else if (part.taps == 0) {
        by_runs(x, from, from + count, y);
      } else {
        constexpr void (*kinds[])(const T*, const tap*, int64_t, int64_t, T*) = {&weigh<0>, &weigh<0, 1>,
                                                                                 &weigh<0, 1, 2>, &weigh<0, 1, 2, 3>};
        kinds[part.taps - 1](x, taps, count, inner, y + from * inner);
      }
    }
  }

  template <int... Tap>
  [[gnu::flatten]] static void weigh(const T* x, const tap* taps, int64_t count, int64_t inner, T* y) {
    const auto weighed = []<class V>(V item, [[maybe_unused]] T weight) {
      if constexpr (std::is_floating_point_v<T>) item = item * V(weight);
      return item;
    };
    for (; inner == 1 && count > 0; --count, taps += sizeof...(Tap))
      *y++ = static_cast<T>((... + weighed(x[taps[Tap].offset], taps[Tap].weight)));
    for (; !Floating<T> && sizeof...(Tap) == 1 && count > 0; --count, ++taps, y += inner)
      std::memcpy(y, x + taps->offset, static_cast<size_t>(inner) * sizeof(T));
    for (; count > 0; --count, taps += sizeof...(Tap), y += inner) {
      const tap own[] = {taps[Tap]...};
      sweep<T>(inner, [&]<class V>(V /*zero*/, int64_t channel) {
        store(static_cast<V>((... + weighed(load<V>(x + own[Tap].offset + channel), own[Tap].weight))), y + channel);
      });
    }
  }

  [[gnu::flatten]] void by_runs(const T* x, int64_t cell, int64_t end, T* y) const {
    for (const int64_t inner = table_.inner; cell < end; ++cell) {
      sweep<T>(inner, [&, runs = runs_of(2, cell)]<class V>(V /*zero*/, int64_t channel) {
        store(total<V>(runs, [&](int64_t place) { return load<V>(x + place * inner + channel); }),
              y + cell * inner + channel);
      });
    }
  }

  resample_table table_;
  team threads_;
  pieces rows_;
  pieces cells_;   ///< of a row
  int64_t pitch_;  ///< of the threads' combined rows
  vector<tap> taps_;
  vector<stretch> stretches_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <bool Pools>
struct kernel<op::any_resample<Pools>, backend::eigen_t> : resample_arrangement<Pools> {
  template <class X>
  static launcher_ptr prepare(const op::any_resample<Pools>& op, const problem& task) {
    const resample_table table = kernel::table_of(op, task);
    if constexpr (ShortFloat<element_t<X>> && !Pools) {
      if (table.only_copies()) return new cpu::resample<std::int16_t>(table, task);
    }
    return new cpu::resample<element_t<X>>(table, task);
  }
};

}  // namespace tenon::detail

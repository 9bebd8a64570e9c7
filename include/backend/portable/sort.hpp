#pragma once

#include <algorithm>

#include "../../dsl/ops/sort.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// An element and its place. No two of a line are equal, so any sort of them is stable.
struct sort_entry {
  /// The key rises as the number does. -0 is 0, and NaN is the largest.
  template <class T>
  TENON_HOST_DEVICE static sort_entry of(T number, int64_t place, bool descending) {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
    std::uint64_t key = 0;
    if constexpr (std::is_integral_v<T>) {
      key = static_cast<std::uint64_t>(number) ^ sign;
    } else {
      const auto bits = same_bits<std::uint64_t>(number == 0 ? 0. : static_cast<double>(number));
      key = math::unless_nan(number, T{0}, T{1}) != 0 ? ~std::uint64_t{0} : (bits & sign) != 0 ? ~bits : bits | sign;
    }
    return {descending ? ~key : key, place};
  }

  TENON_HOST_DEVICE bool operator<(const sort_entry& other) const {
    return key != other.key ? key < other.key : place < other.place;
  }

  std::uint64_t key;
  int64_t place;
};

/// On the host an item is a line.
template <class T>
struct sort_lines {
  void bind(const buffers& data) {
    x = data.input<T>(0);
    order = data.output<int64_t>();
    entries = static_cast<sort_entry*>(data.workspace);
  }

  void operator()(int64_t line, int64_t /*first*/, int64_t /*end*/) const {
    sort_entry* const own = entries + line * length;
    for (int64_t place = 0; place < length; ++place)
      own[place] = sort_entry::of(x[line * length + place], place, descending);
    std::sort(own, own + length);
    for (int64_t place = 0; place < length; ++place) order[line * length + place] = own[place].place;
  }

  int64_t length;
  bool descending;
  const T* x = nullptr;
  int64_t* order = nullptr;
  sort_entry* entries = nullptr;
};

/// On a device an item is an element, which counts those that precede it. It first does so among a short run, and in
/// each later pass in the sorted run of `width` beside its own, which merges the two.
template <class T>
struct merge_runs {
  static constexpr int64_t first_width = 32;

  void bind(const buffers& data) {
    x = data.input<T>(0);
    order = data.output<int64_t>();
    from = static_cast<sort_entry*>(data.workspace) + (is_odd ? count : 0);
    to = static_cast<sort_entry*>(data.workspace) + (is_odd ? 0 : count);
  }

  TENON_HOST_DEVICE void operator()(int64_t line, int64_t place, int64_t /*end*/) const {
    const int64_t base = line * length;
    const sort_entry own = width == 0 ? sort_entry::of(x[base + place], place, descending) : from[base + place];
    const int64_t merged = width == 0 ? first_width : 2 * width;
    const int64_t start = place & -merged;
    int64_t rank = 0;
    if (width == 0) {
      for (int64_t other = start; other < lesser(start + merged, length); ++other)
        rank += sort_entry::of(x[base + other], other, descending) < own ? 1 : 0;
    } else {
      const int64_t beside = lesser((place & -width) ^ width, length);
      int64_t low = beside;
      for (int64_t high = lesser(beside + width, length); low < high;) {
        const int64_t middle = (low + high) / 2;
        from[base + middle] < own ? low = middle + 1 : high = middle;
      }
      rank = (place & (width - 1)) + low - beside;
    }
    merged >= length ? void(order[base + start + rank] = own.place) : void(to[base + start + rank] = own);
  }

  int64_t length;
  int64_t count;  ///< of all elements
  bool descending;
  int64_t width = 0;
  bool is_odd = false;
  const T* x = nullptr;
  int64_t* order = nullptr;
  const sort_entry* from = nullptr;
  sort_entry* to = nullptr;
};

template <class Tag>
struct kernel<op::sorting_order, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::sorting_order& op, const problem& task) {
    const int64_t count = task.in[0].size();
    const int64_t length = task.in[0].extents[task.in[0].rank() - 1];
    launcher_ptr all;
    if constexpr (grid<Tag>::is_device) {
      merge_runs<element_t<X>> pass{length, count, op.descending};
      all = make_portable<Tag>(task, pass, {count / length, length});
      for (pass.width = pass.first_width; pass.width < length; pass.width *= 2) {
        pass.is_odd = !pass.is_odd;
        all = new in_turn(all, make_portable<Tag>(task, pass, {count / length, length}));
      }
    } else {
      all = make_portable<Tag>(task, sort_lines<element_t<X>>{length, op.descending}, {count / length, 1, 64 * length});
    }
    all->workspace_bytes = static_cast<size_t>(count) * sizeof(sort_entry) * (grid<Tag>::is_device ? 2 : 1);
    return all;
  }
};

/// It compares as PyTorch does, so NaN goes to the end.
template <class T>
struct search_lines {
  void bind(const buffers& data) {
    sorted = data.input<T>(0);
    sought = data.input<T>(1);
    places = data.output<int64_t>();
  }

  TENON_HOST_DEVICE void operator()(int64_t line, int64_t first, int64_t end) const {
    for (; first < end; ++first) {
      const T number = sought[line * each + first];
      int64_t low = 0;
      for (int64_t high = length; low < high;) {
        const int64_t middle = (low + high) / 2;
        const T found = sorted[line * length + middle];
        (right ? found > number : found >= number) ? high = middle : low = middle + 1;
      }
      places[line * each + first] = low;
    }
  }

  int64_t length;
  int64_t each;  ///< are sought in one line
  bool right;
  const T* sorted = nullptr;
  const T* sought = nullptr;
  int64_t* places = nullptr;
};

template <class Tag>
struct kernel<op::search_sorted, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::search_sorted& op, const problem& task) {
    const axes& sorted = task.in[0].extents;
    const int64_t lines = sorted.product(0, sorted.rank - 1);
    const int64_t each = task.in[1].size() / lines;
    return make_portable<Tag>(task, search_lines<element_t<X>>{sorted[sorted.rank - 1], each, op.right},
                              {lines, each, 32});
  }
};

}  // namespace tenon::detail

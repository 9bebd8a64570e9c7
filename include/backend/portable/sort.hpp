#pragma once

#include <algorithm>

#include "../../dsl/ops/indexing/sort.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// An element and its place as one number. No two of a line are equal, so any sort of them is stable.
template <class T>
struct sort_entry {
  using half = std::conditional_t<(sizeof(T) < 8), std::uint32_t, std::uint64_t>;
  using type = std::conditional_t<sizeof(half) == 4, std::uint64_t, __uint128_t>;
  static constexpr int half_bits = 8 * sizeof(half);

  /// It rises as the number does. -0 is 0, and NaN is the largest.
  TENON_HOST_DEVICE static type of(T number, int64_t place, bool descending) {
    constexpr half sign = half{1} << (half_bits - 1);
    half key = 0;
    if constexpr (std::is_integral_v<T>) {
      key = static_cast<half>(static_cast<int64_t>(number)) ^ sign;
    } else {
      const auto bits = same_bits<half>(number == 0 ? T{0} : number);
      key = math::unless_nan(number, T{0}, T{1}) != 0 ? ~half{0} : (bits & sign) != 0 ? ~bits : bits | sign;
    }
    return type{descending ? ~key : key} << half_bits | static_cast<half>(place);
  }

  TENON_HOST_DEVICE static int64_t place_of(type entry) { return static_cast<int64_t>(static_cast<half>(entry)); }
};

/// The length of the lines that an input is sorted along.
[[TENON_COLD]] inline int64_t sorted_length(const geometry& x) {
  const int64_t length = x.extents[x.rank() - 1];
  if (length >= int64_t{1} << 32)
    fail<shape_error>({"sort and argsort: a line must have fewer than 2^32 elements, but has ", length});
  return length;
}

/// An item is a line.
template <class T>
struct sort_lines {
  using entry = typename sort_entry<T>::type;

  void bind(const buffers& data) {
    x = data.input<T>(0);
    order = data.output<int64_t>();
    entries = static_cast<entry*>(data.workspace);
  }

  void operator()(int64_t line, int64_t /*first*/, int64_t /*end*/) const {
    entry* const own = entries + line * length;
    for (int64_t place = 0; place < length; ++place)
      own[place] = sort_entry<T>::of(x[line * length + place], place, descending);
    std::sort(own, own + length);
    for (int64_t place = 0; place < length; ++place) order[line * length + place] = sort_entry<T>::place_of(own[place]);
  }

  int64_t length;
  bool descending;
  const T* x = nullptr;
  int64_t* order = nullptr;
  entry* entries = nullptr;
};

template <class Tag>
struct kernel<op::sorting_order, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::sorting_order& op, const problem& task) {
    using body = sort_lines<element_t<X>>;
    const int64_t length = sorted_length(task.in[0]);
    launcher_ptr made =
        make_portable<Tag>(task, body{length, op.descending}, {task.in[0].size() / length, 1, 64 * length});
    made->workspace_bytes = static_cast<size_t>(task.in[0].size()) * sizeof(typename body::entry);
    return made;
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

#pragma once

#include "../../graph/expression.hpp"
#include "../elementwise/compare.hpp"
#include "../options.hpp"

namespace tenon::detail {

/// How an op speaks of an index that is out of range.
struct index_wording {
  const char* user;
  const char* item;
  const char* units;
  /// The highest length in range is the limit. A condition that fails is out of range, and `units` say what must hold.
  /// A matrix gives the number of the step at which it failed.
  enum { place, length, condition, start, matrix } kind = place;
  bool is_harmless = false;  ///< the kernels that follow can take what fails the condition

  [[noreturn, TENON_COLD]] TENON_LINKED void raise(int64_t index, int64_t position, int64_t bound) const {
    if (kind == condition) fail<data_error>({user, ": ", item, " at position ", position, " ", units});
    if (kind == start) fail<data_error>({user, ": ", item, " is ", index, ", but can be at most ", bound - 1, units});
    if (kind == matrix) fail<data_error>({user, ": matrix ", position, " of the batch ", item, " ", index, " ", units});
    if (kind == length) fail<data_error>({user, ": ", item, " ", index, " doesn't fit a ", units, " of ", bound - 1});
    fail<data_error>(
        {user, ": ", item, " ", index, " at position ", position, " is out of range for ", bound, " ", units});
  }
};

/// What a kernel that checks indices is told.
struct index_check {
  const index_wording* wording;
  int64_t bound = 0;
  int64_t least = 0;  ///< the range is the `bound` numbers from this one

  [[nodiscard]] TENON_HOST_DEVICE bool holds(int64_t index) const { return index >= least && index < least + bound; }
};

namespace op {

/// Input 0 as row-major int64, so that the kernels after it take one type and can trust it. An index out of range is
/// reported, and becomes -1. The bound is that of `check`, plus an extent of input 1 if there is one.
struct checked_indices : op_defaults {
  static constexpr op_traits traits{
      .name = "check_indices", .shape_only = 0b10, .checks_data = true, .refuses_data = true};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class...>
  using result = int64_t;

  template <class Index, class... Like>
  static constexpr bool accepts = IndexType<Index>;

  static constexpr axes shape(verdict& /*check*/, const axes& indices, const std::same_as<axes> auto&... /*like*/) {
    return indices;
  }

  [[nodiscard]] index_check for_problem(const problem& task) const {
    index_check whole = check;
    if (task.in.size() > 1) whole.bound += task.in[1].extents[resolve_axis(axis, task.in[1].rank())];
    return whole;
  }

  index_check check;
  int64_t axis = 0;  ///< an `int` would leave padding, and equal checks could then not be told
};

}  // namespace op

/// The indices as int64, once they have been found to be within an axis of x.
template <int Axis>
auto checked_along(const index_wording& wording, const auto& indices, const auto& x) {
  return detail::apply(op::checked_indices{{}, {&wording}, Axis}, indices, x);
}

/// x, once a condition that broadcasts to it has been found to hold everywhere.
template <class X>
auto provided(const index_wording& wording, const auto& holds, const X& x) {
  const auto checked = detail::apply(op::checked_indices{{}, {&wording, 1}}, tenon::cast<std::uint8_t>(!holds));
  return tenon::where(checked == 0, x, element_t<X>{});
}
}  // namespace tenon::detail

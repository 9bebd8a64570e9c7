#pragma once

#include "copy.hpp"
#include "recording.hpp"

// Within a call, a name has the extent that the first argument with that name gives it.
namespace tenon::detail {
namespace op {

/// Input 0 as it is, once one of its axes has been found to be as long as one of input 1.
struct same_extent {
  static constexpr op_traits traits{
      .name = "match", .shape_only = 0b10, .is_view = true, .is_identity_if_same_extents = true};

  void infer(span<const geometry> in, span<geometry> out) const {
    out[0].extents = in[0].extents;
    if (in[0].extents[axis] == in[1].extents[first_axis]) return;
    fail<shape_error>({"named axes: ", name, " is ", in[1].extents[first_axis], " in argument ", first_argument + 1,
                       ", but ", in[0].extents[axis], " in ",
                       argument < 0 ? "a value that is given that name" : text({"argument ", argument + 1}), " (given ",
                       in[1].extents, " and ", in[0].extents, ")"});
  }
  static void view(const geometry& in, geometry& out) { out = in; }
  static void derive(const derivation& task) { task.found[0] = task.dy[0]; }

  const char* name;
  int axis;
  int argument;
  int first_axis;
  int first_argument;
};

}  // namespace op

/// Gives a name to an axis of x, which is that `argument` unless that is negative.
[[TENON_COLD]] TENON_LINKED value_id name_axis(value_id x, int axis, const char* name, int argument) {
  recording& program = recording::required("a named axis");
  for (const named_axis& first : program.named_axes) {
    if (std::strcmp(first.name, name) != 0) continue;
    const edge checked =
        make_node(erased<void, true>(op::same_extent{name, axis, argument, first.axis, first.argument}),
                  {recording::redeem(x), first.holder});
    return recording::issue(argument < 0 ? checked : program.effects.push_back(checked));
  }
  if (argument >= 0) program.named_axes.push_back({name, recording::redeem(x), axis, argument});
  return x;
}

/// For the names that it gains in going from one shape to another of that rank.
template <int64_t... To, class From>
value_id name_axes(value_id x, shape<To...> /*to*/, From /*from*/, [[maybe_unused]] int argument) {
  [[maybe_unused]] int axis = 0;
  ((is_named(To) && named_extents<From>[axis] != To ? x = name_axis(x, axis, &spelling_for<To>.letters[0], argument)
                                                    : x,
    ++axis),
   ...);
  return x;
}

}  // namespace tenon::detail

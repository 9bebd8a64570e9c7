#pragma once

#include "../graph/expression.hpp"

namespace tenon::detail::op {

/// Input 0 as it is, once Rule has found that it has the extents of input 1, or of as many of its last axes.
template <class Rule, bool LastAxes = false>
struct matching : op_defaults {
  static constexpr op_traits traits{
      .name = "match", .shape_only = 0b10, .is_view = true, .is_identity_if_same_extents = true};

  static constexpr axes shape(verdict& check, const axes& own, const axes& other) {
    bool fits = LastAxes ? own.rank <= other.rank : check.numbers<Rule>(own.rank, other.rank);
    for (int back = 1; fits && back <= own.rank; ++back) {
      fits = check.sizes<Rule>(other[other.rank - back], own[own.rank - back]);
    }
    return fits && LastAxes ? own : other;
  }

  static void view(const geometry& in, geometry& out) { out = in; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& /*own*/, const auto& /*other*/) const {
    return dy;
  }
};

}  // namespace tenon::detail::op

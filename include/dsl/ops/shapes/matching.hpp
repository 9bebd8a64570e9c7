#pragma once

#include "../elementwise/broadcast.hpp"

namespace tenon::detail::op {

/// Input 0 as it is, once Rule has found that it has the extents of input 1, or of as many of its last axes.
template <class Rule, bool LastAxes = false>
struct matching : reshaping {
  static constexpr axes shape(verdict& check, const axes& own, const axes& other) {
    bool fits = LastAxes ? own.rank <= other.rank : check.numbers<Rule>(own.rank, other.rank);
    for (int back = 1; fits && back <= own.rank; ++back) {
      fits = check.sizes<Rule>(other[other.rank - back], own[own.rank - back]);
    }
    return fits && LastAxes ? own : other;
  }
};

}  // namespace tenon::detail::op

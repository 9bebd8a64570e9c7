#pragma once

#include "../runtime/schedule.hpp"

namespace tenon::detail {

/// The passes that only a backend with merged training kernels and parallel branches wants. It names them in its
/// executor, so that programs on other backends compile none of them.
struct further_passes {
  /// Follows `merge_epilogues`.
  void (*merge)(draft&);
  /// Lengthens leases, so that jobs from `first` on that could run side by side don't share memory.
  void (*make_room)(span<const schedule::job>, size_t first, span<lease>);
  /// Says which tasks each task must follow.
  void (*order)(span<const schedule::job>, span<const schedule::store>, span<const lease>, span<task>);
};

}  // namespace tenon::detail

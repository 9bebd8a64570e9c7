#pragma once

#include <tenon_distributed.hpp>

#include "../support/support.hpp"

// Every rank runs every test.
namespace test {

inline const distributed::world& job() {
  static const distributed::world world{{.timeout = 120}};
  return world;
}

/// The same path on all ranks.
inline std::string shared_path(const std::string& name) {
  const std::string own = scratch_path(name);
  const auto length = job().rank() == 0 ? own.size() : 0;
  const auto letters =
      job().all_gather(view<shape<dynamic>>(reinterpret_cast<const std::uint8_t*>(own.data()), extents{length}));
  return {letters.span().begin(), letters.span().end()};
}

}  // namespace test

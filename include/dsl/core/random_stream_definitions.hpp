#pragma once

#include <random>

#include "random_stream.hpp"

namespace tenon::detail {

[[TENON_COLD]] TENON_RUNTIME void random_stream::source::draw_seed() {
  std::random_device entropy;
  restart(std::uint64_t{entropy()} << 32 | entropy());
}

}  // namespace tenon::detail

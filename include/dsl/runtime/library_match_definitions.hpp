#pragma once

#include "library_match.hpp"

namespace tenon::detail::compiled {

template <class Version, class Backends>
bool link_the_library_built_for(std::uint64_t layout) {
  if (layout != own_layout) {
    fail<error>(
        {"Tenon's compiled runtime was built from other headers than this program, or with another mode of the "
         "standard library, such as _GLIBCXX_DEBUG; build it again from these headers and with these flags"});
  }
  return true;
}

}  // namespace tenon::detail::compiled

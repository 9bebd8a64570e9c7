#pragma once

#include "library_match.hpp"

// Each file of a program checks the library when the program starts.
namespace tenon::detail::compiled {

#ifndef TENON_DETAIL_EMITS_LINKED
static const bool is_checked = link_the_library_built_for<own_version, own_backends>(own_layout);
#endif

}  // namespace tenon::detail::compiled

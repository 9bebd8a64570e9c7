// Each library has this compiled for itself, with TENON_CUDNN or without.

#include <dsl/runtime/library_match_definitions.hpp>

namespace tenon::detail::compiled {

template bool link_the_library_built_for<own_version, own_backends>(std::uint64_t);

}  // namespace tenon::detail::compiled

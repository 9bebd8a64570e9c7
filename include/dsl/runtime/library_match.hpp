#pragma once

#include <vector>

#include "../core/version.hpp"
#include "runner.hpp"

// What the headers and the compiled runtime must agree on.
namespace tenon::detail::compiled {

// The linker prints these names if it doesn't find `link_the_library_built_for`.
template <int Major, int Minor, int Patch>
struct version {};
struct with_TENON_CUDNN {};
struct without_TENON_CUDNN {};

using own_version = version<TENON_VERSION_MAJOR, TENON_VERSION_MINOR, TENON_VERSION_PATCH>;
#ifdef TENON_CUDNN
using own_backends = with_TENON_CUDNN;
#else
using own_backends = without_TENON_CUDNN;
#endif

/// Of what both sides hold. It tells apart revisions between two versions, and modes of the standard library.
constexpr std::uint64_t own_layout = [] {
  std::uint64_t all = 0;
  for (const size_t size : {sizeof(node), sizeof(op_type), sizeof(recording), sizeof(variable), sizeof(runner),
                            sizeof(executor), sizeof(launcher), sizeof(problem), sizeof(std::vector<int>)}) {
    all = all * 1021 + size;
  }
  return all;
}();

template <class Version, class Backends>
bool link_the_library_built_for(std::uint64_t layout);

}  // namespace tenon::detail::compiled

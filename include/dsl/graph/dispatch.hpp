#pragma once

#include "../core/concepts.hpp"
#include "../core/pack.hpp"
#include "recording.hpp"

namespace tenon::detail {

/// The backends whose kernels this file can compile. Functions take it as a template argument, so that their versions
/// from nvcc and from the host compiler have different names.
#if defined(TENON_CUDNN) && (defined(__CUDACC__) || defined(TENON_COMPILED))
using compiled_backends = type_list<backend::eigen_t, backend::cudnn_t>;
#else
using compiled_backends = type_list<backend::eigen_t>;
#endif

/// Calls `function` with the context of the program being recorded. If `Known`, the context of the operands, doesn't
/// say which that is, as in `assign(count, count + 1)`, the function is compiled for every backend.
template <class Known, stage Stage, class... Backends, class Function>
void in_program(const char* user, type_list<Backends...> /*compiled*/, Function function) {
  const std::type_info& wanted = recording::required(user).backend;
  if constexpr (InProgram<Known>) {
    function(Known{});
  } else if (!((wanted == typeid(Backends) && (function(context<Backends, Stage>{}), true)) || ...)) {
    fail<error>({user, ": in a program on backend::cudnn, this call must be compiled by nvcc"});
  }
}

}  // namespace tenon::detail

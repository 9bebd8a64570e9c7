#pragma once

// Only <cudnn.h>: before 8 there is no cudnn_version.h, and including it could find another version's.
#if !__has_include(<cudnn.h>)
#error "TENON_CUDNN needs cuDNN: install NVIDIA's libcudnn9-dev-cuda-13, or -12"
#endif
#include <cudnn.h>

#include "version_traits.hpp"

namespace tenon {
namespace cudnn {

// This is the one place that reads cuDNN's version macros.
inline constexpr version header_version{CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL};
using header_traits = version_traits<header_version.major, header_version.minor>;

}  // namespace cudnn

namespace detail::gpu {

/// An argument of a cuDNN function that may be missing from the header. It depends on Traits and names a global type,
/// so the function is looked up only when the call is instantiated. An enumerator or integer converts to whichever of
/// cuDNN's enumerations is wanted, whose name may be missing too.
template <class Traits, class T, class Global = cudnnContext>
struct late_argument {
  T item;

  template <class To>
  requires(std::is_pointer_v<T> ? std::is_pointer_v<To> : std::is_enum_v<To>) constexpr operator To() const {
    return static_cast<To>(item);
  }
};

template <class Traits, class T>
constexpr late_argument<Traits, T> late(T item) {
  return {item};
}

}  // namespace detail::gpu

namespace cudnn {

/// The version of the library that was loaded.
template <class Traits = header_traits>
version library_version() {
  if constexpr (Traits::has_get_property) {
    version found;
    int property = 0;  // MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL
    for (int* part : {&found.major, &found.minor, &found.patch}) {
      if (cudnnGetProperty(detail::gpu::late<Traits>(property++), part) != CUDNN_STATUS_SUCCESS) {
        detail::fail<device_error>({"cudnnGetProperty failed"});
      }
    }
    return found;
  } else {
    return version::from_number(cudnnGetVersion());
  }
}

/// Throws unless the loaded library fits the header. Every first use of cuDNN goes through here.
template <class Traits = header_traits>
void check_library() {
  const version library = library_version<Traits>();
  if (Traits::runs_on(library)) return;
  detail::fail<device_error>({"cuDNN: this program was built against version ", to_string(header_version),
                              ", but the library loaded is ", to_string(library)});
}

}  // namespace cudnn
}  // namespace tenon

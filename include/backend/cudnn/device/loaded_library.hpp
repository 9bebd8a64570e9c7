#pragma once

#include <dlfcn.h>

namespace tenon::detail::gpu {

/// One that is looked for when it is first needed, so that no link line names it. It stays for good.
class loaded_library {
 public:
  explicit loaded_library(const char* file) : handle_(dlopen(file, RTLD_LAZY | RTLD_LOCAL)) {}

  /// The status that a function gives, or -1 if there is none of that name.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* const function = handle_ != nullptr ? dlsym(handle_, name) : nullptr;
    return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
  }

 private:
  void* handle_;
};

}  // namespace tenon::detail::gpu

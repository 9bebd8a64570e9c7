#pragma once

#include <filesystem>

#include "paths.hpp"

// How a load fails.
namespace tenon::detail {

[[noreturn, TENON_COLD]] TENON_LINKED void refuse_file(const std::string& name, std::initializer_list<phrase> reason) {
  fail<file_error>({"can't load ", name, ": ", text(reason)});
}

/// It throws unless that is a regular file.
inline int64_t size_of_file(const std::filesystem::path& path) {
  std::error_code failure;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, failure));
  if (failure) fail_on("read", path, failure);
  return size;
}

/// Gives what `action` does, with std::bad_alloc turned into Tenon's error.
template <class Action>
auto while_loading(const std::filesystem::path& path, Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail<memory_error>({"out of host memory while loading ", shown(path)});
  }
}

}  // namespace tenon::detail

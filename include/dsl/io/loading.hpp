#pragma once

#include <filesystem>

#include "../core/error.hpp"

// How a load fails.
namespace tenon::detail {

[[noreturn, TENON_COLD]] TENON_LINKED void refuse_file(const std::string& name, std::initializer_list<phrase> reason) {
  fail<file_error>({"can't load ", name, ": ", text(reason)});
}

/// Gives what `action` does, with std::bad_alloc turned into Tenon's error.
template <class Action>
auto while_loading(const std::filesystem::path& path, Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail<memory_error>({"out of host memory while loading ", path.string()});
  }
}

}  // namespace tenon::detail

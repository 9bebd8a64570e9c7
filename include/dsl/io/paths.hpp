#pragma once

#include <filesystem>

#include "../core/error.hpp"

// Paths in messages and in files are UTF-8 on every system.
namespace tenon::detail {

[[gnu::noinline]] inline std::string shown(const std::filesystem::path& path) {
  if constexpr (std::is_same_v<std::filesystem::path::value_type, char>) return path.string();
  const std::u8string letters = path.u8string();
  return {letters.begin(), letters.end()};
}

inline std::filesystem::path path_named(const std::string& name) {
  if constexpr (std::is_same_v<std::filesystem::path::value_type, char>) return name;
  return std::u8string(name.begin(), name.end());
}

[[noreturn, TENON_COLD, gnu::noinline]] inline void fail_on(const char* action, const std::filesystem::path& path,
                                                            std::error_code cause = {errno, std::generic_category()}) {
  fail<file_error>({"can't ", action, " ", shown(path), ": ", cause.message()});
}

}  // namespace tenon::detail

#pragma once

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "../core/error.hpp"

namespace tenon::detail {

[[noreturn, gnu::cold]] inline void fail_on(const char* action, const std::filesystem::path& path, int cause = errno) {
  fail<file_error>({"can't ", action, " ", path.string(), ": ", std::generic_category().message(cause)});
}

/// Writes beside the target and then renames, so that the old file is whole until the new one is.
class atomic_file {
 public:
  explicit atomic_file(const std::filesystem::path& path) : path_(path) {
    static std::atomic<int> count = 0;
    std::error_code failure;
    target_ = std::filesystem::weakly_canonical(path, failure);  // a link stays a link
    if (failure) fail_on("write", path, failure.value());
    const std::filesystem::file_status old = std::filesystem::status(target_, failure);
    if (exists(old) && !is_regular_file(old)) fail<file_error>({"can't write ", path.string(), ": it is not a regular file"});
    draft_ = target_.parent_path() / text({".tenon-", getpid(), "-", count++, ".part"});
    file_ = std::fopen(draft_.c_str(), "wb");
    if (file_ == nullptr) fail_on("write", path);
    if (exists(old)) std::filesystem::permissions(draft_, old.permissions(), failure);
  }

  atomic_file(const atomic_file&) = delete;
  atomic_file& operator=(const atomic_file&) = delete;

  ~atomic_file() {
    static_cast<void>(std::fclose(file_));
    if (!committed_) static_cast<void>(std::remove(draft_.c_str()));
  }

  void write(std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_on("write", path_);
  }

  void commit() {
    if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) fail_on("write", path_);
    committed_ = true;
  }

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
  std::FILE* file_ = nullptr;
  bool committed_ = false;
};

}  // namespace tenon::detail

#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "../core/error.hpp"

namespace tenon::detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_on(const char* action, const char* path, int cause = errno) {
  fail<file_error>({"can't ", action, " ", path, ": ", std::strerror(cause)});
}

/// Writes beside the target and then renames, so that the old file is whole until the new one is.
class atomic_file {
 public:
  /// `path` outlives this. A link to a file stays a link, and a file keeps its permissions.
  [[gnu::cold]] explicit atomic_file(const char* path) : path_(path) {
    static std::atomic<int> count = 0;
    struct stat old {};
    const bool replaces = stat(path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) fail<file_error>({"can't write ", path, ": it is not a regular file"});
    target_ = realpath(path, resolved_) != nullptr ? resolved_ : path;
    const char* slash = std::strrchr(target_, '/');
    folder_ = text({slash != nullptr ? std::string_view(target_, slash + 1) : "./"});
    // Processes in different containers may have one number.
    do {
      draft_ = text({folder_, ".tenon-", getpid(), "-", count++, ".part"});
      file_ = std::fopen(draft_.c_str(), "wbx");
    } while (file_ == nullptr && errno == EEXIST);
    if (file_ == nullptr) fail_on("write", path);
    if (replaces) fchmod(fileno(file_), old.st_mode);
  }

  atomic_file(const atomic_file&) = delete;
  atomic_file& operator=(const atomic_file&) = delete;

  ~atomic_file() {
    static_cast<void>(std::fclose(file_));
    if (!committed_) static_cast<void>(std::remove(draft_.c_str()));
  }

  [[gnu::noinline]] void write(std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_on("write", path_);
  }

  void commit() {
    if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0 || std::rename(draft_.c_str(), target_) != 0) {
      fail_on("write", path_);
    }
    committed_ = true;
    // So that the new name outlasts a power cut. Not every file system can do it.
    const int folder = open(folder_.c_str(), O_RDONLY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
  }

 private:
  const char* path_;
  const char* target_ = nullptr;
  char resolved_[PATH_MAX]{};
  std::string folder_;
  std::string draft_;
  std::FILE* file_ = nullptr;
  bool committed_ = false;
};

}  // namespace tenon::detail

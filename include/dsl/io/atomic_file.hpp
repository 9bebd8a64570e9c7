#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "../core/rule.hpp"

namespace tenon::detail {

[[noreturn, TENON_COLD, gnu::noinline]] inline void fail_on(const char* action, const char* path, int cause = errno) {
  fail<file_error>({"can't ", action, " ", path, ": ", std::strerror(cause)});
}

/// Owns a file descriptor, or the -1 of an `open` that failed.
class open_file {
 public:
  explicit open_file(int descriptor = -1) : number(descriptor) {}
  open_file(const open_file&) = delete;
  open_file& operator=(open_file&& other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~open_file() {
    if (number >= 0) close(number);
  }

  /// Waits until no other holds its lock, which lasts until the file is closed or the process dies. A file system
  /// without locks leaves it unlocked.
  void lock() const {
    while (flock(number, LOCK_EX) != 0 && errno == EINTR) continue;
  }

  [[nodiscard]] bool is_at(const std::filesystem::path& path) const {
    struct stat own {};
    struct stat named {};
    return fstat(number, &own) == 0 && lstat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
           own.st_ino == named.st_ino;
  }

  int number;
};

/// The status of the file that a save is to replace, or zeros if there is none. A rename asks only the folder for
/// permission, and the system lets root write any file, so a read-only one is refused here.
[[TENON_COLD]] inline struct stat replaceable_status(const char* path) {
  struct stat old {};
  if (stat(path, &old) != 0) {
    if (errno != ENOENT) fail_on("write", path);
    return {};
  }
  if (!S_ISREG(old.st_mode)) fail<file_error>({"can't write ", path, ": it is not a regular file"});
  if ((old.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
      (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 && errno == EACCES)) {
    fail<file_error>({"can't write ", path, ": it is read-only; make it writable, or save under another name"});
  }
  return old;
}

/// Where a file is written before it is renamed to `target`. Saves that overlap have different numbers.
inline std::filesystem::path part_path(const std::filesystem::path& target, int number) {
  return target.parent_path() / text({".tenon-", hash_of(target.filename().native()), "-", number, ".part"});
}

/// Removes what killed saves to `target` left. A save holds the lock of its part for as long as it lives. The names are
/// tried rather than listed, so that a save takes no longer in a folder of a million files.
[[TENON_COLD]] inline void remove_abandoned_parts(const std::filesystem::path& target) {
  constexpr int longest_gap = 64;
  for (int number = 0, gap = 0; gap < longest_gap; ++number) {
    const std::filesystem::path path = part_path(target, number);
    const open_file part(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    gap = part.number < 0 ? gap + 1 : 0;
    if (part.number >= 0 && flock(part.number, LOCK_EX | LOCK_NB) == 0 && part.is_at(path)) unlink(path.c_str());
  }
}

/// Writes beside the target and then renames, so that the old file is whole until the new one is.
class atomic_file {
 public:
  /// `path` outlives this. A link stays a link, and a file keeps its permissions, and its owners if the system allows.
  [[TENON_COLD]] explicit atomic_file(const char* path) : path_(path), target_(path) {
    const struct stat old = replaceable_status(path);
    for (std::error_code no_link; !no_link;) {
      const std::filesystem::path next = std::filesystem::read_symlink(target_, no_link);
      if (!no_link) target_ = target_.parent_path() / next;
    }
    remove_abandoned_parts(target_);
    const bool replaces = old.st_mode != 0;
    for (int number = 0; !claim(number, replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);) ++number;
    if (!replaces) return;
    // Only root may give a file away, but anyone may choose among their own groups.
    [[maybe_unused]] const bool kept =
        fchown(file_.number, old.st_uid, old.st_gid) == 0 || fchown(file_.number, geteuid(), old.st_gid) == 0;
    fchmod(file_.number, old.st_mode);
  }

  atomic_file(const atomic_file&) = delete;
  atomic_file& operator=(const atomic_file&) = delete;

  ~atomic_file() {
    if (file_.is_at(part_)) unlink(part_.c_str());
  }

  [[gnu::noinline]] void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(file_.number, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_on("write", path_);
      if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
    }
  }

  void commit() const {
    if (fsync(file_.number) != 0) fail_on("write", path_);
    if (!file_.is_at(part_)) fail<file_error>({"can't write ", path_, ": ", part_.native(), " was removed meanwhile"});
    if (std::rename(part_.c_str(), target_.c_str()) != 0) fail_on("write", path_);
    // So that the new name outlasts a power cut. Not every file system can do it.
    const open_file folder(open((target_.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
    if (folder.number >= 0) fsync(folder.number);
  }

 private:
  /// Fails if another save has this number, or took the new part for an abandoned one before it was locked.
  bool claim(int number, mode_t permissions) {
    part_ = part_path(target_, number);
    const int descriptor = open(part_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
    if (descriptor < 0 && errno == EEXIST) return false;
    if (descriptor < 0) fail_on("write", path_);
    file_ = open_file(descriptor);
    file_.lock();
    return file_.is_at(part_);
  }

  const char* path_;
  std::filesystem::path target_;
  std::filesystem::path part_;
  open_file file_;
};

}  // namespace tenon::detail

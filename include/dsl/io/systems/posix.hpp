#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "../paths.hpp"

namespace tenon::detail {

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

inline int descriptor_for_reading(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_on("read", path);
  return descriptor;
}

class readable_file {
 public:
  explicit readable_file(const std::filesystem::path& path) : file_(descriptor_for_reading(path)) {}

  /// Gives the number of bytes, which may be fewer, or 0 if it fails. Any number of threads may call it.
  [[nodiscard]] int64_t read_some(void* target, int64_t offset, int64_t bytes) const {
    ssize_t found = 0;
    do found = pread(file_.number, target, static_cast<size_t>(bytes), offset);
    while (found < 0 && errno == EINTR);
    return found < 0 ? 0 : found;
  }

 private:
  open_file file_;
};

/// Whether this user may write a file that not everybody is kept from writing.
inline bool may_write(const std::filesystem::path& path) {
  return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 || errno != EACCES;
}

/// Emscripten's locks do nothing. It has one process, whose threads settle things among themselves.
#ifdef __EMSCRIPTEN__
inline constexpr bool has_file_locks = false;
#else
inline constexpr bool has_file_locks = true;
#endif

/// Those of one folder take turns.
class folder_lock {
 public:
  explicit folder_lock(const std::filesystem::path& folder) : folder_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    has_file_locks ? folder_.lock() : turn_.lock();
  }

 private:
  static inline std::mutex any_folder;
  std::unique_lock<std::mutex> turn_{any_folder, std::defer_lock};
  open_file folder_;
};

/// A new file that is locked for as long as it lives, and is then removed unless it has replaced another.
class part_file {
 public:
  part_file() = default;
  part_file(const part_file&) = delete;
  part_file& operator=(const part_file&) = delete;
  ~part_file() {
    if (file_.is_at(path_)) unlink(path_.c_str());
  }

  /// Says whether there was such a file, live or not. Without locks the two can't be told apart, so both stay.
  static bool remove_if_abandoned(const std::filesystem::path& path) {
    if (!has_file_locks) return false;
    const open_file part(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (part.number >= 0 && flock(part.number, LOCK_EX | LOCK_NB) == 0 && part.is_at(path)) unlink(path.c_str());
    return part.number >= 0;
  }

  /// Fails if another has this path, or took the new file for an abandoned one before it was locked. It gets the
  /// permissions of `target`, and its owners if the system allows. Here and below, errors name that.
  bool claim(const std::filesystem::path& path, const std::filesystem::path& target) {
    struct stat old {};
    const bool replaces = stat(target.c_str(), &old) == 0;
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
    if (descriptor < 0 && errno == EEXIST) return false;
    if (descriptor < 0) fail_on("write", target);
    file_ = open_file(descriptor);
    file_.lock();
    if (!file_.is_at(path_ = path)) return false;
    if (!replaces) return true;
    // Only root may give a file away, but anyone may choose among their own groups.
    [[maybe_unused]] const bool kept =
        fchown(descriptor, old.st_uid, old.st_gid) == 0 || fchown(descriptor, geteuid(), old.st_gid) == 0;
    fchmod(descriptor, old.st_mode);
    return true;
  }

  /// Gives the number of bytes, which may be fewer.
  [[nodiscard]] size_t write_some(std::string_view bytes, const std::filesystem::path& target) const {
    const ssize_t written = write(file_.number, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on("write", target);
    return written < 0 ? 0 : static_cast<size_t>(written);
  }

  /// `resolved` is where the target's links lead.
  void replace(const std::filesystem::path& resolved, const std::filesystem::path& target) const {
    if (fsync(file_.number) != 0) fail_on("write", target);
    if (!file_.is_at(path_))
      fail<file_error>({"can't write ", shown(target), ": ", shown(path_), " was removed meanwhile"});
    if (std::rename(path_.c_str(), resolved.c_str()) != 0) fail_on("write", target);
    // So that the new name outlasts a power cut. Not every file system can do it.
    const open_file folder(open((resolved.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
    if (folder.number >= 0) fsync(folder.number);
  }

 private:
  std::filesystem::path path_;
  open_file file_;
};

}  // namespace tenon::detail

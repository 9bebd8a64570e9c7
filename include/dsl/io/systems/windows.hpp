#pragma once

#include <fcntl.h>
#include <io.h>

// Boost declares the few functions without <windows.h> and its macros.
#include <boost/winapi/access_rights.hpp>
#include <boost/winapi/error_codes.hpp>
#include <boost/winapi/file_management.hpp>
#include <boost/winapi/get_last_error.hpp>
#include <boost/winapi/handles.hpp>
#include <memory>
#include <mutex>
#include <thread>

#include "../../core/axes.hpp"
#include "../paths.hpp"

// posix.hpp says what each of these does.
namespace tenon::detail {
namespace windows {

using namespace boost::winapi;

/// One call moves no more.
inline constexpr int64_t most_bytes = 1 << 30;

struct closer {
  void operator()(HANDLE_ open) const { boost::winapi::CloseHandle(open); }
};
using handle = std::unique_ptr<void, closer>;

/// Null if it fails. While it is open, others may only rename or delete the file.
inline handle open_for_writing(const std::filesystem::path& path, DWORD_ creation, DWORD_ flags) {
  const HANDLE_ open =
      boost::winapi::CreateFileW(path.c_str(), GENERIC_WRITE_, FILE_SHARE_DELETE_, nullptr, creation, flags, nullptr);
  return handle(open == INVALID_HANDLE_VALUE_ ? nullptr : open);
}

inline std::error_code last_error() {
  return {static_cast<int>(boost::winapi::GetLastError()), std::system_category()};
}

/// A file that is open elsewhere, if only in a virus scanner, can't be replaced, and one that is being deleted can't be
/// made anew. Windows then mostly says that access is denied, so that is believed only after two seconds.
inline void persist(const std::filesystem::path& target, const auto& attempt) {
  for (int denials = 0; !attempt(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    const std::error_code cause = last_error();
    const bool may_pass = cause.value() == ERROR_ACCESS_DENIED_ || cause.value() == ERROR_SHARING_VIOLATION_;
    if (!may_pass || ++denials == 200) fail_on("write", target, cause);
  }
}

}  // namespace windows

inline int descriptor_for_reading(const std::filesystem::path& path) {
  const int descriptor = _wopen(path.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
  if (descriptor < 0) fail_on("read", path);
  return descriptor;
}

class readable_file {
 public:
  explicit readable_file(const std::filesystem::path& path) : descriptor_(descriptor_for_reading(path)) {}
  readable_file(const readable_file&) = delete;
  readable_file& operator=(const readable_file&) = delete;
  ~readable_file() { _close(descriptor_); }

  [[nodiscard]] int64_t read_some(void* target, int64_t offset, int64_t bytes) const {
    const std::lock_guard lock(mutex_);
    if (_lseeki64(descriptor_, offset, SEEK_SET) != offset) return 0;
    return greater(_read(descriptor_, target, static_cast<unsigned>(lesser(bytes, windows::most_bytes))), 0);
  }

 private:
  int descriptor_;
  mutable std::mutex mutex_;
};

/// Replacing the file finds that out.
inline bool may_write(const std::filesystem::path& /*path*/) { return true; }

/// A folder can't be locked, so a file in it stands in.
class folder_lock {
 public:
  explicit folder_lock(const std::filesystem::path& folder) {
    using namespace windows;
    const std::filesystem::path path = folder / ".tenon-shards.lock";
    persist(folder, [&] {
      while (!(file_ = open_for_writing(path, OPEN_ALWAYS_, FILE_FLAG_DELETE_ON_CLOSE_)) &&
             last_error().value() == ERROR_SHARING_VIOLATION_)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return file_ != nullptr;
    });
  }

 private:
  windows::handle file_;
};

class part_file {
 public:
  part_file() = default;
  part_file(const part_file&) = delete;
  part_file& operator=(const part_file&) = delete;
  ~part_file() {
    if (file_) boost::winapi::DeleteFileW(path_.c_str());
  }

  static bool remove_if_abandoned(const std::filesystem::path& path) {
    using namespace windows;
    return open_for_writing(path, OPEN_EXISTING_, FILE_FLAG_DELETE_ON_CLOSE_) ||
           last_error().value() == ERROR_SHARING_VIOLATION_;
  }

  /// It inherits the folder's permissions.
  bool claim(const std::filesystem::path& path, const std::filesystem::path& target) {
    using namespace windows;
    path_ = path;
    persist(target, [&] {
      return (file_ = open_for_writing(path, CREATE_NEW_, FILE_FLAG_WRITE_THROUGH_)) ||
             last_error().value() == ERROR_FILE_EXISTS_;
    });
    return file_ != nullptr;
  }

  [[nodiscard]] size_t write_some(std::string_view bytes, const std::filesystem::path& target) const {
    windows::DWORD_ written = 0;
    const auto count = static_cast<windows::DWORD_>(lesser(std::ssize(bytes), windows::most_bytes));
    if (boost::winapi::WriteFile(file_.get(), bytes.data(), count, &written, nullptr) == 0)
      fail_on("write", target, windows::last_error());
    return written;
  }

  /// It is renamed while it is open, or another save could take it for an abandoned one.
  void replace(const std::filesystem::path& resolved, const std::filesystem::path& target) const {
    constexpr windows::DWORD_ replacing_durably = 0x1 | 0x8;
    windows::persist(
        target, [&] { return boost::winapi::MoveFileExW(path_.c_str(), resolved.c_str(), replacing_durably) != 0; });
    file_.reset();
  }

 private:
  std::filesystem::path path_;
  mutable windows::handle file_;
};

}  // namespace tenon::detail

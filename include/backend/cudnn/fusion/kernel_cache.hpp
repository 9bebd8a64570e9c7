#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "../../../dsl/core/error.hpp"

namespace tenon::detail::gpu {

/// Compiled kernels on disk, a file for each. A file has a checksum, the whole of its key, and the code, and appears
/// only once it is complete. Whatever goes wrong here, the kernel is compiled again.
class kernel_cache {
 public:
  static constexpr int64_t default_limit = 256 << 20;

  /// $TENON_CACHE, or else `tenon` in the user's cache folder.
  [[TENON_COLD]] static std::string default_folder() {
    // NOLINTBEGIN(concurrency-mt-unsafe): Tenon never changes the environment
    const char* const chosen = std::getenv("TENON_CACHE");
    const char* const caches = std::getenv("XDG_CACHE_HOME");
    const char* const home = std::getenv("HOME");
    // NOLINTEND(concurrency-mt-unsafe)
    return chosen != nullptr                     ? chosen
           : caches != nullptr && *caches == '/' ? text({caches, "/tenon"})
           : home != nullptr                     ? text({home, "/.cache/tenon"})
                                                 : "";
  }

  /// The folder is made if need be. It is used only if it is this user's, and nobody else can write to it.
  [[TENON_COLD]] explicit kernel_cache(const std::string& folder, int64_t limit = default_limit) : limit_(limit) {
    for (size_t end = 0; end != std::string::npos;)
      mkdir(folder.substr(0, end = folder.find('/', end + 1)).c_str(), S_IRWXU);
    folder_.reset(opendir(folder.c_str()));
    if (folder_ && !is_private(dirfd(folder_.get()))) folder_.reset();
  }

  [[nodiscard]] bool is_open() const { return folder_ != nullptr; }

  /// Empty if there is none.
  [[nodiscard, TENON_COLD]] std::string find(const std::string& key) const {
    const file opened = open_file(name_of(key), O_RDONLY | O_NONBLOCK, "rb");
    struct stat facts {};
    if (!opened || !is_private(fileno(opened.get())) || fstat(fileno(opened.get()), &facts) != 0 ||
        !S_ISREG(facts.st_mode) || facts.st_size > limit_)
      return "";
    std::string bytes(static_cast<size_t>(facts.st_size), 0);
    const size_t start = digits + key.size() + 1;
    if (std::fread(bytes.data(), 1, bytes.size(), opened.get()) <= start || contents(key, bytes.substr(start)) != bytes)
      return "";
    futimens(fileno(opened.get()), nullptr);  // it has been used
    return bytes.substr(start);
  }

  /// Several threads and processes may do this at once.
  [[TENON_COLD]] void keep(const std::string& key, const std::string& code) const {
    const std::string name = name_of(key);
    const std::string partial = text({name, ".", gettid(), extension});
    const std::string bytes = contents(key, code);
    const file opened = open_file(partial, O_WRONLY | O_CREAT | O_EXCL, "wb");
    if (!opened) return;
    const int folder = dirfd(folder_.get());
    if (std::fwrite(bytes.data(), 1, bytes.size(), opened.get()) != bytes.size() || std::fflush(opened.get()) != 0 ||
        renameat(folder, partial.c_str(), folder, name.c_str()) != 0) {
      unlinkat(folder, partial.c_str(), 0);
    }
  }

  /// Removes its own files, the least recently used first, until they fit the limit.
  [[TENON_COLD]] void trim() {
    struct listed {
      int64_t used;
      int64_t bytes;
      std::string name;
    };
    std::vector<listed> files;
    int64_t total = 0;
    if (folder_) rewinddir(folder_.get());
    while (const dirent* const entry =
               folder_ ? readdir(folder_.get()) : nullptr) {  // NOLINT(concurrency-mt-unsafe): the stream is its own
      struct stat facts {};
      const std::string name = &entry->d_name[0];
      if (!name.ends_with(extension) || fstatat(dirfd(folder_.get()), name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0)
        continue;
      files.push_back({facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec, facts.st_size, name});
      total += facts.st_size;
    }
    for (; total > limit_; files.pop_back()) {
      std::swap(files.back(), *std::min_element(files.begin(), files.end(),
                                                [](const listed& a, const listed& b) { return a.used < b.used; }));
      unlinkat(dirfd(folder_.get()), files.back().name.c_str(), 0);
      total -= files.back().bytes;
    }
  }

 private:
  static constexpr const char* extension = ".tenon-kernel";
  static constexpr size_t digits = 16;

  struct closer {
    void operator()(DIR* folder) const { closedir(folder); }
    void operator()(FILE* opened) const { static_cast<void>(std::fclose(opened)); }
  };
  using file = std::unique_ptr<FILE, closer>;

  static bool is_private(int descriptor) {
    struct stat facts {};
    return fstat(descriptor, &facts) == 0 && facts.st_uid == geteuid() && (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  }

  /// FNV-1a.
  static std::string hash_of(const std::string& bytes) {
    std::uint64_t hash = 0xcbf29ce484222325U;
    for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
    std::string spelled;
    for (; spelled.size() < digits; hash >>= 4) spelled += "0123456789abcdef"[hash & 15];
    return spelled;
  }

  static std::string name_of(const std::string& key) { return hash_of(key) + extension; }
  static std::string contents(const std::string& key, const std::string& code) {
    return hash_of(code) + key + '\0' + code;
  }

  [[nodiscard]] file open_file(const std::string& name, int flags, const char* mode) const {
    const int descriptor =
        folder_ ? openat(dirfd(folder_.get()), name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
    return file(descriptor < 0 ? nullptr : fdopen(descriptor, mode));
  }

  std::unique_ptr<DIR, closer> folder_;
  int64_t limit_;
};

}  // namespace tenon::detail::gpu

#pragma once

#include "../core/rule.hpp"
#include "system.hpp"

namespace tenon::detail {

/// The permissions of the file that a save is to replace, or none if there is none. A rename asks only the folder for
/// permission, and the system lets root write any file, so a read-only one is refused here.
[[TENON_COLD]] inline std::filesystem::perms replaceable_permissions(const std::filesystem::path& path) {
  using std::filesystem::perms;
  std::error_code failure;
  const std::filesystem::file_status old = std::filesystem::status(path, failure);
  if (failure == std::errc::no_such_file_or_directory) return perms::none;
  if (failure) fail_on("write", path, failure);
  if (!is_regular_file(old)) fail<file_error>({"can't write ", shown(path), ": it is not a regular file"});
  if ((old.permissions() & (perms::owner_write | perms::group_write | perms::others_write)) == perms::none ||
      !may_write(path))
    fail<file_error>({"can't write ", shown(path), ": it is read-only; make it writable, or save under another name"});
  return old.permissions();
}

/// Where a file is written before it is renamed to `target`. Saves that overlap have different numbers.
inline std::filesystem::path part_path(const std::filesystem::path& target, int number) {
  return target.parent_path() / text({".tenon-", hash_of(shown(target.filename())), "-", number, ".part"});
}

/// Removes what killed saves to `target` left. The names are tried rather than listed, so that a save takes no longer
/// in a folder of a million files.
[[TENON_COLD]] inline void remove_abandoned_parts(const std::filesystem::path& target) {
  constexpr int longest_gap = 64;
  for (int number = 0, gap = 0; gap < longest_gap; ++number)
    gap = part_file::remove_if_abandoned(part_path(target, number)) ? 0 : gap + 1;
}

/// Writes beside the target and then renames, so that the old file is whole until the new one is.
class atomic_file {
 public:
  /// A link stays a link.
  [[TENON_COLD]] explicit atomic_file(const std::filesystem::path& path) : target_(path), resolved_(path) {
    replaceable_permissions(path);
    for (std::error_code no_link; !no_link;) {
      const std::filesystem::path next = std::filesystem::read_symlink(resolved_, no_link);
      if (!no_link) resolved_ = resolved_.parent_path() / next;
    }
    remove_abandoned_parts(resolved_);
    for (int number = 0; !part_.claim(part_path(resolved_, number), path);) ++number;
  }

  [[gnu::noinline]] void write(std::string_view bytes) const {
    while (!bytes.empty()) bytes.remove_prefix(part_.write_some(bytes, target_));
  }

  void commit() const { part_.replace(resolved_, target_); }

 private:
  std::filesystem::path target_;
  std::filesystem::path resolved_;
  part_file part_;
};

}  // namespace tenon::detail

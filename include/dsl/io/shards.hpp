#pragma once

#include <fstream>

#include "save.hpp"

namespace tenon {
namespace detail {

/// Names as the Hugging Face Hub has them, but none that a file in the folder has: the old shards must outlive the old
/// index.
[[TENON_COLD]] inline std::vector<std::string> free_shard_names(const std::filesystem::path& folder, size_t count) {
  for (int generation = 1;; ++generation) {
    std::vector<std::string> names;
    bool taken = false;
    while (names.size() < count && !taken) {
      char numbers[64];
      static_cast<void>(std::snprintf(numbers, sizeof numbers, "%05zu-of-%05zu", names.size() + 1, count));
      std::error_code unknown;  // writing it says why
      names.push_back(text({"model-", &numbers[0], generation > 1 ? text({".", generation}) : "", ".safetensors"}));
      taken = std::filesystem::exists(folder / names.back(), unknown);
    }
    if (!taken) return names;
  }
}

/// The shards that a folder's index names. None if there is no index, or a damaged one.
[[TENON_COLD]] inline std::set<std::string> indexed_shards(const std::filesystem::path& folder) try {
  std::set<std::string> shards;
  for (const auto& entry : read_index(folder / index_name)) shards.insert(entry.second);
  return shards;
} catch (const file_error&) {
  return {};
}

/// While a save is under way, this file lists the old shards and the new, one to a line.
inline constexpr const char* shard_journal_name = ".tenon-shards.part";

/// Ends a save that has succeeded, failed or been killed: of the shards in its journal, only the `kept` stay.
[[TENON_COLD]] inline void remove_spare_shards(const std::filesystem::path& folder, const std::set<std::string>& kept) {
  std::ifstream journal(folder / shard_journal_name);
  std::error_code ignored;
  for (std::string name; std::getline(journal, name);) {
    if (!name.starts_with("model-") || !name.ends_with(".safetensors") ||
        name.find_first_of("/\\") != std::string::npos)
      continue;
    remove_abandoned_parts(folder / path_named(name));
    if (!kept.contains(name)) std::filesystem::remove(folder / path_named(name), ignored);
  }
  journal.close();  // or Windows wouldn't remove it
  std::filesystem::remove(folder / shard_journal_name, ignored);
}

[[TENON_COLD]] inline void write_shards(const std::filesystem::path& folder, const vector<outgoing>& wanted,
                                        const std::string& metadata, int64_t most_bytes) {
  if (most_bytes < 1) fail<error>({"save_shards: a shard must have at least one byte, but got ", most_bytes});
  std::error_code failure;
  if (std::filesystem::exists(folder / "model.safetensors", failure)) {
    fail<file_error>({"can't write shards to ", shown(folder), ": it has a model.safetensors, which would hide them"});
  }
  std::filesystem::create_directories(folder, failure);
  if (failure) fail_on("write", folder, failure);
  // Two saves at once would choose the same names.
  const folder_lock turn(folder);
  const std::filesystem::path index_path = folder / index_name;
  const atomic_file index(index_path);
  const std::set<std::string> old = indexed_shards(folder);
  remove_spare_shards(folder, old);
  std::string involved;
  auto permissions = std::filesystem::perms::none;
  for (const std::string& name : old) {
    permissions = replaceable_permissions(folder / path_named(name));
    involved += name + '\n';
  }
  const host_access reading = hold_still(wanted);
  const vector<outgoing> arrays = as_stored_now(wanted);
  std::vector<span<const outgoing>> shards;
  size_t filled = 0;
  size_t total = 0;
  for (const outgoing& item : arrays) {
    const bool fits = item.is_scales || (!shards.empty() && filled + item.bytes() <= static_cast<size_t>(most_bytes));
    if (!fits) shards.emplace_back(&item, 0);
    shards.back() = {shards.back().data(), shards.back().size() + 1};
    filled = (fits ? filled : 0) + item.bytes();
    total += item.bytes();
  }

  const std::vector<std::string> names = free_shard_names(folder, shards.size());
  for (const std::string& name : names) involved += name + '\n';
  const std::filesystem::path journal_path = folder / shard_journal_name;
  const atomic_file journal(journal_path);
  journal.write(involved);
  journal.commit();

  try {
    std::string listed;
    for (size_t place = 0; place < shards.size(); ++place) {
      const std::filesystem::path path = folder / names[place];
      write_held_arrays(path, shards[place], metadata);
      if (permissions != std::filesystem::perms::none) std::filesystem::permissions(path, permissions, failure);
      for (const outgoing& item : shards[place]) {
        listed += text({listed.empty() ? "\n" : ",\n", "    ", item.key, ": \"", names[place], "\""});
      }
    }
    index.write(text({"{\n  \"metadata\": {\"total_size\": ", total, "},\n  \"weight_map\": {", listed, "\n  }\n}\n"}));
    index.commit();
  } catch (...) {
    remove_spare_shards(folder, old);
    throw;
  }
  remove_spare_shards(folder, {names.begin(), names.end()});
}

[[TENON_COLD]] TENON_RUNTIME void save_keys_in_shards(const vector<named_variable>& keys,
                                                      const std::filesystem::path& folder, int64_t most_bytes,
                                                      const std::type_info& floating, const save_options& options) {
  write_shards(folder, arrays_for(keys, floating, options), metadata_for(options), most_bytes);
}

}  // namespace detail
}  // namespace tenon

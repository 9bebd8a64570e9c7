#pragma once

#include <list>
#include <set>

#include "../core/compact_layout.hpp"
#include "grouped_arrays.hpp"
#include "safetensors.hpp"

namespace tenon::detail {

inline constexpr const char* index_name = "model.safetensors.index.json";
inline constexpr const char* checkpoint_key = "tenon_checkpoint";
inline constexpr const char* checkpoint_version = "1";

/// The shard of each key, from an index.
[[TENON_COLD]] inline std::map<std::string, std::string> read_index(const std::filesystem::path& path) {
  input_file file(path);
  const json_tree index = read_object(file, 0, file.size, "the index");
  const auto listed = index.root.find("weight_map");
  if (listed == index.root.end() || !listed->is_object()) {
    file.refuse({"it is no index of shards, since it has no weight_map"});
  }
  std::map<std::string, std::string> shards;
  for (const auto& [key, shard] : listed->get_ref<const nlohmann::json::object_t&>()) {
    const std::filesystem::path name = path_named(shard.is_string() ? shard.get_ref<const std::string&>() : "");
    if (name.empty() || name.has_root_path() || *name.lexically_normal().begin() == "..") {
      file.refuse({"the shard of ", key, " must be a file in the index's folder"});
    }
    shards.emplace_hint(shards.end(), key, shown(name));
  }
  return shards;
}

/// The entries of a safetensors file, of the shards that an index lists, or of a folder with either.
class weight_files {
 public:
  using entry = safetensors_reader::entry;

  [[TENON_COLD]] explicit weight_files(const std::filesystem::path& given) : name_(shown(given)) {
    std::error_code unknown;  // opening it says why
    const std::filesystem::path path = std::filesystem::is_directory(given, unknown) ? only_model_in(given) : given;
    if (path.extension() != ".json") {
      for (const entry& item : open(path).entries) entries.push_back(&item);
    } else {
      for (const auto& [key, shard] : read_index(path)) {
        const safetensors_reader& file = open(path.parent_path() / path_named(shard));
        const auto found = std::partition_point(file.entries.begin(), file.entries.end(),
                                                [&sought = key](const entry& item) { return item.name < sought; });
        if (found == file.entries.end() || found->name != key) {
          refuse({"the index puts ", key, " in ", shard, ", which lacks it"});
        }
        entries.push_back(&*found);
      }
    }
    if (is_checkpoint() && metadata[checkpoint_key] != checkpoint_version) {
      refuse({"it is a checkpoint of version ", metadata[checkpoint_key], ", and this release of Tenon reads version ",
              checkpoint_version});
    }
    if (metadata.contains(std::string(grouped_key))) join_groups();
  }

  [[noreturn]] void refuse(std::initializer_list<phrase> reason) const { refuse_file(name_, reason); }

  [[nodiscard]] bool is_checkpoint() const { return metadata.contains(checkpoint_key); }

  /// Null if there is none.
  [[nodiscard]] const entry* find(const std::string& key) const {
    const auto found =
        std::partition_point(entries.begin(), entries.end(), [&](const entry* item) { return item->name < key; });
    return found != entries.end() && (*found)->name == key ? *found : nullptr;
  }

  std::vector<const entry*> entries;  ///< in the order of their names
  std::map<std::string, std::string> metadata;

 private:
  /// Makes one entry of each array of whole numbers and its scales.
  [[TENON_COLD]] void join_groups() {
    if (const std::string& version = metadata[std::string(grouped_key)]; version != grouped_version) {
      refuse({"its grouped weights are of version ", version, ", and this release of Tenon reads version ",
              grouped_version});
    }
    std::vector<const entry*> joined;
    std::set<const entry*> taken;
    for (const entry* item : entries) {
      const bool has_bytes = item->type_name == "I8" || item->type_name == "U8";
      const entry* const scales = has_bytes ? find(text({item->name, scales_suffix})) : nullptr;
      if (scales != nullptr) taken.insert(scales);
      if (!taken.contains(item)) joined.push_back(scales != nullptr ? &with_scales(*item, *scales) : item);
    }
    entries = std::move(joined);
  }

  [[TENON_COLD]] const entry& with_scales(const entry& numbers, const entry& scales) {
    entry& whole = grouped_.emplace_back(numbers);
    whole.scales = &scales;
    bool fits = whole.extents.rank == 2 && scales.type_name == "BF16";
    if (fits && whole.type_name == "U8") {
      const auto odd = metadata.find(text({grouped_key, ".", whole.name}));
      whole.extents[1] = 2 * whole.extents[1] - (odd != metadata.end() ? 1 : 0);
      fits = odd == metadata.end() || (whole.extents[1] > 0 && odd->second == text({whole.extents[1]}));
    }
    if (!fits || scales.extents != axes_of(whole.extents[0], divide_up(whole.extents[1], compact_layout::group))) {
      refuse({"the grouped weights ", whole.name, " are ", numbers.extents, ", which doesn't fit their scales, ",
              scales.type_name, " ", scales.extents, ", or their metadata"});
    }
    return whole;
  }

  [[nodiscard, TENON_COLD]] std::filesystem::path only_model_in(const std::filesystem::path& folder) const {
    std::error_code absent;
    const bool whole = std::filesystem::exists(folder / "model.safetensors", absent);
    const bool sharded = std::filesystem::exists(folder / index_name, absent);
    // Opening a pickle gives the way to convert it.
    if (!whole && !sharded && std::filesystem::exists(folder / "pytorch_model.bin", absent)) {
      return folder / "pytorch_model.bin";
    }
    if (whole == sharded) {
      refuse({"the folder has ", whole ? "both" : "neither", " model.safetensors ", whole ? "and " : "nor ", index_name,
              "; name the file"});
    }
    return folder / (whole ? "model.safetensors" : index_name);
  }

  [[TENON_COLD]] const safetensors_reader& open(const std::filesystem::path& path) {
    const auto [file, fresh] = files_.try_emplace(shown(path.lexically_normal()), path);
    if (fresh) metadata.insert(file->second.metadata.begin(), file->second.metadata.end());
    return file->second;
  }

  std::string name_;
  std::map<std::string, safetensors_reader> files_;
  std::list<entry> grouped_;
};

}  // namespace tenon::detail

#pragma once

#include <map>
#include <set>

#include "safetensors_writer.hpp"
#include "weight_files.hpp"
#include "weights.hpp"

namespace tenon {

namespace detail {

/// With this, a header stays within what `load` reads.
inline constexpr int64_t largest_metadata = 5'000'000;

[[TENON_COLD]] TENON_RUNTIME void save_plainly(const vector<named_variable>& keys, const std::filesystem::path& path) {
  vector<outgoing> arrays;
  for (const named_variable& key : keys) arrays.push_back(outgoing(key));
  write_safetensors(path, arrays, usual_metadata);
}

[[TENON_COLD]] inline region converted(const outgoing& item, const std::filesystem::path& path) {
  const region source = item.source.subject->read();
  region result = allocate_region(laid_out<row_major>(item.extents), item.element_size, host);
  conversion convert(stored_type_of(*item.source.element), *stored_type_named(item.type_name), result.data,
                     seen_as(item.extents, item.transposed));
  if (!convert.next(source.data, source.layout.size())) {
    fail<file_error>(
        {"can't write ", shown(path), ": an element of ", item.source.name, " doesn't fit in ", item.type_name});
  }
  return result;
}

/// Floating arrays get the type `floating`, unless that is void.
[[TENON_COLD]] inline vector<outgoing> arrays_for(const vector<named_variable>& keys, const std::type_info& floating,
                                                  const save_options& options) {
  vector<outgoing> arrays;
  std::set<std::string> taken{"__metadata__"};
  for (const named_variable& key : keys) {
    const std::string name = options.rename ? options.rename(key.name) : key.name;
    if (name.empty()) continue;
    if (!taken.insert(name).second) fail<file_error>({"save: the key ", name, ", for ", key.name, ", is taken"});
    outgoing& item = arrays.push_back(outgoing(key));
    const bool retyped = floating != typeid(void) && floating != *key.element && stored_type_of(*key.element).floating;
    const stored_type& type = stored_type_of(retyped ? floating : *key.element);
    item.key = json_string(name);
    item.type_name = type.name;
    item.keeps_storage = floating == typeid(void);
    item.element_size = type.size;
    item.transposed = item.extents.rank >= 2 && options.transpose && options.transpose(key.name);
    item.extents = seen_as(item.extents, item.transposed).extents;
    if (retyped || item.transposed) item.convert = &converted;
  }
  return arrays;
}

[[TENON_COLD]] inline std::string json_members(std::map<std::string, std::string> metadata) {
  metadata.try_emplace("format", "pt");
  std::string members;
  for (const auto& [key, words] : metadata) {
    members += text({members.empty() ? "" : ",", json_string(key), ":", json_string(words)});
  }
  if (std::ssize(members) > largest_metadata) fail<file_error>({"save: the metadata is over the limit of 5 MB"});
  return members;
}

/// A user's, which must not make a plain file look like a checkpoint, or like grouped weights.
inline std::string metadata_for(const save_options& options) {
  std::map<std::string, std::string> metadata = options.metadata;
  std::erase_if(metadata,
                [](const auto& each) { return each.first == checkpoint_key || each.first.starts_with(grouped_key); });
  return json_members(std::move(metadata));
}

[[TENON_COLD]] TENON_RUNTIME void save_keys(const vector<named_variable>& keys, const std::filesystem::path& path,
                                            const std::type_info& floating, const save_options& options) {
  write_safetensors(path, arrays_for(keys, floating, options), metadata_for(options));
}

}  // namespace detail
}  // namespace tenon

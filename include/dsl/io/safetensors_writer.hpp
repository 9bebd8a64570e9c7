#pragma once

#include "atomic_file.hpp"
#include "stored_keys.hpp"
#include "stored_name.hpp"

namespace tenon::detail {

/// As JSON. A plain save is spared the time that the JSON library takes to compile.
[[TENON_COLD]] inline std::string quoted_key(const std::string& name) {
  std::string key = "\"";
  for (const char letter : name) {
    const bool is_plain = static_cast<unsigned char>(letter) >= ' ' && letter != '"' && letter != '\\';
    if (!is_plain) key.append(letter < 16 ? "\\u000" : text({"\\u00", letter / 16}));
    key += is_plain ? letter : "0123456789abcdef"[letter % 16];
  }
  return key + '"';
}

/// A variable on its way to a file.
struct outgoing {
  explicit outgoing(const named_variable& variable)
      : source(variable),
        key(quoted_key(variable.name)),
        type_name(stored_name(*variable.element)),
        element_size(variable.subject->element_size),
        extents(variable.subject->layout.extents) {}

  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(extents.product() * element_size); }

  named_variable source;
  std::string key;  ///< as JSON
  const char* type_name;
  int element_size;
  axes extents;
  bool transposed = false;
  /// Null if the elements are stored as they are.
  region (*convert)(const outgoing&, const char* path) = nullptr;
};

inline constexpr const char* usual_metadata = R"("format":"pt")";

/// Keeps other threads from changing the arrays while they are saved.
[[TENON_COLD]] inline host_access hold_still(span<const outgoing> arrays) {
  vector<variable_ptr> variables;
  for (const outgoing& item : arrays) variables.push_back(item.source.subject);
  return {variables, false};
}

/// `metadata` is the members of a JSON object.
[[TENON_COLD]] inline void write_held_arrays(const char* path, span<const outgoing> arrays, std::string_view metadata) {
  // The widest elements go first, so that all are aligned with no gaps, as other readers demand.
  vector<size_t> order;
  std::string header = text({R"({"__metadata__":{)", metadata, "}"});
  size_t offset = 0;
  for (const int size : {8, 4, 2, 1}) {
    for (size_t place = 0; place < arrays.size(); ++place) {
      const outgoing& item = arrays[place];
      if (item.element_size != size) continue;
      order.push_back(place);
      header.append(text({",", item.key, R"(:{"dtype":")", item.type_name, R"(","shape":)", item.extents,
                          R"(,"data_offsets":)", axes_of(offset, offset + item.bytes()), "}"}));
      offset += item.bytes();
    }
  }
  header += '}';
  const auto length = static_cast<std::uint64_t>(round_up(std::ssize(header), 8));
  header.resize(length, ' ');

  atomic_file file(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(header);
  for (const size_t place : order) {
    const outgoing& item = arrays[place];
    const region elements = item.convert != nullptr ? item.convert(item, path) : item.source.subject->read();
    file.write({static_cast<const char*>(elements.data), item.bytes()});
  }
  file.commit();
}

[[TENON_COLD]] inline void write_safetensors(const char* path, span<const outgoing> arrays, std::string_view metadata) {
  const host_access reading = hold_still(arrays);
  write_held_arrays(path, arrays, metadata);
}

}  // namespace tenon::detail

#pragma once

#include "../ops/quantized/compact_weights.hpp"
#include "atomic_file.hpp"
#include "grouped_arrays.hpp"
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
  bool keeps_storage = true;  ///< no type has been asked for
  bool is_scales = false;
  std::string metadata{};  ///< JSON members that go with it
  /// Null if the elements are stored as they are.
  region (*convert)(const outgoing&, const std::filesystem::path& path) = nullptr;
};

inline constexpr const char* usual_metadata = R"("format":"pt")";

/// Keeps other threads from changing the arrays while they are saved.
[[TENON_COLD]] inline host_access hold_still(span<const outgoing> arrays) {
  vector<variable_ptr> variables;
  for (const outgoing& item : arrays) variables.push_back(item.source.subject);
  return {variables, false};
}

/// The elements or the scales of compact weights, row-major.
[[TENON_COLD]] inline region compact_part(const outgoing& item, const std::filesystem::path& /*path*/) {
  const shared<variable::generator> held = item.source.subject->compact();
  const compact_weights& weights = *compact_weights::of(held);
  const compact_layout& layout = weights.layout;
  region all = allocate_region(laid_out<row_major>(item.extents), item.element_size, host);
  const auto bytes = static_cast<int64_t>(item.bytes()) / layout.rows;
  for (int64_t row = 0; row < layout.rows; ++row) {
    layout.read_bytes(weights.words(), row, item.is_scales ? 0 : layout.scale_words(), bytes,
                      static_cast<std::byte*>(all.data) + row * bytes);
  }
  return all;
}

/// The arrays in the types in which they are stored, while they are held still. Groups can't be transposed, and then go
/// as `float`.
[[TENON_COLD]] inline vector<outgoing> as_stored_now(span<const outgoing> arrays) {
  vector<outgoing> all;
  for (const outgoing& item : arrays) {
    outgoing& own = all.push_back(item);
    const shared<variable::generator> held = item.source.subject->compact();
    if (!held || !item.keeps_storage) continue;
    const compact_layout& layout = compact_weights::of(held)->layout;
    if (is_grouped(layout.format) && item.transposed) continue;
    if (!item.transposed) own.convert = &compact_part;
    own.type_name = layout.format == weight_format::f16 ? "F16" : "BF16";
    own.element_size = 2;
    if (!is_grouped(layout.format)) continue;
    outgoing scales = own;
    scales.is_scales = true;
    scales.extents[1] = layout.groups();
    scales.key.insert(scales.key.size() - 1, scales_suffix);
    for (const outgoing& other : arrays) {
      if (other.key == scales.key) fail<file_error>({"save: the key ", other.key, " is needed for scales"});
    }
    own.type_name = layout.format == weight_format::grouped8 ? "I8" : "U8";
    own.element_size = 1;
    own.extents[1] = layout.element_bytes();
    if (layout.depth * bits_of(layout.format) % 8 != 0)
      own.metadata = text({",\"", grouped_key, ".", own.key.substr(1), ":\"", layout.depth, "\""});
    all.push_back(scales);
  }
  return all;
}

/// `metadata` is the members of a JSON object.
[[TENON_COLD]] inline void write_held_arrays(const std::filesystem::path& path, span<const outgoing> arrays,
                                             std::string_view metadata) {
  // The widest elements go first, so that all are aligned with no gaps, as other readers demand.
  vector<size_t> order;
  std::string header = text({R"({"__metadata__":{)", metadata});
  bool has_groups = false;
  for (const outgoing& item : arrays) header += item.metadata, has_groups |= item.is_scales;
  header += has_groups ? text({",\"", grouped_key, "\":\"", grouped_version, "\"}"}) : "}";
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

[[TENON_COLD]] inline void write_safetensors(const std::filesystem::path& path, span<const outgoing> arrays,
                                             std::string_view metadata) {
  const host_access reading = hold_still(arrays);
  write_held_arrays(path, as_stored_now(arrays), metadata);
}

}  // namespace tenon::detail

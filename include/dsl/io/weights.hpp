#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "../ops/quantized/compact_weights.hpp"
#include "loading.hpp"
#include "stored_keys.hpp"

// Saving and loading weights. save.hpp, shards.hpp and load.hpp do the work.
namespace tenon {

struct save_options {
  std::map<std::string, std::string> metadata{};
  /// Gives the file's key for a name of the model, or "" to leave it out.
  std::function<std::string(const std::string& name)> rename{};
  /// Says, by the model's name, whether an array is written with its last two axes swapped.
  std::function<bool(const std::string& name)> transpose{};
};

struct load_options {
  /// Whether a key that only the model has, or only the file, or that has other extents there, is an error. A file
  /// with nothing for the model always is.
  bool strict = true;
  /// Gives the model's name for a key of the file, or "" to pass over it.
  std::function<std::string(const std::string& key)> rename{};
  /// Says, by the model's name, whether the file has an array with its last two axes swapped.
  std::function<bool(const std::string& name)> transpose{};
};

/// What a load passed over, and what else the file says.
struct load_report {
  std::vector<std::string> missing;    ///< in the model, but not in the file
  std::vector<std::string> unused;     ///< in the file, but not in the model
  std::vector<std::string> misshapen;  ///< in both, with other extents
  std::map<std::string, std::string> metadata;
};

namespace detail {

void save_plainly(const vector<named_variable>& keys, const std::filesystem::path& path);

// Floating arrays get the type `floating`, unless that is void.
void save_keys(const vector<named_variable>& keys, const std::filesystem::path& path, const std::type_info& floating,
               const save_options& options);
void save_keys_in_shards(const vector<named_variable>& keys, const std::filesystem::path& folder, int64_t most_bytes,
                         const std::type_info& floating, const save_options& options);

/// How a load keeps the parameters.
struct storage_choice {
  const compact_kernels* kernels;
  std::optional<weight_format> format{};  ///< by default the file's
};

load_report load_keys(const vector<named_variable>& keys, const std::filesystem::path& path, load_options options,
                      const storage_choice& storage);
region load_entry(const std::filesystem::path& path, const std::string& key, const std::type_info& element,
                  const axes& declared);

}  // namespace detail

/// Writes the parameters and states of a module or layer as safetensors, with PyTorch's names and layouts, and in the
/// types in which they are stored. A file that was there stays whole until the new one is.
template <class Module>
void save(const Module& model, const std::filesystem::path& path) {
  detail::save_plainly(detail::keys_of(model), path);
}

/// Likewise with options.
template <class Module>
void save(const Module& model, const std::filesystem::path& path, const save_options& options) {
  detail::save_keys(detail::keys_of(model), path, typeid(void), options);
}

/// Likewise with all floating arrays converted to T.
template <detail::Floating T, class Module>
void save(const Module& model, const std::filesystem::path& path, const save_options& options = {}) {
  detail::save_keys(detail::keys_of(model), path, typeid(T), options);
}

/// As `save`, in files of at most `shard_bytes` of elements each and their index. A larger array has a file to itself.
/// Shards that were in the folder stay whole until the new ones are, and are then removed.
template <class T = void, class Module>
void save_shards(const Module& model, const std::filesystem::path& folder, std::int64_t shard_bytes,
                 const save_options& options = {}) {
  static_assert(std::is_void_v<T> || detail::Floating<T>, "save: the type to save in must be floating");
  detail::save_keys_in_shards(detail::keys_of(model), folder, shard_bytes, typeid(T), options);
}

/// Reads weights into a module or layer. `path` is a safetensors file, the JSON index of several, a folder with either,
/// or a checkpoint. Parameters keep the file's 16 bits or groups, or are rounded to T as by `store_as` while they are
/// read. Programs see the new weights at their next call. If anything is wrong, it throws one file_error that lists it
/// all, and changes nothing.
template <class T = void, class Module>
load_report load(Module& model, const std::filesystem::path& path, const load_options& options = {}) {
  static_assert(!std::is_const_v<Module>, "load: the model is const");
  static_assert(std::is_void_v<T> || detail::Storage<T>, "load: the type to keep must be floating or grouped");
  detail::storage_choice storage{&detail::compact_kernels_for<Module>};
  if constexpr (detail::Storage<T>) storage.format = detail::format_of<T>;
  return detail::while_loading(path, [&] { return detail::load_keys(detail::keys_of(model), path, options, storage); });
}

/// One array of such a file.
template <Element T, class Shape>
tensor<T, Shape> load_tensor(const std::filesystem::path& path, const std::string& key) {
  return detail::access::make<tensor<T, Shape>>(
      detail::load_entry(path, key, typeid(T), detail::static_extents<Shape>));
}

/// Its metadata. Only the header is read.
std::map<std::string, std::string> load_metadata(const std::filesystem::path& path);

}  // namespace tenon

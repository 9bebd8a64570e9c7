#pragma once

#include "key_match.hpp"
#include "staged_weights.hpp"

namespace tenon {
namespace detail {

/// New elements for variables. All are read before any is written, so that a failure leaves a model as it was.
class staged_load {
 public:
  [[TENON_COLD]] staged_load(const weight_files& files, const vector<named_variable>& keys, const load_options& options,
                             const storage_choice& storage) {
    key_match match(files, keys, options);
    for (size_t place = 0; place < keys.size(); ++place) {
      const auto [item, transposed] = match.sources[place];
      if (item == nullptr) continue;
      const variable_ptr own =
          staged_weights(*item, transposed, keys[place], *storage.kernels).in_format(storage.format);
      const auto& [first, name] = staged_.try_emplace(keys[place].subject.get(), own, item->name).first->second;
      if (first != own && !are_equal(*first, *own)) {
        files.refuse({name, " and ", item->name, " are tied in the model, but differ in the file"});
      }
    }
    report = std::move(match.report);
  }

  /// Those of a state, until they are committed.
  template <class T>
  [[nodiscard]] std::span<const T> elements_for(const variable_ptr& target) const {
    return {static_cast<const T*>(staged_.at(target.get()).first->read().data),
            static_cast<size_t>(target->layout.size())};
  }

  /// Hands them over, and writes zeros to `emptied`. A call on another thread sees all of that or none.
  [[TENON_COLD]] void commit(span<const variable_ptr> emptied = {}) const {
    vector<variable_ptr> targets(emptied.data(), emptied.size());
    for (const auto& each : staged_) targets.push_back(each.first);
    const host_access writing(targets, true);
    for (const auto& [target, source] : staged_) host_access::take(*target, *source.first);
    for (const variable_ptr& each : emptied) {
      host_access::write(*each, variable::zeros(each->kind, each->layout.extents, each->element_size)->read().data);
    }
  }

  load_report report;

 private:
  std::map<variable*, std::pair<variable_ptr, std::string>> staged_;
};

[[TENON_COLD]] TENON_RUNTIME load_report load_keys(const vector<named_variable>& keys,
                                                   const std::filesystem::path& path, load_options options,
                                                   const storage_choice& storage) {
  const weight_files files(path);
  if (files.is_checkpoint()) {
    options.rename = [rename = options.rename](const std::string& key) {
      constexpr std::string_view model = "model.";
      return !key.starts_with(model) ? "" : rename ? rename(key.substr(model.size())) : key.substr(model.size());
    };
  }
  const staged_load staged(files, keys, options, storage);
  load_report report = staged.report;
  staged.commit();
  return report;
}

[[TENON_COLD]] inline region read_entry(const weight_files& files, const std::string& key, const stored_type& wanted,
                                        const axes& declared) {
  const weight_files::entry* item = files.find(key);
  if (item == nullptr) {
    std::vector<std::string> keys;
    for (const weight_files::entry* other : files.entries) keys.push_back(other->name);
    files.refuse({"it has no key ", key, name_search(keys).hint_for(key)});
  }
  if (item->type == nullptr) files.refuse({key, " has the unknown type ", item->type_name});
  if (item->scales != nullptr) files.refuse({key, " is stored in groups; load it into a parameter, and get() that"});
  return item->file->read_tensor(*item, wanted, declared);
}

[[TENON_COLD]] TENON_RUNTIME region load_entry(const std::filesystem::path& path, const std::string& key,
                                               const std::type_info& element, const axes& declared) {
  return while_loading(path, [&] { return read_entry(weight_files(path), key, stored_type_of(element), declared); });
}

}  // namespace detail

TENON_RUNTIME std::map<std::string, std::string> load_metadata(const std::filesystem::path& path) {
  return detail::while_loading(path, [&] { return detail::weight_files(path).metadata; });
}

}  // namespace tenon

#pragma once

#include "../nn/module.hpp"
#include "safetensors.hpp"

namespace tenon {

struct load_options {
  /// Whether a key that only the model has, or only the file, is an error.
  bool strict = true;
};

/// What a load that is not strict passed over.
struct load_report {
  std::vector<std::string> missing;  ///< in the model, but not in the file
  std::vector<std::string> unused;   ///< in the file, but not in the model
};

namespace detail {

/// A key without what torch.compile adds, and without the first `wrappers` prefixes that DataParallel adds. Empty if it
/// has fewer.
inline std::string unwrapped(const std::string& key, int wrappers) {
  constexpr std::string_view compiled = "_orig_mod.";
  constexpr std::string_view parallel = "module.";
  std::string result;
  for (std::string_view rest = key; !rest.empty();) {
    const std::string_view part = rest.substr(0, std::min(rest.find('.'), rest.size() - 1) + 1);
    rest.remove_prefix(part.size());
    if (part == parallel && result.empty() && wrappers > 0) {
      --wrappers;
    } else if (part != compiled) {
      result += part;
    }
  }
  return wrappers == 0 ? result : "";
}

/// Pairs the entries of a file with the variables of a model.
class key_match {
 public:
  [[gnu::cold]] key_match(const safetensors_reader& file, const vector<named_variable>& variables)
      : sources(variables.size()) {
    for (size_t place = 0; place < variables.size(); ++place) places_[variables[place].name] = place;
    // A child may really be called `module`, so the number of wrappers is the one that fits best.
    int wrappers = 0;
    size_t best = 0;
    for (int tried = 0; tried <= most_wrappers; ++tried) {
      const size_t count = matches(file, tried);
      if (count <= best) continue;
      best = count;
      wrappers = tried;
    }
    for (const safetensors_reader::entry& item : file.entries) {
      const auto found = places_.find(unwrapped(item.name, wrappers));
      if (found == places_.end()) {
        if (!item.name.ends_with("num_batches_tracked")) report.unused.push_back(item.name);
      } else if (const auto* other = std::exchange(sources[found->second], &item)) {
        file.refuse({"both ", other->name, " and ", item.name, " stand for ", found->first});
      }
    }
    for (size_t place = 0; place < variables.size(); ++place) {
      // Files from before PyTorch 0.4.1 lack that count, and PyTorch loads them too.
      if (sources[place] != nullptr || variables[place].name.ends_with("num_batches_tracked")) continue;
      report.missing.push_back(variables[place].name);
    }
  }

  std::vector<const safetensors_reader::entry*> sources;  ///< for each variable
  load_report report;

 private:
  static constexpr int most_wrappers = 3;

  [[nodiscard]] size_t matches(const safetensors_reader& file, int wrappers) const {
    size_t count = 0;
    for (const safetensors_reader::entry& item : file.entries) count += places_.count(unwrapped(item.name, wrappers));
    return count;
  }

  std::map<std::string, size_t> places_;
};

/// Empty if the entry can fill the variable.
inline std::string misfit(const safetensors_reader::entry& item, const named_variable& target) {
  const stored_type& wanted = stored_type_of(*target.element);
  if (item.type == nullptr) return text({item.name, " has the unknown type ", item.type_name});
  if (item.type->floating != wanted.floating) {
    return text({item.name, " is ", item.type_name, " in the file but ", wanted.name, " in the model"});
  }
  if (item.extents == target.subject->layout.extents) return "";
  return text({item.name, " is ", item.extents, " in the file but ", target.subject->layout.extents, " in the model"});
}

inline void list_complaint(std::string& out, const char* heading, const std::vector<std::string>& items) {
  constexpr size_t most_listed = 1000;
  if (!items.empty()) out += text({out.empty() ? "" : "; ", heading});
  for (size_t place = 0; place < std::min(items.size(), most_listed); ++place) {
    out += text({place > 0 ? ", " : "", items[place]});
  }
  if (items.size() > most_listed) out += text({" and ", items.size() - most_listed, " more"});
}

[[gnu::cold]] inline load_report load_variables(const vector<named_variable>& variables,
                                                const std::filesystem::path& path, const load_options& options) {
  safetensors_reader file(path);
  const key_match match(file, variables);
  std::vector<std::string> misfits;
  for (size_t place = 0; place < variables.size(); ++place) {
    std::string reason = match.sources[place] != nullptr ? misfit(*match.sources[place], variables[place]) : "";
    if (!reason.empty()) misfits.push_back(std::move(reason));
  }
  std::string complaints;
  if (options.strict) list_complaint(complaints, "missing keys: ", match.report.missing);
  if (options.strict) list_complaint(complaints, "unused keys: ", match.report.unused);
  list_complaint(complaints, "", misfits);
  if (!complaints.empty()) file.refuse({complaints});

  // All is read before anything is written, so that a failure leaves the model as it was.
  std::vector<std::vector<std::byte>> elements(variables.size());
  for (size_t place = 0; place < variables.size(); ++place) {
    if (match.sources[place] != nullptr) {
      elements[place] = file.read(*match.sources[place], stored_type_of(*variables[place].element));
    }
  }
  for (size_t place = 0; place < variables.size(); ++place) {
    if (!elements[place].empty()) variables[place].subject->write(elements[place].data());
  }
  return match.report;
}

}  // namespace detail

/// Reads a safetensors file into a module or layer, converting between floating types. Programs that use it see the new
/// weights at their next call. If anything is wrong, it throws one file_error that lists it all, and changes nothing.
template <class Module>
load_report load(Module& model, const std::filesystem::path& path, const load_options& options = {}) {
  try {
    return detail::load_variables(detail::variables_of(model), path, options);
  } catch (const std::bad_alloc&) {
    detail::fail<memory_error>({"out of host memory while loading ", path.string()});
  }
}

}  // namespace tenon

#pragma once

#include "../core/nearest_name.hpp"
#include "weight_files.hpp"
#include "weights.hpp"

namespace tenon {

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

/// Pairs the entries of a file with the keys of a model, or throws one error that lists all that doesn't fit.
class key_match {
 public:
  struct source {
    const weight_files::entry* item = nullptr;
    bool transposed = false;
  };

  [[TENON_COLD]] key_match(const weight_files& files, const vector<named_variable>& keys, const load_options& options)
      : sources(keys.size()) {
    for (size_t place = 0; place < keys.size(); ++place) places_[keys[place].name] = place;
    pair_up(files, options);
    std::map<const variable*, bool> supplied;
    for (size_t place = 0; place < keys.size(); ++place) {
      supplied[keys[place].subject.get()] |= sources[place].item != nullptr;
    }
    bool loads_some = false;
    for (size_t place = 0; place < keys.size(); ++place) {
      const named_variable& key = keys[place];
      if (sources[place].item != nullptr) check(sources[place], key, options);
      loads_some |= sources[place].item != nullptr && !is_batch_count(key.name);
      if (!std::exchange(supplied[key.subject.get()], true) && !is_batch_count(key.name)) {
        report.missing.push_back(key.name);
      }
    }
    std::string complaints;
    if (options.strict || (!loads_some && !keys.empty())) {
      complain(complaints, "missing keys: ", report.missing, name_search(strays_));
      complain(complaints, "unused keys: ", strays_, name_search(report.missing));
      complain(complaints, "", wrong_shapes_, name_search({}));
    }
    complain(complaints, "", wrong_types_, name_search({}));
    if (!complaints.empty()) {
      const char* const nothing = "no key fits the model, so nothing would be loaded; .rename can match the names; ";
      files.refuse({options.strict || loads_some ? "" : nothing, complaints});
    }
    report.metadata = files.metadata;
  }

  std::vector<source> sources;  ///< for each key
  load_report report;

 private:
  static constexpr int most_wrappers = 3;
  static constexpr size_t most_listed = 1000;

  /// Files from before PyTorch 0.4.1 lack it, and PyTorch loads them too.
  static bool is_batch_count(const std::string& name) { return name.ends_with("num_batches_tracked"); }

  void pair_up(const weight_files& files, const load_options& options) {
    std::vector<std::string> names;
    for (const weight_files::entry* item : files.entries) {
      names.push_back(options.rename ? options.rename(item->name) : item->name);
    }
    // A child may really be called `module`, so the number of wrappers is the one that fits best.
    int wrappers = 0;
    size_t best = 0;
    for (int tried = 0; tried <= most_wrappers; ++tried) {
      size_t count = 0;
      for (const std::string& name : names) count += places_.count(unwrapped(name, tried));
      if (count <= best) continue;
      best = count;
      wrappers = tried;
    }
    for (size_t place = 0; place < names.size(); ++place) {
      const weight_files::entry* item = files.entries[place];
      if (options.rename && names[place].empty()) continue;
      const auto found = places_.find(unwrapped(names[place], wrappers));
      if (found == places_.end()) {
        if (is_batch_count(item->name)) continue;
        report.unused.push_back(item->name);
        strays_.push_back(names[place] == item->name ? item->name : text({item->name, " as ", names[place]}));
      } else if (const auto* other = std::exchange(sources[found->second].item, item)) {
        files.refuse({"both ", other->name, " and ", item->name, " stand for ", found->first});
      }
    }
  }

  /// Forgets a source that can't fill its key.
  void check(source& from, const named_variable& key, const load_options& options) {
    const weight_files::entry& item = *from.item;
    const stored_type& wanted = stored_type_of(*key.element);
    const axes& extents = key.subject->layout.extents;
    from.transposed = extents.rank >= 2 && options.transpose && options.transpose(key.name);
    if (is_batch_count(key.name) && item.type != nullptr && item.type->floating) {
      from.item = nullptr;  // a whole state dict was converted, and the count was rounded with it
    } else if (item.type == nullptr) {
      wrong_types_.push_back(text({item.name, " has the unknown type ", item.type_name}));
    } else if ((item.type->floating || item.scales != nullptr) != wanted.floating) {
      wrong_types_.push_back(
          text({item.name, " is ", item.type_name, " in the file but ", wanted.name, " in the model"}));
    } else if (item.extents != seen_as(extents, from.transposed).extents) {
      report.misshapen.push_back(key.name);
      from.item = nullptr;
      wrong_shapes_.push_back(text({item.name, " is ", item.extents, " in the file but ", extents, " in the model",
                                    from.transposed ? ", and is to be transposed" : ""}));
    }
  }

  static void complain(std::string& out, const char* heading, const std::vector<std::string>& items,
                       name_search others) {
    if (!items.empty()) out += text({out.empty() ? "" : "; ", heading});
    for (size_t place = 0; place < std::min(items.size(), most_listed); ++place) {
      out += text({place > 0 ? ", " : "", items[place], others.hint_for(items[place])});
    }
    if (items.size() > most_listed) out += text({" and ", items.size() - most_listed, " more"});
  }

  std::map<std::string, size_t> places_;
  std::vector<std::string> strays_;  ///< the unused keys, with what they were renamed to
  std::vector<std::string> wrong_shapes_;
  std::vector<std::string> wrong_types_;
};

}  // namespace detail
}  // namespace tenon

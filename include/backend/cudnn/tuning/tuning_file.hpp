#pragma once

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

#include "../../../dsl/core/rule.hpp"
#include "../../../dsl/io/atomic_file.hpp"

namespace tenon::detail::gpu {

/// The choices of `.autotune`, as text: a heading, and then a line for each, of setting, problem, choice and checksum
/// with tabs between. The setting names the GPU and the libraries. Lines of other settings are kept, but never used.
class tuning_file {
 public:
  static constexpr std::string_view heading = "tenon tuning 1";
  static constexpr std::uintmax_t most_bytes = 16 << 20;

  tuning_file(std::string path, std::string setting) : path_(std::move(path)), setting_(std::move(setting)) {
    if (!read()) return;
    bool relevant = entries_.empty();
    for (const auto& entry : entries_) relevant |= entry.first.starts_with(setting_ + '\t');
    if (!relevant) report(text({"is stale and not used: it has no choices for ", setting_}));
  }

  /// Empty if there is none. Another program may have made the choice since this one started.
  [[nodiscard]] std::string find(const std::string& problem) {
    const std::string key = setting_ + '\t' + problem;
    if (!entries_.contains(key) && usable_) read();
    return entries_.contains(key) ? entries_[key] : "";
  }

  [[nodiscard]] bool is_usable() const { return usable_; }

  /// Says whether the file now has the choice. One that couldn't be read is never written: it may be something else of
  /// the user's.
  bool store(const std::string& problem, const std::string& choice) {
    static std::mutex among_programs;
    const std::lock_guard lock(among_programs);
    if (!usable_ || !read()) return false;
    entries_[setting_ + '\t' + problem] = choice;
    try {
      atomic_file file(path_);
      file.write(text({heading, "\n"}));
      for (const auto& [key, chosen] : entries_) {
        const std::string fields = text({key, "\t", chosen});
        file.write(text({fields, "\t", hash_of(fields), "\n"}));
      }
      file.commit();
    } catch (const file_error& failure) {
      entries_.erase(setting_ + '\t' + problem);
      return refuse(failure.what());
    }
    return true;
  }

  /// The program goes on without the file, so this is a line on stderr, and in describe(), rather than an exception.
  void report(const std::string& what) {
    const std::string line = text({"tuning file ", path_, " ", what, "\n"});
    static_cast<void>(std::fputs(("tenon: " + line).c_str(), stderr));
    remarks += line;
  }

  std::string remarks;

 private:
  /// Adds the file's entries, if it is whole.
  bool read() {
    std::error_code failure;
    if (!std::filesystem::exists(path_, failure)) return true;
    const std::uintmax_t bytes = std::filesystem::file_size(path_, failure);
    std::ifstream in(path_, std::ios::binary);
    if (failure || !in) return refuse("it can't be read");
    if (bytes > most_bytes) return refuse("it is larger than 16 MiB");
    std::map<std::string, std::string> found;
    int64_t number = 0;
    for (std::string line; std::getline(in, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (++number == 1) {
        if (line != heading && line != text({"\xEF\xBB\xBF", heading})) {
          return refuse(text({"it doesn't begin with \"", heading, "\""}));
        }
      } else if (!line.empty() && !parse(line, found)) {
        return refuse(text({"line ", number, " is damaged"}));
      }
    }
    found.merge(entries_);
    entries_ = std::move(found);
    return true;
  }

  static bool parse(const std::string& line, std::map<std::string, std::string>& found) {
    if (std::count(line.begin(), line.end(), '\t') != 3) return false;
    const size_t last = line.rfind('\t');
    const size_t middle = line.rfind('\t', last - 1);
    found[line.substr(0, middle)] = line.substr(middle + 1, last - middle - 1);
    return line.substr(last + 1) == std::to_string(hash_of(std::string_view(line).substr(0, last)));
  }

  bool refuse(const std::string& reason) {
    usable_ = false;
    report(text({"is not used, and is left as it is: ", reason}));
    return false;
  }

  std::string path_;
  std::string setting_;
  std::map<std::string, std::string> entries_;
  bool usable_ = true;
};

}  // namespace tenon::detail::gpu

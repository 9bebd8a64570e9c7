#pragma once

#include <span>

#include "containers.hpp"
#include "error.hpp"

namespace tenon::detail {

/// Finds what a name may have been meant to be, by edit distance.
class name_search {
 public:
  /// `known` outlives this.
  explicit name_search(std::span<const std::string> known) : known_(known) {}

  /// Words to follow the name in a message. They are empty if no name is known, or once the work allowed is used up.
  [[TENON_COLD]] TENON_LINKED std::string hint_for(std::string_view name) {
    const std::string* nearest = nullptr;
    size_t least = ~size_t{0};
    for (const std::string& candidate : known_) {
      work_left_ -= static_cast<int64_t>((name.size() + 1) * (candidate.size() + 1));
      if (work_left_ < 0) return "";
      const size_t edits = distance(name, candidate);
      if (edits >= least) continue;
      least = edits;
      nearest = &candidate;
    }
    return nearest != nullptr ? text({" (nearest: ", *nearest, ")"}) : "";
  }

 private:
  static size_t distance(std::string_view a, std::string_view b) {
    vector<size_t> row;
    while (row.size() <= b.size()) row.push_back(row.size());
    for (const char letter : a) {
      size_t diagonal = row[0]++;
      for (size_t place = 1; place <= b.size(); ++place) {
        const size_t replaced = diagonal + (letter == b[place - 1] ? 0 : 1);
        diagonal = row[place];
        const size_t skipped = 1 + (diagonal < row[place - 1] ? diagonal : row[place - 1]);
        row[place] = replaced < skipped ? replaced : skipped;
      }
    }
    return row.back();
  }

  std::span<const std::string> known_;
  int64_t work_left_ = 100'000'000;  ///< in pairs of letters; it keeps a file with many wrong keys from taking long
};

}  // namespace tenon::detail

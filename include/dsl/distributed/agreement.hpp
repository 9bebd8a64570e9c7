#pragma once

#include <algorithm>
#include <vector>

#include "../io/stored_name.hpp"
#include "../nn/module.hpp"
#include "link.hpp"

// Making the ranks' variables equal.
namespace tenon::detail {

/// The bytes of every rank, which may differ in number.
[[TENON_COLD]] inline std::vector<std::string> gather_bytes(link& peers, const std::string& what,
                                                            std::string_view own) {
  constexpr int64_t most = (std::numeric_limits<int>::max)();
  std::vector<int64_t> lengths(static_cast<size_t>(peers.size));
  lengths[static_cast<size_t>(peers.rank)] = std::ssize(own);
  peers.run(errand::kind::gather, what, lengths.data(), 1);
  const int64_t longest = *std::max_element(lengths.begin(), lengths.end());
  if (longest > most) fail<distributed_error>({what, ": a rank has ", longest, " bytes, and the limit is ", most});
  const auto pitch = static_cast<size_t>(longest);
  std::string all(pitch * lengths.size(), '\0');
  own.copy(all.data() + pitch * static_cast<size_t>(peers.rank), own.size());
  peers.run(errand::kind::gather, what, all.data(), longest);
  std::vector<std::string> parts;
  parts.reserve(lengths.size());
  for (const int64_t length : lengths) parts.push_back(all.substr(pitch * parts.size(), static_cast<size_t>(length)));
  return parts;
}

/// Throws the same error on every rank, unless all have the lines of rank 0.
[[TENON_COLD]] inline void require_same_lines(link& peers, const char* subject, const std::string& own) {
  const std::string what = text({"comparing the ", subject});
  int64_t length = std::ssize(own);
  peers.run(errand::kind::broadcast, what, &length, 1);
  std::string first = own;
  first.resize(static_cast<size_t>(length));
  peers.run(errand::kind::broadcast, what, first.data(), length);

  std::string difference;
  if (own != first) {
    const auto same = std::mismatch(own.begin(), own.end(), first.begin(), first.end()).first - own.begin();
    const size_t start = own.substr(0, static_cast<size_t>(same)).rfind('\n') + 1;
    const auto line = [&](const std::string& all) {
      return start < all.size() ? all.substr(start, all.find('\n', start) - start) : "nothing more";
    };
    difference = text({"rank 0 has ", line(first), ", but rank ", peers.rank, " has ", line(own)});
  }
  for (const std::string& found : gather_bytes(peers, what, difference)) {
    if (!found.empty()) fail<distributed_error>({"the ranks' ", subject, " differ: ", found});
  }
}

/// Gives all ranks the root's elements, once it has found that they have the same variables.
[[TENON_COLD]] inline void broadcast_variables(link& peers, const char* subject, span<const named_variable> variables,
                                               int root = 0) {
  std::string lines;
  for (const named_variable& each : variables) {
    lines += text({each.name, " ", stored_name(*each.element), " ", each.subject->layout.extents,
                   each.subject->frozen ? " frozen\n" : "\n"});
  }
  require_same_lines(peers, subject, lines);
  for (const named_variable& each : variables) {
    const region elements = read_variable(each.subject);
    peers.run(errand::kind::broadcast, text({"the broadcast of ", each.name, " from rank ", root}),
              static_cast<char*>(elements.data), static_cast<int64_t>(elements.bytes()), {}, root);
    write_variable(*each.subject, elements.data);
  }
}

}  // namespace tenon::detail

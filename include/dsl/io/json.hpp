#pragma once

#if !__has_include(<nlohmann/json.hpp>)
#error "<dsl/io.hpp> needs nlohmann/json: install nlohmann-json3-dev"
#endif
#include <nlohmann/json.hpp>

#include "input_file.hpp"

namespace tenon::detail {

inline constexpr int64_t largest_json = 100'000'000;
inline constexpr int64_t most_json_items = 5'000'000;
inline constexpr int64_t deepest_json = 32;

/// The library's own destructor allocates unless the tree is empty, and so would end a program that is out of memory.
struct json_tree {
  json_tree() = default;
  json_tree(json_tree&&) = default;
  ~json_tree() { empty(root); }

  static void empty(nlohmann::json& branch) {
    if (!branch.is_structured()) return;
    for (nlohmann::json& item : branch) empty(item);
    branch.clear();
  }

  nlohmann::json root;
};

/// The JSON object in a part of a file. `what` names that part.
[[TENON_COLD]] inline json_tree read_object(input_file& file, int64_t offset, int64_t bytes, const char* what) {
  if (bytes > largest_json) file.refuse({what, " is over the limit of 100 MB"});
  const std::string letters = file.read(offset, bytes);
  // The parser takes many times the bytes of an item, and lets a repeated key replace the first. So both are counted
  // here.
  int64_t items = 0;
  int64_t depth = 0;
  size_t keys = 0;
  bool quoted = false;
  for (size_t place = 0; place < letters.size(); ++place) {
    const char letter = letters[place];
    quoted ^= letter == '"';
    place += letter == '\\' ? 1 : 0;
    if (quoted) continue;
    depth += letter == '[' || letter == '{' ? 1 : letter == ']' || letter == '}' ? -1 : 0;
    keys += letter == ':' && depth == 1 ? 1 : 0;
    items += letter == ',' || letter == '[' || letter == '{' ? 1 : 0;
    if (items > most_json_items || depth > deepest_json) {
      file.refuse({what, " is over the limit of 5 million items or 32 levels"});
    }
  }
  json_tree tree;
  // Of the library's own entries, only `stream >> tree` fills a tree of the caller's. A stream would add all of the
  // standard library's locales to a static program.
  if (nlohmann::json::accept(letters)) {
    using input = decltype(nlohmann::detail::input_adapter(letters));
    nlohmann::detail::parser<nlohmann::json, input>(nlohmann::detail::input_adapter(letters)).parse(true, tree.root);
  }
  if (!tree.root.is_object()) file.refuse({what, " is not a JSON object"});
  if (tree.root.size() != keys) file.refuse({what, " has a key twice"});
  return tree;
}

/// As a JSON string, which Python reads alike.
[[TENON_COLD]] inline std::string json_string(const std::string& words, bool mends = false) {
  try {
    using handling = nlohmann::json::error_handler_t;
    return nlohmann::json(words).dump(-1, ' ', false, mends ? handling::replace : handling::strict);
  } catch (const nlohmann::json::type_error&) {
    fail<file_error>({"names and metadata in a file must be UTF-8, but this is not: ", words});
  }
}

}  // namespace tenon::detail

#pragma once

#include <bitset>

#include "tokenizer_json.hpp"

/// The tokens that are found in a text by their spelling, before it is cut into words.
class added_tokens {
 public:
  struct entry {
    std::string spelling;
    tokenizer::token number;
    bool special;
    bool normalized;
  };

  added_tokens(const nlohmann::json& list, const nlohmann::json& vocabulary) {
    using namespace tokenizer_json;
    // The tokenizers library numbers them so, whatever the file says.
    std::size_t next = vocabulary.size();
    for (const nlohmann::json& each : list) {
      const std::string spelling = each.at("content");
      if (spelling.empty()) throw std::runtime_error("it has an empty added token");
      const std::string owner = "added token " + spelling + "'s ";
      for (const char* key : {"lstrip", "rstrip", "single_word"}) expect(each, owner, key, false);
      const nlohmann::json number = vocabulary.contains(spelling) ? vocabulary[spelling] : nlohmann::json(next++);
      if (each.at("id") != number) {
        throw std::runtime_error("its " + owner + "id is " + each["id"].dump() + ", but should be " + number.dump());
      }
      entries_.push_back({spelling, token_from(number), each.value("special", false), each.value("normalized", false)});
      first_bytes_.set(static_cast<unsigned char>(spelling[0]));
    }
    std::ranges::sort(entries_, std::greater(), [](const entry& each) { return each.spelling.size(); });
  }

  [[nodiscard]] const std::vector<entry>& entries() const { return entries_; }

  /// Calls `use_token` with each token, and `use_text` with what lies between. As in the tokenizers library, those
  /// marked `normalized` are looked for only in what the others leave.
  void split(std::string_view text, bool with_special, const auto& use_token, const auto& use_text) const {
    split_by(false, text, with_special, use_token,
             [&](std::string_view rest) { split_by(true, rest, with_special, use_token, use_text); });
  }

 private:
  /// The leftmost spelling wins, and of those the longest.
  void split_by(bool normalized, std::string_view text, bool with_special, const auto& use_token,
                const auto& use_text) const {
    std::size_t used = 0;
    for (std::size_t place = 0; place < text.size();) {
      const entry* found = longest_at_start(text.substr(place), normalized);
      if (found != nullptr && (with_special || !found->special)) {
        if (place > used) use_text(text.substr(used, place - used));
        use_token(found->number);
        used = place + found->spelling.size();
      }
      place += found != nullptr ? found->spelling.size() : 1;
    }
    if (used < text.size()) use_text(text.substr(used));
  }

  [[nodiscard]] const entry* longest_at_start(std::string_view text, bool normalized) const {
    if (!first_bytes_[static_cast<unsigned char>(text[0])]) return nullptr;
    const auto found = std::ranges::find_if(
        entries_, [&](const entry& each) { return each.normalized == normalized && text.starts_with(each.spelling); });
    return found == entries_.end() ? nullptr : &*found;
  }

  std::vector<entry> entries_;  ///< the longest first
  std::bitset<256> first_bytes_;
};

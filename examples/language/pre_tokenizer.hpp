#pragma once

#include "oniguruma.hpp"
#include "pattern.hpp"
#include "tokenizer_json.hpp"

/// Cuts a text into the words within which tokens are merged. Each step cuts the pieces that the one before has left.
class pre_tokenizer {
 public:
  explicit pre_tokenizer(const nlohmann::json& part) {
    using namespace tokenizer_json;
    bool in_bytes = false;
    for (const nlohmann::json& step : steps_of(part, "pretokenizers")) {
      if (in_bytes) refuse("pre_tokenizer after ByteLevel", step);
      const nlohmann::json& type = member(step, "type");
      if (type == "ByteLevel") {
        expect(step, "ByteLevel pre_tokenizer's ", "add_prefix_space", false);
        if (step.value("use_regex", true)) add(byte_level_words);
        in_bytes = true;
      } else if (type == "Digits") {
        add(step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
      } else if (type == "Split") {
        expect(step, "Split pre_tokenizer's ", "behavior", "Isolated");
        expect(step, "Split pre_tokenizer's ", "invert", false);
        if (!step.at("pattern").contains("Regex")) refuse("Split pre_tokenizer's pattern", step["pattern"]);
        add(step["pattern"]["Regex"].get<std::string>());
      } else {
        refuse("pre_tokenizer", step);
      }
    }
    if (!in_bytes) throw std::runtime_error("its pre_tokenizer doesn't end with ByteLevel");
  }

  void for_each_word(std::string_view text, const auto& use, std::size_t step = 0) const {
    if (step == steps_.size()) return use(text);
    steps_[step].split(text, [&](std::string_view piece) -> void { for_each_word(piece, use, step + 1); });
  }

 private:
  /// A contraction; a run of letters, of digits or of other signs, with one space before it; or white space, which
  /// leaves its last character to a word that follows.
  static constexpr std::string_view byte_level_words =
      R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s)";

  void add(std::string_view source) { steps_.emplace_back(oniguruma_translation(source).for_pcre2()); }

  std::vector<pattern> steps_;
};

#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

/// GPT-2's byte-level byte-pair encoding. A text is cut into words; each word starts as its bytes, and neighbours are
/// then merged in the order in which the merges were learnt.
class tokenizer {
 public:
  using token = std::int32_t;

  static constexpr token vocabulary = 50257;
  static constexpr token end_of_text = vocabulary - 1;

  /// `path` is a model's tokenizer.json.
  explicit tokenizer(const std::filesystem::path& path);

  /// It takes UTF-8 of less than 2 GB, and O(n log n) time for a word of n bytes.
  [[nodiscard]] std::vector<token> encode(std::string_view text) const;

  /// They need not be whole characters.
  [[nodiscard]] const std::string& bytes_of(token number) const { return bytes_.at(static_cast<std::size_t>(number)); }

 private:
  struct merge {
    std::int32_t rank;
    token result;
  };

  [[nodiscard]] const merge* merge_of(token left, token right) const;
  void append_word(std::string_view word, std::vector<token>& tokens) const;

  std::vector<std::string> bytes_;
  std::array<token, 256> of_byte_{};
  std::unordered_map<std::int64_t, merge> merges_;
};

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

/// Byte-level byte-pair encoding, as GPT-2, SmolLM2 and Llama 3 have it, with the tokens that the tokenizers library
/// gives. Threads may share one.
class tokenizer {
 public:
  using token = std::int32_t;

  /// `path` is a model's tokenizer.json. Throws std::runtime_error with the name of any part that is not supported.
  explicit tokenizer(const std::filesystem::path& path);

  /// One more than the highest token, added ones included.
  [[nodiscard]] token size() const;

  /// It takes UTF-8 of less than 2 GB, and O(n log n) time for a word of n bytes. The spelling of an added token
  /// becomes that token. A byte that the vocabulary lacks is dropped.
  [[nodiscard]] std::vector<token> encode(std::string_view text) const;

  /// Likewise, but the spelling of a special token stays text. It is for a user's text inside a chat template.
  [[nodiscard]] std::vector<token> encode_plain(std::string_view text) const;

  /// What the file's post-processor puts before a whole text, such as Llama 3's <|begin_of_text|>. Encoding leaves
  /// it out, so that a text can be encoded in parts.
  [[nodiscard]] const std::vector<token>& prefix() const;

  /// They need not be whole characters. An added token gives its spelling.
  [[nodiscard]] const std::string& bytes_of(token number) const;

  /// Of an added token. Throws std::runtime_error if there is none.
  [[nodiscard]] token number_of(std::string_view spelling) const;

 private:
  struct parts;

  std::shared_ptr<const parts> parts_;
};

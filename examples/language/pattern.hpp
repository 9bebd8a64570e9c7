#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

inline bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

/// A regular expression over UTF-8.
class pattern {
 public:
  struct flaw {
    std::size_t offset;
    bool cut_short;  ///< the text ends before the character does
  };

  explicit pattern(std::string_view source) {
    int failure = 0;
    std::size_t offset = 0;
    code_.reset(pcre2_compile(bytes_of(source), source.size(), PCRE2_UTF | PCRE2_UCP, &failure, &offset, nullptr));
    if (!code_) throw std::runtime_error("PCRE2 can't compile " + std::string(source) + ": " + message_of(failure));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where that fails, PCRE2 interprets
  }

  /// Calls `use` with each match and each stretch between matches, in order, unless it is empty. The text must be
  /// valid: checking the whole rest of it at each match would take quadratic time.
  void split(std::string_view text, const auto& use) const {
    const match_data found = new_match_data();
    std::size_t used = 0;
    const auto cut_at = [&](std::size_t place) {
      if (place > used) use(text.substr(used, place - used));
      used = place;
    };
    for (std::size_t from = 0; from < text.size();) {
      const int status = match(text, from, PCRE2_NO_UTF_CHECK, found);
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) throw std::runtime_error("PCRE2 can't split the text: " + message_of(status));
      const std::size_t* ends = pcre2_get_ovector_pointer(found.get());
      cut_at(ends[0]);
      cut_at(ends[1]);
      from = ends[0] == ends[1] ? ends[1] + 1 : ends[1];
      while (from < text.size() && continues_a_character(text[from])) ++from;
    }
    cut_at(text.size());
  }

  /// The first character that isn't UTF-8.
  static std::optional<flaw> first_flaw(std::string_view text) {
    static const pattern empty("");
    const match_data found = new_match_data();
    const int status = empty.match(text, 0, 0, found);
    if (status > PCRE2_ERROR_UTF8_ERR1 || status < PCRE2_ERROR_UTF8_ERR21) return std::nullopt;
    return flaw{pcre2_get_startchar(found.get()), status >= PCRE2_ERROR_UTF8_ERR5};
  }

 private:
  using match_data = std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)>;

  static match_data new_match_data() {
    match_data found(pcre2_match_data_create(1, nullptr), &pcre2_match_data_free);
    if (!found) throw std::bad_alloc();
    return found;
  }

  static PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  static std::string message_of(int failure) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(failure, message.data(), message.size());
    return reinterpret_cast<const char*>(message.data());
  }

  [[nodiscard]] int match(std::string_view text, std::size_t from, std::uint32_t options,
                          const match_data& found) const {
    return pcre2_match(code_.get(), bytes_of(text), text.size(), from, options, found.get(), nullptr);
  }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, &pcre2_code_free};
};

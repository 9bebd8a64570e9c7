#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

/// A regular expression over UTF-8 that matches at the start of a text. One thread uses it at a time.
class pattern {
 public:
  struct flaw {
    std::size_t offset;
    bool cut_short;  ///< the text ends before the character does
  };

  explicit pattern(std::string_view source) {
    int failure = 0;
    std::size_t offset = 0;
    code_.reset(pcre2_compile(bytes_of(source), source.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &failure,
                              &offset, nullptr));
    if (!code_ || !found_) throw std::runtime_error("PCRE2 can't compile a pattern: error " + std::to_string(failure));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where that fails, PCRE2 interprets
  }

  /// The text must be valid: checking the whole rest of it at each match would take quadratic time.
  std::size_t length_in(std::string_view text) {
    const int status = match(text, PCRE2_NO_UTF_CHECK);
    if (status < 0) throw std::runtime_error("PCRE2 can't split the text: error " + std::to_string(status));
    return pcre2_get_ovector_pointer(found_.get())[1];
  }

  /// The first character that isn't UTF-8.
  static std::optional<flaw> first_flaw(std::string_view text) {
    pattern empty("");
    const int status = empty.match(text, 0);
    if (status > PCRE2_ERROR_UTF8_ERR1 || status < PCRE2_ERROR_UTF8_ERR21) return std::nullopt;
    return flaw{pcre2_get_startchar(empty.found_.get()), status >= PCRE2_ERROR_UTF8_ERR5};
  }

 private:
  static PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  int match(std::string_view text, std::uint32_t options) {
    return pcre2_match(code_.get(), bytes_of(text), text.size(), 0, options, found_.get(), nullptr);
  }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, &pcre2_code_free};
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> found_{pcre2_match_data_create(1, nullptr),
                                                                        &pcre2_match_data_free};
};

#pragma once

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <string>
#include <string_view>

/// The regular expressions of tokenizer.json are Oniguruma's. This rewrites one for PCRE2, and refuses the constructs
/// to which the two give different meanings.
class oniguruma_translation {
 public:
  explicit oniguruma_translation(std::string_view source) : source_(source), rest_(source) {
    while (!rest_.empty()) {
      if (rest_.starts_with('\\')) {
        escape();
      } else if (in_class_) {
        class_member();
      } else {
        syntax();
      }
    }
  }

  [[nodiscard]] const std::string& for_pcre2() const { return result_; }

 private:
  void escape() {
    const char letter = rest_.size() > 1 ? rest_[1] : '\\';
    if (letter == 's' || letter == 'S') return white_space(letter == 'S');
    if (letter == 'p' || letter == 'P') {
      const std::size_t length = length_through('}');
      if (length > std::string_view(R"(\p{Lu})").size()) refuse(length);  // only general categories agree
      return copy(length);
    }
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 && !is_among(letter, "dDfnrt")) refuse(2);
    copy(2);
  }

  /// PCRE2's \s also takes U+180E.
  void white_space(bool negated) {
    const std::string members = R"(\t-\r\x85\p{Z})";
    if (in_class_) {
      result_ += negated ? R"(\x{180E}\S)" : members;
    } else {
      result_ += (negated ? "[^" : "[") + members + "]";
    }
    rest_.remove_prefix(2);
  }

  void class_member() {
    if (rest_.starts_with('[') || rest_.starts_with("&&")) refuse(2);
    in_class_ = !rest_.starts_with(']');
    copy(1);
  }

  void syntax() {
    if (is_among(rest_[0], "^$")) refuse(1);
    if (rest_.starts_with("{,") || rest_.starts_with("}+") || rest_.starts_with("}?")) refuse(2);
    if (rest_.starts_with("[]") || rest_.starts_with("[^]")) refuse(length_through(']'));
    if (rest_.starts_with("(?") && rest_.size() > 2 && !rest_.starts_with("(?i:") && !is_among(rest_[2], ":=!<>")) {
      refuse(3);
    }
    in_class_ = rest_.starts_with('[');
    copy(1);
  }

  static bool is_among(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

  [[nodiscard]] std::size_t length_through(char last) const { return std::min(rest_.find(last), rest_.size()) + 1; }

  void copy(std::size_t length) {
    result_ += rest_.substr(0, length);
    rest_.remove_prefix(std::min(length, rest_.size()));
  }

  [[noreturn]] void refuse(std::size_t length) const {
    throw std::runtime_error("its regular expression " + std::string(source_) + " has " +
                             std::string(rest_.substr(0, length)) + ", which is not supported");
  }

  std::string_view source_;
  std::string_view rest_;
  std::string result_;
  bool in_class_ = false;
};

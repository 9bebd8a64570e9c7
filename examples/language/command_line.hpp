#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

/// Flags that are taken out one by one, so that what remains is a mistake.
class command_line {
 public:
  explicit command_line(std::span<char*> words) : words_(words.begin(), words.end()) {}

  [[nodiscard]] bool has(const std::string& name) const { return std::ranges::count(words_, name) > 0; }

  bool take_switch(const std::string& name) { return std::erase(words_, name) > 0; }

  std::optional<std::string> take_text(const std::string& name) {
    const auto found = std::ranges::find(words_, name);
    if (found == words_.end()) return std::nullopt;
    if (found + 1 == words_.end()) throw std::runtime_error(name + " needs a value");
    std::string text = found[1];
    words_.erase(found, found + 2);
    if (has(name)) throw std::runtime_error(name + " is given twice");
    return text;
  }

  template <class Number>
  Number take_number(const std::string& name, Number usual, Number least, Number most) {
    const std::optional<std::string> text = take_text(name);
    if (!text) return usual;
    Number number{};
    const auto [end, failure] = std::from_chars(text->data(), text->data() + text->size(), number);
    if (failure == std::errc() && *end == '\0' && number >= least && number <= most) return number;
    std::ostringstream message;
    message << name << " needs a " << (std::is_integral_v<Number> ? "whole " : "") << "number from " << least << " to "
            << most << ", not " << *text;
    throw std::runtime_error(message.str());
  }

  void expect_no_more(const std::string& usage) const {
    if (!words_.empty()) throw std::runtime_error("unknown argument " + words_.front() + "\n" + usage);
  }

 private:
  std::vector<std::string> words_;
};

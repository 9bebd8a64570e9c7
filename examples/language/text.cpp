#include "text.hpp"

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "pattern.hpp"

namespace {

void print_without_controls(std::string_view valid) {
  for (std::size_t place = 0; place < valid.size(); ++place) {
    const auto byte = static_cast<unsigned char>(valid[place]);
    const bool upper_control = byte == 0xC2 && static_cast<unsigned char>(valid[place + 1]) < 0xA0;  // U+0080 to U+009F
    if (upper_control) ++place;
    std::putchar(upper_control || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t') ? ' ' : byte);
  }
}

}  // namespace

void expect_utf8(std::string_view text, const std::string& what) {
  if (const auto flaw = pattern::first_flaw(text)) {
    throw std::runtime_error(what + " is not valid UTF-8 at byte offset " + std::to_string(flaw->offset));
  }
}

std::string read_bytes(const std::filesystem::path& path) {
  constexpr std::uintmax_t most_bytes = 100'000'000;
  const std::string name = path.string();
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure) throw std::runtime_error("can't read " + name + ": " + failure.message());
  if (size > most_bytes) {
    throw std::runtime_error(name + " has " + std::to_string(size) + " bytes, over the limit of 100 MB");
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw std::runtime_error("can't read " + name);
  }
  return text;
}

std::string read_text_file(const std::filesystem::path& path) {
  const std::string name = path.string();
  std::string text = read_bytes(path);
  // Without a byte order mark, English in UTF-16 is valid UTF-8 in which every other byte is zero.
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') != std::string::npos) {
    throw std::runtime_error(name + " is UTF-16 or no text at all; save it as UTF-8");
  }
  expect_utf8(text, name);

  std::size_t kept = 0;
  for (std::size_t place = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; place < text.size(); ++place) {
    if (text[place] != '\r' || text[place + 1] != '\n') text[kept++] = text[place];
  }
  if (kept == 0) throw std::runtime_error(name + " is empty");
  text.resize(kept);
  return text;
}

void text_printer::print(std::string_view bytes) {
  waiting_ += bytes;
  print_waiting(false);
}

void text_printer::print_waiting(bool last) {
  while (!waiting_.empty()) {
    const auto flaw = pattern::first_flaw(waiting_);
    const std::size_t valid = flaw ? flaw->offset : waiting_.size();
    print_without_controls(std::string_view(waiting_).substr(0, valid));
    waiting_.erase(0, valid);
    if (!flaw || (flaw->cut_short && !last)) break;
    print_without_controls("\uFFFD");
    waiting_.erase(waiting_.begin(), std::find_if_not(waiting_.begin() + 1, waiting_.end(), continues_a_character));
  }
  static_cast<void>(std::fflush(stdout));
}

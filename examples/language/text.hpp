#pragma once

#include <filesystem>
#include <string>
#include <string_view>

/// Throws std::runtime_error with the offset of the first byte that isn't UTF-8. `what` names the text there.
void expect_utf8(std::string_view text, const std::string& what);

/// A file of at most 100 MB, as it is.
std::string read_bytes(const std::filesystem::path& path);

/// A UTF-8 file of at most 100 MB, without its byte order mark and with LF for each CRLF.
std::string read_text_file(const std::filesystem::path& path);

/// Prints bytes as they come. A token may end in the middle of a character, so that part waits for the rest. What is no
/// UTF-8 becomes U+FFFD, and a control code other than tab and newline a space, so that none can steer the terminal.
class text_printer {
 public:
  void print(std::string_view bytes);

  /// Gives up on a character that is still waiting.
  void finish() { print_waiting(true); }

 private:
  void print_waiting(bool last);

  std::string waiting_;
};

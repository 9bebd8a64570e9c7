// Prints the tokens of a file's exact bytes, one a line, as the tokenizers library would give them.

#include <cstdio>

#include "command_line.hpp"
#include "text.hpp"
#include "tokenizer.hpp"

namespace {

constexpr const char* usage = R"(usage: tokenize TOKENIZER_JSON TEXT_FILE [--plain] [--bytes]
With --plain, the spelling of a special token stays text. --bytes adds each token's bytes in hexadecimal.)";

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error(usage);
  command_line given({arguments + 3, arguments + count});
  const bool plain = given.take_switch("--plain");
  const bool with_bytes = given.take_switch("--bytes");
  given.expect_no_more(usage);
  const tokenizer words(arguments[1]);
  const std::string text = read_bytes(arguments[2]);
  expect_utf8(text, arguments[2]);
  std::vector<tokenizer::token> tokens = plain ? words.encode_plain(text) : words.encode(text);
  tokens.insert(tokens.begin(), words.prefix().begin(), words.prefix().end());
  for (const tokenizer::token token : tokens) {
    std::printf("%d", token);
    if (with_bytes) {
      for (const char byte : words.bytes_of(token)) std::printf(" %02x", static_cast<unsigned char>(byte));
    }
    std::putchar('\n');
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw std::runtime_error("can't write the output");
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

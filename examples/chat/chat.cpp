// Talks with SmolLM2-135M-Instruct, and prints its answers as they come.

#include <chrono>
#include <iostream>

#include "../language/command_line.hpp"
#include "../language/text.hpp"
#include "chat_folder.hpp"
#include "speaker.hpp"

namespace {

constexpr const char* usage = R"(usage:
  chat MODEL_FOLDER [MESSAGE] [--bits 16|8|4] [--tokens 512] [--system TEXT]
                              [--temperature T] [--top-k 50] [--top-p 1] [--seed N] [--ids]
Without a message, each line of the input is one. It answers greedily, unless one of the four flags for sampling is
given. --top-k 0 keeps every token.)";

using smollm2 = speaker<models::smollm2_135m>;

/// Turns messages into tokens, in the form on which the model was trained.
class chat_template {
 public:
  chat_template(const tokenizer& words, std::string_view system)
      : end(words.number_of("<|im_end|>")), start_(words.number_of("<|im_start|>")), words_(words) {
    expect_utf8(system, "the system message");
    add("system", system);
  }

  /// What the model has yet to read before it answers this message.
  std::vector<tokenizer::token> ask(std::string_view message) {
    expect_utf8(message, "the message");
    add("user", message);
    unread_.push_back(start_);
    add_text("assistant\n");
    return std::exchange(unread_, {});
  }

  /// Ends an answer, whose `last` token the model has not read.
  void close(tokenizer::token last) {
    if (last != end) unread_.push_back(last);
    unread_.push_back(end);
    add_text("\n");
  }

  const tokenizer::token end;

 private:
  void add(const std::string& role, std::string_view text) {
    unread_.push_back(start_);
    add_text(role + '\n' + std::string(text));
    close(end);
  }

  /// The spelling of a special token stays text, so a message can't speak for another role.
  void add_text(std::string_view text) {
    for (const tokenizer::token token : words_.encode_plain(text)) unread_.push_back(token);
  }

  tokenizer::token start_;
  const tokenizer& words_;
  std::vector<tokenizer::token> unread_;
};

struct settings {
  explicit settings(command_line& given) {
    const std::string bits_given = given.take_text("--bits").value_or("16");
    if (bits_given != "16" && bits_given != "8" && bits_given != "4")
      throw std::runtime_error("--bits needs 16, 8 or 4, not " + bits_given);
    bits = std::stoi(bits_given);
    system =
        given.take_text("--system").value_or("You are a helpful AI assistant named SmolLM, trained by Hugging Face");
    most_tokens = given.take_number<std::int64_t>("--tokens", 512, 1, models::smollm2_135m::context);
    const bool samples = given.has("--top-k") || given.has("--top-p") || given.has("--seed");
    sampling = {given.take_number<double>("--temperature", samples ? 1 : 0, 0, 100),
                given.take_number<std::int64_t>("--top-k", 50, 0, models::smollm2_135m::vocabulary),
                given.take_number<double>("--top-p", 1, 1e-6, 1)};
    if (given.has("--seed")) tenon::manual_seed(given.take_number<std::uint64_t>("--seed", 0, 0, ~std::uint64_t{0}));
    as_ids = given.take_switch("--ids");
    given.expect_no_more(usage);
  }

  int bits;
  std::string system;
  std::int64_t most_tokens;
  tenon::sample_options sampling;
  bool as_ids;
};

class chat {
 public:
  chat(const std::filesystem::path& folder, const settings& chosen)
      : chosen_(chosen),
        words_(open_chat_folder(folder)),
        form_(words_, chosen.system),
        voice_(model_, chosen.sampling) {
    load_in_bits(model_, folder, chosen.bits);
  }

  void answer(std::string_view message) {
    using clock = std::chrono::steady_clock;
    const clock::time_point asked = clock::now();
    const std::vector<tokenizer::token> prompt = form_.ask(message);
    tokenizer::token token = voice_.follow(prompt, so_far_);
    const clock::time_point first = clock::now();
    text_printer printer;
    std::int64_t made = 1;
    for (;; ++made, token = voice_.follow({&token, 1}, so_far_)) {
      if (chosen_.as_ids) printer.print(std::to_string(token) + ' ');
      if (token == form_.end) break;
      if (!chosen_.as_ids) printer.print(words_.bytes_of(token));
      if (made == chosen_.most_tokens) break;
    }
    printer.finish();
    printer.print("\n");
    form_.close(token);
    const std::chrono::duration<double> reading = first - asked;
    const std::chrono::duration<double> writing = clock::now() - first;
    static_cast<void>(std::fprintf(stderr, "read %zu tokens in %.3f s, and wrote %lld in %.3f s\n", prompt.size(),
                                   reading.count(), static_cast<long long>(made), writing.count()));
  }

 private:
  settings chosen_;
  tokenizer words_;
  chat_template form_;
  smollm2::model model_;
  smollm2 voice_;
  smollm2::conversation so_far_;
};

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2 || std::string_view(arguments[1]).starts_with("--")) throw std::runtime_error(usage);
  const bool has_message = count > 2 && !std::string_view(arguments[2]).starts_with("--");
  command_line given({arguments + (has_message ? 3 : 2), arguments + count});
  chat partner(arguments[1], settings(given));
  if (has_message) partner.answer(arguments[2]);
  for (std::string line; !has_message && std::getline(std::cin, line);) {
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) partner.answer(line);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw std::runtime_error("can't write the output");
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

// Writes text with GPT-2 or DistilGPT2, fine-tunes either on a text file, or prints a file's tokens.

#include "fine_tune.hpp"
#include "generate.hpp"

namespace {

constexpr const char* usage = R"(usage:
  gpt2 generate MODEL_FOLDER PROMPT [--tokens 50] [--temperature T] [--top-k 50] [--seed 0]
                                    [--no-cache] [--ids] [--logits FILE.npy]
  gpt2 train MODEL_FOLDER TEXT_FILE OUT_FOLDER [--steps 100] [--batch 4] [--length 128] [--lr 5e-5] [--seed 0]
  gpt2 tokenize MODEL_FOLDER TEXT_FILE
It generates greedily, unless --temperature, --top-k or --seed is given. --top-k 0 keeps every token.)";

}  // namespace

int main(int count, char** arguments) try {
  const std::string_view command = count > 1 ? arguments[1] : "";
  const int first_flag = command == "train" ? 5 : 4;
  if (count < first_flag || (command != "generate" && command != "train" && command != "tokenize") ||
      (command == "train" && std::string_view(arguments[4]).starts_with("--"))) {
    throw std::runtime_error(usage);
  }
  command_line given({arguments + first_flag, arguments + count});
  const gpt2_folder folder(arguments[2]);
  const tokenizer words = folder.read_tokenizer();
  if (command == "generate") {
    generation job(given);
    given.expect_no_more(usage);
    job.run(folder, words, arguments[3]);
  } else if (command == "train") {
    const fine_tuning job(given);
    given.expect_no_more(usage);
    job.run(folder, words, arguments[3], arguments[4]);
  } else {
    given.expect_no_more(usage);
    for (const tokenizer::token token : words.encode(read_text_file(arguments[3]))) std::printf("%d\n", token);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw std::runtime_error("can't write the output");
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

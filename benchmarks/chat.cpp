// Tenon's side of peer_chat.py: the chat example's model, with its published weights. It prints one number.
//
//     bench_chat MODEL_FOLDER BITS speed PROMPT GENERATED DEPTH    tokens a second, the median of five runs
//     bench_chat MODEL_FOLDER BITS perplexity TEXT_FILE CHUNKS

#include <chrono>

#include "../examples/chat/chat_folder.hpp"
#include "../examples/chat/speaker.hpp"
#include "../examples/language/text.hpp"

namespace {

using namespace tenon;
using smollm2 = speaker<models::smollm2_135m>;

/// Each run starts with `depth` tokens in the cache. Every token is chosen, and comes to the host.
double tokens_a_second(const smollm2::model& model, const tokenizer& words, int prompt, int generated, int depth) {
  std::vector<tokenizer::token> text;
  while (std::ssize(text) < std::max(prompt, depth)) {
    for (const tokenizer::token token : words.encode(" One, two, three.")) text.push_back(token);
  }
  smollm2 voice(model, {.temperature = 0});
  smollm2::conversation so_far;
  const tokenizer::token first = depth > 0 ? voice.follow(std::span(text).first(depth), so_far) : 0;
  std::array<double, 6> seconds{};
  for (double& own : seconds) {
    for (auto& layer : so_far.past) layer.length.set(so_far.length = depth);
    const auto start = std::chrono::steady_clock::now();
    tokenizer::token token = prompt > 0 ? voice.follow(std::span(text).first(prompt), so_far) : first;
    for (int made = 0; made < generated; ++made) token = voice.follow({&token, 1}, so_far);
    own = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin() + 1, seconds.end());  // the first run plans
  return (prompt + generated) / seconds[3];
}

/// As llama.cpp scores it: the last 255 tokens of each chunk of 512.
double perplexity(const smollm2::model& model, const std::vector<tokenizer::token>& text, int chunks) {
  if (std::ssize(text) < 512 * std::int64_t{chunks}) throw std::runtime_error("the text has too few tokens");
  auto loss = inference(backend::best, [&](auto tokens) {
    return cross_entropy(model.head(slice<0, 256, 511>(squeeze<0>(model.features(tokens)))),
                         slice<0, 257>(squeeze<0>(tokens)));
  });
  double total = 0;
  for (std::int64_t chunk = 0; chunk < chunks; ++chunk)
    total += loss(view<shape<1, 512>>(text.data() + 512 * chunk)).item();
  return std::exp(total / chunks);
}

}  // namespace

int main(int count, char** arguments) try {
  const std::vector<std::string> given(arguments, arguments + count);
  const bool times = count == 7 && given[3] == "speed";
  if (!times && (count != 6 || given[3] != "perplexity")) throw std::runtime_error("benchmarks/peer_chat.py runs this");
  const tokenizer words = open_chat_folder(given[1]);
  smollm2::model model;
  load_in_bits(model, given[1], std::stoi(given[2]));
  std::printf("%.4f\n",
              times ? tokens_a_second(model, words, std::stoi(given[4]), std::stoi(given[5]), std::stoi(given[6]))
                    : perplexity(model, words.encode(read_bytes(given[4])), std::stoi(given[5])));
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

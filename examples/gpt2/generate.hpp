#pragma once

#include <chrono>
#include <functional>

#include "../language/command_line.hpp"
#include "../language/text.hpp"
#include "../language/tokenizer.hpp"
#include "sampler.hpp"
#include "weights.hpp"

/// Writes the logits of the token that follows a sequence. Each call's sequence continues that of the call before.
using predictor = std::function<void(std::span<const tokenizer::token>, std::vector<float>&)>;

/// Only the tokens that the cache hasn't seen are run: first the prompt, and then one at a time.
template <class Model>
void with_cache(const Model& model, const std::function<void(const predictor&)>& use) {
  using namespace tenon;
  const typename Model::template cache<> past;
  auto next =
      inference(backend::best, [&](auto tokens) { return model.head(slice<1, -1>(model.features(tokens, past))); });
  std::size_t seen = 0;
  use([&](std::span<const tokenizer::token> tokens, std::vector<float>& logits) {
    const auto unseen = tokens.subspan(std::exchange(seen, tokens.size()));
    next.into(logits, view<shape<1, dynamic>>(unseen));
  });
}

/// The whole sequence is run each time. Every length would need a plan of its own, so it is padded at the end, which
/// causal attention hides from the positions before.
template <class Model>
void without_cache(const Model& model, const std::function<void(const predictor&)>& use) {
  using namespace tenon;
  constexpr std::size_t multiple = 16;
  auto next =
      inference(backend::best,
                [&](auto tokens, auto last) { return model.head(embedding(last, squeeze<0>(model.features(tokens)))); },
                {.max_plans = 1});
  use([&](std::span<const tokenizer::token> tokens, std::vector<float>& logits) {
    std::vector<tokenizer::token> padded(tokens.begin(), tokens.end());
    padded.resize((tokens.size() + multiple - 1) / multiple * multiple);
    const auto last = static_cast<std::int32_t>(tokens.size() - 1);
    next.into(logits, view<shape<1, dynamic>>(padded), view<shape<1>>(&last));
  });
}

/// Prints a prompt, and then what the model makes of it, token by token.
class generation {
 public:
  explicit generation(command_line& given)
      : wanted_(given.take_number<std::size_t>("--tokens", 50, 0, 1'000'000'000)),
        cached_(!given.take_switch("--no-cache")),
        as_ids_(given.take_switch("--ids")),
        logits_path_(given.take_text("--logits")),
        choose_(sampler_from(given)) {
    if (logits_path_ && !logits_path_->ends_with(".npy")) {
      throw std::runtime_error("--logits needs a name that ends in .npy, not " + *logits_path_);
    }
  }

  void run(const gpt2_folder& folder, const tokenizer& words, std::string_view prompt) {
    expect_utf8(prompt, "the prompt");
    tokens_ = words.encode(prompt);
    if (tokens_.empty()) tokens_.push_back(gpt2_folder::end_of_text);  // in training, each document came after one
    if (tokens_.size() + wanted_ > gpt2_folder::context) {
      throw std::runtime_error("the prompt's " + std::to_string(tokens_.size()) + " tokens and " +
                               std::to_string(wanted_) + " new ones make " + std::to_string(tokens_.size() + wanted_) +
                               ", but the model's context is " + std::to_string(gpt2_folder::context));
    }
    const auto write = [&](const predictor& predict) { stream(words, prompt, predict); };
    if (wanted_ == 0) return write({});
    with_model(folder, [&](const auto& model) { cached_ ? with_cache(model, write) : without_cache(model, write); });
  }

 private:
  using clock = std::chrono::steady_clock;

  static sampler sampler_from(command_line& given) {
    const bool sampled = given.has("--top-k") || given.has("--seed");
    return {given.take_number<double>("--temperature", sampled ? 1 : 0, 0, 100),
            given.take_number<std::size_t>("--top-k", 50, 0, gpt2_folder::vocabulary),
            given.take_number<std::uint64_t>("--seed", 0, 0, std::numeric_limits<std::uint64_t>::max())};
  }

  void stream(const tokenizer& words, std::string_view prompt, const predictor& predict) {
    text_printer printer;
    if (as_ids_) {
      for (const tokenizer::token token : tokens_) printer.print(std::to_string(token) + '\n');
    } else {
      printer.print(prompt);
    }
    std::vector<float> logits(gpt2_folder::vocabulary);
    std::vector<float> all_logits;
    std::vector<clock::time_point> times{clock::now()};
    for (std::size_t made = 0; made < wanted_; ++made) {
      predict(tokens_, logits);
      if (logits_path_) all_logits.insert(all_logits.end(), logits.begin(), logits.end());
      const tokenizer::token token = tokens_.emplace_back(choose_(logits));
      times.push_back(clock::now());
      if (as_ids_) printer.print(std::to_string(token) + '\n');
      if (token == gpt2_folder::end_of_text) break;
      if (!as_ids_) printer.print(words.bytes_of(token));
    }
    printer.finish();
    if (!as_ids_) printer.print("\n");
    if (wanted_ == 0) return;
    report_speed(times);
    if (logits_path_) {
      tenon::save_npy(tenon::view<tenon::shape<tenon::dynamic, gpt2_folder::vocabulary>>(all_logits), *logits_path_);
    }
  }

  /// The first token waits for the prompt and its plan, and the second for the plan of one token, so the rate leaves
  /// them out where it can.
  static void report_speed(const std::vector<clock::time_point>& times) {
    const std::size_t made = times.size() - 1;
    const std::size_t left_out = made > 2 ? 2 : 0;
    const auto seconds_from = [&](std::size_t start) {
      return std::chrono::duration<double>(times.back() - times[start]).count();
    };
    static_cast<void>(std::fprintf(stderr, "%zu tokens in %.2f s; %.1f tokens/s%s\n", made, seconds_from(0),
                                   static_cast<double>(made - left_out) / seconds_from(left_out),
                                   left_out > 0 ? " after the first two" : ""));
  }

  std::size_t wanted_;
  bool cached_;
  bool as_ids_;
  std::optional<std::string> logits_path_;
  sampler choose_;
  std::vector<tokenizer::token> tokens_;
};

#pragma once

#include "../language/command_line.hpp"
#include "../language/text.hpp"
#include "../language/tokenizer.hpp"
#include "weights.hpp"

/// Trains all of a model's weights on passages drawn at random from a text, and saves a new model folder.
class fine_tuning {
 public:
  explicit fine_tuning(command_line& given)
      : steps_(given.take_number("--steps", 100, 1, 1'000'000'000)),
        batch_(given.take_number<std::int64_t>("--batch", 4, 1, 1024)),
        length_(given.take_number<std::int64_t>("--length", 128, 1, gpt2_folder::context)),
        rate_(given.take_number("--lr", 5e-5, 0.0, 1.0)),
        seed_(given.take_number<std::uint64_t>("--seed", 0, 0, std::numeric_limits<std::uint64_t>::max())) {}

  void run(const gpt2_folder& folder, const tokenizer& words, const std::filesystem::path& text_path,
           const std::filesystem::path& out) const {
    const std::string contents = read_text_file(text_path);
    folder.prepare_output(out, folder.layers == 6 ? 330'000'000 : 500'000'000);
    const std::vector<tokenizer::token> text = words.encode(contents);
    if (std::ssize(text) <= length_) {
      throw std::runtime_error(text_path.string() + " is too short: it has " + std::to_string(text.size()) +
                               " tokens, and --length " + std::to_string(length_) + " needs " +
                               std::to_string(length_ + 1));
    }
    with_model(folder, [&](auto& model) {
      train(model, text);
      save_weights(model, out);
    });
    folder.describe_in(out);
    std::printf("saved in %s\n", out.c_str());
  }

 private:
  /// On the CPU, 16 bits are no faster.
  using precision =
      std::conditional_t<std::is_same_v<tenon::backend::best_t, tenon::backend::eigen_t>, float, tenon::bfloat16>;

  template <class Model>
  void train(Model& model, const std::vector<tokenizer::token>& text) const {
    using namespace tenon;
    manual_seed(seed_);
    // Biases and the norms' gains don't decay.
    optim::adamw adamw{parameters(model, [](const auto& each) { return each.rank() > 1; }),
                       {.lr = rate_, .weight_decay = 0.01}};
    adamw.add_group(parameters(model, [](const auto& each) { return each.rank() <= 1; }),
                    {.lr = rate_, .weight_decay = 0});
    adamw.clip_grad_norm(1);
    optim::cosine_lr schedule{adamw, {.steps = steps_, .warm_up = steps_ / 20}};
    auto step = training(backend::best, [&](auto tokens, auto following) {
      auto loss = cross_entropy(model.head(flatten<0, 1>(model.template features<precision>(tokens))), following);
      adamw.minimize(loss);
      schedule.step();
      return loss;
    });

    tensor<tokenizer::token, shape<dynamic, dynamic>> tokens{extents{batch_, length_}};
    tensor<tokenizer::token, shape<dynamic>> following{extents{batch_ * length_}};
    for (int done = 1; done <= steps_; ++done) {
      const auto starts = randint<std::int64_t, shape<dynamic>>(0, std::ssize(text) - length_, extents{batch_});
      for (std::int64_t row = 0; row < batch_; ++row) {
        std::copy_n(text.begin() + starts(row), length_, &tokens(row, 0));
        std::copy_n(text.begin() + starts(row) + 1, length_, &following(row * length_));
      }
      const float loss = step(tokens, following).item();
      if (!std::isfinite(loss) || !std::isfinite(adamw.grad_norm.item())) {
        throw std::runtime_error("step " + std::to_string(done) +
                                 " gave NaN or infinity, so nothing is saved; try a lower --lr");
      }
      std::printf("step %d/%d: loss %.4f\n", done, steps_, loss);
      static_cast<void>(std::fflush(stdout));
    }
  }

  int steps_;
  std::int64_t batch_;
  std::int64_t length_;
  double rate_;
  std::uint64_t seed_;
};

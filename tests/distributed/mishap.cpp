// Fits a line, with a checkpoint after each step, and goes on from that file if it is there. After the fifth step one
// rank meets with the mishap.
//
//     mishap CHECKPOINT TIMEOUT none|throw|kill|stall|freeze|return|skip|label RANK

#include <csignal>
#include <dsl/io.hpp>
#include <iostream>
#include <tenon_distributed.hpp>

int main(int count, char** arguments) try {
  using namespace tenon;
  if (count != 5) throw std::runtime_error("it needs four arguments");
  const std::filesystem::path path = arguments[1];
  const std::string mishap = arguments[3];
  const distributed::world world{{.timeout = std::stod(arguments[2])}};

  manual_seed(0);
  const auto points = randn<float, shape<19, 4>>();
  const auto classes = randint<std::int32_t, shape<19>>(0, 3);
  auto data = world.batches({.size = 6, .shuffle = true}, points, classes);
  nn::linear<4, 3> model;
  optim::adam adam{model, {.lr = 0.1}};
  world.replicate(model, adam);
  state<std::int64_t> steps;
  if (exists(path)) load_checkpoint(path, model, adam, data, steps);

  auto step = training(backend::best, [&](auto x, auto labels) { adam.minimize(cross_entropy(model(x), labels)); });
  while (data.passes() < 3) {
    for (auto [x, labels] : data) {
      if (steps.item() == 5 && world.rank() == std::stoi(arguments[4])) {
        if (mishap == "throw") throw std::runtime_error("the disk is on fire");
        if (mishap == "kill") static_cast<void>(std::raise(SIGKILL));
        if (mishap == "freeze") static_cast<void>(std::raise(SIGSTOP));
        if (mishap == "stall") std::this_thread::sleep_for(std::chrono::hours(1));
        if (mishap == "return") return 0;
        if (mishap == "skip") world.barrier();
        if (mishap == "label") labels(0) = 3;
      }
      step(x, labels);
      steps.set(steps.item() + 1);
      world.on_root([&] { save_checkpoint(path, model, adam, data, steps); });
    }
  }
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

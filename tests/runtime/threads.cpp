#include <dsl/io.hpp>
#include <latch>
#include <thread>

#include "../support/support.hpp"

namespace test {

TEST_CASE("threads: eight clones, 1000 calls each with changing batch sizes, give the serial results in flat memory") {
  using images = tensor<float, shape<dynamic, 3, dynamic, dynamic>>;
  using logits = tensor<float, shape<dynamic, 5>>;
  const nn::sequential<nn::conv2d<3, 16, 3>, nn::batch_norm<16>, nn::relu, nn::max_pool<window<2>>, nn::global_avg_pool,
                       nn::flatten<>, nn::dropout<>, nn::linear<16, 5>>
      model;
  // There are more sizes than plans, so plans come and go all the time.
  const program<logits(images)> original =
      inference(tag{}, [&](auto x) { return model(x); }, {.deterministic = true, .max_plans = 4});
  constexpr std::size_t sizes = 5;
  std::vector<images> inputs;
  std::vector<std::vector<float>> serial;
  for (auto alone = original.clone(tag{}); inputs.size() < sizes;) {
    const std::size_t number = inputs.size();
    serial.push_back(to_vector(
        alone(inputs.emplace_back(randn<float, images::shape_type>(extents{1 + 3 * number, 8, 8 + number})))));
  }

  constexpr int count = 8;
  std::atomic<int> wrong = 0;
  std::vector<program<logits(images)>> clones(count);
  const auto serve = [&](int calls) {
    std::latch start(count);
    std::vector<std::thread> threads;
    threads.reserve(clones.size());
    for (auto& own : clones) {
      threads.emplace_back([&, calls] {
        start.arrive_and_wait();
        if (!own) own = original.clone(tag{});
        for (int call = 0; call < calls; ++call) {
          const std::size_t number = static_cast<std::size_t>(call % 50 < 45 ? call % 3 : call) % sizes;
          wrong += to_vector(own(inputs[number])) != serial[number] ? 1 : 0;
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    return allocated_blocks();
  };
  const long early = serve(100);
  const long late = serve(1000);
  CHECK(wrong == 0);
  CHECK(late <= early + count);  // a worker of the pool may have started since
}

TEST_CASE("threads: a recurrent layer gives the same bits on any number of them, also when the pool is taken") {
  const nn::lstm<8, 200, bidirectional, projection<100>> lstm;
  const nn::gru<200, 256> gru;
  const auto x = randn<float, shape<14, 9, 8>>();
  const auto lengths = randint<std::int32_t, shape<14>>(1, 10);
  const auto run = [&](int threads, std::vector<float>& out) {
    auto both = inference(tag{}, [&](auto in, auto ends) { return std::get<0>(gru(std::get<0>(lstm(in, ends)))); },
                          {.threads = threads, .deterministic = true});
    for (int call = 0; call < 10; ++call) out = to_vector(both(x, lengths));
  };
  std::vector<float> serial, first, second;
  run(1, serial);
  std::thread other([&] { run(2, first); });
  run(5, second);
  other.join();
  CHECK(first == serial);
  CHECK(second == serial);
}

TEST_CASE("threads: eight call one program at once, while a ninth sets its weights") {
  nn::sequential<nn::linear<8, 32>, nn::gelu, nn::linear<32, 3>> model;
  auto run = inference(tag{}, [&](auto x) { return softmax<1>(model(x)); }, {.threads = 1, .max_plans = 2});
  using rows = tensor<float, shape<dynamic, 8>>;
  const std::array inputs{rows(randn<float, rows::shape_type>(extents{1})),
                          rows(randn<float, rows::shape_type>(extents{40})),
                          rows(randn<float, rows::shape_type>(extents{200}))};
  std::vector<std::vector<float>> serial;
  serial.reserve(inputs.size());
  for (const rows& x : inputs) serial.push_back(to_vector(run.clone(tag{})(x)));
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (std::size_t call = 0; call < 150; ++call)
          wrong += to_vector(run(inputs[call / 5 % 3])) != serial[call / 5 % 3] ? 1 : 0;
      });
    }
    const tensor same = get<0>(model).weight.get();
    for (int turn = 0; turn < 20; ++turn) get<0>(model).weight.set(same);
  }
  CHECK(wrong == 0);
}

TEST_CASE("threads: calls of a program that writes a state take turns") {
  state<std::int32_t> calls;
  auto run = inference(tag{}, [&](auto x) { return assign(calls, calls + 1), sum(tanh(x) * 0 + x); }, {.max_plans = 2});
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads;
    for (const int count : {100, 200, 300, 400}) {
      threads.emplace_back([&, count] {
        const auto ones = full<float, shape<dynamic>>(1, extents{count});
        for (int call = 0; call < 100; ++call) wrong += run(ones).item() != static_cast<float>(count) ? 1 : 0;
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(calls.item() == 400);
}

namespace {

struct reads_state {
  static constexpr const char* name = "reads_state";
  static constexpr extents shape(shape_check& /*check*/, extents x) { return x; }
  void run(backend::eigen_t /*tag*/, auto y, auto x) const { y() = x() * factor->item(); }
  const state<float>* factor;
};

}  // namespace

TEST_CASE("threads: an op that reads a state doesn't wait for its own program") {
  state<float> factor(2);
  auto run =
      inference(backend::eigen, [&](auto x) { return assign(factor, factor + 1), apply_op(reads_state{&factor}, x); });
  CHECK(run(tensor<float, shape<>>{1}).item() == 2);
}

TEST_CASE("threads: a call or a save sees the weights before a load or a training step, or after it") {
  // The two layers are always opposite, so their outputs cancel.
  std::array<nn::linear<64, 64, no_bias>, 2> model;
  const std::string paths[] = {scratch_path("ones"), scratch_path("twos")};
  for (const int file : {0, 1}) {
    nn::init::constant(model[0].weight, file + 1);
    nn::init::constant(model[1].weight, -file - 1);
    save(model, paths[file]);
  }
  const auto x = full<float, shape<4, 64>>(1);
  auto serve = inference(tag{}, [&](auto in) { return max(abs(model[0](in) + model[1](in))); });
  optim::sgd sgd{model, {.lr = 1}};
  auto step = training(tag{}, [&](auto in) { sgd.minimize(sum(model[0](in) - model[1](in))); });
  std::atomic<int> mixed = 0;
  {
    std::vector<std::jthread> readers;
    readers.emplace_back([&](const std::stop_token& end) {
      while (!end.stop_requested()) mixed += serve(x).item() != 0 ? 1 : 0;
    });
    readers.emplace_back([&](const std::stop_token& end) {
      while (!end.stop_requested()) mixed += serve.clone(tag{})(x).item() != 0 ? 1 : 0;
    });
    readers.emplace_back([&](const std::stop_token& end) {
      const std::string path = paths[0] + " again";
      for (decltype(model) copy; !end.stop_requested();) {
        save(model, path);
        load(copy, path);
        mixed += max(abs(copy[0].weight + copy[1].weight)).item() != 0 ? 1 : 0;
      }
    });
    for (int round = 0; round < 100; ++round) {
      load(model, paths[round % 2]);
      step(x);
    }
  }
  CHECK(mixed == 0);
}

}  // namespace test

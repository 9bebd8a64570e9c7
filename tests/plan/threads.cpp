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

}  // namespace test
